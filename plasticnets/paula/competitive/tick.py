"""The default preset tick by tick: the torch tick, and the fused CPU driver for the same equations."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.competitive.currents import STEPS_A_THRESHOLD, Bank
from plasticnets.paula.competitive.filtering import look, make_scan, respond
from plasticnets.paula.competitive.pooling import add, make_pooler, pool_row
from plasticnets.paula.equations import Constants
from plasticnets.paula.simd.lanes import ALL, ONE, WIDTH, Lanes, copy, grouped

SIGNALS = ("spikes", "potential", "r")
POTENTIAL, R = SIGNALS.index("potential"), SIGNALS.index("r")


class MapState(NamedTuple):
    potential: Any  # (batch, neurons)
    since: Any  # (batch, neurons): ticks since the last spike
    modulators: Any  # (batch, 2)
    recent: Any  # (batch, ticks, out_features): pooled spikes of the latest ticks, oldest first, as bytes if they fit


def tick(k: Constants, state: MapState, current: Tensor, modulators: Tensor) -> tuple[MapState, tuple[Tensor, ...]]:
    m_0, m_1 = eq.modulator_state(*state.modulators.split(1, 1), *modulators.split(1, 1), k)
    r = eq.threshold(1.0, m_0, m_1, k.r_0, k.r_1)
    potential, since = eq.soma(state.potential, state.since, current, r, r, k)
    return MapState(potential, since, torch.cat([m_0, m_1], 1), state.recent), (eq.spike(since), potential, r)


@kernel(allocates=True)
def simulate(
    start: int,
    stop: int,
    halted: np.ndarray,
    images: np.ndarray,
    ticks: int,
    old_state: tuple,
    structure: tuple,
    constants: np.ndarray,
    modulators: np.ndarray,
    new_state: tuple,
    recorded: np.ndarray,
    traces: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Shapes are as in the published network. `counts` gets the pooled spikes of the latest ticks, `totals` of all."""
    k, bank, before, after = eq.unpack(constants), Bank(*structure), MapState(*old_state), MapState(*new_state)
    height, width, (_, span, features) = bank.row_pools.shape[1], bank.column_pools.shape[1], before.recent.shape
    depth = before.since.shape[1] // (height * width)
    # A constant input's levels are kept for all ticks. Otherwise a row is used at once, while it is in cache.
    levels = np.empty((height if images.shape[1] < ticks else 1, width, depth), np.float32)
    scan, spikes = make_scan(bank, images.shape[3], images.shape[4]), np.empty((width, depth), np.float32)
    no_steps = np.empty((0, 2), np.float32)
    pooler = make_pooler(bank.row_pools, bank.column_pools, depth)
    pooled, latest = np.empty(features, np.float32), np.empty(features, np.float32)
    if not len(after.since):  # no state is kept, so all samples use the same room
        rooms = np.empty_like(before.potential[:1]), np.empty_like(before.since[:1])
        after = MapState(rooms[0], rooms[1], np.empty_like(before.modulators[:1]), np.empty_like(before.recent[:1]))
    for sample in range(start, stop):
        old, new = min(sample, len(before.since) - 1), min(sample, len(after.since) - 1)
        potential, since, recent = after.potential[new], after.since[new], after.recent[new]
        last, (m_0, m_1) = (before.potential[old], before.since[old]), before.modulators[old]
        latest[:] = 0
        for age in range(span):  # turned so that it ends up oldest first
            copy(before.recent[old, age], recent[(age - ticks) % span])
            add(before.recent[old, age], 1, latest)
        given = modulators[min(sample, len(modulators) - 1)]
        for now in range(ticks):
            if halted[0]:
                return
            if now < images.shape[1]:
                look(bank, images[sample, now], scan)
            bound_0, bound_1 = given[min(now, len(given) - 1)]
            m_0, m_1 = eq.modulator_state(m_0, m_1, bound_0, bound_1, k)
            r = eq.threshold(eq.real(1), m_0, m_1, k.r_0, k.r_1)
            pooled[:] = 0
            for y in range(height):
                row, level = slice(y * spikes.size, (y + 1) * spikes.size), levels[y % len(levels)]
                if now < images.shape[1]:
                    respond(bank, scan, y, no_steps, level)
                rows = last[0][row], last[1][row], level.ravel(), potential[row], since[row], spikes.ravel()
                _fire(k, r, rows, 0, ALL)
                _fire(k, r, rows, spikes.size // WIDTH * WIDTH, ONE)
                pool_row(pooler, y, spikes, pooled)
                for trace in range(len(recorded)):
                    target = traces[trace, sample, now, row]
                    if recorded[trace] == R:
                        target[:] = r
                    else:
                        copy(potential[row] if recorded[trace] == POTENTIAL else spikes.ravel(), target)
            last, oldest = (potential, since), recent[(now - ticks) % span]
            add(oldest, -1, latest)
            add(pooled, 1, latest)
            copy(pooled, oldest)
            if len(counts):
                copy(latest, counts[sample, now])
            if len(totals):
                add(pooled, 1, totals[sample])
        after.modulators[new, 0], after.modulators[new, 1] = m_0, m_1


@kernel()
def _fire(k: Constants, r: float, rows: tuple[np.ndarray, ...], first: int, lanes: Lanes) -> None:
    old_potential, old_since, levels = grouped(rows[0], lanes), grouped(rows[1], lanes), grouped(rows[2], lanes)
    potential, since, spikes = grouped(rows[3], lanes), grouped(rows[4], lanes), grouped(rows[5], lanes)
    for n in range(uint64(first), uint64(len(spikes))):
        current = levels[n] / eq.real(STEPS_A_THRESHOLD)
        potential[n], since[n] = eq.soma(old_potential[n], old_since[n], current, r, r, k)
        spikes[n] = eq.spike(since[n])
