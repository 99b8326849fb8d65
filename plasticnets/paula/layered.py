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
from plasticnets.paula.indices import Circuit, FanIn
from plasticnets.paula.internal import Spikes
from plasticnets.paula.lanes import ALL, WIDTH, flags, grouped, registers

_TICKS = tuple(range(SPAN))


@kernel()
def is_busy(first: int, stop: int, block: Block) -> bool:
    """Whether a layer fired in more than two ticks of the span, on average."""
    count = 0
    for at in range(moment(first, 0), moment(stop, 0)):
        count += block.fired[at] != 0
    return count > 2 * (stop - first)


@kernel()
def _together(words: np.ndarray, neuron: int, others: np.ndarray, partner: int) -> Any:
    """The lanes in which, at some tick of the span, a neuron has a bit in one record and its partner in the other."""
    found = uint64(0)
    for tick in range(0, SPAN, 4):  # four to a word
        found |= words[moment(neuron, tick) // uint64(4)] & others[moment(partner, tick) // uint64(4)]
    found |= found >> uint64(32)
    return (found | found >> uint64(16)) & uint64(2**WIDTH - 1)


@kernel(inline=False)
def prepare(circuit: Circuit, k: Constants, first: int, stop: int, block: Block, spikes: Spikes) -> None:
    """Make the synapses of a layer that has run ready to send its spikes."""
    fired = block.fired.view(np.uint64)
    for sender in range(first, stop):
        firing = _together(fired, sender, fired, sender)
        internal.await_learning(circuit, k, sender, firing, block, spikes, ALL)


@kernel(inline=False)
def receive(circuit: Circuit, fan_in: FanIn, first: int, stop: int, head: int, block: Block) -> None:
    for owner in range(first, stop):
        begin, end = fan_in.first_of_owner[owner], fan_in.first_of_owner[owner + 1]
        _bind(circuit, fan_in.incoming[begin:end], owner, block)
        if end > begin:
            _deliver(circuit, fan_in.incoming[begin:end], block, head)


@kernel()
def _add(value: Any, sender: int, block: Block, sums: Any) -> None:
    for tick in range(SPAN):
        sums[tick] = eq.where(flags(block.fired[moment(sender, tick)], ALL), sums[tick] + value, sums[tick])


@kernel()
def _bind(circuit: Circuit, incoming: np.ndarray, owner: int, block: Block) -> None:
    bound, sums_0, sums_1 = grouped(block.bound, ALL), registers(_TICKS), registers(_TICKS)
    for tick in range(SPAN):
        sums_0[tick] = sums_1[tick] = 0
    for each in range(len(incoming)):
        _, bound_0, bound_1 = internal.carried(circuit.links[incoming[each].by_sender], block, ALL)
        _add(bound_0, incoming[each].sender, block, sums_0)
        _add(bound_1, incoming[each].sender, block, sums_1)
    for tick in range(SPAN):
        bound[tick, 0, uint64(owner)], bound[tick, 1, uint64(owner)] = sums_0[tick], sums_1[tick]


@kernel()
def _deliver(circuit: Circuit, incoming: np.ndarray, block: Block, head: int) -> None:
    """The registers hold the span of the delay line that one delay reaches, and slide from the longest down."""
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
        _add(internal.carried(link, block, ALL)[0], incoming[each].its_sender, block, sums)
    for tick in range(SPAN):
        ring[place_in_ring(block, head, slot + tick * row, ALL)] = sums[tick]


@kernel()
def note_timing(circuit: Circuit, stop: int, block: Block, spikes: Spikes) -> None:
    fired, late = block.fired.view(np.uint64), block.late.view(np.uint64)
    for sender in range(stop):
        first, end = internal.listeners(circuit, sender)
        for at in range(first, end):
            spikes.late[at] |= _together(fired, sender, late, circuit.links[at].owner)
