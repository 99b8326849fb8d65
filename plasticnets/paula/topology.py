"""A graph of neurons, synapses and terminals as arrays: built from layers, completed, checked and indexed."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.paula.lanes import WIDTH
from plasticnets.paula.layers import MAX_NEURONS, MAX_SYNAPSES
from plasticnets.paula.settings import PaperSettings

MAX_DELAY = 1000
_LONGEST_BETWEEN_LAYERS = 64  # `layered` passes over every delay up to the longest

# Each array: what it has one entry for, its further shape, its type and its bounds.
ARRAYS: dict[str, tuple[str, tuple[int, ...], type, float, float]] = {
    "synapse_neuron": ("synapses", (), np.int64, 0, MAX_NEURONS - 1),
    "synapse_input": ("synapses", (), np.int64, -1, math.inf),
    "synapse_terminal": ("synapses", (), np.int64, -1, math.inf),
    "synapse_delay": ("synapses", (), np.int64, 0, MAX_DELAY),
    "synapse_weight": ("synapses", (), np.float32, -100, 100),
    "synapse_offset": ("synapses", (), np.float32, -100, 100),
    "synapse_receptors": ("synapses", (2,), np.float32, -100, 100),
    "terminal_neuron": ("terminals", (), np.int64, 0, MAX_NEURONS - 1),
    "terminal_strength": ("terminals", (), np.float32, -100, 100),
    "terminal_modulators": ("terminals", (2,), np.float32, -2, 2),
    "r_base": ("neurons", (), np.float32, -1e6, 1e6),
    "b_base": ("neurons", (), np.float32, -1e6, 1e6),
    "window_min": ("neurons", (), np.float32, 0, 1e7),
    "window_max": ("neurons", (), np.float32, 0, 1e7),
    "readout": ("read neurons", (), np.int64, 0, MAX_NEURONS - 1),
}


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


def stack(settings: PaperSettings, input_shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The graph of a stack of layers."""
    if not settings.layers:
        raise ValueError("layers must hold at least one layer")
    inputs = math.prod(input_shape)
    below, first_below, count, parts, members = input_shape, 0, 0, [], []
    for layer in settings.layers:
        links = layer.link(below, rng)
        parts.append((links.neurons + count, links.sources + first_below, links.delays))
        members.append(np.arange(count, count + math.prod(links.shape)))
        below, first_below, count = links.shape, inputs + count, count + len(members[-1])
    checks.integer("the number of terminals", count * settings.terminals, 1, MAX_SYNAPSES)
    neurons, senders, delays = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(senders, kind="stable")  # so that the fused driver reads them in a row
    neurons, senders, delays = neurons[order], senders[order], delays[order]
    terminals = (senders - inputs) * settings.terminals + rng.integers(settings.terminals, size=len(senders))
    return {
        "synapse_neuron": neurons,
        "synapse_input": np.where(senders < inputs, senders, -1),
        "synapse_terminal": np.where(senders < inputs, -1, terminals),
        "synapse_delay": delays,
        "terminal_neuron": np.repeat(np.arange(count), settings.terminals),
        "readout": np.concatenate([members[layer] for layer in settings.read_layers or range(len(members))]),
    }


def complete(given: Mapping[str, Any], inputs: int, cooldown: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """All of `ARRAYS`, checked. Those not given are drawn as in the published networks."""
    if "synapse_neuron" not in given:
        raise ValueError("a graph needs synapse_neuron, and synapse_input or synapse_terminal")
    graph: dict[str, np.ndarray] = {}
    sizes: dict[str, int] = {}

    def take(name: str, default: Any = None) -> None:
        unit, tail, dtype, low, high = ARRAYS[name]
        graph[name] = checks.array(name, given.get(name, default), (sizes.get(unit), *tail), dtype, low, high)
        sizes[unit] = checks.integer(f"the number of {unit}", len(graph[name]), int(unit != "terminals"), MAX_SYNAPSES)

    take("synapse_neuron")
    take("terminal_neuron", [])
    synapses, terminals = sizes["synapses"], sizes["terminals"]
    neurons = 1 + int(max(graph["synapse_neuron"].max(), graph["terminal_neuron"].max(initial=0)))
    take("r_base", rng.uniform(0.9, 1.3, neurons))
    neurons = checks.integer("the number of neurons", sizes["neurons"], 1, MAX_NEURONS)
    take("b_base", rng.uniform(1.1, 1.5, neurons))
    take("readout", np.arange(neurons))
    take("synapse_input", np.full(synapses, -1))
    take("synapse_terminal", np.full(synapses, -1))
    limits = {"synapse_input": inputs, "synapse_terminal": terminals}
    for name, limit in (limits | dict.fromkeys(("synapse_neuron", "terminal_neuron", "readout"), neurons)).items():
        checks.array(name, graph[name], (None,), np.int64, high=limit - 1)
    if ((graph["synapse_input"] < 0) == (graph["synapse_terminal"] < 0)).any():
        raise ValueError("each synapse needs exactly one source: either synapse_input or synapse_terminal must be -1")
    take("synapse_delay", rng.integers(2, 9, synapses))
    checks.integer("longest synapse_delay × neurons", graph["synapse_delay"].max() * neurons, 0, MAX_SYNAPSES)
    take("synapse_weight", rng.uniform(0.5, 1.5, synapses))
    take("synapse_offset", rng.uniform(0.5, 1.5, synapses))
    take("synapse_receptors", rng.uniform(0.1, 0.5, (synapses, 2)))
    take("terminal_strength", np.ones(terminals))
    take("terminal_modulators", rng.uniform(0.1, 0.5, (terminals, 2)))
    take("window_min", np.full(neurons, 2 * cooldown))
    fan_in = np.bincount(graph["synapse_neuron"], minlength=neurons)
    take("window_max", np.clip(cooldown * fan_in, graph["window_min"], 1e7))
    if (graph["window_max"] < graph["window_min"]).any():
        raise ValueError("window_max must be at least window_min")
    return graph


def index(graph: Mapping[str, np.ndarray], inputs: int, attenuation: float) -> dict[str, np.ndarray]:
    """The fields of `Wiring`, `Circuit` and `FanIn` that follow from the graph."""
    neurons, owners, delays = len(graph["r_base"]), graph["synapse_neuron"], graph["synapse_delay"]
    external, padded = graph["synapse_input"] >= 0, -(-neurons // WIDTH) * WIDTH
    source = np.where(external, graph["synapse_input"], graph["synapse_terminal"])
    senders = graph["terminal_neuron"][source[~external]]
    ahead = owners[~external].min(initial=padded)
    groups = (owners >= ahead).astype(np.int64)  # the two stages, then the senders
    groups[~external] = 2 + senders
    order = np.lexsort((source, delays * external, groups))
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
