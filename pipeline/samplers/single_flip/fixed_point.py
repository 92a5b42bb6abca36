"""Couplings as integers in a common unit, laid out for the lane kernel."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.models.base import IsingModel
from pipeline.models.colouring import colour_graph
from pipeline.models.couplings import as_couplings
from pipeline.samplers.single_flip.kernel import Network
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.vector import WORD_BYTES

_MAX_DENOMINATOR = 2**16
#: Below this bond density or this degree, caching local fields is never faster.
_MIN_CACHED_DENSITY, _MIN_CACHED_DEGREE = 1 / 12, 32


class Layout(NamedTuple):
    network: Network
    word_indices: NDArray[np.intp]  #: of each site among the kernel's words
    clamped_words: NDArray[np.uint64]  #: the words of the clamped sites, which come last


def find_common_unit(values: NDArray[np.float64]) -> float:
    """Return a unit of which all values are multiples, and in which their sum fits in 61 bits.

    Integers, decimals and multiples of one strength get their greatest common divisor.
    Anything else is rounded by 2^-61 of the sum at most, which is below float64 precision.
    """
    magnitudes = abs(values[values != 0])
    if not len(magnitudes):
        return 1.0
    min_unit = math.ldexp(1.0, max(math.frexp(magnitudes.sum())[1] - 61, -1074))
    smallest, denominator = float(magnitudes.min()), 1
    while denominator <= _MAX_DENOMINATOR and (unit := smallest / denominator) >= min_unit:
        multiples = magnitudes / unit
        is_inexact = abs(multiples - np.rint(multiples)) > 2**-50 * multiples
        if not is_inexact.any():
            return unit
        ratio = Fraction(multiples[is_inexact.argmax()]).limit_denominator(_MAX_DENOMINATOR)
        denominator *= max(ratio.denominator, 2)
    return min_unit * _find_common_power_of_two(np.rint(magnitudes / min_unit).astype(np.int64))


def _find_common_power_of_two(integers: NDArray[np.int64]) -> int:
    bits = int(np.bitwise_or.reduce(integers))
    return bits & -bits


def _compute_visit_order(graph: sparse.csr_array, is_free: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Sort by colour, so consecutive visits are independent, then degree, for branch prediction."""
    colours = colour_graph(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    return np.lexsort((np.diff(graph.indptr), colours, ~is_free))


@lru_cache(maxsize=4)
def build_layout(model: IsingModel) -> Layout:
    couplings = as_couplings(model)
    clamped = couplings.get_clamped_spins()
    order = _compute_visit_order(couplings.graph, clamped == 0)
    free_count = int((clamped == 0).sum())
    graph = couplings.graph[order[:free_count]][:, order[:free_count]]
    clamped_fields = couplings.graph @ clamped
    biases = (couplings.fields + clamped_fields)[order[:free_count]]
    offset = couplings.offset - clamped @ (couplings.fields + clamped_fields / 2)

    unit = find_common_unit(np.concatenate([graph.data, biases]))
    graph.data = np.rint(graph.data / unit).astype(np.int64)
    biases = np.rint(biases / unit).astype(np.int64)
    max_local_field = int((abs(graph).sum(1) + abs(biases)).max(initial=0))
    lane_dtype = np.min_scalar_type(-max_local_field - 1)
    increments = (2 * graph.data).astype(lane_dtype)

    dense_increments = np.zeros((0, 0), lane_dtype)
    if graph.nnz > free_count * max(_MIN_CACHED_DEGREE, _MIN_CACHED_DENSITY * free_count):
        # An odd number of words per row uses all of the cache's sets.
        word_count = -(-free_count * lane_dtype.itemsize // WORD_BYTES) | 1
        shape = free_count, word_count * WORD_BYTES // lane_dtype.itemsize
        dense_increments = allocate_aligned(shape, lane_dtype)
        matrix = sparse.csr_array((increments, graph.indices, graph.indptr), shape)
        matrix.toarray(out=dense_increments)

    patterns = np.ascontiguousarray(couplings.order_patterns()[:, order], np.float64)
    network = Network(
        graph.indptr.astype(np.int64),
        graph.indices.astype(np.uint32),
        increments,
        (biases - graph.sum(1)).astype(lane_dtype),
        biases,
        dense_increments,
        patterns[:0] if len(patterns) == 1 and (patterns == 1).all() else patterns,
        unit,
        float(offset),
    )
    clamped_words = np.where(clamped[order[free_count:]] > 0, ~np.uint64(0), np.uint64(0))
    return Layout(network, np.argsort(order), clamped_words)
