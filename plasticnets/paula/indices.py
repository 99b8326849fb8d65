"""A graph's synapses in the orders and forms in which the drivers read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plasticnets.paula.lanes import WIDTH

_LONGEST_BETWEEN_LAYERS = 64  # `layered` passes over every delay up to the longest


class Wiring(NamedTuple):
    """What the torch tick reads."""

    source: Any  # (synapses,): an input, or a terminal plus the number of inputs
    synapse_neuron: Any
    slot: Any  # (synapses,): delay × neurons + neuron, its place in the flattened delay line
    transmission: Any  # (synapses,): δ to the power of the delay
    synapse_offset: Any
    synapse_receptors: Any
    terminal_neuron: Any
    r_base: Any
    b_base: Any
    window_min: Any
    window_max: Any
    readout: Any


def _record(fields: list[tuple[str, Any]]) -> np.dtype:
    return np.dtype((np.record, np.dtype(fields, align=True)))


# A synapse in one record. `slot` is its place in the flattened line of a `Block`, and `source` its input or terminal.
_PLACES = [(name, np.uint32) for name in ("synapse", "owner", "slot", "source")]
_VALUES = [(name, np.float32) for name in ("offset", "transmission", "receptor_0", "receptor_1")]
LINK = _record([*_PLACES, *_VALUES])


class Circuit(NamedTuple):
    """What the fused driver reads.

    The leading neurons that listen to inputs alone are a first stage, which can run ahead of the second.
    """

    links: Any  # a `LINK` a synapse: external ones by stage, delay and input, then the rest by sender and terminal
    stages: Any  # (3, 2): the neuron and the external link at which each begins, and at which the second ends
    first_of_sender: Any  # (neurons + 1,): where each neuron's listeners begin in `links`
    external_receptors: Any  # (2, neurons): ρ summed over each neuron's external synapses
    r_base: Any
    b_base: Any
    window_min: Any
    window_max: Any
    readout: Any


# A listener's nth synapse, as a link and its sender, in two orders: by sender, and longest delay first.
INCOMING = _record([(name, np.uint32) for name in ("by_sender", "sender", "by_delay", "its_sender")])


class FanIn(NamedTuple):
    """The synapses between neurons as their listeners see them."""

    incoming: Any  # an `INCOMING` for each, by listener
    first_of_owner: Any  # (padded neurons + 1,): where each listener's begin
    layer_ends: Any  # (padded neurons,): where the layer of each ends; all 0 unless the graph is in layers


def index(graph: Mapping[str, np.ndarray], inputs: int, attenuation: float) -> dict[str, np.ndarray]:
    """The fields of `Wiring`, `Circuit` and `FanIn` that follow from the graph."""
    neurons, owners, delays = len(graph["r_base"]), graph["synapse_neuron"], graph["synapse_delay"]
    external, padded = graph["synapse_input"] >= 0, -(-neurons // WIDTH) * WIDTH
    source = np.where(external, graph["synapse_input"], graph["synapse_terminal"])
    senders = graph["terminal_neuron"][source[~external]]
    ahead = owners[~external].min(initial=padded)
    groups = (owners >= ahead).astype(np.int64)  # the two stages, then the senders
    groups[~external] = 2 + senders
    # Long delays go last, to be left off near the end. Among few neurons that would make sums wait for each other.
    order = np.lexsort((source, delays * external * (neurons >= WIDTH), groups))
    first_of_group = np.searchsorted(groups[order], np.arange(2 + neurons + 1))
    transmission = (float(attenuation) ** delays).astype(np.float32)
    places = np.column_stack([np.arange(len(owners)), owners, delays * padded + owners, source]).astype(np.int32)
    values = np.column_stack([graph["synapse_offset"], transmission, graph["synapse_receptors"]])
    receptors = [np.bincount(owners, column * external, neurons) for column in graph["synapse_receptors"].T]
    inner = order[first_of_group[2] :]
    fan_in = _fan_in(owners[inner], groups[inner] - 2, delays[inner], first_of_group[2], padded)
    fan_in["layer_ends"] *= first_of_group[1] == first_of_group[2]  # inputs must reach the first layer alone
    return {
        "source": source + inputs * ~external,
        "slot": delays * neurons + owners,
        "transmission": transmission,
        "links": np.hstack([places, values.view(np.int32)])[order],  # a buffer cannot hold records
        "stages": np.column_stack([[0, ahead, padded], first_of_group[:3]]),
        "first_of_sender": first_of_group[2:],
        "external_receptors": np.array(receptors, np.float32),
        **fan_in,
    }


def _fan_in(owners: Any, senders: Any, delays: Any, first_link: int, neurons: int) -> dict[str, np.ndarray]:
    by_sender, by_delay = np.argsort(owners, kind="stable"), np.lexsort((-delays, owners))
    incoming = np.column_stack([first_link + by_sender, senders[by_sender], first_link + by_delay, senders[by_delay]])
    return {
        "incoming": incoming.astype(np.int32),
        "first_of_owner": np.searchsorted(owners[by_sender], np.arange(neurons + 1)),
        "layer_ends": _layer_ends(owners, senders, neurons) * (0 <= delays.max(initial=-1) <= _LONGEST_BETWEEN_LAYERS),
    }


def _layer_ends(owners: np.ndarray, senders: np.ndarray, neurons: int) -> np.ndarray:
    """Layers are runs of neurons that listen to the run before and to no other."""
    latest, edges = np.full(neurons, -1), [0]
    np.maximum.at(latest, owners, senders)
    first_listener = np.searchsorted(np.maximum.accumulate(latest), np.arange(neurons)).tolist()
    while edges[-1] < neurons:
        edges.append(max(first_listener[edges[-1]], edges[-1] + 1))
    layer = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    return np.array(edges)[layer + 1] * (layer[owners] == layer[senders] + 1).all()
