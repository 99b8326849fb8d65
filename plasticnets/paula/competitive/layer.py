"""The competitive layer, whatever its patches are: squares of an image, whole vectors, or the taps of a delay line.

Groups of neurons see the same patch and inhibit each other. They learn by competition, without labels or gradients.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from plasticnets.compiled import kernel
from plasticnets.paula.equations import Values, at_least, corrected, equation, real, sqrt, where
from plasticnets.paula.simd.threads import in_parallel

FLAT = 1e-4  # a patch with less variance drives no filter
_HOMEOSTASIS = 0.002
_FLOOR = 0.1  # of the mean variance: fainter directions are not amplified in full
_WHITENED = 96  # a larger patch is mostly noise, so only its leading directions are kept


class Leading(NamedTuple):
    """Which directions of a large patch are kept, and the power of their variance by which they are scaled."""

    directions: int = 40  # for vectors, chosen on held-out digits
    power: float = -0.25


@equation
def standardised(value: Values, centre: Values, scale: Values) -> Values:
    return (value - centre) / scale


@equation
def contrast_gain(mean: Values, mean_square: Values, about_mean: bool) -> Values:
    """What normalises a patch about its mean, or about zero. It is 0 for a flat one."""
    variance = at_least(mean_square - mean * mean, 0.0) if about_mean else mean_square
    return where(variance >= real(FLAT), real(1) / sqrt(variance + real(0.01)), 0.0)


def normalised(patches: np.ndarray, about_mean: bool) -> np.ndarray:
    """Each row as the filters meet it."""
    mean, mean_square = (torch.from_numpy(each.mean(axis=1, keepdims=True)) for each in (patches, np.square(patches)))
    return (patches - mean.numpy() * about_mean) * contrast_gain(mean, mean_square, about_mean).numpy()


def inhibited(currents: Values, inhibition: float, axis: int) -> Values:
    """Each neuron loses a multiple of the mean positive current in its group, which lies along `axis`."""
    return currents - inhibition * currents.clip(min=0).mean(axis, keepdims=True)


def scale_of(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A channel that hardly varied so far must not swamp the rest when it does, yet units may differ widely."""
    return np.where(spread > 1e-6 * np.abs(mean), spread, max(np.median(spread), 1e-6 * np.abs(mean).max()) or 1.0)


def blend(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    return np.asarray((1 - share) * old + share * new, new.dtype)


class Competition(NamedTuple):
    """What a layer has to remember in order to go on learning."""

    covariance: np.ndarray  # (patch size, patch size), about zero
    weights: np.ndarray  # (groups, neurons, patch size): unit vectors among whitened patches
    thresholds: np.ndarray  # (groups, neurons): the handicap of each neuron


def random_weights(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    weights = rng.normal(size=shape)
    return (weights / np.linalg.norm(weights, axis=-1, keepdims=True)).astype(np.float32)


def compete(
    old: Competition,
    patches: np.ndarray,
    share: float,
    eta: float,
    presentations: int,
    paired: bool = False,
    leading: Leading = Leading(),  # noqa: B008
) -> tuple[Competition, np.ndarray]:
    """Show each group `presentations` of these patches, which are a `share` of all so far.

    Filters are `paired` if each drives an on and an off neuron, and so competes whatever its current's sign.
    Also returns the filters, (groups, patch size, neurons), with the whitening and the thresholds folded in.
    """
    covariance = blend(old.covariance, patches.T @ patches / len(patches), share)
    if len(covariance) <= _WHITENED:
        axes, whitening, weights = None, _whitening(covariance), old.weights.mT.copy()
    else:
        axes, variances = leading_directions(covariance, leading.directions)
        gains = (variances + _FLOOR * variances.mean() + 1e-30) ** leading.power
        whitening = axes * (gains / np.sqrt(max(variances @ gains**2, 1e-30))).astype(np.float32)
        weights = axes.T @ old.weights.mT
        weights /= np.linalg.norm(weights, axis=1, keepdims=True).clip(min=1e-30)
    thresholds = old.thresholds.copy()
    arguments = patches @ whitening, weights, thresholds, np.float32(eta), presentations, paired
    in_parallel(_take_turns, len(weights), presentations * weights[0].size, *arguments)
    kept = weights if axes is None else axes @ weights
    return Competition(covariance, kept.mT, thresholds), whitening @ weights / thresholds[:, None]


def _whitening(covariance: np.ndarray) -> np.ndarray:
    """It evens out all directions, and leaves patches with a mean square length of about 1."""
    size, total = len(covariance), max(np.trace(covariance, dtype=np.float64), 1e-30)
    variances, axes = np.linalg.eigh(covariance.astype(np.float64))
    gains = (np.maximum(variances, 0) + _FLOOR * total / size) ** -0.5
    return ((axes * gains) @ axes.T / np.sqrt(max(variances @ gains**2, 1e-30))).astype(np.float32)


def leading_directions(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` axes, as columns, and the variance along each."""
    basis = np.random.default_rng(0).standard_normal((len(covariance), count), np.float32)
    for _ in range(4):  # subspace iteration, since all directions of a wide vector would take many seconds
        basis = np.linalg.qr(covariance @ basis).Q
    variances, axes = np.linalg.eigh((basis.T @ covariance @ basis).astype(np.float64))
    return (basis @ axes).astype(np.float32), np.maximum(variances, 0)


@kernel(allocates=True, fastmath=True)
def _take_turns(
    start: int,
    stop: int,
    halted: np.ndarray,
    patches: np.ndarray,
    all_weights: np.ndarray,
    all_thresholds: np.ndarray,
    eta: np.float32,
    presentations: int,
    paired: bool,
) -> None:
    """The neuron with the most current for its threshold fires first, and moves its weights towards the patch.

    Each win raises its threshold, and all thresholds sink, so they balance where every neuron wins equally often.
    """
    _, size, count = all_weights.shape
    currents = np.empty(count, np.float32)
    for group in range(start, stop):
        weights, thresholds = all_weights[group], all_thresholds[group]
        for presentation in range(group * presentations, (group + 1) * presentations):
            if halted[0]:
                return
            _present(patches[presentation % len(patches)], weights, thresholds, eta, paired, currents)


@kernel(fastmath=True)
def _present(
    patch: np.ndarray, weights: np.ndarray, thresholds: np.ndarray, eta: Any, paired: bool, currents: np.ndarray
) -> None:
    size, count = weights.shape
    currents[:] = 0
    for tap in range(size):
        for index in range(count):
            currents[index] += patch[tap] * weights[tap, index]
    for index in range(count):
        currents[index] /= thresholds[index]
    winner, sign, norm = currents.argmax(), np.float32(1), np.float32(1e-30)
    if paired and -currents[currents.argmin()] > currents[winner]:
        winner, sign = currents.argmin(), -sign
    for tap in range(size):
        weights[tap, winner] = corrected(weights[tap, winner], sign * patch[tap] - weights[tap, winner], eta)
        norm += weights[tap, winner] ** 2
    for tap in range(size if eta else 0):
        weights[tap, winner] *= np.float32(1) / np.sqrt(norm)
    thresholds[winner] *= np.float32(1 + _HOMEOSTASIS)
    sinking = np.float32(count) / thresholds.sum()
    for index in range(count):
        thresholds[index] *= sinking
