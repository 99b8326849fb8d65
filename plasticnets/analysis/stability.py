"""Whether a long recording settles, and how networks rank by that."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, stats

from plasticnets import checks

_REGULAR = 0.9


class Stability(NamedTuple):
    kind: str  # "fixed point", "limit cycle", "drifting" or "irregular"
    regularity: float  # the highest autocorrelation after its first fall below zero; 1 at a fixed point
    period: int | None  # in ticks, for a limit cycle
    drift: float  # of the trend over the half examined, in standard deviations of what is left


def find_stability(series: Any) -> Stability:
    """Examine the second half of `series`, such as the mean window at each tick."""
    series = checks.array("series", series, (None,))
    late = series[checks.integer("the length of series", len(series), 32) // 2 :]
    if np.ptp(late) <= 1e-6 * np.abs(late).max():
        return Stability("fixed point", 1.0, None, 0.0)
    swings = signal.detrend(late)
    drift = float(np.ptp(late - swings) / max(swings.std(), 1e-300))
    lags = np.arange(len(late) // 3)
    correlation = (
        signal.correlate(swings, swings)[len(late) - 1 + lags] / (len(late) - lags) / max(swings.var(), 1e-300)
    )
    correlation[~np.maximum.accumulate(correlation < 0)] = 0
    regularity = float(min(correlation.max(), 1))
    if drift > 2 or regularity < _REGULAR:
        return Stability("drifting" if drift > 2 else "irregular", regularity, None, drift)
    peaks = signal.find_peaks(np.append(correlation, -1), height=0.95 * regularity)[0]
    return Stability("limit cycle", regularity, int(peaks[0]), drift)


def rank_by_stability(recordings: Mapping[str, Any]) -> dict[str, float]:
    """Each name's mean regularity over its recordings, (samples, ticks), the most regular first. No labels needed."""
    scores = {
        name: float(np.mean([find_stability(row).regularity for row in checks.array(name, rows, (None, None))]))
        for name, rows in recordings.items()
    }
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def agreement(stability: Mapping[str, float], accuracy: Mapping[str, float]) -> float | None:
    """Spearman's correlation of the two rankings, or None where one of them is all ties."""
    first, second = list(stability.values()), [accuracy[name] for name in stability]
    return float(stats.spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else None
