"""The fused CPU driver: all ticks of a block of samples while its state is in cache."""

from typing import Any

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula import block as b
from plasticnets.paula import equations as eq
from plasticnets.paula import external, internal, layered, somas
from plasticnets.paula.block import Block
from plasticnets.paula.equations import Constants
from plasticnets.paula.grouping import alike_together
from plasticnets.paula.lanes import ALL, ONE, Lanes, bits, grouped, room
from plasticnets.paula.tick import State
from plasticnets.paula.topology import Circuit, FanIn

# With fewer samples or ticks, or more values a sample, one sample at a time is quicker.
_FEWEST_SAMPLES, _FEWEST_TICKS, _MOST_VALUES = 8, 16, 2**17
_SIGNALS = b.SPIKE, b.POTENTIAL, b.WINDOW, b.RATE, b.R, b.B
_FEATURES, _SUMS = (b.SPIKE, b.POTENTIAL, b.SHORTENING), (b.SPIKE_SUM, b.POTENTIAL_SUM, b.SHORTENING_SUM)


def simulate(start: int, stop: int, inputs: np.ndarray, ticks: int, before: State, structure: Any, *rest: Any) -> None:
    """Run samples `start` to `stop`, sixteen at a time or one by one. Both give the same bits."""
    circuit, fan_in = structure
    together = stop - start >= _FEWEST_SAMPLES and ticks >= _FEWEST_TICKS
    if together and inputs.shape[2] + sum(part[0].size for part in before) <= _MOST_VALUES:
        _simulate(alike_together(inputs, start, stop), ALL, inputs, ticks, before, fan_in, circuit, *rest)
    else:
        _simulate(np.arange(start, stop), ONE, inputs, ticks, before, None, circuit, *rest)


@kernel(allocates=True)
def _simulate(
    order: np.ndarray,
    lanes: Lanes,
    inputs: np.ndarray,
    ticks: int,
    before: State,
    fan_in: FanIn | None,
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
    k, watched = eq.unpack(constants), len(recorded) + len(features) > 0
    span = 1 if watched or inputs.shape[1] > 1 or modulators.shape[1] > 1 else b.SPAN
    in_layers = fan_in is not None and fan_in.stage_ends[0] > 0 and k.cooldown >= span
    block = b.make_block(circuit, before, len(lanes), span if in_layers else 1)
    horizon = ticks + len(block.line) * (len(after.weights) > 0)  # what arrives later is never seen
    packed, spikes = external.make_packed(circuit, len(lanes)), internal.make_spikes(circuit)
    signals, given = room(1, inputs.shape[2] * len(lanes))[0], room(1, 2 * len(lanes))[0]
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
            some = min(span, ticks - now)
            _advance(circuit, fan_in, k, given, now, some, horizon - now, watched, block, packed, spikes, lanes)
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
    circuit: Circuit, fan_in: FanIn | None, k: Constants, given: np.ndarray, now: int, ticks: int, horizon: int,
    watched: bool, block: Block, packed: external.Packed, spikes: internal.Spikes, lanes: Lanes,
) -> None:  # fmt: skip
    """Some ticks under constant input, stage after stage.

    The first stage listens to inputs alone. Then come the layers in turn, or else all other neurons together.
    """
    since, (given_0, given_1) = grouped(block.cells[b.SINCE], ALL), grouped(given, lanes)
    for at in range(len(since)):
        block.fired[b.moment(at, 0)] = bits(since[at] == 0)
    m_squared, in_layers = given_0 * given_0 + given_1 * given_1, False
    ahead, external_ahead = (circuit.stages[1, 0], packed.first_of_stage[1]) if len(lanes) > 1 else (0, 0)
    first: Any = np.int64(0)  # a literal would have `receive` compiled twice
    stop = first
    while stop < len(since):
        previous, first, head, modulated = first, stop, now % len(block.line), True
        if first < ahead:
            stop, begin, end = ahead, 0, external_ahead
        else:
            stop, begin, end = len(since), external_ahead, packed.first_of_stage[2]
            if fan_in is not None and (in_layers or (len(block.bound) > 1 and layered.is_busy(block, spikes))):
                stop = layered.receive(circuit, fan_in, k, previous, first, ticks, block, spikes, head)
                in_layers = True
        listens = first >= ahead and not in_layers
        for tick in range(ticks + 1):
            end = external.in_time(packed, begin, end, horizon - tick, block, lanes)
            if end > begin:
                external.adapt_and_send(k, packed, begin, end, m_squared, tick > 0, tick < ticks, block, head, lanes)
            if tick == ticks:
                break
            senders = internal.list_senders(circuit, k, tick, block, spikes, lanes) if listens else 0
            internal.send(circuit, spikes, senders, block, head, lanes)
            if modulated or senders or in_layers:
                modulated = somas.modulate(k, given_0, given_1, block, tick * in_layers, first, stop, lanes)
            somas.fire(k, block, first, stop, tick, head, watched, lanes)
            internal.note_timing(circuit, spikes, senders, tick, block, lanes)
            head = head + 1 if head + 1 < len(block.line) else 0
    if fan_in is not None and in_layers and horizon > ticks:
        layered.note_timing(circuit, block, spikes)
