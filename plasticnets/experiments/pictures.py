"""The pictures of an extractor that the commands write."""

import numpy as np
import torch
from torch import Tensor

from plasticnets.experiments.favourites import favourites, scattered_shapes
from plasticnets.paula.module import PAULA
from plasticnets.plots import paula
from plasticnets.plots.rendering import png

_MOST_NEURONS = 300
_STIMULI, _STIMULUS_VALUES = 500, 2**23


def pictures_of(extractor: PAULA, x: Tensor) -> dict[str, bytes]:
    """Its structure, and its activity on the first sample of `x`. Of a large network, an even sample of neurons."""
    trace = extractor.run(x[:1])
    shown = np.sort(np.random.default_rng(0).permutation(extractor.neurons)[:_MOST_NEURONS])
    files = {"raster.png": png(paula.raster, trace.spikes[0, :, shown].numpy())}
    files["potentials.png"] = png(paula.traces, trace.potential[0, :, shown].numpy(), "potential")
    if extractor.takes_series:
        return files | {"delays.png": png(paula.delays, extractor.delays.numpy(), extractor.time_constants.numpy())}
    if extractor.preset == "default":
        return files | structure_of(extractor)
    graph, inputs = extractor.graph, extractor.input_size
    shortening = (graph["window_max"] - trace.window[0].numpy())[:, shown]
    files["windows.png"] = png(paula.traces, shortening, "shortening of the window")
    senders = np.append(inputs + graph["terminal_neuron"], 0)[graph["synapse_terminal"]]
    senders = np.where(graph["synapse_input"] < 0, senders, graph["synapse_input"])
    return files | {
        "graph.png": png(paula.graph, senders, inputs + graph["synapse_neuron"], graph["synapse_weight"], inputs)
    }


def structure_of(extractor: PAULA, images: Tensor | None = None) -> dict[str, bytes]:
    """The default preset's first filters, and what its deeper layers like among `images` or generated shapes."""
    files = {"filters.png": png(paula.filters, extractor.filters.numpy())}
    if len(extractor.network.plans) > 1:
        deeper = favourites(extractor, _stimuli(extractor) if images is None else images)[1:]
        for number, tiles in enumerate(deeper, 2):
            files[f"layer-{number}.png"] = png(paula.favourites, tiles, f"What drives the maps of layer {number}")
    return files


def _stimuli(extractor: PAULA) -> Tensor:
    """With the mean and the spread of the data that it was fitted on."""
    first, count = extractor.network.first, min(_STIMULI, 1 + _STIMULUS_VALUES // extractor.input_size)
    shapes = torch.from_numpy(scattered_shapes(first.plan.image_shape, count, np.random.default_rng(0)))
    centre, scale = first.scaling[..., None, None].double()
    images = first.origin[:, None, None] + centre + scale * (shapes - shapes.mean()) / shapes.std()
    return (images.movedim(1, 3) if extractor.layout.channels_last else images).reshape(-1, *extractor.input_shape)
