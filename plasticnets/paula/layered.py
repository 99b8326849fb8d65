"""Spikes that go from layer to layer, a span of ticks at once, which is quicker where there are many.

A neuron fires once at most in a span, so a synapse has one thing to send. Each listener sums its synapses for all the
ticks in registers, in the order in which `internal.send` adds them, and so to the same bits.
"""

from typing import Any

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula import internal
from plasticnets.paula.block import SPAN, Block, moment, place_in_ring
from plasticnets.paula.equations import Constants
from plasticnets.paula.internal import Spikes
from plasticnets.paula.lanes import ALL, WIDTH, flags, grouped, registers
from plasticnets.paula.topology import Circuit, FanIn

_TICKS = tuple(range(SPAN))
_MOST_NEURONS = 16  # in a stage, so that what they are sent stays in cache


@kernel()
def is_busy(block: Block, spikes: Spikes) -> bool:
    """Whether senders fire in two ticks of the span, on average. Those yet to run count with their last span."""
    count = 0
    for sender in spikes.heard:
        for tick in range(SPAN):
            count += block.fired[moment(sender, tick)] != 0
    return count > 2 * len(spikes.heard)


@kernel(inline=False)
def receive(
    circuit: Circuit, fan_in: FanIn, k: Constants, previous: int, first: int, ticks: int, block: Block, spikes: Spikes,
    head: int,
) -> int:  # fmt: skip
    """After the stage from `previous` to `first`, send the next one its spikes. Returns where that one ends."""
    for sender in range(previous, min(first, len(circuit.r_base))):
        firing = 0
        for tick in range(SPAN):
            block.fired[moment(sender, tick)] *= tick < ticks
            firing |= block.fired[moment(sender, tick)]
        block.fired[moment(sender, SPAN)] = 0
        internal.await_learning(circuit, k, sender, firing, block, spikes, ALL)
    stop = min(fan_in.stage_ends[first], first + _MOST_NEURONS)
    for owner in range(first, stop):
        begin, end = fan_in.first_of_owner[owner], fan_in.first_of_owner[owner + 1]
        _bind(circuit, fan_in.incoming[begin:end], owner, block)
        if end > begin:
            _deliver(circuit, fan_in.incoming[begin:end], block, head)
    return stop


@kernel()
def _add(value: Any, sender: int, block: Block, sums: Any) -> None:
    for tick in range(SPAN):
        sums[tick] = eq.where(flags(block.fired[moment(sender, tick)], ALL), sums[tick] + value, sums[tick])


@kernel()
def _bind(circuit: Circuit, incoming: np.ndarray, owner: int, block: Block) -> None:
    terminals, bound = grouped(block.terminals, ALL), grouped(block.bound, ALL)
    sums_0, sums_1 = registers(_TICKS), registers(_TICKS)
    for tick in range(SPAN):
        sums_0[tick] = sums_1[tick] = 0
    for each in range(len(incoming)):
        link, sender = circuit.links[incoming[each].by_sender], incoming[each].sender
        _add(terminals[1, link.source] * link.receptor_0, sender, block, sums_0)
        _add(terminals[2, link.source] * link.receptor_1, sender, block, sums_1)
    for tick in range(SPAN):
        bound[tick, 0, uint64(owner)], bound[tick, 1, uint64(owner)] = sums_0[tick], sums_1[tick]


@kernel()
def _deliver(circuit: Circuit, incoming: np.ndarray, block: Block, head: int) -> None:
    """The registers hold the span of the delay line that one delay reaches, and slide from the longest down."""
    strengths, weights = grouped(block.terminals[0], ALL), grouped(block.weights[0], ALL)
    ring, row, sums = grouped(block.ring, ALL), block.line.shape[1] // WIDTH, registers(_TICKS)
    slot = np.int64(circuit.links[incoming[0].by_delay].slot)
    for tick in range(SPAN):
        sums[tick] = ring[place_in_ring(block, head, slot + tick * row, ALL)]
    for each in range(len(incoming)):
        link = circuit.links[incoming[each].by_delay]
        while slot > link.slot:
            slot -= row
            ring[place_in_ring(block, head, slot + SPAN * row, ALL)] = sums[SPAN - 1]
            for tick in range(SPAN - 1, 0, -1):
                sums[tick] = sums[tick - 1]
            sums[0] = ring[place_in_ring(block, head, slot, ALL)]
        signal = strengths[link.source]
        sent = eq.dendrite(signal, weights[link.synapse], link.offset, link.transmission)
        _add(eq.where(signal > 0, sent, 0.0), incoming[each].its_sender, block, sums)
    for tick in range(SPAN):
        ring[place_in_ring(block, head, slot + tick * row, ALL)] = sums[tick]


@kernel()
def note_timing(circuit: Circuit, block: Block, spikes: Spikes) -> None:
    """Four ticks to a word."""
    fired, late = block.fired.view(np.uint64), block.late.view(np.uint64)
    for sender in spikes.heard:
        first, end = internal.listeners(circuit, sender)
        for at in range(first, end):
            found, owner = uint64(0), circuit.links[at].owner
            for word in range(-(-SPAN // 4)):
                found |= fired[uint64(4 * sender + word)] & late[uint64(4 * owner + word)]
            found |= found >> uint64(32)
            spikes.late[at] |= found | found >> uint64(16)
