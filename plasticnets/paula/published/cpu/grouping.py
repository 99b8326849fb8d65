"""Which samples share a block. A synapse costs as much for one lane as for all, so alike samples go together."""

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula.simd.lanes import ALL, WIDTH, bits, count_bits, grouped

_CANDIDATES = 1024  # the search is among this many samples at a time, so that its cost stays linear


@kernel(allocates=True)
def alike_together(inputs: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Samples `start` to `stop`, ordered by which inputs are active at their first tick. No result depends on it."""
    order = np.arange(start, stop)
    lit = np.zeros((min(len(order), _CANDIDATES), inputs.shape[2] // WIDTH // 32 * 32 + 32), np.uint16)
    words, left, keys = lit.view(np.uint64), np.empty(len(lit), np.uint32), np.empty(len(lit), np.uint32)
    for first in range(0, len(order), _CANDIDATES):
        count = min(_CANDIDATES, len(order) - first)
        for row in range(count):
            left[row], vectors = row, grouped(inputs[start + first + row, 0], ALL)
            for at in range(len(vectors)):
                lit[row, at] = bits(vectors[at] > 0)
        for done in range(count):
            remaining = count - done
            if done % WIDTH == 0:
                for at in range(remaining):
                    keys[at] = _distance(words[left[0]], words[left[at]]) * _CANDIDATES + at
            nearest = _least(keys[:remaining]) % _CANDIDATES
            order[first + done] = start + first + left[nearest]
            left[nearest], keys[nearest] = left[remaining - 1], keys[remaining - 1] - (remaining - 1) + nearest
    return order


@kernel()
def _distance(one: np.ndarray, other: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for at in range(len(one)):
        total += count_bits(one[at] ^ other[at])
    return total


@kernel()
def _least(keys: np.ndarray) -> np.uint32:
    least = keys[0]
    for at in range(len(keys)):
        least = min(least, keys[at])
    return least
