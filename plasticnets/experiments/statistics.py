"""Estimates over seeds, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    """None stands for "never" in a median or its interval, and otherwise for too few runs."""

    value: float | None
    low: float | None
    high: float | None
    runs: int


def estimate(
    values: Sequence[float | None], statistic: str, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> Estimate:
    """Student's interval for a mean, Wilson's for a share, and order statistics for a median.

    With five runs or fewer, the median's interval is their whole range, which covers less than 95%.
    """
    known = np.array([value for value in values if value is not None], float)
    count = len(values) if statistic == "median" else len(known)
    if not count:
        return Estimate(None, None, None, 0)
    if statistic == "median":
        ranked = np.append(np.sort(known), np.full(count - len(known), math.inf))
        outside = max(0, int(stats.binom.ppf(0.025, count, 0.5)) - 1)
        found = np.median(ranked), ranked[outside], ranked[-1 - outside]
    elif statistic == "share":
        interval = stats.binomtest(int(known.sum()), count).proportion_ci(method="wilson")
        found = 100 * known.mean(), 100 * interval.low, 100 * interval.high
    else:
        half = stats.t.ppf(0.975, count - 1) * stats.sem(known) if count > 1 and np.ptp(known) else 0.0
        found = known.mean(), max(known.mean() - half, bounds[0]), min(known.mean() + half, bounds[1])
    value, low, high = (float(number) if math.isfinite(number) else None for number in found)
    return Estimate(value, low, high, count) if count > 1 else Estimate(value, None, None, 1)
