"""The default preset's maps: from an image to the current into each neuron, and to pooled spike counts."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import uint64
from torch import Tensor
from torch.nn import functional

from plasticnets.compiled import kernel
from plasticnets.paula.equations import Values, clip, equation, floor, real, sqrt

# Currents come in whole steps, so that a table gives exactly the spike counts that ticking would.
STEPS_A_THRESHOLD = 32
LEVELS = 1024
BRIGHTNESS_MAPS = 2  # on and off, since zero-mean filters are blind to brightness
FLAT = 1e-4  # a patch with less variance drives no filter


class Maps(NamedTuple):
    """A vector counts as an image of one pixel, with a constant channel added."""

    scaling: Any  # (2, channels): centre and scale of the input
    filters: Any  # (patch size, maps), with whitening and thresholds folded in
    row_pools: Any  # (pools, height): 1 where a row belongs to a pool
    column_pools: Any  # (pools, width)
    kernel_size: int
    inhibition: float


@equation
def patch_variance(mean: Values, mean_square: Values, kernel_size: int) -> Values:
    """Of an image patch about its mean; of a vector about zero."""
    return clip(mean_square - mean * mean, 0.0, math.inf) if kernel_size > 1 else mean_square


@equation
def contrast_gain(variance: Values) -> Values:
    return real(1) / sqrt(variance + real(0.01))


@equation
def level(current: Values) -> Values:
    return floor(clip(current * real(STEPS_A_THRESHOLD), 0.0, LEVELS - 1.0))


@equation
def brightness_levels(mean: Values) -> tuple[Values, Values]:
    return level(real(1) + real(2) * mean), level(real(1) - real(2) * mean)


def pools(length: int, count: int) -> np.ndarray:
    """Evenly spaced, overlapping runs of equal length."""
    count = min(count, length)
    size = length if count == 1 else 1 if count == length else math.ceil(1.25 * length / count)
    offsets = np.arange(length) - np.linspace(0, length - size, count).round()[:, None]
    return ((offsets >= 0) & (offsets < size)).astype(np.float32)


def levels_of(maps: Maps, images: Tensor) -> Tensor:
    """The torch driver: (batch, channels, height, width) to (batch, height, width, maps + 2)."""
    size = maps.kernel_size
    images = (images - maps.scaling[0, :, None, None]) / maps.scaling[1, :, None, None]
    if size == 1:
        images = functional.pad(images, (0, 0, 0, 0, 0, 1), value=1.0)
    else:
        images = functional.pad(images, ((size - 1) // 2, size // 2) * 2, mode="replicate")
    mean, mean_square = (functional.avg_pool2d(x.mean(1, keepdim=True), size, 1) for x in (images, images**2))
    variance = patch_variance(mean, mean_square, size)
    currents = functional.conv2d(images, maps.filters.T.reshape(-1, images.shape[1], size, size))
    currents = currents * (contrast_gain(variance) * (variance >= FLAT))
    currents = currents - maps.inhibition * currents.relu().mean(1, keepdim=True)
    return torch.cat([level(currents), *brightness_levels(mean)], 1).permute(0, 2, 3, 1).contiguous()


def pooled(maps: Maps, values: Tensor) -> Tensor:
    """Sums of (batch, height, width, maps) over each pool, flattened."""
    rows = (maps.row_pools @ values.flatten(2)).unflatten(2, values.shape[2:])
    return (maps.column_pools @ rows).flatten(1)


@kernel(allocates=True)
def respond(
    maps: Maps, images: np.ndarray, table: np.ndarray, out: np.ndarray, pool: bool, start: int, stop: int
) -> None:
    """The fused driver. `out` (batch, rows, columns, maps + 2) gets each neuron's entry in `table`, pooled or not."""
    _, channels, height, width = images.shape
    size, (taps, count) = maps.kernel_size, maps.filters.shape
    padded = np.ones((taps // size**2, height + size - 1, width + size - 1), np.float32)
    offsets = np.empty(taps, np.uint64)
    for tap in range(taps):
        offsets[tap] = (tap // size**2 * padded.shape[1] + tap // size % size) * padded.shape[2] + tap % size
    moments = np.empty((2, (height - 1) * padded.shape[2] + width), np.float32)
    currents, row = np.empty(count, np.float32), np.empty((width, count + BRIGHTNESS_MAPS), np.float32)
    narrowed = np.empty((len(maps.column_pools), count + BRIGHTNESS_MAPS), np.float32)
    for sample in range(start, stop):
        _standardise(maps, images[sample], padded)
        pixels = padded.ravel()
        _patch_moments(pixels, offsets, moments)
        out[sample] = 0
        for y in range(height):
            _respond_in_row(
                maps, pixels, offsets, moments, y * padded.shape[2], table, currents, row if pool else out[sample, y]
            )
            if pool:
                pool_row(maps, y, row, narrowed, out[sample].reshape(len(maps.row_pools), -1))


@kernel()
def _standardise(maps: Maps, image: np.ndarray, padded: np.ndarray) -> None:
    channels, height, width = image.shape
    margin = (maps.kernel_size - 1) // 2
    for channel in range(channels):
        centre, scale = maps.scaling[0, channel], maps.scaling[1, channel]
        for y in range(padded.shape[1]):
            source, target = image[channel, min(max(y - margin, 0), height - 1)], padded[channel, y]
            inner = target[margin:]
            for x in range(width):
                inner[x] = (source[x] - centre) / scale
            target[:margin], target[margin + width :] = inner[0], inner[width - 1]


@kernel()
def _patch_moments(pixels: np.ndarray, offsets: np.ndarray, moments: np.ndarray) -> None:
    moments[:] = 0
    for offset in offsets:
        shifted = pixels[offset:]
        for place in range(moments.shape[1]):
            moments[0, place] += shifted[place]
            moments[1, place] += shifted[place] * shifted[place]


@kernel()
def _respond_in_row(
    maps: Maps,
    pixels: np.ndarray,
    offsets: np.ndarray,
    moments: np.ndarray,
    first: int,
    table: np.ndarray,
    currents: np.ndarray,
    out: np.ndarray,
) -> None:
    count, taps = len(currents), np.float32(len(offsets))
    for x in range(len(out)):
        mean, entries = moments[0, first + x] / taps, out[x]
        variance = patch_variance(mean, moments[1, first + x] / taps, maps.kernel_size)
        on, off = brightness_levels(mean)
        entries[count], entries[count + 1] = table[np.uint32(on)], table[np.uint32(off)]
        if variance < FLAT:
            entries[:count] = table[0]
            continue
        _filter(maps.filters, pixels[first + x :], offsets, currents)
        gain, inhibition = contrast_gain(variance), np.float32(maps.inhibition) * _mean_positive(currents)
        for index in range(count):
            currents[index] = level((currents[index] - inhibition) * gain)
        for index in range(count):
            entries[index] = table[uint64(np.int32(currents[index]))]


@kernel(fastmath={"contract"})
def _filter(filters: np.ndarray, pixels: np.ndarray, offsets: np.ndarray, currents: np.ndarray) -> None:
    """Five taps at a time, so that the sums make fewer trips through memory."""
    whole = len(offsets) // 5 * 5
    for index in range(len(currents)):
        currents[index] = 0
    for tap in range(0, whole, 5):
        at, f = offsets[tap:], filters[tap:]
        a, b, c, d, e = pixels[at[0]], pixels[at[1]], pixels[at[2]], pixels[at[3]], pixels[at[4]]
        for index in range(len(currents)):
            currents[index] += a * f[0, index] + b * f[1, index] + c * f[2, index] + d * f[3, index] + e * f[4, index]
    for tap in range(whole, len(offsets)):
        a = pixels[offsets[tap]]
        for index in range(len(currents)):
            currents[index] += a * filters[tap, index]


@kernel(fastmath=True)
def _mean_positive(currents: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(currents)):
        total += max(currents[index], np.float32(0))
    return total / np.float32(len(currents))


@kernel()
def pool_row(maps: Maps, y: int, row: np.ndarray, narrowed: np.ndarray, sums: np.ndarray) -> None:
    """Add `row`, (width, maps + 2), to the `sums` of its pools. `narrowed` is room to work in."""
    for column in range(len(narrowed)):
        target = narrowed[column]
        target[:] = 0
        for x in range(len(row)):
            if maps.column_pools[column, x]:
                add(row[x], 1, target)
    for pool in range(len(sums)):
        for column in range(len(narrowed) if maps.row_pools[pool, y] else 0):
            add(narrowed[column], 1, sums[pool, column * row.shape[1] :])


@kernel()
def add(source: np.ndarray, sign: int, sums: np.ndarray) -> None:
    for index in range(len(source)):
        sums[index] += np.float32(sign) * source[index]
