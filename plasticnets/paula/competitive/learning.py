"""How the default preset learns its filters: by competition, without labels or gradients."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from plasticnets.compiled import kernel
from plasticnets.paula.competitive.currents import contrast_gain, prepared
from plasticnets.paula.equations import corrected
from plasticnets.paula.simd.threads import in_parallel

PATCHES = 100_000  # learning needs no more, however much data there is
_PATCH_VALUES = 20_000_000
_PATCHES_AN_IMAGE = 64
_FEWEST_PATCHES = 1000
_HOMEOSTASIS = 0.002
_TYPICAL_CURRENT = 1.6  # root mean square, in thresholds


class Learned(NamedTuple):
    patches_seen: np.ndarray  # (2,): all, and those with contrast
    moments: np.ndarray  # (2, channels): mean and variance of the input
    covariance: np.ndarray  # (patch size, patch size): of normalised patches, about zero
    weights: np.ndarray  # (maps, patch size): unit vectors among whitened patches
    thresholds: np.ndarray  # (maps,)
    power: np.ndarray  # (): mean square of the inhibited currents
    scaling: np.ndarray  # these two follow from the rest; see `Maps`
    filters: np.ndarray


def unlearned(channels: int, patch_size: int, maps: int, rng: np.random.Generator) -> Learned:
    weights = rng.normal(size=(maps, patch_size))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    arrays = np.zeros((2, channels)), np.zeros((patch_size,) * 2), weights, np.ones(maps), np.zeros(())
    return Learned(
        np.zeros(2, np.int64), *[a.astype(np.float32) for a in (*arrays, np.ones((2, channels)), 0 * weights.T)]
    )


def sample_patches(batches: Iterable[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample in random order, (patches, channels, size, size). How the images are batched does not matter."""
    keys: list[np.ndarray] = []
    patches: list[np.ndarray] = []
    cutoff, reach = 1.0, np.arange(size) - (size - 1) // 2

    def shrink() -> None:
        order = np.argsort(np.concatenate(keys))[:capacity]
        keys[:], patches[:] = [np.concatenate(keys)[order]], [np.concatenate(patches)[order]]

    for images in batches:
        count, channels, height, width = images.shape
        capacity = min(PATCHES, _PATCH_VALUES // (channels * size * size))
        draws = rng.random((count, min(_PATCHES_AN_IMAGE, height * width), 2))
        image, _ = chosen = np.nonzero(draws[..., 0] < cutoff)
        key, place = draws[chosen].T
        y, x = np.divmod((place * height * width).astype(int), width)
        rows, columns = np.clip(y[:, None] + reach, 0, height - 1), np.clip(x[:, None] + reach, 0, width - 1)
        keys.append(key)
        patches.append(images[image[:, None, None], :, rows[:, :, None], columns[:, None]].transpose(0, 3, 1, 2))
        if sum(map(len, keys)) > 1.5 * capacity or len(keys) > 1000:
            shrink()
            cutoff = keys[0][-1] if len(keys[0]) == capacity else 1.0
    if not sum(map(len, keys)):
        raise ValueError("there is no data to fit")
    shrink()
    return patches[0]


def learn(old: Learned, patches: np.ndarray, eta: float, inhibition: float, presentations: int) -> Learned:
    """Go on from `old` with these patches, shown again and again until there have been `presentations`."""
    count, channels, size, _ = patches.shape
    share = count / (old.patches_seen[0] + count)
    mean, variance = patches.mean((0, 2, 3), np.float64), patches.var((0, 2, 3), np.float64)
    variance = _blend(old.moments[1], variance, share) + share * (1 - share) * (mean - old.moments[0]) ** 2
    mean = _blend(old.moments[0], mean, share)
    spread = np.sqrt(variance)
    # A value that hardly varied so far must not swamp the rest when it does, yet units may differ widely.
    scale = np.where(spread > 1e-6 * np.abs(mean), spread, max(np.median(spread), 1e-6 * np.abs(mean).max()) or 1.0)
    scaling = np.stack([mean, scale]).astype(np.float32)
    normalised = _normalise(patches, scaling)
    seen = old.patches_seen + (count, len(normalised))
    learned = old._replace(patches_seen=seen, moments=np.array([mean, variance], np.float32), scaling=scaling)
    if not len(normalised):
        if seen[1]:
            return learned
        # Nothing had contrast yet, so the filters are scaled for noise.
        noise = np.random.default_rng(0).standard_normal((_FEWEST_PATCHES, *patches.shape[1:]), np.float32)
        return learned._replace(filters=learn(learned._replace(patches_seen=0 * seen), noise, 0, inhibition, 0).filters)

    share = len(normalised) / seen[1]
    covariance = _blend(old.covariance, normalised.T @ normalised / len(normalised), share)
    variances, axes = np.linalg.eigh(covariance.astype(np.float64))
    gains = (np.maximum(variances, 0) + 0.1 * variances.mean()) ** -0.5
    whitening = ((axes * gains) @ axes.T / np.sqrt(variances @ gains**2)).astype(np.float32)
    whitened, weights, thresholds = normalised @ whitening, old.weights.T.copy(), old.thresholds.copy()
    presentations = max(presentations, len(whitened))
    in_parallel(
        _compete, 1, presentations * weights.size, whitened, weights, thresholds, np.float32(eta), presentations
    )

    filters = whitening @ weights / thresholds
    if size > 1:
        filters -= filters.mean(axis=0)
    currents = normalised[:4096] @ filters
    currents -= inhibition * np.maximum(currents, 0).mean(axis=1, keepdims=True)
    power = _blend(old.power, np.square(np.maximum(currents, 0)).mean(), share)
    filters *= _TYPICAL_CURRENT / np.sqrt(np.maximum(power, 1e-12))
    return learned._replace(
        covariance=covariance, weights=weights.T, thresholds=thresholds, power=power, filters=filters
    )


def _blend(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    return np.asarray((1 - share) * old + share * new, new.dtype)


def _normalise(patches: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Those patches that have contrast, flattened, as the filters meet them."""
    size = patches.shape[-1]
    rows = prepared(torch.from_numpy(patches), torch.from_numpy(scaling), size).flatten(1).numpy()
    mean, mean_square = (values.mean(axis=1, keepdims=True) for values in (rows, np.square(rows)))
    gains = contrast_gain(torch.from_numpy(mean), torch.from_numpy(mean_square), size).numpy()
    return ((rows - mean * (size > 1)) * gains)[gains[:, 0] > 0]


@kernel(allocates=True, fastmath=True)
def _compete(
    _: int,
    __: int,
    halted: np.ndarray,
    patches: np.ndarray,
    weights: np.ndarray,
    thresholds: np.ndarray,
    eta: np.float32,
    presentations: int,
) -> None:
    """The neuron with the most current for its threshold fires first, and moves its weights towards the patch.

    Each win raises its threshold, and all thresholds sink, so they balance where every neuron wins equally often.
    """
    size, maps = weights.shape
    currents = np.empty(maps, np.float32)
    for presentation in range(presentations):
        if halted[0]:
            return
        patch = patches[presentation % len(patches)]
        currents[:] = 0
        for tap in range(size):
            for index in range(maps):
                currents[index] += patch[tap] * weights[tap, index]
        for index in range(maps):
            currents[index] /= thresholds[index]
        winner, norm = currents.argmax(), np.float32(1e-30)
        for tap in range(size):
            weights[tap, winner] = corrected(weights[tap, winner], patch[tap] - weights[tap, winner], eta)
            norm += weights[tap, winner] ** 2
        if eta:
            weights[:, winner] *= np.float32(1) / np.sqrt(norm)
        thresholds[winner] *= np.float32(1 + _HOMEOSTASIS)
        thresholds *= np.float32(maps) / thresholds.sum()
