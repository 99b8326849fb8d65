"""The fused CPU driver for series. Each SIMD lane holds one of a branch's groups, so no lane waits for another."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.competitive.layer import contrast_gain, standardised
from plasticnets.paula.competitive.pooling import add
from plasticnets.paula.competitive.series.tick import (
    NEURONS,
    PAIRS,
    RIVALS,
    TAPS,
    TAU,
    Branches,
    LineState,
    fire,
    follows_change,
    follows_shape,
    graded,
    smooth,
)
from plasticnets.paula.competitive.tick import POTENTIAL, R
from plasticnets.paula.equations import real
from plasticnets.paula.simd.lanes import ALL, copy, grouped, registers, room

_CHUNK = 512  # ticks, whose patches stay in cache


class Somas(NamedTuple):
    """One branch's neurons, and what they are about to get."""

    filters: Any  # (pairs, taps, groups)
    thresholds: Any  # (rivals, groups)
    potential: Any
    patches: Any  # (taps, ticks)
    inhibition: float
    currents: Any  # of the filters at the latest tick
    spikes: Any  # in the latest ticks


class Room(NamedTuple):
    """Working memory for a chunk of ticks."""

    x: Any  # (channels, ticks), standardised
    shifts: Any  # (ticks,): what the modulators add to the thresholds
    signals: Any  # (lines, longest delay + 1 + ticks)
    patches: Any
    spare: Any
    currents: Any
    spikes: Any


