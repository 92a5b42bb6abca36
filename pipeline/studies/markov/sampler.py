"""Path samplers of a finite Markov chain."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.simd.generator import create_generator_state, fill_random
from pipeline.studies.markov.path_kernel import (
    SEARCH_BLOCK,
    SLOT_DTYPE,
    accumulate_blocks,
    fill_slots,
    sample_path,
    sample_path_buffered,
    search_rows,
)

_CHUNK_STEPS = 2**12
#: Successor buffers are faster where they fit in the cache and the slots do not.
_MAX_BUFFERED_STATES, _MIN_BUFFERED_SLOTS = 2**13, 2**15
#: Alias tables take up to 32 bytes an entry.
_MAX_ALIAS_ENTRIES = 2**23


def create_path_sampler(matrix: sparse.csr_array) -> PathSampler:
    """Choose a sampler by the size of `matrix`, whose rows sum to 1."""
    return AliasSampler(matrix) if matrix.nnz <= _MAX_ALIAS_ENTRIES else SearchSampler(matrix)


def estimate_step_seconds(matrix: sparse.csr_array) -> float:
    """A step costs cache misses, unless the tables are small or successors are buffered."""
    if matrix.nnz > _MAX_ALIAS_ENTRIES:
        return 3e-7
    return 1e-7 if matrix.shape[0] > _MAX_BUFFERED_STATES and matrix.nnz > 2**18 else 1.5e-8


class PathSampler(Protocol):
    def draw_path(self, start: int, step_count: int, rng: np.random.Generator) -> NDArray[np.int32]:
        """Return `start` and the state after each step."""


class SearchSampler:
    def __init__(self, matrix: sparse.csr_array) -> None:
        starts, sums = matrix.indptr.astype(np.int64), np.empty(-(-matrix.nnz // SEARCH_BLOCK))
        accumulate_blocks(matrix.data, starts, sums)
        self._arrays = starts, matrix.indices, matrix.data, sums

    def draw_path(self, start: int, step_count: int, rng: np.random.Generator) -> NDArray[np.int32]:
        path = np.full(step_count + 1, start, np.int32)
        for offset in range(0, step_count, _CHUNK_STEPS):
            uniforms = rng.random(min(_CHUNK_STEPS, step_count - offset))
            search_rows(*self._arrays, uniforms, path[offset:])
        return path


class AliasSampler:
    def __init__(self, matrix: sparse.csr_array) -> None:
        starts, targets = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        bits = np.ceil(np.log2(np.diff(starts))).astype(np.int64)
        ends = (1 << bits).cumsum()
        self._codes = (ends - (1 << bits) << 5) + bits
        self._slots, labels = np.zeros(ends[-1], SLOT_DTYPE), np.arange(len(bits))
        self._is_buffered = len(bits) <= _MAX_BUFFERED_STATES and ends[-1] > _MIN_BUFFERED_SLOTS
        if not self._is_buffered:
            self._slot_states, labels = labels.astype(np.int32).repeat(1 << bits), self._codes
        fill_slots(starts, targets, matrix.data, self._codes, labels, self._slots)

    def draw_path(self, start: int, step_count: int, rng: np.random.Generator) -> NDArray[np.int32]:
        generator = create_generator_state(np.random.SeedSequence(rng.integers(2**32, size=4)))
        path, randoms = np.empty(step_count + 1, np.int32), np.empty(_CHUNK_STEPS, np.uint64)
        path[0] = start
        if self._is_buffered:
            sample_path_buffered(self._slots, self._codes, generator, path)
            return path
        for offset in range(0, step_count, _CHUNK_STEPS):
            fill_random(generator, randoms)
            chunk = path[offset + 1 : offset + 1 + _CHUNK_STEPS]
            sample_path(self._slots, self._slot_states, self._codes[path[offset]], randoms, chunk)
        return path
