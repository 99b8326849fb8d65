"""The fused driver's synapses between neurons. Only those whose sender has fired in some lane are touched.

What a spike teaches matters only to its sender's next spike. So it waits until then, and many lanes learn at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.cpu.block import M_0, M_1, Block, Span, deliver, head_at, lanes_of
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import Lanes, flags, grouped


class Spikes(NamedTuple):
    heard: Any  # the neurons that have listeners
    senders: Any  # those of them that fired in the tick before
    firing: Any  # the lanes in which each of those did
    waiting: Any  # (neurons,): the lanes whose latest spike has not been learned from
    late: Any  # (synapses,): the lanes in which that spike came outside the listener's window


@kernel(allocates=True)
def make_spikes(circuit: Circuit) -> Spikes:
    neurons, heard = len(circuit.r_base), 0
    lists = np.empty((4, neurons + 1), np.uint32)
    for neuron in range(neurons):
        lists[0, heard] = neuron
        heard += circuit.first_of_sender[neuron + 1] > circuit.first_of_sender[neuron]
    return Spikes(lists[0][:heard], lists[1], lists[2], lists[3], np.empty(len(circuit.links), np.uint16))


@kernel()
def listeners(circuit: Circuit, sender: int) -> tuple[Any, Any]:
    return uint64(circuit.first_of_sender[sender]), uint64(circuit.first_of_sender[sender + 1])


@kernel()
def _some(chosen: int, lanes: Lanes) -> int:
    """Lanes of which at least one is chosen. Where there is only one, this lets the compiler drop the masks."""
    return chosen if len(lanes) > 1 else 1


@kernel()
def list_senders(circuit: Circuit, k: Constants, tick: int, block: Block, spikes: Spikes, lanes: Lanes) -> int:
    """List those that have just fired, and bring their synapses up to date. Returns how many."""
    count = 0
    for sender in spikes.heard[: len(spikes.heard) * eq.is_gated(k)]:  # the reward of their tick is about to pass
        if spikes.waiting[sender]:
            learn(circuit, k, sender, block, spikes, lanes)
    for sender in spikes.heard:
        firing = lanes_of(block.fired, sender, tick, lanes)
        spikes.senders[uint64(count)], spikes.firing[uint64(count)] = sender, firing
        count += firing != 0
    for each, sender in enumerate(spikes.senders[:count]):
        if spikes.waiting[sender] & spikes.firing[each]:
            learn(circuit, k, sender, block, spikes, lanes)
        spikes.waiting[sender] |= spikes.firing[each]
    return count


@kernel()
def send(circuit: Circuit, spikes: Spikes, senders: int, span: Span, tick: int, block: Block, lanes: Lanes) -> None:
    """A spike brings each listener two modulators and, if the synapse is active, a current."""
    head, bound = head_at(block, span, tick), grouped(block.bound, lanes)
    weights, terminals = grouped(block.weights[0], lanes), grouped(block.terminals, lanes)
    for each in range(senders):
        fired, (at, end) = flags(_some(spikes.firing[each], lanes), lanes), listeners(circuit, spikes.senders[each])
        while at < end:
            link = circuit.links[at]
            owner, slot, source = link.owner, link.slot, link.source
            sent = eq.dendrite(terminals[0, source], weights[link.synapse], link.offset, link.transmission)
            bound_0, bound_1 = terminals[1, source] * link.receptor_0, terminals[2, source] * link.receptor_1
            bound[0, owner] += eq.where(fired, bound_0, 0.0)
            bound[1, owner] += eq.where(fired, bound_1, 0.0)
            deliver(block, head, slot, eq.where(fired, sent, 0.0), lanes)
            at += uint64(1)


@kernel()
def note_timing(circuit: Circuit, spikes: Spikes, senders: int, tick: int, block: Block, lanes: Lanes) -> None:
    for each in range(senders):
        firing, (first, end) = _some(spikes.firing[each], lanes), listeners(circuit, spikes.senders[each])
        for at in range(first, end):
            spikes.late[at] |= firing & lanes_of(block.late, circuit.links[at].owner, tick, lanes)


@kernel()
def learn(circuit: Circuit, k: Constants, sender: int, block: Block, spikes: Spikes, lanes: Lanes) -> None:
    """Adapt a sender's synapses and terminals to its spikes that are waiting."""
    weights, terminals = grouped(block.weights[0], lanes), grouped(block.terminals, lanes)
    fired, spikes.waiting[sender] = flags(_some(spikes.waiting[sender], lanes), lanes), 0
    cells, (at, end) = grouped(block.cells, lanes), listeners(circuit, sender)
    while at < end:
        terminal = circuit.links[at].source
        strength, m_0, m_1 = old = terminals[0, terminal], terminals[1, terminal], terminals[2, terminal]
        active, m_squared = fired & (strength > 0), m_0 * m_0 + m_1 * m_1
        while at < end and circuit.links[at].source == terminal:
            link, sign, spikes.late[at] = circuit.links[at], eq.direction(flags(spikes.late[at], lanes), k), 0
            sign = eq.rewarded(sign, cells[M_0, link.owner], cells[M_1, link.owner], k)
            weight, step = weights[link.synapse], k.eta_retro * sign
            error = old[0] - weight
            adapted = eq.adapted(weight, error, link.offset * link.offset, m_squared, k.eta * sign, k)
            weights[link.synapse] = eq.where(active, adapted, weight)
            strength = eq.corrected(strength, error, step)
            m_0, m_1 = eq.corrected(m_0, old[1], step), eq.corrected(m_1, old[2], step)
            at += uint64(1)
        new = eq.bounded_terminal(strength, m_0, m_1)
        for row in range(3):
            terminals[row, terminal] = eq.where(active, new[row], old[row])
