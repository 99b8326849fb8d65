"""A layer of maps on the fused CPU driver, one row of its grid at a time."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula.competitive.currents import (
    BYTE_UNIT,
    LARGEST_BYTE,
    Bank,
    brightness_levels,
    byte_gain,
    in_bytes,
    level,
)
from plasticnets.paula.competitive.layer import contrast_gain, standardised
from plasticnets.paula.competitive.pooling import make_pooler, pool_row
from plasticnets.paula.equations import real, where
from plasticnets.paula.simd.lanes import ALL, ONE, WIDTH, Lanes, grouped
from plasticnets.paula.simd.products import BYTES_A_WORD, in_blocks, multiply, multiply_vector, pack, room_for_sums

SUM, MEAN_SQUARE, GAIN = range(3)
_BIAS = 128  # on each weight, since the processor wants one factor unsigned


class Scan(NamedTuple):
    """One image, ready for its rows to be filtered. A place is an index into `pixels`, of a patch's first pixel."""

    padded: Any  # (channels, height, width), standardised
    pixels: Any  # the same, flattened
    words: Any  # the same in a deep layer, several channels to a word
    offsets: Any  # (patch size,): from a place to each pixel of its patch
    blocks: Any  # the filters
    per_unit: Any  # what the weights of a deep layer were multiplied by to fill a byte
    survey: Any  # (3, places), of each patch. The gain is 0 where it is flat
    active: Any  # room for the places of a row that are not flat
    currents: Any  # (columns, filters): room for their currents


