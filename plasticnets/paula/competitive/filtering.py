"""The default preset's maps on the fused CPU driver, one row of the image at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula.competitive.currents import (
    BRIGHTNESS_MAPS,
    Maps,
    brightness_levels,
    level,
)
from plasticnets.paula.competitive.layer import contrast_gain, standardised
from plasticnets.paula.competitive.pooling import make_pooler, pool_row
from plasticnets.paula.simd.lanes import ALL, ONE, WIDTH, Lanes, grouped, room

ON, OFF, GAIN = range(3)


class Scan(NamedTuple):
    """One image, ready for its rows to be filtered. A place is an index into `pixels`, of a patch's first pixel."""

    padded: Any  # (channels, height, width), standardised
    pixels: Any  # the same, flattened
    offsets: Any  # (patch size,): from a place to each pixel of its patch
    survey: Any  # (3, places): the two brightness levels, and the contrast gain, or 0 where the patch is flat
    active: Any  # room for the columns of a row that are not flat
    currents: Any  # (width, maps): room for their currents


@kernel(allocates=True)
def make_scan(maps: Maps, height: int, width: int) -> Scan:
    size, (taps, count) = maps.kernel_size, maps.filters.shape
    padded = np.ones((taps // size**2, height + size - 1, width + size - 1), np.float32)
    offsets = np.empty(taps, np.uint64)
    for tap in range(taps):
        offsets[tap] = (tap // size**2 * padded.shape[1] + tap // size % size) * padded.shape[2] + tap % size
    survey = np.empty((3, (height - 1) * padded.shape[2] + width), np.float32)
    return Scan(padded, padded.ravel(), offsets, survey, np.empty(width, np.uint32), room(width, count))


@kernel(allocates=True)
def count_spikes(
    start: int, stop: int, halted: np.ndarray, parts: tuple, images: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """`out` (batch, features) gets the pooled sums of each neuron's entry in `table`."""
    maps = Maps(*parts)
    height, width, depth = images.shape[2], images.shape[3], maps.filters.shape[1] + BRIGHTNESS_MAPS
    scan, row = make_scan(maps, height, width), np.empty((width, depth), np.float32)
    pooler = make_pooler(maps.row_pools, maps.column_pools, depth)
    for sample in range(start, stop):
        look(maps, images[sample], scan)
        out[sample] = 0
        for y in range(height):
            if halted[0]:
                return
            respond(maps, scan, y, table, row)
            pool_row(pooler, y, row, out[sample])


@kernel()
def look(maps: Maps, image: np.ndarray, scan: Scan) -> None:
    _standardise(maps, image, scan.padded)
    on, off, gains, taps = scan.survey[ON], scan.survey[OFF], scan.survey[GAIN], np.float32(len(scan.offsets))
    sums, squares = on, off
    sums[:] = squares[:] = 0
    for offset in scan.offsets:
        shifted = scan.pixels[offset:]
        for place in range(len(sums)):
            sums[place] += shifted[place]
            squares[place] += shifted[place] * shifted[place]
    for place in range(len(sums)):
        mean = sums[place] / taps
        gains[place] = contrast_gain(mean, squares[place] / taps, maps.kernel_size > 1)
        on[place], off[place] = brightness_levels(mean)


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
                inner[x] = standardised(source[x], centre, scale)
            target[:margin], target[margin + width :] = inner[0], inner[width - 1]


@kernel()
def respond(maps: Maps, scan: Scan, y: int, table: np.ndarray, out: np.ndarray) -> None:
    """`out` (width, maps + 2) gets the levels of row `y` or, unless `table` is empty, their entries in it.

    It works in short passes, within which no place waits for another.
    """
    count, first, found = maps.filters.shape[1], y * scan.padded.shape[2], 0
    whole, gains = count // WIDTH * WIDTH, scan.survey[GAIN, first:]
    for x in range(len(out)):
        entries = out[x]
        for row in (ON, OFF):
            entries[count + row] = _entry(table, scan.survey[row, first + x])
        if gains[x]:
            scan.active[found] = x
            found += 1
        else:
            entries[:count] = 0
    for x in scan.active[:found]:
        _filter(maps.filters, scan.pixels[first + x :], scan.offsets, scan.currents[x], 0, ALL)
        if whole < count:
            _filter(maps.filters, scan.pixels[first + x :], scan.offsets, scan.currents[x], whole, ONE)
    for x in scan.active[:found]:
        currents, entries = scan.currents[x], out[x]
        inhibition = np.float32(maps.inhibition) * _mean_positive(currents)
        _to_levels(currents, inhibition, gains[x], entries, ALL)
        _to_levels(currents[whole:], inhibition, gains[x], entries[whole:], ONE)
    for x in scan.active[: found if len(table) else 0]:
        entries = out[x]
        for index in range(count):
            entries[index] = _entry(table, entries[index])


@kernel()
def _entry(table: np.ndarray, level: float) -> float:
    return table[uint64(np.int32(level))] if len(table) else level


@kernel(fastmath={"contract"})
def _filter(
    filters: np.ndarray, pixels: np.ndarray, offsets: np.ndarray, currents: np.ndarray, first: int, lanes: Lanes
) -> None:
    """Five taps at a time, so that the sums make fewer trips through memory."""
    whole, sums = len(offsets) // 5 * 5, grouped(currents, lanes)
    indices = range(uint64(first), uint64(len(sums)))
    for index in indices:
        sums[index] = 0
    for tap in range(0, whole, 5):
        at = offsets[tap:]
        a, b, c, d, e = pixels[at[0]], pixels[at[1]], pixels[at[2]], pixels[at[3]], pixels[at[4]]
        f, g, h = grouped(filters[tap], lanes), grouped(filters[tap + 1], lanes), grouped(filters[tap + 2], lanes)
        i, j = grouped(filters[tap + 3], lanes), grouped(filters[tap + 4], lanes)
        for index in indices:
            sums[index] += a * f[index] + b * g[index] + c * h[index] + d * i[index] + e * j[index]
    for tap in range(whole, len(offsets)):
        a, f = pixels[offsets[tap]], grouped(filters[tap], lanes)
        for index in indices:
            sums[index] += a * f[index]


@kernel()
def _to_levels(currents: np.ndarray, inhibition: Any, gain: float, out: np.ndarray, lanes: Lanes) -> None:
    currents, out = grouped(currents, lanes), grouped(out, lanes)
    for index in range(len(currents)):
        out[index] = level((currents[index] - inhibition) * gain)


@kernel(fastmath=True)
def _mean_positive(currents: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(currents)):
        total += max(currents[index], np.float32(0))
    return total / np.float32(len(currents))
