"""Weighted sums of patches, in registers. Each sum runs in the order of its taps, whatever the batch.

Values are float32, or signed bytes that come two or four to an int32, which processors multiply that much faster.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types, uint64
from numba.core import cgutils, codegen

from plasticnets.compiled import kernel
from plasticnets.paula.simd.lanes import ALL, FLOATS, ONE, WIDTH, Lanes, copy, grouped, intrinsic, registers, room

_ASKED = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _ASKED is None else _ASKED
# A tile is as many places and vectors of weights as fill half the registers.
_PLACES, _VECTORS = tuple(range(4)), 4 if "+avx512f" in _FEATURES else 1
_TILE, _BLOCK = len(_PLACES) * _VECTORS, _VECTORS * WIDTH
_WORDS, _HALVES = ir.VectorType(ir.IntType(32), WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)
BYTES_A_WORD = 4 if "+avx512vnni" in _FEATURES else 2
_BITS = 32 // BYTES_A_WORD


def _add_byte_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    if BYTES_A_WORD == 4:
        unsigned, signed = (builder.bitcast(each, ir.VectorType(ir.IntType(8), 64)) for each in (unsigned, signed))
        signature = ir.FunctionType(_WORDS, [_WORDS, unsigned.type, signed.type])
        instruction = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512.vpdpbusd.512")
        return builder.call(instruction, [sums, unsigned, signed])
    # LLVM knows this pattern as the processor's multiply-add of 16-bit pairs.
    wide = ir.VectorType(ir.IntType(32), 2 * WIDTH)
    products = builder.mul(*[builder.sext(builder.bitcast(each, _HALVES), wide) for each in (unsigned, signed)])
    halves = [builder.shuffle_vector(products, products, _WORDS([*range(odd, 2 * WIDTH, 2)])) for odd in (0, 1)]
    return builder.add(sums, builder.add(*halves))


@intrinsic
def accumulated(_: Any, sums: Any, value: Any, weights: Any) -> Any:
    """`sums + value * weights`. For an int32 value, the lanes hold the bits of integer sums and of unsigned bytes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total, single = values[0], builder.bitcast(values[1], ir.FloatType())
        spread = context.cast(builder, single, types.float32, FLOATS)
        if value == types.float32:
            return builder.fadd(total, builder.fmul(spread, values[2]))
        words = [builder.bitcast(each, _WORDS) for each in (total, values[2], spread)]
        return builder.bitcast(_add_byte_products(builder, *words), total.type)

    return FLOATS(FLOATS, value, FLOATS), emit


@intrinsic
def settled(_: Any, sums: Any, values: Any) -> Any:
    """What was `accumulated` from an array of `values`, as floats."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        whole = values.dtype != types.float32
        return builder.sitofp(builder.bitcast(given[0], _WORDS), given[0].type) if whole else given[0]

    return FLOATS(FLOATS, values), emit


@kernel()
def pack(rows: np.ndarray, words: np.ndarray) -> None:
    """Whole numbers, (BYTES_A_WORD, words), as the parts of `words`."""
    for at in range(len(words)):
        word = np.int32(0)
        for part in range(BYTES_A_WORD):
            word |= (np.int32(rows[part, at]) & (1 << _BITS) - 1) << part * _BITS
        words[at] = word


@kernel(allocates=True)
def in_blocks(weights: np.ndarray) -> np.ndarray:
    """`weights` (taps, count) in the order in which `multiply` reads them."""
    taps, count = weights.shape
    blocks = room(-(-count // _BLOCK) * taps, _BLOCK).reshape(-1, taps, _BLOCK)
    blocks[-1] = 0
    for tap in range(taps):
        for block in range(len(blocks)):
            copy(weights[tap, block * _BLOCK : (block + 1) * _BLOCK], blocks[block, tap])
    return blocks


@kernel(allocates=True)
def room_for_sums(places: int, blocks: np.ndarray) -> np.ndarray:
    return room(places + len(_PLACES), len(blocks) * _BLOCK)


@kernel(inline=False)
def multiply(blocks: np.ndarray, values: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`out[i]` gets the patch `values[places[i] + offsets]` times the weights."""
    for block in range(len(blocks)):
        for first in range(0, len(places), len(_PLACES)):
            tiled = blocks, block, values, offsets, places[first:], out[first:]
            if len(places) - first == 1:
                _tile(*tiled, ONE)
            elif len(places) - first == 2:
                _tile(*tiled, _PLACES[:2])
            else:
                _tile(*tiled, _PLACES)


@kernel(fastmath={"contract"})
def multiply_vector(weights: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """A vector is one patch, which uses each weight once. Laying them out in blocks would take longer than that."""
    out[:] = 0
    for tap in range(len(weights)):
        value, row = values[tap], weights[tap]
        for index in range(len(row)):
            out[index] += value * row[index]


@kernel(fastmath={"contract"})
def _tile(
    blocks: np.ndarray,
    block: int,
    values: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
    rows: Lanes,
) -> None:
    sums, weights = registers(_TILE), grouped(blocks[block], ALL)
    for index in range(_TILE):
        sums[index] = np.float32(0)
    for tap in range(len(offsets)):
        for row in range(len(rows)):
            value = values[uint64(offsets[tap]) + uint64(places[min(row, len(places) - 1)])]
            for vector in range(_VECTORS):
                at = row * _VECTORS + vector
                sums[at] = accumulated(sums[at], value, weights[tap, vector])
    for row in range(len(rows)):
        for vector in range(_VECTORS):
            grouped(out[row], ALL)[block * _VECTORS + vector] = settled(sums[row * _VECTORS + vector], values)
