"""The fused CPU driver: all ticks of a block of samples while its state is in cache."""

from typing import Any

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import block as b
from plasticnets.paula import equations as eq
from plasticnets.paula import external, internal
from plasticnets.paula.block import Block
from plasticnets.paula.equations import Constants
from plasticnets.paula.grouping import alike_together
from plasticnets.paula.lanes import ALL, ONE, WIDTH, Lanes, bits, filled, grouped, room
from plasticnets.paula.tick import State
from plasticnets.paula.topology import Circuit

# With fewer samples or ticks, or more values a sample, one sample at a time is quicker.
_FEWEST_SAMPLES, _FEWEST_TICKS, _MOST_VALUES = 8, 16, 2**17
_SIGNALS = b.SPIKE, b.POTENTIAL, b.WINDOW, b.RATE, b.R, b.B
_FEATURES, _SUMS = (b.SPIKE, b.POTENTIAL, b.SHORTENING), (b.SPIKE_SUM, b.POTENTIAL_SUM, b.SHORTENING_SUM)


def simulate(start: int, stop: int, inputs: np.ndarray, ticks: int, before: State, *rest: Any) -> None:
    """Run samples `start` to `stop`, sixteen at a time or one by one. Both give the same bits."""
    together = stop - start >= _FEWEST_SAMPLES and ticks >= _FEWEST_TICKS
    if together and inputs.shape[2] + sum(part[0].size for part in before) <= _MOST_VALUES:
        _simulate(alike_together(inputs, start, stop), ALL, inputs, ticks, before, *rest)
    else:
        _simulate(np.arange(start, stop), ONE, inputs, ticks, before, *rest)


@kernel(allocates=True)
def _simulate(
    order: np.ndarray,
    lanes: Lanes,
    inputs: np.ndarray,
    ticks: int,
    before: State,
    circuit: Circuit,
    constants: np.ndarray,
    modulators: np.ndarray,
    after: State,
    recorded: np.ndarray,
    traces: np.ndarray,
    features: np.ndarray,
    summary: np.ndarray,
) -> None:
    """An axis of length 1 stands for all samples or ticks. Outputs without samples are skipped.

    inputs (batch, ticks, inputs); modulators (batch, ticks, 2); traces (recorded, batch, ticks, neurons);
    features (batch, ticks, 3 × readout); summary (batch, 3 × readout).
    """
    k, block = eq.unpack(constants), b.make_block(circuit, before, len(lanes))
    packed, spikes = external.make_packed(circuit, len(lanes)), internal.make_spikes(circuit)
    signals, given = room(1, inputs.shape[2] * len(lanes))[0], room(1, 2 * len(lanes))[0]
    watched = len(recorded) + len(features) > 0
    span = 1 if watched or inputs.shape[1] > 1 or modulators.shape[1] > 1 else b.SPAN
    for first in range(0, len(order), len(lanes)):
        samples = order[first : first + len(lanes)]
        if len(lanes) == 1 and len(after.weights):  # one sample has the layout of a state, and can run in place
            block = Block(block.cells, block.line, after.terminals[samples[0]], after.weights[samples[0] :], *block[4:])
        b.enter(before, samples, block, lanes)
        spikes.waiting[:] = spikes.late[:] = packed.first_of_stage[-1] = 0
        for now in range(0, ticks, span):
            if now < inputs.shape[1]:
                external.unpack(packed, block, lanes)
                b.to_lanes(inputs, samples, now, signals, lanes)
                external.pack(circuit, k, signals, block, packed, lanes)
            if now < modulators.shape[1]:
                b.to_lanes(modulators, samples, now, given, lanes)
            _advance(circuit, k, given, now, min(span, ticks - now), watched, block, packed, spikes, lanes)
            for lane, sample in enumerate(samples):
                for trace, signal in enumerate(recorded):
                    b.from_lane(block.cells[_SIGNALS[signal]], lane, traces[trace, sample, now], lanes)
                if len(features):
                    b.read_out(circuit.readout, block.cells, _FEATURES, lane, features[sample, now], lanes)
        if len(summary):
            for lane, sample in enumerate(samples):
                b.read_out(circuit.readout, block.cells, _SUMS, lane, summary[sample], lanes)
                for at in range(summary.shape[1]):
                    summary[sample, at] /= np.float32(ticks)
        if len(after.weights):
            external.unpack(packed, block, lanes)
            for sender in spikes.heard:
                if spikes.waiting[sender]:
                    internal.learn(circuit, k, sender, block, spikes, lanes)
            b.leave(block, ticks, after, samples, lanes)


