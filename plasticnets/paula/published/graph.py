"""A graph of neurons, synapses and terminals as arrays: built from layers, completed and checked."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.paula.layers import MAX_NEURONS, MAX_SYNAPSES
from plasticnets.paula.settings import PaperSettings

MAX_DELAY = 1000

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
