"""Sums of the measurements, resolved by energy, in a fixed number of bins.

Bin i holds the energies from i·2^k up to (i + 1)·2^k, in slot i modulo the number of slots.
When the energies seen no longer fit, k grows and neighbours merge.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pipeline.core.arrays import Floats
from pipeline.simd.jit import inline, jit

#: Sums in a bin: of 1, d, d², d³, m, m², m⁴ and the magnetization, where d is the energy less a
#: reference and m is the order.
COLUMN_COUNT = 8
#: The entries of `span`: the first energy, the range of energies so far, and 2^-k.
REFERENCE, MIN_ENERGY, MAX_ENERGY, SCALE = range(4)
_MAX_RESOLUTION_BITS = 40  # bits of the energy that the bins may resolve
_EDGE_TOLERANCE = 2.0**-46  # a level that lies on an edge belongs above it, however it was rounded


@intrinsic
def _add_row(typing: Any, sums: Any, row: Any, d: Any, m: Any, magnetization: Any) -> Any:
    """Add one measurement's `COLUMN_COUNT` terms with a single vector addition."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, index = ir.VectorType(ir.DoubleType(), COLUMN_COUNT), ir.IntType(32)
        terms = ir.Constant(vector, [1.0] * COLUMN_COUNT)
        for lane, value in enumerate(arguments[2:], 1):
            terms = builder.insert_element(terms, value, index(lane))
        squared = builder.fmul(terms, terms)
        factors = [
            builder.shuffle_vector(terms, squared, ir.VectorType(index, COLUMN_COUNT)(lanes))
            for lanes in ([0, 1, 9, 9, 2, 10, 10, 3], [0, 0, 0, 1, 0, 0, 10, 0])
        ]
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.gep(builder.bitcast(data, vector.as_pointer()), [arguments[1]])
        total = builder.fadd(builder.load(pointer, align=8), builder.fmul(*factors))
        builder.store(total, pointer, align=8)

    return types.void(sums, types.int64, types.float64, types.float64, types.float64), generate_code


@inline
def _get_bin_index(energy: float, scale: float) -> Any:
    return np.int64(np.floor((energy + abs(energy) * _EDGE_TOLERANCE) * scale))


@jit
def _extend_range(sums: Floats, span: Floats, energies: Floats) -> bool:
    """Extend `span` to cover `energies`, and return whether bins were merged."""
    slot_count, old_scale = len(sums), span[SCALE]
    first, last = (
        _get_bin_index(span[MIN_ENERGY], old_scale),
        _get_bin_index(span[MAX_ENERGY], old_scale),
    )
    for energy in energies:
        span[MIN_ENERGY], span[MAX_ENERGY] = (
            min(span[MIN_ENERGY], energy),
            max(span[MAX_ENERGY], energy),
        )
    size = max(abs(span[MIN_ENERGY]), abs(span[MAX_ENERGY]), 1e-280)
    scale = min(old_scale, math.ldexp(1.0, _MAX_RESOLUTION_BITS - math.frexp(size)[1]))
    while (
        _get_bin_index(span[MAX_ENERGY], scale) - _get_bin_index(span[MIN_ENERGY], scale)
        >= slot_count
    ):
        scale /= 2
    span[SCALE] = scale
    if scale < old_scale:
        rows = sums.reshape(slot_count, -1)
        merged = np.zeros_like(rows)
        for old in range(first, last + 1):
            new = np.int64(np.floor(old * (scale / old_scale)))
            for column in range(rows.shape[1]):
                merged[new % slot_count, column] += rows[old % slot_count, column]
        for slot in range(slot_count):
            for column in range(rows.shape[1]):
                rows[slot, column] = merged[slot, column]
    return bool(scale < old_scale)


@jit
def add_histogram(
    values: Floats, sweep_count: int, segment_count: int, span: Floats, sums: Floats
) -> None:
    """Add values[sweep, observable, chain] to sums[slot, block, column], after `sweep_count`.

    Each doubling of the run is divided into `segment_count` segments, which go to different
    jackknife blocks. A block is then long compared with τ whenever the run is. The slot, block
    and segment counts are powers of two.
    """
    chain_count, slot_count, block_count = np.uintp(values.shape[2]), sums.shape[0], sums.shape[1]
    rows, lanes = np.empty(chain_count, np.int64), block_count // segment_count
    if sweep_count == 0:
        span[REFERENCE] = span[MIN_ENERGY] = span[MAX_ENERGY] = values[0, 0, 0]
        span[SCALE] = math.ldexp(
            1.0, _MAX_RESOLUTION_BITS - math.frexp(max(abs(span[MIN_ENERGY]), 1e-280))[1]
        )
    reference, shift, sweep = span[REFERENCE], 0, 0
    while sweep < len(values):
        while (sweep_count + sweep) >> shift >= 2 * segment_count:
            shift += 1
        first = ((sweep_count + sweep) >> shift & segment_count - 1) * lanes
        lowest, highest, scale, outside = span[MIN_ENERGY], span[MAX_ENERGY], span[SCALE], False
        index = np.uintp(sweep)
        for chain in range(chain_count):
            energy = values[index, 0, chain]
            outside |= (energy < lowest) | (energy > highest)
            block = first + (np.int64(chain) & lanes - 1)
            rows[chain] = (_get_bin_index(energy, scale) & slot_count - 1) * block_count + block
        if outside and _extend_range(sums, span, values[index, 0]):
            continue
        for chain in range(chain_count):
            deviation = values[index, 0, chain] - reference
            _add_row(sums, rows[chain], deviation, values[index, 2, chain], values[index, 1, chain])
        sweep += 1


@jit
def get_first_bin(span: Floats) -> Any:
    return _get_bin_index(span[MIN_ENERGY], span[SCALE])
