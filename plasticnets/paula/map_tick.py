"""The default preset tick by tick: the torch tick, and the fused CPU driver for the same equations."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.fused import copy, unpack
from plasticnets.paula.maps import LEVELS, STEPS_A_THRESHOLD, Maps, add, pool_row, respond

SIGNALS = ("spikes", "potential", "r")
POTENTIAL, R = SIGNALS.index("potential"), SIGNALS.index("r")
CURRENTS = np.arange(LEVELS, dtype=np.float32) / STEPS_A_THRESHOLD


class MapState(NamedTuple):
    potential: Any  # (batch, neurons)
    since: Any  # (batch, neurons): ticks since the last spike
    modulators: Any  # (batch, 2)
    recent: Any  # (batch, ticks, out_features): pooled spikes of the latest ticks, oldest first


def tick(k: Constants, state: MapState, current: Tensor, modulators: Tensor) -> tuple[MapState, tuple[Tensor, ...]]:
    m_0, m_1 = eq.modulator_state(*state.modulators.split(1, 1), *modulators.split(1, 1), k)
    r = eq.threshold(1.0, m_0, m_1, k.r_0, k.r_1)
    potential, since = eq.soma(state.potential, state.since, current, r, r, k)
    return MapState(potential, since, torch.cat([m_0, m_1], 1), state.recent), (eq.spike(since), potential, r)


@kernel(allocates=True)
def simulate(
    maps: Maps,
    constants: np.ndarray,
    images: np.ndarray,
    modulators: np.ndarray,
    ticks: int,
    before: MapState,
    after: MapState,
    recorded: np.ndarray,
    traces: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Shapes are as in `fused.simulate`. `counts` gets the pooled spikes of the latest ticks, `totals` of all."""
    k = unpack(constants)
    height, width, (_, span, features) = images.shape[3], images.shape[4], before.recent.shape
    depth = before.since.shape[1] // (height * width)
    current, spikes = np.empty((1, height, width, depth), np.float32), np.empty((width, depth), np.float32)
    narrowed, latest = np.empty((len(maps.column_pools), depth), np.float32), np.empty(features, np.float32)
    for sample in range(start, stop):
        old, new = min(sample, len(before.since) - 1), min(sample, len(after.since) - 1)
        potential, since, recent = after.potential[new], after.since[new], after.recent[new]
        copy(before.potential[old], potential)
        copy(before.since[old], since)
        m_0, m_1 = before.modulators[old]
        latest[:] = 0
        for age in range(span):  # turned so that it ends up oldest first
            copy(before.recent[old, age], recent[(age - ticks) % span])
            add(before.recent[old, age], 1, latest)
        given = modulators[min(sample, len(modulators) - 1)]
        for now in range(ticks):
            if now < images.shape[1]:
                respond(maps, images[sample, now : now + 1], CURRENTS, current, False, 0, 1)
            bound_0, bound_1 = given[min(now, len(given) - 1)]
            m_0, m_1 = eq.modulator_state(m_0, m_1, bound_0, bound_1, k)
            r, pooled = eq.threshold(eq.real(1), m_0, m_1, k.r_0, k.r_1), recent[(now - ticks) % span]
            add(pooled, -1, latest)
            pooled[:] = 0
            for y in range(height):
                row = slice(y * spikes.size, (y + 1) * spikes.size)
                _fire(k, potential[row], since[row], current[0, y].ravel(), r, spikes.ravel())
                pool_row(maps, y, spikes, narrowed, pooled.reshape(len(maps.row_pools), -1))
                for trace in range(len(recorded)):
                    target = traces[trace, sample, now, row]
                    if recorded[trace] == R:
                        target[:] = r
                    else:
                        copy(potential[row] if recorded[trace] == POTENTIAL else spikes.ravel(), target)
            add(pooled, 1, latest)
            if len(counts):
                copy(latest, counts[sample, now])
            if len(totals):
                add(pooled, 1, totals[sample])
        after.modulators[new, 0], after.modulators[new, 1] = m_0, m_1


@kernel()
def _fire(
    k: Constants, potential: np.ndarray, since: np.ndarray, current: np.ndarray, r: float, spikes: np.ndarray
) -> None:
    for n in range(len(spikes)):
        potential[n], since[n] = eq.soma(potential[n], since[n], current[n], r, r, k)
        spikes[n] = eq.spike(since[n])
