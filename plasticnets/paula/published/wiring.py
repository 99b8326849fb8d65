"""A graph's synapses in the orders and forms in which the drivers read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plasticnets.paula.simd.lanes import WIDTH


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
    transmissions: Any  # (longest delay + 1,): of each delay that a synapse may take on


# A synapse in one record. `slot` is its place in the flattened line of a `Block`, and `source` its input or terminal.
_PLACES = [(name, np.uint32) for name in ("synapse", "owner", "slot", "source")]
_VALUES = [(name, np.float32) for name in ("offset", "transmission", "receptor_0", "receptor_1")]
LINK = np.dtype((np.record, np.dtype([*_PLACES, *_VALUES], align=True)))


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
    transmissions: Any


def index(graph: Mapping[str, np.ndarray], inputs: int, attenuation: float) -> dict[str, np.ndarray]:
    """The fields of `Wiring` and `Circuit` that follow from the graph."""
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
    transmissions = (float(attenuation) ** np.arange(delays.max() + 1)).astype(np.float32)
    transmission = transmissions[delays]
    places = np.column_stack([np.arange(len(owners)), owners, delays * padded + owners, source]).astype(np.int32)
    values = np.column_stack([graph["synapse_offset"], transmission, graph["synapse_receptors"]])
    receptors = [np.bincount(owners, column * external, neurons) for column in graph["synapse_receptors"].T]
    return {
        "source": source + inputs * ~external,
        "slot": delays * neurons + owners,
        "transmission": transmission,
        "transmissions": transmissions,
        "links": np.hstack([places, values.view(np.int32)])[order],  # a buffer cannot hold records
        "stages": np.column_stack([[0, ahead, padded], first_of_group[:3]]),
        "first_of_sender": first_of_group[2:],
        "external_receptors": np.array(receptors, np.float32),
    }