@kernel(inline=False)
def _advance(
    circuit: Circuit, k: Constants, given: np.ndarray, now: int, ticks: int, watched: bool, block: Block,
    packed: external.Packed, spikes: internal.Spikes, lanes: Lanes,
) -> None:  # fmt: skip
    """Some ticks under constant input, stage after stage. With one lane the two are run as one."""
    since, (given_0, given_1) = grouped(block.cells[b.SINCE], ALL), grouped(given, lanes)
    for at in range(len(since)):
        block.fired[0, at] = bits(since[at] == 0)
    m_squared, stride = given_0 * given_0 + given_1 * given_1, 1 if len(lanes) > 1 else 2
    for stage in range(0, 2, stride):
        begin, end = packed.first_of_stage[stage], packed.first_of_stage[stage + stride]
        first = circuit.stages[stage, 0] * len(lanes) // WIDTH
        stop = circuit.stages[stage + stride, 0] * len(lanes) // WIDTH
        listens, modulated, head = stage + stride == 2, True, now % len(block.line)
        for tick in range(ticks + 1):
            external.adapt_and_send(k, packed, begin, end, m_squared, tick > 0, tick < ticks, block, head, lanes)
            if tick == ticks:
                break
            senders = internal.list_senders(circuit, k, block.fired[tick], block, spikes, lanes) if listens else 0
            internal.send(circuit, spikes, senders, block, head, lanes)
            if modulated or senders:
                modulated = _modulate(k, given_0, given_1, block, first, stop, lanes)
            _fire(k, block, first, stop, tick, head, watched, lanes)
            internal.note_timing(circuit, spikes, senders, block, lanes)
            head = head + 1 if head + 1 < len(block.line) else 0


@kernel()
def _modulate(k: Constants, given_0: Any, given_1: Any, block: Block, first: int, stop: int, lanes: Lanes) -> bool:
    """Returns whether the next tick can differ from this one without a spike: not where all M and m are zero."""
    cells, fixed, moving = grouped(block.cells, ALL), block.fixed, bits(abs(given_0) + abs(given_1) > 0)
    for n in range(uint64(first), uint64(stop)):
        bound_0 = cells[b.BOUND_0, n] + filled(fixed[b.RECEPTORS_0], n, lanes) * given_0
        bound_1 = cells[b.BOUND_1, n] + filled(fixed[b.RECEPTORS_1], n, lanes) * given_1
        m_0, m_1 = eq.modulator_state(cells[b.M_0, n], cells[b.M_1, n], bound_0, bound_1, k)
        moving |= bits(abs(m_0) + abs(m_1) > 0)
        cells[b.M_0, n], cells[b.M_1, n], cells[b.BOUND_0, n], cells[b.BOUND_1, n] = m_0, m_1, 0, 0
        cells[b.R, n] = eq.threshold(filled(fixed[b.R_BASE], n, lanes), m_0, m_1, k.r_0, k.r_1)
        cells[b.B, n] = eq.threshold(filled(fixed[b.B_BASE], n, lanes), m_0, m_1, k.b_0, k.b_1)
        cells[b.WINDOW_SHIFT, n] = eq.shift(m_0, m_1, k.window_0, k.window_1)
    return moving != 0


@kernel()
def _fire(k: Constants, block: Block, first: int, stop: int, tick: int, head: int, watched: bool, lanes: Lanes) -> None:
    cells, current, fired = grouped(block.cells, ALL), grouped(block.line[head], ALL), block.fired[tick + 1]
    for n in range(uint64(first), uint64(stop)):
        low, high = filled(block.fixed[b.WINDOW_MIN], n, lanes), filled(block.fixed[b.WINDOW_MAX], n, lanes)
        potential, since = cells[b.POTENTIAL, n], cells[b.SINCE, n]
        cells[b.RATE, n] = rate = eq.mean_rate(cells[b.RATE, n], since, k)
        window = eq.plasticity_window(rate, cells[b.WINDOW_SHIFT, n], low, high, k)
        potential, since = eq.soma(potential, since, current[n], cells[b.R, n], cells[b.B, n], k)
        late, spike, shortening = eq.is_late(since, window), eq.spike(since), eq.shortening(window, low, high)
        cells[b.POTENTIAL, n], cells[b.SINCE, n], current[n] = potential, since, 0
        cells[b.STEP, n], fired[n], block.late[n] = k.eta * eq.direction(late, k), bits(since == 0), bits(late)
        cells[b.SPIKE_SUM, n] += spike
        cells[b.POTENTIAL_SUM, n] += potential
        cells[b.SHORTENING_SUM, n] += shortening
        if watched:
            cells[b.SPIKE, n], cells[b.WINDOW, n], cells[b.SHORTENING, n] = spike, window, shortening