@kernel(allocates=True)
def make_scan(bank: Bank, height: int, width: int) -> Scan:
    size, taps = bank.kernel_size, len(bank.filters)
    padded = np.ones((taps // size**2, height + size - 1, width + size - 1), np.float32)
    offsets = np.empty(taps, np.uint64)
    for tap in range(taps):
        offsets[tap] = (tap // size**2 * padded.shape[1] + tap // size % size) * padded.shape[2] + tap % size
    per_unit = real(LARGEST_BYTE) / _largest(bank.filters.reshape(-1)) if bank.deep else real(1)
    weights = bank.filters[:1] if padded.size == taps else bank.filters  # a vector needs no blocks
    blocks = in_blocks(_packed(bank.filters, size * size, per_unit) if bank.deep else weights)
    survey = np.empty((3, (height - 1) * padded.shape[2] + width), np.float32)
    words, active = np.empty(padded.size // BYTES_A_WORD, np.int32), np.empty(width, np.uint64)
    return Scan(padded, padded.ravel(), words, offsets, blocks, per_unit, survey, active, room_for_sums(width, blocks))


@kernel()
def _largest(values: np.ndarray) -> np.float32:
    """Of their sizes, whose bits have the same order and are quicker to compare."""
    bits, most = values.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        most = max(most, np.int32(bits[index] & 0x7FFFFFFF))
    return max(np.int32(most).view(np.float32), real(1e-30))


@kernel(allocates=True)
def _packed(filters: np.ndarray, area: int, per_unit: float) -> np.ndarray:
    words = np.empty((len(filters) // BYTES_A_WORD, filters.shape[1]), np.int32)
    rows = np.empty((BYTES_A_WORD, filters.shape[1]), np.float32)
    for tap in range(len(words)):
        for byte in range(BYTES_A_WORD):
            source, target = filters[(tap // area * BYTES_A_WORD + byte) * area + tap % area], rows[byte]
            for index in range(len(source)):
                target[index] = in_bytes(source[index], per_unit) + real(_BIAS)
        pack(rows, words[tap])
    return words.view(np.float32)


@kernel(allocates=True)
def count_spikes(
    start: int, stop: int, halted: np.ndarray, parts: tuple, images: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """`out` (batch, features) gets the pooled sums of each neuron's count, as `steps` give it for its level."""
    bank = Bank(*parts)
    rows, columns = bank.row_pools.shape[1], bank.column_pools.shape[1]
    depth = out.shape[1] // (len(bank.row_pools) * len(bank.column_pools))
    scan, row = make_scan(bank, images.shape[2], images.shape[3]), np.empty((columns, depth), np.float32)
    pooler = make_pooler(bank.row_pools, bank.column_pools, depth)
    for sample in range(start, stop):
        look(bank, images[sample], scan)
        out[sample] = 0
        for y in range(rows):
            if halted[0]:
                return
            respond(bank, scan, y, steps, row)
            pool_row(pooler, y, row, out[sample])


@kernel(inline=False)
def look(bank: Bank, image: np.ndarray, scan: Scan) -> None:
    _standardise(bank, image, scan.padded)
    pixels, area = scan.pixels, scan.padded[0].size
    if bank.deep:
        for at in range(len(pixels)):
            pixels[at] = in_bytes(pixels[at], real(1 / BYTE_UNIT))
        for word in range(len(scan.padded) // BYTES_A_WORD):
            planes = scan.padded[word * BYTES_A_WORD : (word + 1) * BYTES_A_WORD].reshape(BYTES_A_WORD, area)
            pack(planes, scan.words[word * area : (word + 1) * area])
    sums, squares, gains = scan.survey[SUM], scan.survey[MEAN_SQUARE], scan.survey[GAIN]
    sums[:] = squares[:] = 0
    pitch = scan.padded.shape[2]
    length = len(sums) if bank.stride == 1 else pitch  # a stride leaves rows out
    for first in range(0, len(sums), length * bank.stride):
        _survey(pixels[first:], scan.offsets, sums[first : first + length], squares[first : first + length])
    taps = real(len(scan.offsets))
    for place in range(len(sums)):
        squares[place] /= taps
        if bank.deep:
            gains[place] = byte_gain(squares[place], scan.per_unit)
        else:
            gains[place] = contrast_gain(sums[place] / taps, squares[place], bank.kernel_size > 1)


@kernel()
def _survey(pixels: np.ndarray, offsets: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    for offset in offsets:
        shifted = pixels[offset:]
        for place in range(len(sums)):
            sums[place] += shifted[place]
            squares[place] += shifted[place] * shifted[place]


@kernel()
def _standardise(bank: Bank, image: np.ndarray, padded: np.ndarray) -> None:
    channels, height, width = image.shape
    margin = (bank.kernel_size - 1) // 2
    for channel in range(channels):
        centre, scale = bank.scaling[0, channel], bank.scaling[1, channel]
        for y in range(padded.shape[1]):
            source, target = image[channel, min(max(y - margin, 0), height - 1)], padded[channel, y]
            inner = target[margin:]
            for x in range(width):
                inner[x] = standardised(source[x], centre, scale)
            target[:margin], target[margin + width :] = inner[0], inner[width - 1]


@kernel(inline=False)
def respond(bank: Bank, scan: Scan, y: int, steps: np.ndarray, out: np.ndarray) -> None:
    """`out` (columns, maps and brightness maps) gets the levels of row `y` or, if there are `steps`, their counts."""
    count, first, found = bank.filters.shape[1], y * bank.stride * scan.padded.shape[2], 0
    pairs = bank.maps - count
    for x in range(len(out)):
        place = first + x * bank.stride
        if not bank.deep:
            on, off = brightness_levels(scan.survey[SUM, place] / real(len(scan.offsets)))
            out[x, bank.maps], out[x, bank.maps + 1] = _counted(steps, on), _counted(steps, off)
        if scan.survey[GAIN, place]:
            scan.active[found] = place
            found += 1
        else:
            out[x, : bank.maps] = 0
    active = scan.active[:found]
    if bank.deep:
        multiply(scan.blocks, scan.words, scan.offsets[: scan.blocks.shape[1]], active, scan.currents)
    elif len(scan.pixels) == len(scan.offsets):
        multiply_vector(bank.filters, scan.pixels, scan.currents[0])
    else:
        multiply(scan.blocks, scan.pixels, scan.offsets, active, scan.currents)
    for index in range(found):
        place, currents = np.int32(active[index]), scan.currents[index, :count]
        entries, bias = out[np.int32(place - first) // np.int32(bank.stride)], real(_BIAS) * scan.survey[SUM, place]
        for at in range(count if bank.deep else 0):
            currents[at] -= bias
        paired, alone, gain = currents[:pairs], currents[pairs:], scan.survey[GAIN, place]
        inhibition = real(bank.inhibition) * ((_positive(paired, -1) + _positive(alone, 0)) / real(bank.maps))
        _fill(paired, inhibition, gain, steps, entries, entries[count:])
        _fill(alone, inhibition, gain, steps, entries[pairs:], alone)


@kernel()
def _fill(currents: np.ndarray, inhibition: float, gain: float, steps: np.ndarray, on: Any, off: Any) -> None:
    """Of two opposite neurons only one can fire, so one count serves both."""
    whole = len(currents) // WIDTH * WIDTH
    _fill_lanes(currents, inhibition, gain, steps, on, off, ALL)
    _fill_lanes(currents[whole:], inhibition, gain, steps, on[whole:], off[whole:], ONE)


@kernel()
def _fill_lanes(currents: Any, inhibition: Any, gain: Any, steps: np.ndarray, on: Any, off: Any, lanes: Lanes) -> None:
    currents, on, off = grouped(currents, lanes), grouped(on, lanes), grouped(off, lanes)
    for index in range(len(currents)):
        current = currents[index]
        count = _counted(steps, level((abs(current) - inhibition) * gain))
        on[index], off[index] = where(current > real(0), count, 0.0), where(current > real(0), 0.0, count)


@kernel()
def _counted(steps: np.ndarray, levels: Any) -> Any:
    """`steps` are rows of a level and the count from there on. They are few, so comparing beats looking up."""
    counts = levels
    for step in range(len(steps)):
        counts = where(levels >= steps[step, 0], steps[step, 1], counts)
    return counts


@kernel(fastmath=True)
def _positive(currents: np.ndarray, opposite: int) -> np.float32:
    total = np.float32(0)
    for index in range(len(currents)):
        total += max(currents[index], real(opposite) * currents[index])
    return total
