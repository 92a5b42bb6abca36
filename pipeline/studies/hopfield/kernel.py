"""Hopfield dynamics without a weight matrix.

The weights are w_ij = ρ Σ_k f_ik f_jk off the diagonal, so a unit's activation follows from the
overlaps M_k = Σ_j f_jk x_j, and a change of the unit changes one term of each. Hebb's factors are
the patterns, held as bits with integer overlaps; all others are floats.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.generator import fill_random
from pipeline.simd.jit import jit
from pipeline.simd.numba_internals import NO_REFCOUNT
from pipeline.simd.vector import Memory, Scalar, Vector, create_zeros, load_lanes, unrolled

#: A continuous unit that moves by less is at rest.
CONVERGENCE_TOLERANCE = 1e-9


class Factors(NamedTuple):
    #: [unit, word] of bits, +1 where set, at least one of them spare; or [unit, 4k] of floats
    rows: NDArray[Any]
    rank: int
    diagonal: Floats  #: Σ_k f_ik², which the sum over the overlaps holds and the weights do not
    scale: float  #: ρ
    biases: Floats
    tie_tolerance: float  #: an activation this close to 0 is a tie


class Dynamics(NamedTuple):
    temperature: float = 0.0
    gain: float = 0.0  #: 0 for binary units
    synchronous: bool = False
    shuffled: bool = True


@unrolled
def _add_terms(sums: Vector, bits: Memory, index: Scalar, overlaps: Memory, word: Scalar) -> Vector:
    terms = overlaps.load(word, 64)
    return bits.load_mask(index).select(sums + terms, sums - terms)


@unrolled
def _sum_lanes(sums: Vector) -> Scalar:
    while half := len(sums) // 2:
        sums = sums.shuffle(range(half)) + sums.shuffle(range(half, 2 * half))
    wide = sums.widen(64, signed=True).value
    return Scalar(sums.builder, sums.builder.bitcast(wide, wide.type.element))


@unrolled
def _update_overlap_word(
    bits: Memory, index: Scalar, overlaps: Memory, word: Scalar, change: Scalar
) -> None:
    old = overlaps.load(word, 64)
    overlaps.store(word, bits.load_mask(index).select(old + change, old - change))


def _dot_packed_row(rows: Any, rank: int, unit: int, overlaps: Any) -> float:
    words, sums = rows.shape[1], create_zeros(load_lanes(overlaps, 0, 64))
    for word in range(words):
        sums = _add_terms(sums, rows, unit * words + word, overlaps, word)
    # Spare bits act as patterns of -1 everywhere, which all have the overlap of the last.
    return float(_sum_lanes(sums) + (len(overlaps) - rank) * overlaps[-1])


def _add_packed_row(rows: Any, unit: int, overlaps: Any, change: float) -> None:
    words = rows.shape[1]
    for word in range(words):
        _update_overlap_word(rows, unit * words + word, overlaps, word, int(change))


def _dot_row(rows: Any, rank: int, unit: int, overlaps: Any) -> float:
    """Σ_k f_ik M_k, in four parts so that no addition waits for the one before."""
    a = b = c = d = 0.0
    for quarter in range(len(overlaps) // 4):
        a += rows[unit, 4 * quarter] * overlaps[4 * quarter]
        b += rows[unit, 4 * quarter + 1] * overlaps[4 * quarter + 1]
        c += rows[unit, 4 * quarter + 2] * overlaps[4 * quarter + 2]
        d += rows[unit, 4 * quarter + 3] * overlaps[4 * quarter + 3]
    return (a + b) + (c + d)


def _add_scaled_row(rows: Any, unit: int, overlaps: Any, change: float) -> None:
    for k in range(len(overlaps)):
        overlaps[k] += change * rows[unit, k]


@overload(_dot_row, strict=False, jit_options=NO_REFCOUNT)
def _overload_dot_row(rows: Any, rank: Any, unit: Any, overlaps: Any) -> Any:
    return _dot_packed_row if rows.dtype == types.uint64 else _dot_row


@overload(_add_scaled_row, strict=False, jit_options=NO_REFCOUNT)
def _overload_add_scaled_row(rows: Any, unit: Any, overlaps: Any, change: Any) -> Any:
    return _add_packed_row if rows.dtype == types.uint64 else _add_scaled_row


@jit
def _compute_lyapunov(
    factors: Factors, gain: float, state: Floats, overlaps: NDArray[Any]
) -> float:
    """The energy, and for continuous units Σ ∫₀ˣ artanh / gain besides."""
    pairs = rest = 0.0
    for k in range(factors.rank):
        pairs += float(overlaps[k]) ** 2
    for unit, x in enumerate(state):
        pairs -= factors.diagonal[unit] * x * x
        rest -= factors.biases[unit] * x
        if gain:
            for side in (1 + x, 1 - x):
                rest += side * math.log(side) / (2 * gain) if side > 0 else 0.0
    return rest - factors.scale * pairs / 2


@jit
def run_dynamics(
    factors: Factors,
    dynamics: Dynamics,
    state: Floats,
    free: NDArray[np.uint32],
    overlaps: NDArray[Any],
    generator: NDArray[np.uint64],
    energies: Floats,
) -> tuple[int, int]:
    """Sweep over the `free` units until the state repeats or `energies` is full.

    `overlaps` comes as zeros. Returns the sweeps made, and the period: 0 if no state repeated.
    """
    rows, rank, diagonal, scale, biases, tie_tolerance = factors
    for unit, x in enumerate(state):
        _add_scaled_row(rows, unit, overlaps, x)
    energies[0] = _compute_lyapunov(factors, dynamics.gain, state, overlaps)
    words = np.zeros(8 * (len(free) // 16 + 1), np.uint64)
    random, thresholds = words.view(np.uint32), np.full(len(free), -tie_tolerance)
    last, before_last = np.full(len(state), np.inf), np.full(len(state), np.inf)
    for sweep in range(1, len(energies)):
        if dynamics.shuffled and not dynamics.synchronous:
            fill_random(generator, words)
            for visit in range(len(free)):
                other = random[visit] * np.uint64(visit + 1) >> np.uint64(32)
                free[visit], free[other] = free[other], free[visit]
        if dynamics.temperature:
            # Logistic noise on the threshold gives +1 the probability 1 / (1 + exp(-2a/T)).
            fill_random(generator, words)
            for visit in range(len(free)):
                odds = (random[visit] + 0.5) / (2.0**32 - 0.5 - random[visit])
                thresholds[visit] = dynamics.temperature / 2 * math.log(odds)
        moved = False
        for visit, unit in enumerate(free):
            old = state[unit]
            local_field = _dot_row(rows, rank, unit, overlaps) - diagonal[unit] * old
            activation = scale * local_field + biases[unit]
            new = 1.0 if activation >= thresholds[visit] else -1.0
            if dynamics.gain:
                new = math.tanh(dynamics.gain * activation)
            if dynamics.synchronous:
                before_last[unit], last[unit] = last[unit], old
            if new != old:
                state[unit] = new
                moved |= abs(new - old) > CONVERGENCE_TOLERANCE
                if not dynamics.synchronous:
                    _add_scaled_row(rows, unit, overlaps, new - old)
        returned = dynamics.synchronous
        if dynamics.synchronous:
            for unit in free:
                # Units that still swing, but less each time, are on their way to rest.
                change = state[unit] - last[unit]
                returned &= abs(state[unit] - before_last[unit]) <= CONVERGENCE_TOLERANCE * max(
                    abs(change), 1e-3
                )
                if change:
                    _add_scaled_row(rows, unit, overlaps, change)
        energies[sweep] = _compute_lyapunov(factors, dynamics.gain, state, overlaps)
        if not dynamics.temperature and (returned or not moved):
            return sweep, 2 if moved else 1
    return len(energies) - 1, 0


@jit
def orthonormalize_patterns(patterns: NDArray[np.int8], gram: Floats, basis: Floats) -> int:
    """Fill the first rows of `basis` by Gram and Schmidt's rule, and return their number.

    The projections come from a Cholesky factor of `gram`. LAPACK would round them differently
    for each number of threads.
    """
    lower, chosen, rank = np.zeros((len(gram), len(gram))), np.zeros(len(gram), np.int64), 0
    for pattern in range(len(patterns)):
        projections, residual = lower[rank], gram[pattern, pattern]
        for k in range(rank):
            projection = gram[pattern, chosen[k]]
            for earlier in range(k):
                projection -= lower[k, earlier] * projections[earlier]
            projections[k] = projection / lower[k, k]
            residual -= projections[k] ** 2
        if rank < len(basis) and residual > 1e-8 * gram[pattern, pattern]:
            projections[rank], chosen[rank], row = math.sqrt(residual), pattern, basis[rank]
            for unit in range(len(row)):
                row[unit] = patterns[pattern, unit]
            for k in range(rank):
                _add_scaled_row(basis, k, row, -projections[k])
            for unit in range(len(row)):
                row[unit] /= projections[rank]
            rank += 1
    return rank
