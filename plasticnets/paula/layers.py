"""Layers: `Maps` for the default preset, and for the published networks which neuron listens to which source."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plasticnets import checks

MAX_NEURONS = 1_000_000
MAX_SYNAPSES = 50_000_000
MAX_KERNEL_SIZE = 31  # of Maps


class Links(NamedTuple):
    shape: tuple[int, ...]  # of the layer
    neurons: np.ndarray
    sources: np.ndarray  # the layer below comes first, then this layer itself
    delays: np.ndarray


def _random_delays(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2, 9, count)


def _choose(neurons: int, sources: int, density: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each neuron the same number of different sources."""
    count = max(1, round(density * sources))
    checks.integer("the number of synapses", neurons * count, 1, MAX_SYNAPSES)
    chosen = np.concatenate([rng.choice(sources, count, replace=False) for _ in range(neurons)])
    return np.repeat(np.arange(neurons), count), chosen


@dataclass(frozen=True)
class Partition:
    """Source i goes to neuron i mod `neurons`. With fewer sources than neurons, they go round again."""

    neurons: int

    def __post_init__(self) -> None:
        checks.integer("neurons", self.neurons, 1, MAX_NEURONS)

    def link(self, below: tuple[int, ...], rng: np.random.Generator) -> Links:
        index = np.arange(max(math.prod(below), self.neurons))
        return Links((self.neurons,), index % self.neurons, index % math.prod(below), _random_delays(len(index), rng))


@dataclass(frozen=True)
class Dense:
    """Each neuron listens to a share `density` of the layer below, and a share `recurrence` of its own."""

    neurons: int
    density: float = 1.0
    recurrence: float = 0.0

    def __post_init__(self) -> None:
        checks.integer("neurons", self.neurons, 1, MAX_NEURONS)
        checks.number("density", self.density, 1e-9, 1)
        checks.number("recurrence", self.recurrence, 0, 1)

    def link(self, below: tuple[int, ...], rng: np.random.Generator) -> Links:
        neurons, sources = _choose(self.neurons, math.prod(below), self.density, rng)
        if self.recurrence:
            listeners, peers = _choose(self.neurons, self.neurons, self.recurrence, rng)
            neurons, sources = np.append(neurons, listeners), np.append(sources, peers + math.prod(below))
        return Links((self.neurons,), neurons, sources, _random_delays(len(neurons), rng))


@dataclass(frozen=True)
class Conv:
    """Maps of neurons that each listen to a share `density` of a patch below. Weights are not shared."""

    maps: int
    kernel_size: int
    stride: int = 1
    density: float = 1.0

    def __post_init__(self) -> None:
        for name in ("maps", "kernel_size", "stride"):
            checks.integer(name, getattr(self, name), 1, MAX_NEURONS)
        checks.number("density", self.density, 1e-9, 1)

    def link(self, below: tuple[int, ...], rng: np.random.Generator) -> Links:
        size = self.kernel_size
        if len(below) < 2 or min(below[-2:]) < size:
            raise ValueError(f"{self} needs an image of at least {size}x{size} below it, not shape {below}")
        below = (1, *below)[-3:]
        shape = (self.maps, *[(side - size) // self.stride + 1 for side in below[1:]])
        checks.integer("the number of neurons", math.prod(shape), 1, MAX_NEURONS)
        neurons, within = _choose(math.prod(shape), below[0] * size * size, self.density, rng)
        _, row, column = np.unravel_index(neurons, shape)
        channel, down, right = np.unravel_index(within, (below[0], size, size))
        sources = np.ravel_multi_index((channel, row * self.stride + down, column * self.stride + right), below)
        return Links(shape, neurons, sources, np.sqrt(25 + down**2 + right**2).astype(int))


@dataclass(frozen=True)
class Maps:
    """Competing maps of neurons, each with one filter that all its places share.

    They are pooled to a grid with a side of `pooled_size`. None more than halves the sides or, in the last layer,
    leaves as many pools as keep the features below 20,000.
    """

    maps: int
    kernel_size: int
    stride: int = 1
    pooled_size: int | None = None

    def __post_init__(self) -> None:
        checks.integer("maps", self.maps, 4, 16_384)
        for name in ("kernel_size", "stride"):
            checks.integer(name, getattr(self, name), 1, MAX_KERNEL_SIZE)
        if self.pooled_size is not None:
            checks.integer("pooled_size", self.pooled_size, 1, 256)


Layer = Partition | Dense | Conv
LAYERS = {kind.__name__: kind for kind in (Partition, Dense, Conv, Maps)}