@kernel(allocates=True)
def simulate(
    start: int,
    stop: int,
    halted: np.ndarray,
    inputs: np.ndarray,
    ticks: int,
    old_state: tuple,
    structure: tuple,
    constants: np.ndarray,
    modulators: np.ndarray,
    new_state: tuple,
    recorded: np.ndarray,
    traces: np.ndarray,
    features: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Shapes are as in the published network. `totals` counts spikes from rest, and nothing is recorded beside it."""
    k, branches = eq.unpack(constants), Branches(*structure)
    before, after, chunk = LineState(*old_state), LineState(*new_state), min(ticks, _CHUNK)
    lines = (
        room(inputs.shape[2], chunk),
        room(1, chunk)[0],
        room(before.lines.shape[1], branches.delays.max() + 1 + chunk),
    )
    work = Room(*lines, room(TAPS, chunk), room(2, chunk), room(1, NEURONS)[0], room(1, NEURONS)[0])
    if not len(after.lines):  # no state is kept, so all samples use the same room
        rooms = (
            np.empty_like(before.smoothed[:1]),
            np.empty_like(before.modulators[:1]),
            np.empty_like(before.lines[:1]),
        )
        after = LineState(room(1, before.potential.shape[1]), np.empty_like(before.slow[:1]), *rooms)
    for sample in range(start, stop):
        old, new = min(sample, len(before.lines) - 1), min(sample, len(after.lines) - 1)
        state = LineState(
            after.potential[new], after.slow[new], after.smoothed[new], after.modulators[new], after.lines[new]
        )
        copy(before.potential[old], state.potential)
        copy(before.smoothed[old].ravel(), state.smoothed.ravel())
        copy(before.modulators[old], state.modulators)
        if not len(totals):
            copy(before.slow[old].ravel(), state.slow.ravel())
        for first in range(0, ticks, chunk):
            if halted[0]:
                return
            span, earlier = min(chunk, ticks - first), state.lines if first else before.lines[old]
            _standardise(branches.scaling, inputs[sample], first, span, work.x)
            _modulate(k, modulators[min(sample, len(modulators) - 1)], first, state.modulators, work.shifts[:span])
            _advance(branches, earlier, state, work, sample, first, span, recorded, traces, features, totals)


@kernel(inline=False)
def _advance(
    branches: Branches,
    earlier: np.ndarray,
    state: LineState,
    work: Room,
    sample: int,
    first: int,
    span: int,
    recorded: np.ndarray,
    traces: np.ndarray,
    features: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Take each branch of one sample through a chunk, from the `earlier` lines."""
    at, signals = 0, work.signals
    for branch in range(len(branches.delays)):
        held, own = branches.delays[branch, -1] + 1, slice(branch * NEURONS, (branch + 1) * NEURONS)
        smoothed, time_constant = state.smoothed[branch], branches.time_constants[branch]
        for line in range(len(signals)):
            mixing, entering = branches.mixing[branch, line], signals[line, held : held + span]
            copy(earlier[line, at : at + held], signals[line])
            smoothed[line] = feed(branch, mixing, time_constant, smoothed[line], work.x, 0, entering)
            copy(signals[line, span : span + held], state.lines[line, at:])
        at += held
        _tap(branch, branches.delays[branch], signals, span, work.spare, work.patches)
        rest = state.potential[own], work.patches, branches.inhibition, work.currents, work.spikes
        somas = Somas(branches.filters[branch], branches.thresholds[branch], *rest)
        if len(totals):
            _respond(somas, 0, span, real(0))
            add(work.spikes, 1, totals[sample, own])
            continue
        for now in range(span):
            _respond(somas, now, now + 1, work.shifts[now])
            _grade(somas, work.shifts[now], branches.grading, state.slow[0, own], state.slow[1, own])
            for trace, signal in enumerate(recorded):
                _record(somas, signal, work.shifts[now], traces[trace, sample, first + now, own])
            if len(features):
                copy(state.slow[1, own], features[sample, first + now, own])


@kernel()
def _standardise(scaling: np.ndarray, series: np.ndarray, first: int, span: int, out: np.ndarray) -> None:
    for now in range(span):
        values = series[min(first + now, len(series) - 1)]
        for channel in range(len(values)):
            out[channel, now] = standardised(values[channel], scaling[0, channel], scaling[1, channel])


@kernel()
def _modulate(k: eq.Constants, given: np.ndarray, first: int, state: np.ndarray, shifts: np.ndarray) -> None:
    for now in range(len(shifts)):
        row = min(first + now, len(given) - 1)
        state[0], state[1] = eq.modulator_state(state[0], state[1], given[row, 0], given[row, 1], k)
        shifts[now] = eq.shift(state[0], state[1], k.r_0, k.r_1)


@kernel()
def feed(
    branch: int, mixing: np.ndarray, time_constant: float, smoothed: float, x: np.ndarray, first: int, out: np.ndarray
) -> Any:
    """`out` gets what enters a line for `x` (channels, ticks) from tick `first`. Returns the last smoothed mix."""
    out[:] = 0
    for channel in range(len(mixing)):
        weight, values = mixing[channel], x[channel, first:]
        for now in range(len(out) if weight else 0):
            out[now] += weight * values[now]
    rate, kept = real(1) / time_constant, real(follows_change(branch))
    smoothed = out[0] if np.isnan(smoothed) else smoothed
    for now in range(len(out) if rate == 1 else 0):  # no tick waits for the last, which is much quicker
        smoothed, out[now] = out[now], out[now] - smoothed * kept
    for now in range(0 if rate == 1 else len(out)):
        before, smoothed = smoothed, smooth(smoothed, out[now], rate)
        out[now] = smoothed - before * kept
    return smoothed


@kernel()
def _tap(branch: int, delays: np.ndarray, signals: np.ndarray, span: int, spare: np.ndarray, out: np.ndarray) -> None:
    """`out` (taps, ticks) gets the patches."""
    sums, gains = spare[0, :span], spare[1, :span]
    sums[:] = gains[:] = 0
    for tap in range(TAPS):
        patch, oldest = out[tap], max(delays[-1] - delays[tap], 0) + 1
        copy(signals[tap % len(signals), oldest : oldest + span], patch)
        for now in range(span if follows_shape(branch) else 0):
            sums[now] += patch[now]
            gains[now] += patch[now] * patch[now]
    if follows_shape(branch):
        for now in range(span):
            gains[now] = contrast_gain(sums[now] / real(TAPS), gains[now] / real(TAPS), True)
        for tap in range(TAPS):
            patch = out[tap]
            for now in range(span):
                patch[now] *= gains[now]


@kernel(fastmath={"contract"}, inline=False)
def _respond(somas: Somas, first: int, last: int, shift: float) -> None:
    """Tick, and count the spikes."""
    weights, share = grouped(somas.filters, ALL), real(-somas.inhibition / RIVALS)
    latest = grouped(somas.currents, ALL)  # written at each tick, or LLVM would copy the weights to an unaligned stack
    potential, r, currents, counts = registers(RIVALS), registers(RIVALS), registers(PAIRS), registers(RIVALS)
    for rival in range(RIVALS):
        potential[rival], counts[rival] = grouped(somas.potential, ALL)[rival] * real(TAU), real(0)
        r[rival] = (grouped(somas.thresholds, ALL)[rival, 0] + shift) * real(TAU)
    for now in range(uint64(first), uint64(last)):
        for pair in range(PAIRS):
            currents[pair] = somas.patches[0, now] * weights[pair, 0, 0]
        for tap in range(1, TAPS):
            for pair in range(PAIRS):
                currents[pair] += somas.patches[tap, now] * weights[pair, tap, 0]
        positive = abs(currents[0])
        for pair in range(1, PAIRS):
            positive = positive + abs(currents[pair])
        for rival in range(RIVALS):
            current = latest[rival % PAIRS] = currents[rival % PAIRS]
            current = share * positive + current if rival < PAIRS else share * positive - current
            potential[rival], spike = fire(potential[rival], current, r[rival])
            counts[rival] = eq.where(spike > real(0), counts[rival] + real(1), counts[rival])  # one masked addition
    for rival in range(RIVALS):
        grouped(somas.potential, ALL)[rival], grouped(somas.spikes, ALL)[rival] = (
            potential[rival] / real(TAU),
            counts[rival],
        )


@kernel()
def _record(somas: Somas, signal: int, shift: float, out: np.ndarray) -> None:
    if signal == R:
        for rival in range(RIVALS):
            grouped(out, ALL)[rival] = grouped(somas.thresholds, ALL)[rival, 0] + shift
    else:
        copy(somas.potential if signal == POTENTIAL else somas.spikes, out)


@kernel()
def _grade(somas: Somas, shift: float, grading: np.ndarray, drive: np.ndarray, feature: np.ndarray) -> None:
    currents, r, grading = grouped(somas.currents, ALL), grouped(somas.thresholds, ALL), grouped(grading, ALL)
    drive, feature = grouped(drive, ALL), grouped(feature, ALL)
    for rival in range(RIVALS):
        current = real(1 - rival // PAIRS * 2) * currents[rival % PAIRS]
        own = grading[0, rival], grading[1, rival], grading[2, rival]
        drive[rival], feature[rival] = graded(drive[rival], feature[rival], current, r[rival, 0] + shift, own)
