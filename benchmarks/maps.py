"""The default preset on images, against the same work in torch and in other spiking libraries."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks import peers
from benchmarks.paula import at_best
from benchmarks.timing import compare
from plasticnets import PAULA
from plasticnets.experiments.favourites import scattered_shapes
from plasticnets.paula.competitive.currents import STEPS_A_THRESHOLD, levels_of
from plasticnets.paula.competitive.pooling import pooled


def pictures(shape, count):
    """Without flat patches, which we would skip."""
    rng = np.random.default_rng(0)
    return torch.from_numpy(scattered_shapes(shape, count, rng) + 0.1 * rng.random((count, *shape), np.float32))


def looked_up(layer, levels):
    return layer.counts[levels.int()]


def same_layers(extractor, count=looked_up):
    """Its arithmetic as plain torch, with the same table in place of the ticks."""
    layers = [(layer, layer.bank(layer.tensors)) for layer in extractor.network.layers]

    def forward(x):
        features = []
        for layer, bank in layers:
            counts = pooled(bank.row_pools, bank.column_pools, count(layer, levels_of(bank, x)))
            if layer.plan.read_pools:
                maps = counts.unflatten(1, layer.plan.pooled_shape)
                x = (maps.sqrt() @ layer.axes).movedim(3, 1)
                counts = pooled(layer.read_rows, layer.read_columns, maps)
            features.append((counts / layer.read_area).sqrt())
        return torch.cat(features, 1)

    return forward


def ticked(make, extractor, compiled):
    """The same layers around the library's neuron, which has no table."""
    step = make(0.9)

    def tick(current, state, counts):
        spikes, state = step(current, state)
        return state, counts + spikes

    later = torch.compile(tick, dynamic=False) if compiled else tick

    def count(layer, levels):
        current = levels.contiguous() / STEPS_A_THRESHOLD
        state = tick(current, None, 0)
        for _ in range(layer.plan.span - 1):
            state = later(current, *state)
        return state[1]

    return same_layers(extractor, count)


def ticking(make, extractor, compiled):
    """A single layer's currents and pools around the library's neuron, with a new frame at every tick."""
    step, filters, layer = make(0.9), extractor.filters.to(memory_format=torch.channels_last), extractor.network

    def tick(frame, state, counts):
        current = functional.conv2d(frame, filters, padding="same")
        spikes, state = step(current - 2 * current.relu().mean(1, keepdim=True), state)
        return state, counts + spikes

    later = torch.compile(tick, dynamic=False) if compiled else tick

    def forward(films):
        first, *rest = films.transpose(0, 1).contiguous()
        state = tick(first, None, 0)
        for frame in rest:
            state = later(frame, *state)
        return pooled(layer.row_pools, layer.column_pools, state[1].movedim(1, 3)).sqrt()

    return forward


@torch.no_grad()
def main(_):
    for shape, count, batches in [((3, 32, 32), 256, (1, 4, 16)), ((3, 224, 224), 32, (1, 4))]:
        images = pictures(shape, count)
        extractor = PAULA(shape).fit(images)
        eager = same_layers(extractor)
        differing = ~eager(images[:4]).isclose(extractor(images[:4]))
        print(f"features that differ from torch's: {differing.float().mean():.2%}")
        mode, entry = at_best(
            lambda compiled, f=eager: torch.compile(f, dynamic=False) if compiled else f, images, batches
        )
        contenders = {"forward": (partial(extractor, images), count), "one image": partial(extractor, images[:1])}
        compare(f"default, an image of {shape}", contenders | {f"torch, {mode}": entry})

    films = pictures((1, 28, 28), 16 * 40).unflatten(0, (16, 40))
    extractor = PAULA(layers=[]).fit(films)
    contenders = {"forward": (partial(extractor, films), len(films))}
    for name, make in peers.neurons().items():
        mode, entry = at_best(partial(ticking, make, extractor), films, (1, 4))
        contenders[f"{name}, {mode}"] = entry
    compare("a single layer, 40 frames of 28x28, each ticked", contenders)
