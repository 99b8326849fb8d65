"""Between two layers: the many maps below become a few components, to which the layer above listens."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from plasticnets.compiled import kernel
from plasticnets.paula.competitive.currents import without_tf32
from plasticnets.paula.competitive.layer import blend, leading_directions
from plasticnets.paula.equations import sqrt
from plasticnets.paula.simd.products import in_blocks, multiply, room_for_sums
from plasticnets.paula.simd.threads import in_parallel

_PLACES = 64  # at a time, which stay in cache


def unlearned(maps: int, components: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    axes = np.linalg.qr(rng.standard_normal((maps, components), np.float32)).Q
    return {"places_seen": np.zeros(1, np.int64), "products": np.zeros((maps + 1,) * 2, np.float32), "axes": axes}


def learn(old: dict[str, np.ndarray], batches: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Go on with counts (places, maps). The last row of `products` is the mean of their roots."""
    total, count = np.zeros(old["products"].shape), 0
    for counts in batches:
        roots = np.pad(np.sqrt(counts), ((0, 0), (0, 1)), constant_values=1)
        total, count = total + roots.T @ roots, count + len(roots)
    seen = old["places_seen"] + count
    products = blend(old["products"], total / count, count / seen.item())
    covariance = products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1])
    axes = leading_directions(covariance.astype(np.float32), old["axes"].shape[1])[0]
    # Turned to lie closest to the old axes. So the weights above keep their meaning, and components vary about equally.
    left, _, right = np.linalg.svd(axes.T @ old["axes"])
    return {"places_seen": seen, "products": products, "axes": axes @ left @ right}


def reduced(axes: Tensor, counts: Tensor, fused: bool) -> Tensor:
    """The components of the roots of flat `counts` (batch, places, maps), as flat (batch, components, places)."""
    counts = counts.unflatten(1, (-1, len(axes)))
    if not fused:
        return (without_tf32(counts).sqrt() @ without_tf32(axes)).float().mT.flatten(1)
    out = np.empty((len(counts), axes.shape[1], counts.shape[1]), np.float32)
    in_parallel(_project, len(out), counts.shape[1] * axes.numel() // 8, counts.numpy(), axes.numpy(), out)
    return torch.from_numpy(out).flatten(1)


@kernel(allocates=True)
def _project(start: int, stop: int, halted: np.ndarray, counts: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    blocks, offsets = in_blocks(axes), np.arange(len(axes)).astype(np.uint64)
    places, sums = (np.arange(_PLACES) * len(axes)).astype(np.uint64), room_for_sums(_PLACES, blocks)
    roots = np.empty(_PLACES * len(axes), np.float32)
    for sample in range(start, stop):
        for first in range(0, 0 if halted[0] else out.shape[2], _PLACES):
            part = counts[sample, first : first + _PLACES]
            _take_roots(part.reshape(-1), roots)
            multiply(blocks, roots, offsets, places[: len(part)], sums)
            for component in range(out.shape[1]):
                target = out[sample, component, first:]
                for place in range(len(part)):
                    target[place] = sums[place, component]


@kernel()
def _take_roots(counts: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(counts)):
        out[at] = sqrt(counts[at])
