"""What a series teaches, without labels: delays, time constants, weights and thresholds."""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula.competitive import layer
from plasticnets.paula.competitive.series.cpu import feed
from plasticnets.paula.competitive.series.tick import GROUPS, PAIRS, RIVALS, TAPS, follows_shape
from plasticnets.paula.equations import real
from plasticnets.paula.settings import DefaultSettings

LONGEST_DELAY = 2048
_STRETCH = 2 * LONGEST_DELAY  # ticks: a longer series is sampled in pieces
_STRETCHES, _STRETCH_VALUES = 256, 2**22  # learning needs no more, however much data there is
_TICKS, _PATCHES = 16_384, 768  # that a branch learns from
# These were chosen by cross-validation within the training splits of the UCR sets and the spoken digits.
_PRESENTATIONS, _HASTE = 64, 4  # each group sees few patches, and so learns at this multiple of η
_RATES = 0.02, 0.3  # the shares of the ticks in which neurons are above their thresholds
_SMOOTHING = 0, 0.5, 1  # a dendrite's time constant, in spacings between its taps
_LINES, _MIXED = 3, 9  # for several channels: the lines of a branch, and the most channels on a line
_FIRST_REACH = 256  # the longest delay before learning
_RELATED = 0.05  # the least autocorrelation that counts
_REACH, _LEAST_REACH = 12, 36  # the longest delay in multiples of the last lag with one, and in ticks
_FEWEST_SPANS = 32  # of the longest delay in the data: a branch with fewer independent patches teaches a readout little
# These were chosen on forecasts, with other seeds than those reported.
_SLOWEST = 16, 8  # time constants before and after the sigmoid of a feature, on the smoothest input
_GENTLEST = 0.2  # its gain on noise
_RELATED_TICKS = 8  # a series is smooth if a value's bearing on the next would outlast this many steps


class Learned(NamedTuple):
    ticks_seen: np.ndarray  # (1,)
    covariance: np.ndarray  # this and the next two are a `Competition` for each branch
    weights: np.ndarray
    handicaps: np.ndarray
    scaling: np.ndarray  # the rest are as in `Branches`
    mixing: np.ndarray
    time_constants: np.ndarray
    delays: np.ndarray
    filters: np.ndarray
    thresholds: np.ndarray
    grading: np.ndarray


