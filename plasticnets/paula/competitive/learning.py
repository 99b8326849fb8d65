"""What images and vectors teach: their scale, and the competitive layer's filters."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from plasticnets.paula.competitive.currents import prepared
from plasticnets.paula.competitive.layer import (
    Competition,
    blend,
    compete,
    inhibited,
    normalised,
    random_weights,
    scale_of,
)
from plasticnets.paula.competitive.plans import Plan

PATCHES = 100_000  # learning needs no more, however much data there is
_PATCH_VALUES, _DEEP_PATCH_VALUES = 20_000_000, 40_000_000
_PATCHES_AN_IMAGE, _PIXELS_A_PATCH = 64, 16  # the latter in a larger image
_FEWEST_PATCHES = 1000
_FARTHEST = 2  # scales from the mean, for any value of a vector
_TYPICAL_CURRENT = 1.6  # root mean square, in thresholds


class Learned(NamedTuple):
    patches_seen: np.ndarray  # (2,): all, and those with contrast
    moments: np.ndarray  # (2, channels): mean and variance of the input
    covariance: np.ndarray  # (patch size, patch size): of normalised patches, about zero
    weights: np.ndarray  # (maps, patch size): unit vectors among whitened patches
    thresholds: np.ndarray  # (maps,)
    power: np.ndarray  # (): mean square of the inhibited currents
    scaling: np.ndarray  # these two follow from the rest; see `Bank`
    filters: np.ndarray


def unlearned(channels: int, patch_size: int, maps: int, rng: np.random.Generator) -> Learned:
    weights = random_weights((maps, patch_size), rng)
    arrays = np.zeros((2, channels)), np.zeros((patch_size,) * 2), weights, np.ones(maps), np.zeros(())
    return Learned(
        np.zeros(2, np.int64), *[a.astype(np.float32) for a in (*arrays, np.ones((2, channels)), 0 * weights.T)]
    )


class Reservoir:
    """A uniform sample of a stream: the items with the lowest random keys. None from `cutoff` up can join it."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.cutoff = capacity, 1.0
        self._keys: list[np.ndarray] = []
        self._items: list[np.ndarray] = []

    def add(self, keys: np.ndarray, items: np.ndarray) -> None:
        self._keys.append(keys)
        self._items.append(items)
        if sum(map(len, self._keys)) > 1.5 * self.capacity or len(self._keys) > 1000:
            self.sample()

    def sample(self) -> np.ndarray:
        """In random order."""
        if not sum(map(len, self._keys)):
            raise ValueError("there is no data to fit")
        keys, self._items = np.concatenate(self._keys), [np.concatenate(self._items)]
        order = np.argsort(keys)[: self.capacity]
        self._keys, self._items = [keys[order]], [self._items[0][order]]
        self.cutoff = keys[order[-1]] if len(order) == self.capacity else 1.0
        return self._items[0]


def sample_patches(batches: Iterable[np.ndarray], plan: Plan, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample in random order, (patches, channels, size, size). How the images are batched does not matter."""
    (channels, height, width), size = plan.image_shape, plan.kernel_size
    reservoir = Reservoir(min(PATCHES, (_DEEP_PATCH_VALUES if plan.deep else _PATCH_VALUES) // (channels * size**2)))
    reach = np.arange(size) - (size - 1) // 2
    each = min(max(_PATCHES_AN_IMAGE, height * width // _PIXELS_A_PATCH), height * width)
    for images in batches:
        draws = rng.random((len(images), each, 2))
        image, _ = chosen = np.nonzero(draws[..., 0] < reservoir.cutoff)
        key, place = draws[chosen].T
        y, x = np.divmod((place * height * width).astype(int), width)
        rows, columns = np.clip(y[:, None] + reach, 0, height - 1), np.clip(x[:, None] + reach, 0, width - 1)
        patches = images[image[:, None, None], :, rows[:, :, None], columns[:, None]]
        reservoir.add(key, patches.transpose(0, 3, 1, 2))
    return reservoir.sample()


def learn(old: Learned, patches: np.ndarray, plan: Plan, eta: float, presentations: int) -> Learned:
    """Go on from `old` with these patches, shown again and again until there have been `presentations`."""
    count, about_mean = len(patches), plan.kernel_size > 1 and not plan.deep
    share = count / (old.patches_seen[0] + count)
    mean, variance = patches.mean((0, 2, 3), np.float64), patches.var((0, 2, 3), np.float64)
    variance = blend(old.moments[1], variance, share) + share * (1 - share) * (mean - old.moments[0]) ** 2
    mean = blend(old.moments[0], mean, share)
    spread = np.sqrt(variance)
    if plan.has_constant:  # a value that is seldom set would otherwise swamp the rest whenever it is
        spread = np.maximum(spread, np.abs(patches[:, :, 0, 0] - mean.astype(np.float32)).max(0) / _FARTHEST)
    scaling = np.stack([mean, scale_of(mean, spread)]).astype(np.float32)
    rows = prepared(torch.from_numpy(patches), torch.from_numpy(scaling), plan.has_constant).flatten(1).numpy()
    rows = normalised(rows, about_mean)
    rows = rows[rows.any(axis=1)]
    seen = old.patches_seen + (count, len(rows))
    learned = old._replace(patches_seen=seen, moments=np.array([mean, variance], np.float32), scaling=scaling)
    if not len(rows):
        if seen[1]:
            return learned
        # Nothing had contrast yet, so the filters are scaled for noise.
        noise = np.random.default_rng(0).standard_normal((_FEWEST_PATCHES, *patches.shape[1:]), np.float32)
        return learned._replace(filters=learn(learned._replace(patches_seen=0 * seen), noise, plan, 0, 0).filters)

    share, known = len(rows) / seen[1], Competition(old.covariance, old.weights[None], old.thresholds[None])
    presentations, paired = max(presentations, len(rows)), plan.maps > plan.filters
    known, (filters,) = compete(known, rows, share, eta, presentations, paired, plan.leading)
    if about_mean:
        filters -= filters.mean(axis=0)
    currents = inhibited(rows[:4096] @ np.hstack([filters, -filters])[:, : plan.maps], plan.inhibition, 1)
    power = blend(old.power, np.square(np.maximum(currents, 0)).mean(), share)
    filters *= _TYPICAL_CURRENT / np.sqrt(np.maximum(power, 1e-12))
    return learned._replace(
        covariance=known.covariance,
        weights=known.weights[0],
        thresholds=known.thresholds[0],
        power=power,
        filters=filters,
    )
