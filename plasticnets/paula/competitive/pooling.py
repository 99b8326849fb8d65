"""Sums of the default preset's maps over overlapping squares, on both drivers."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from plasticnets.compiled import kernel
from plasticnets.paula.competitive.currents import without_tf32
from plasticnets.paula.simd.lanes import ALL, ONE, WIDTH, Lanes, grouped


def pools(length: int, count: int, overlap: float) -> np.ndarray:
    """Evenly spaced, overlapping runs of equal length: (pools, length), 1 where a place belongs to a pool."""
    count = min(count, length)
    size = length if count == 1 else 1 if count == length else min(length, math.ceil(overlap * length / count))
    offsets = np.arange(length) - np.linspace(0, length - size, count).round()[:, None]
    return ((offsets >= 0) & (offsets < size)).astype(np.float32)


def pooled(row_pools: Tensor, column_pools: Tensor, values: Tensor, fused: bool = False) -> Tensor:
    """Sums of (batch, height, width, maps) over each pool, flattened."""
    if fused:
        return torch.from_numpy(_pool_all(row_pools.numpy(), column_pools.numpy(), values.numpy()))
    rows = (row_pools @ values.flatten(2)).unflatten(2, values.shape[2:])
    return (without_tf32(column_pools) @ without_tf32(rows)).float().flatten(1)


def to_features(counts: Tensor, area: float, fused: bool) -> Tensor:
    """The root of each pool's mean, in place. torch is slow at the root of zero, so whole counts are looked up."""
    if fused and _looked_up(_features_of_counts(area), counts.numpy()):
        return counts
    return counts.div_(area).sqrt_()


@functools.lru_cache(16)
def _features_of_counts(area: float) -> np.ndarray:
    return to_features(torch.arange(2**16, dtype=torch.float32, device="cpu"), area, False).numpy()


@kernel()
def _looked_up(table: np.ndarray, counts: np.ndarray) -> bool:
    """Replace all counts by their entries, or none if some have no entry."""
    values, listed = counts.reshape(-1), 0
    for at in range(len(values)):
        listed += values[at] == np.floor(min(abs(values[at]), np.float32(len(table) - 1)))
    for at in range(len(values) if listed == len(values) else 0):
        values[at] = table[uint64(np.int32(values[at]))]
    return listed == len(values)


class Pooler(NamedTuple):
    row_pools: Any
    runs: Any  # (column pools, 2): the first column of each, and the one after its last
    narrowed: Any  # (column pools, maps): room to work in
    flat: Any  # the same, flattened


@kernel(allocates=True)
def make_pooler(row_pools: np.ndarray, column_pools: np.ndarray, maps: int) -> Pooler:
    runs = np.empty((len(column_pools), 2), np.uint64)
    for pool, members in enumerate(column_pools):
        runs[pool, 0], runs[pool, 1] = members.argmax(), members.argmax() + members.sum()
    narrowed = np.empty((len(runs), maps), np.float32)
    return Pooler(row_pools, runs, narrowed, narrowed.ravel())


@kernel(allocates=True)
def _pool_all(row_pools: np.ndarray, column_pools: np.ndarray, values: np.ndarray) -> np.ndarray:
    pooler = make_pooler(row_pools, column_pools, values.shape[3])
    sums = np.zeros((len(values), len(row_pools) * len(pooler.flat)), np.float32)
    for sample in range(len(values)):
        for y in range(values.shape[1]):
            pool_row(pooler, y, values[sample, y], sums[sample])
    return sums


@kernel()
def pool_row(pooler: Pooler, y: int, row: np.ndarray, sums: np.ndarray) -> None:
    """Add `row`, (width, maps), to the flat `sums` of its pools."""
    _narrow(pooler, row, 0, ALL)
    _narrow(pooler, row, row.shape[1] // WIDTH * WIDTH, ONE)
    for pool in range(len(pooler.row_pools)):
        if pooler.row_pools[pool, y]:
            add(pooler.flat, 1, sums[pool * len(pooler.flat) :])


@kernel()
def _narrow(pooler: Pooler, row: np.ndarray, first: int, lanes: Lanes) -> None:
    for pool in range(len(pooler.runs)):
        narrowed = grouped(pooler.narrowed[pool], lanes)
        begin, end = pooler.runs[pool, 0], pooler.runs[pool, 1]
        for index in range(uint64(first), uint64(len(narrowed))):
            total = grouped(row[begin], lanes)[index]
            for x in range(begin + uint64(1), end):
                total += grouped(row[x], lanes)[index]
            narrowed[index] = total


@kernel()
def add(source: np.ndarray, sign: int, sums: np.ndarray) -> None:
    for index in range(len(source)):
        sums[index] += np.float32(sign) * source[index]