def unlearned(channels: int, branches: int, rng: np.random.Generator) -> Learned:
    mixing = np.zeros((branches, _LINES if channels > 1 else 1, channels), np.float32)
    for row in mixing.reshape(-1, channels):
        count = int((min(channels, _MIXED) + 1) ** rng.random()) * (1 + channels // branches)  # so that all are heard
        chosen = rng.choice(channels, min(count, channels), replace=False)
        row[chosen] = rng.choice([-1, 1], len(chosen))
    return Learned(
        np.zeros(1, np.int64),
        np.zeros((branches, TAPS, TAPS), np.float32),
        layer.random_weights((branches, GROUPS, PAIRS, TAPS), rng),
        np.ones((branches, GROUPS, PAIRS), np.float32),
        np.array([[0], [1]], np.float32).repeat(channels, 1),
        mixing,
        np.ones(branches, np.float32),
        _delays(_FIRST_REACH, branches),
        np.zeros((branches, PAIRS, TAPS, GROUPS), np.float32),
        np.ones((branches, RIVALS, GROUPS), np.float32),
        grading(0),
    )


def grading(smoothness: float) -> np.ndarray:
    """Rough input needs quick and gentle features. On smooth input those would be all alike, so they spread in time."""
    gain = _GENTLEST + (1 - _GENTLEST) * smoothness
    before, after = np.geomspace(1, _SLOWEST[0], RIVALS)[:, None], np.geomspace(1, _SLOWEST[1], GROUPS)
    return np.array(np.broadcast_arrays(before**-gain, after**-gain, gain), np.float32).reshape(3, -1)


def _delays(longest: int, branches: int) -> np.ndarray:
    spacings = max(1, longest / (TAPS - 1)) ** ((np.arange(branches) + 0.5) / branches)
    return (spacings[:, None] * np.arange(TAPS)).round().astype(np.int64)


def sample_stretches(series: Iterable[np.ndarray], rng: np.random.Generator) -> tuple[list[np.ndarray], int]:
    """A uniform sample in random order, each (ticks, channels), and the number of ticks from which it was drawn."""
    kept: list[tuple[float, int, np.ndarray]] = []
    values = ticks = 0
    for stretch in series:
        key, ticks = rng.random(), ticks + len(stretch)
        if len(kept) < _STRETCHES or key > kept[0][0]:
            heapq.heappush(kept, (key, ticks, stretch.copy()))
            values += stretch.size
        while len(kept) > _STRETCHES or (values > _STRETCH_VALUES and len(kept) > 1):
            values -= heapq.heappop(kept)[2].size
    if not kept:
        raise ValueError("there is no data to fit")
    return [stretch for *_, stretch in sorted(kept, reverse=True)], ticks


def learn(
    old: Learned,
    values: np.ndarray,
    lengths: np.ndarray,
    ticks: int,
    settings: DefaultSettings,
    rng: np.random.Generator,
) -> Learned:
    """Go on from `old` with stretches of these `lengths`, end to end in `values` (ticks, channels).

    The first data decides the scale, the delays and the time constants, on which all else builds.
    """
    if not old.ticks_seen:
        mean = values.mean(0, np.float64)
        old = old._replace(scaling=np.array([mean, layer.scale_of(mean, values.std(0, np.float64))], np.float32))
    enough = 1 + np.searchsorted(lengths.cumsum(), _TICKS)
    edges = np.append(0, lengths[:enough].cumsum())
    x = np.ascontiguousarray(((values[: edges[-1]] - old.scaling[0]) / old.scaling[1]).T)
    if not old.ticks_seen:
        old = _timed(old, x, edges, int(np.median(lengths)), ticks, settings.ablations)
    new = Learned(*[np.array(part) for part in old])._replace(ticks_seen=np.array(old.ticks_seen + ticks))
    share = ticks / new.ticks_seen.item()
    eta = 0 if "frozen_weights" in settings.ablations else min(1, _HASTE * settings.eta_post * math.sqrt(share))
    rates = np.random.default_rng(0).uniform(*_RATES, new.thresholds.shape)
    for branch, delays in enumerate(new.delays):
        moments = rng.integers(edges[-1], size=_PATCHES)
        patches = patches_at(branch, new.mixing[branch], new.time_constants[branch], delays, x, edges, moments)
        if not old.ticks_seen:  # a change is much smaller than a value, and would count as flat
            size = math.sqrt(patches.var(1).mean() if follows_shape(branch) else np.square(patches).mean()) or 1
            new.mixing[branch] /= size
            patches /= size
        patches = layer.normalised(patches, True) if follows_shape(branch) else patches
        new.filters[branch] = _filters(new, branch, patches, share, eta)
        if "frozen_thresholds" not in settings.ablations:
            reached = _thresholds(new.filters[branch], patches, rates[branch], settings.inhibition)
            new.thresholds[branch] = layer.blend(old.thresholds[branch], reached, share)
    return new


def _filters(learned: Learned, branch: int, patches: np.ndarray, share: float, eta: float) -> np.ndarray:
    """Let the branch compete, in place. Its filters give currents with a mean square of 1."""
    known = layer.Competition(learned.covariance[branch], learned.weights[branch], learned.handicaps[branch])
    known, filters = layer.compete(known, patches, share, eta, _PRESENTATIONS, paired=True)
    learned.covariance[branch], learned.weights[branch], learned.handicaps[branch] = known
    filters = (filters - filters.mean(1, keepdims=True) * follows_shape(branch)).transpose(2, 1, 0)
    power = (known.covariance @ filters * filters).sum(1, keepdims=True)
    return filters / np.sqrt(np.where(power > 1e-12, power, np.square(filters).sum(1, keepdims=True)))


def _thresholds(filters: np.ndarray, patches: np.ndarray, rates: np.ndarray, inhibition: float) -> np.ndarray:
    """The current that each neuron exceeds for its share `rates` of the patches."""
    currents = (filters.mT.reshape(-1, TAPS) @ patches.T).reshape(PAIRS, GROUPS, -1)
    currents = layer.inhibited(np.concatenate([currents, -currents]), inhibition, 0)
    currents.sort()
    return np.take_along_axis(currents, ((1 - rates[..., None]) * len(patches)).astype(int), 2)[..., 0]


def _memory(x: np.ndarray, edges: np.ndarray, longest: int) -> int:
    """The last lag at which values are related beyond chance."""
    stretch, x = np.repeat(np.arange(len(edges) - 1), np.diff(edges)), x[:: 1 + len(x) // 8]
    unrelated = 2 * x.var(1).mean() or 1
    for lag in np.unique(np.geomspace(1, max(1, longest), 40).round().astype(int))[::-1]:
        changes = np.square(x[:, lag:] - x[:, :-lag]).mean(0)[stretch[lag:] == stretch[:-lag]] / unrelated
        if len(changes) > 1 and abs(changes.mean() - 1) > max(_RELATED, 4 * changes.std() / math.sqrt(len(changes))):
            return int(lag)
    return 0


def _timed(
    old: Learned, x: np.ndarray, edges: np.ndarray, length: int, ticks: int, ablations: tuple[str, ...]
) -> Learned:
    """Delays spread evenly in their logarithm, as far back as a series goes and its past bears on its present."""
    if "frozen_delays" not in ablations:
        longest = min(length - 1, LONGEST_DELAY)
        reach = max(min(_REACH * _memory(x, edges, longest), ticks // _FEWEST_SPANS), _LEAST_REACH)
        old = old._replace(delays=_delays(min(longest, reach), len(old.delays)))
    if "frozen_time_constants" not in ablations:
        spans = np.resize(_SMOOTHING, len(old.delays)) * old.delays[:, -1] / (TAPS - 1)
        changes = np.square(np.delete(np.diff(x), edges[1:-1] - 1, 1))
        related = 1 - changes.sum() / (2 * changes.size * x.var(1).mean() or 1)
        smoothness = np.clip(related, 0, 1) ** _RELATED_TICKS
        old = old._replace(time_constants=spans.clip(min=1).astype(np.float32), grading=grading(smoothness))
    return old


@kernel(allocates=True)
def patches_at(
    branch: int,
    mixing: np.ndarray,
    time_constant: float,
    delays: np.ndarray,
    x: np.ndarray,
    edges: np.ndarray,
    moments: np.ndarray,
) -> np.ndarray:
    """What the taps hold at these moments of `x` (channels, ticks), in which a stretch begins at each edge."""
    signals, patches = np.empty((len(mixing), x.shape[1]), np.float32), np.zeros((len(moments), TAPS), np.float32)
    for line in range(len(mixing)):
        for stretch in range(len(edges) - 1):
            begin, end = edges[stretch], edges[stretch + 1]
            feed(branch, mixing[line], time_constant, real(np.nan), x, begin, signals[line, begin:end])
    for row, now in enumerate(moments):
        begin = edges[np.searchsorted(edges, now, side="right") - 1]
        for tap in range(TAPS):
            if now - delays[tap] >= begin:
                patches[row, tap] = signals[tap % len(signals), now - delays[tap]]
    return patches
