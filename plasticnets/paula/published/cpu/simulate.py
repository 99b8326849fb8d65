"""The fused CPU driver: all ticks of a block of samples while its state is in cache."""

from typing import Any

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.published.cpu import block as b
from plasticnets.paula.published.cpu import delays, input_synapses, recurrent_synapses, schedule
from plasticnets.paula.published.cpu.block import Block, Span
from plasticnets.paula.published.cpu.grouping import alike_together
from plasticnets.paula.published.tick import State
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import ALL, ONE, Lanes, copy, grouped, room

# With fewer samples or ticks, or more values a sample, one sample at a time is quicker.
_FEWEST_SAMPLES, _FEWEST_TICKS, _MOST_VALUES = 8, 16, 2**17
_UNTIMED = len(State._fields)
_SIGNALS = b.SPIKE, b.POTENTIAL, b.WINDOW, b.RATE, b.R, b.B
_FEATURES, _SUMS = (b.SPIKE, b.POTENTIAL, b.SHORTENING), (b.SPIKE_SUM, b.POTENTIAL_SUM, b.SHORTENING_SUM)


def simulate(
    extended: Any, start: int, stop: int, halted: np.ndarray, inputs: np.ndarray, ticks: int, before: tuple, *rest: Any
) -> None:
    """Run samples `start` to `stop`, sixteen at a time or one by one. Both give the same bits."""
    together = stop - start >= _FEWEST_SAMPLES and ticks >= _FEWEST_TICKS and len(before) == _UNTIMED
    if together and inputs.shape[2] + sum(part[0].size for part in before) <= _MOST_VALUES:
        _simulate(alike_together(inputs, start, stop), ALL, extended, halted, inputs, ticks, before, *rest)
    else:
        _simulate(np.arange(start, stop), ONE, extended, halted, inputs, ticks, before, *rest)


@kernel(allocates=True)
def _simulate(
    order: np.ndarray,
    lanes: Lanes,
    extended: Any,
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
    summary: np.ndarray,
) -> None:
    """An axis of length 1 stands for all samples or ticks. Outputs without samples are skipped.

    inputs (batch, ticks, inputs); modulators (batch, ticks, 2); traces (recorded, batch, ticks, neurons);
    features (batch, ticks, 3 × readout); summary (batch, 3 × readout).
    """
    timed, k, watched = len(old_state) > _UNTIMED, eq.unpack(constants, extended), len(recorded) + len(features) > 0
    circuit = Circuit(structure[0].copy() if timed else structure[0], *structure[1:])
    before, after = State(*old_state[:_UNTIMED]), State(*new_state[:_UNTIMED])
    timing = old_state[-1][0].copy() if timed else old_state[-1][0]
    stride = 1 if watched or timed or inputs.shape[1] > 1 or modulators.shape[1] > 1 else b.SPAN
    block, kept = b.make_block(circuit, before, len(lanes)), len(after.weights) > 0
    horizon = ticks + len(block.line) * (kept or timed)  # what arrives later is never seen
    packed, spikes = input_synapses.make_packed(circuit, len(lanes)), recurrent_synapses.make_spikes(circuit)
    signals, given = room(1, inputs.shape[2] * len(lanes))[0], room(1, 2 * len(lanes))[0]
    for first in range(0, len(order), len(lanes)):
        samples = order[first : first + len(lanes)]
        if len(lanes) == 1 and kept:  # one sample has the layout of a state, and can run in place
            block = Block(block.cells, block.line, after.terminals[samples[0]], after.weights[samples[0] :], *block[4:])
        b.enter(before, samples, block, lanes)
        if timed:
            copy(old_state[-1][min(samples[0], len(old_state[-1]) - 1)].ravel(), timing.ravel())
        spikes.waiting[:] = spikes.late[:] = packed.first_of_stage[-1] = 0
        for now in range(0, ticks, stride):
            if halted[0]:
                return
            if timed:
                delays.rewire(circuit, timing)
            if now < inputs.shape[1] or timed:
                input_synapses.unpack(packed, block, lanes)
                b.to_lanes(inputs, samples, min(now, inputs.shape[1] - 1), signals, lanes)
                input_synapses.pack(circuit, k, signals, block, packed, lanes)
            if now < modulators.shape[1]:
                b.to_lanes(modulators, samples, now, given, lanes)
            m_0, m_1 = grouped(given, lanes)
            resumes, pauses = stride > 1 and now > 0, stride > 1 and now + stride < ticks
            span = Span(now, min(stride, ticks - now), horizon - now, resumes, pauses, watched, m_0, m_1)
            schedule.advance(circuit, k, span, block, packed, spikes, lanes)
            if timed:
                delays.adapt(circuit, k, signals, block, timing)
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
        if kept:
            input_synapses.unpack(packed, block, lanes)
            for sender in spikes.heard:
                if spikes.waiting[sender]:
                    recurrent_synapses.learn(circuit, k, sender, block, spikes, lanes)
            b.leave(block, ticks, after, samples, lanes)
            if timed:
                copy(timing.ravel(), new_state[-1][samples[0]].ravel())
