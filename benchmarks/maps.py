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
    """The layers' currents and pools around the library's neuron, with a new frame at every tick."""
    layers = list(getattr(extractor.network, "layers", [extractor.network]))
    steps = [make(0.9) for _ in layers]
    shapes = [(-1, layer.plan.image_shape[0], *[layer.plan.kernel_size] * 2) for layer in layers]
    filters = [layer.filters.T.reshape(shape) for layer, shape in zip(layers, shapes, strict=True)]
    filters = [each.contiguous(memory_format=torch.channels_last) for each in filters]

    def pool(layer, spikes):
        return pooled(layer.row_pools, layer.column_pools, spikes.movedim(1, 3))

    def tick(x, states, oldest):
        """A layer below passes on its pooled spikes of the latest ticks. The last is pooled only at the end."""
        after, newest = [], []
        for index, (layer, (state, counts)) in enumerate(zip(layers, states, strict=True)):
            current = functional.conv2d(x, filters[index], padding="same")
            current = torch.cat([current, -current], 1) if layer.plan.maps > layer.plan.filters else current
            spikes, state = steps[index](current - 2 * current.relu().mean(1, keepdim=True), state)
            if layer is not layers[-1]:
                newest.append(pool(layer, spikes))
                spikes = newest[-1] - oldest[index]
                maps = (counts + spikes).unflatten(1, (*layer.plan.pooled_shape[:2], -1))
                x = (maps.sqrt() @ layer.axes[: layer.plan.maps]).movedim(3, 1)
            after.append((state, counts + spikes))
        return after, newest

    later = torch.compile(tick, dynamic=False) if compiled else tick

    def forward(films):
        first, *rest = films.transpose(0, 1).contiguous()
        states, newest = tick(first, [(None, 0)] * len(layers), [0] * len(layers))
        recent = [[0 * each for each in newest]] * (layers[0].plan.span - 1) + [newest]
        for frame in rest:
            states, newest = later(frame, states, recent.pop(0))
            recent.append(newest)
        return pool(layers[-1], states[-1][1]).sqrt()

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

    for title, shape, layers in [
        ("default", (1, 28, 28), None),
        ("default", (3, 32, 32), None),
        ("a single layer", (1, 28, 28), []),
    ]:
        films = pictures(shape, 4 * 40).unflatten(0, (4, 40))
        extractor = PAULA(shape, layers=layers).fit(films)
        contenders = {"forward": (partial(extractor, films), len(films))}
        for name, make in peers.neurons().items():
            mode, entry = at_best(partial(ticking, make, extractor), films, (1, 4))
            contenders[f"{name}, {mode}"] = entry
        compare(f"{title}, 40 frames of {shape}, each ticked", contenders)
