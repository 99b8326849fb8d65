"""The fused driver's synapses between neurons. Only those whose sender has fired in some lane are touched.

What a spike teaches matters only to its sender's next spike. So it waits until then, and many lanes learn at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.block import BOUND_0, BOUND_1, Block, deliver, lanes_of
from plasticnets.paula.equations import Constants
from plasticnets.paula.lanes import WIDTH, Lanes, flags, grouped
from plasticnets.paula.topology import Circuit


class Spikes(NamedTuple):
    heard: Any  # the neurons that have listeners
    senders: Any  # those of them that fired in the tick before
    events: Any  # (2, synapses): their links, and the lanes in which they fired
    waiting: Any  # (neurons,): the lanes whose latest spike has not been learned from
    late: Any  # (synapses,): the lanes in which that spike came outside the listener's window


@kernel(allocates=True)
def make_spikes(circuit: Circuit) -> Spikes:
    neurons, count = len(circuit.r_base), len(circuit.links)
    senders, heard = np.empty((2, neurons + 1), np.uint32), 0
    for neuron in range(neurons):
        senders[0, heard] = neuron
        heard += circuit.first_of_sender[neuron + 1] > circuit.first_of_sender[neuron]
    events = np.empty((2, count + WIDTH), np.uint32)
    return Spikes(senders[0][:heard], senders[1], events, np.empty(neurons, np.uint16), np.empty(count, np.uint16))


@kernel()
def list_events(circuit: Circuit, k: Constants, fired: np.ndarray, block: Block, spikes: Spikes, lanes: Lanes) -> int:
    """List the links of the neurons that have `fired`, brought up to date. Returns how many."""
    senders, count = uint64(0), uint64(0)
    for sender in spikes.heard:
        spikes.senders[senders] = sender
        senders += uint64(lanes_of(fired, sender, lanes) != 0)
    for sender in spikes.senders[:senders]:
        firing = lanes_of(fired, sender, lanes)
        if spikes.waiting[sender] & firing:
            learn(circuit, k, sender, block, spikes, lanes)
        spikes.waiting[sender] |= firing
        first, end = uint64(circuit.first_of_sender[sender]), uint64(circuit.first_of_sender[sender + 1])
        for link in range(first, end, uint64(WIDTH)):  # in whole runs, whose end a processor can foresee
            for extra in range(uint64(WIDTH)):
                at = count + link - first + extra
                spikes.events[0, at], spikes.events[1, at] = link + extra, firing
        count += end - first
    return int(np.int64(count))


@kernel()
def send(circuit: Circuit, spikes: Spikes, events: int, block: Block, head: int, lanes: Lanes) -> None:
    """Also binds the modulators that these synapses carry, active or not."""
    cells, terminals = grouped(block.cells, lanes), grouped(block.terminals, lanes)
    weights = grouped(block.weights[0], lanes)
    for at in range(events):
        link, fired = circuit.links[spikes.events[0, at]], flags(spikes.events[1, at], lanes)
        terminal, owner, slot = link.source, link.owner, link.slot
        signal, m_0, m_1 = terminals[0, terminal], terminals[1, terminal], terminals[2, terminal]
        sent = eq.dendrite(signal, weights[link.synapse], link.offset, link.transmission)
        cells[BOUND_0, owner] += eq.where(fired, m_0 * link.receptor_0, 0.0)
        cells[BOUND_1, owner] += eq.where(fired, m_1 * link.receptor_1, 0.0)
        deliver(block, head, slot, eq.where(fired & (signal > 0), sent, 0.0), lanes)


@kernel()
def note_timing(circuit: Circuit, spikes: Spikes, events: int, block: Block, lanes: Lanes) -> None:
    for at in range(events):
        link, fired = spikes.events[0, at], spikes.events[1, at]
        spikes.late[link] |= fired & lanes_of(block.late, circuit.links[link].owner, lanes)


@kernel()
def learn(circuit: Circuit, k: Constants, sender: int, block: Block, spikes: Spikes, lanes: Lanes) -> None:
    """Adapt a sender's synapses and terminals to its spikes that are waiting."""
    weights, terminals = grouped(block.weights[0], lanes), grouped(block.terminals, lanes)
    fired, spikes.waiting[sender] = flags(spikes.waiting[sender], lanes), 0
    at, end = uint64(circuit.first_of_sender[sender]), uint64(circuit.first_of_sender[sender + 1])
    while at < end:
        terminal = circuit.links[at].source
        strength, m_0, m_1 = old = terminals[0, terminal], terminals[1, terminal], terminals[2, terminal]
        active, m_squared = fired & (strength > 0), m_0 * m_0 + m_1 * m_1
        while at < end and circuit.links[at].source == terminal:
            link, sign, spikes.late[at] = circuit.links[at], eq.direction(flags(spikes.late[at], lanes), k), 0
            weight, step = weights[link.synapse], k.eta_retro * sign
            error = old[0] - weight
            adapted = eq.adapted(weight, error, link.offset, m_squared, k.eta * sign, k)
            weights[link.synapse] = eq.where(active, adapted, weight)
            strength = eq.corrected(strength, error, step)
            m_0, m_1 = eq.corrected(m_0, old[1], step), eq.corrected(m_1, old[2], step)
            at += uint64(1)
        new = eq.bounded_terminal(strength, m_0, m_1)
        for row in range(3):
            terminals[row, terminal] = eq.where(active, new[row], old[row])
