"""The fused driver's external synapses. Those that are active in some lane are packed, and only they are touched."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.cpu.block import STEP, Block, Span, deliver, head_at
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import ALL, WIDTH, Lanes, bits, filled, grouped, part, room, taken

SYNAPSE, OWNER, SLOT = range(3)  # rows of `places`
OFFSET, OFFSET_SQUARED, TRANSMISSION = range(3)  # of `values`


class Packed(NamedTuple):
    signals: Any
    weights: Any
    places: Any
    values: Any
    first_of_stage: Any  # (3,), as in `Circuit.stages`


@kernel(allocates=True)
def make_packed(circuit: Circuit, lanes: int) -> Packed:
    size = circuit.stages[-1, 1] + WIDTH
    places, values = np.empty((3, size), np.uint32), np.empty((3, size), np.float32)
    return Packed(room(1, size * lanes)[0], room(1, size * lanes)[0], places, values, np.zeros(3, np.int64))


@kernel()
def pack(circuit: Circuit, k: Constants, inputs: np.ndarray, block: Block, packed: Packed, lanes: Lanes) -> None:
    inputs, all_weights = grouped(inputs, lanes), grouped(block.weights[0], lanes)
    signals, weights = grouped(packed.signals, lanes), grouped(packed.weights, lanes)
    places, values, count = packed.places, packed.values, uint64(0)
    for stage in range(2):
        found = count  # listed first without a branch, which no processor could predict
        for index in range(uint64(circuit.stages[stage, 1]), uint64(circuit.stages[stage + 1, 1])):
            places[SYNAPSE, found] = index
            found += uint64(bits(inputs[circuit.links[index].source] * k.input_gain > 0) != 0)
        for at in range(count, found):
            link = circuit.links[places[SYNAPSE, at]]
            signals[at], weights[at] = inputs[link.source] * k.input_gain, all_weights[link.synapse]
            places[SYNAPSE, at], places[OWNER, at], places[SLOT, at] = link.synapse, link.owner, link.slot
            values[OFFSET, at], values[OFFSET_SQUARED, at] = link.offset, link.offset * link.offset
            values[TRANSMISSION, at] = link.transmission
        packed.first_of_stage[stage + 1] = count = found
    for at in range(count, count + uint64(WIDTH // len(lanes) - 1)):  # silent ones fill the last vector
        places[OWNER, at] = places[SLOT, at] = 0
        values[OFFSET, at] = values[OFFSET_SQUARED, at] = values[TRANSMISSION, at] = signals[at] = weights[at] = 0


@kernel()
def unpack(packed: Packed, block: Block, lanes: Lanes) -> None:
    """Weights adapt in all lanes, which is quicker. A silent lane sends nothing, and its change is dropped here."""
    signals, weights = grouped(packed.signals, lanes), grouped(packed.weights, lanes)
    all_weights = grouped(block.weights[0], lanes)
    for at in range(packed.first_of_stage[-1]):
        synapse = packed.places[SYNAPSE, at]
        all_weights[synapse] = eq.where(signals[at] > 0, weights[at], all_weights[synapse])


@kernel()
def in_time(packed: Packed, begin: int, end: int, ticks: int, block: Block, lanes: Lanes) -> int:
    """`end`, less the last synapses whose current would not arrive within `ticks`."""
    while end > begin and packed.places[SLOT, end - 1] >= ticks * block.line.shape[1] // len(lanes):
        end -= 1
    return end


@kernel()
def adapt_and_send(
    k: Constants, span: Span, tick: int, packed: Packed, begin: int, end: int, block: Block, lanes: Lanes
) -> None:
    """The end of the tick before and the start of this one, for the packed synapses `begin` to `end`."""
    signals, weights = grouped(packed.signals, ALL), grouped(packed.weights, ALL)
    steps, items = grouped(block.cells[STEP], lanes), WIDTH // len(lanes)
    head, m_squared = head_at(block, span, tick), span.m_0 * span.m_0 + span.m_1 * span.m_1
    for at in range(uint64(begin // items), uint64(-(-end // items))):
        signal, weight = signals[at], weights[at]
        if tick > 0 or span.resumes:
            step, squared = taken(steps, packed.places[OWNER], at), filled(packed.values[OFFSET_SQUARED], at, lanes)
            weights[at] = weight = eq.adapted(weight, signal - weight, squared, m_squared, step, k)
        if tick < span.ticks:
            offset = filled(packed.values[OFFSET], at, lanes)
            sent = eq.dendrite(signal, weight, offset, filled(packed.values[TRANSMISSION], at, lanes))
            for item in range(items):
                slot = packed.places[SLOT, at * uint64(items) + uint64(item)]
                deliver(block, head, slot, part(sent, item, lanes), lanes)
