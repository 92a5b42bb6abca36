"""Stationary distributions and absorption, accurate even where a chain is nearly reducible."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse import csgraph

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.studies.markov.classes import States
from pipeline.studies.markov.csr_kernel import (
    add_block_flows,
    add_flows,
    fill_band,
    has_detailed_balance,
    merge_strong_components,
)
from pipeline.studies.markov.elimination_kernel import (
    back_substitute,
    compute_log_stationary,
    eliminate_states,
    reduce_right_sides,
)

#: The largest chain that may be stored as a dense matrix.
MAX_DENSE_STATES = 1500
_MAX_DIRECT_STATES = 1000
_MAX_BAND_ENTRIES = 2**27
_MAX_ELIMINATION_WORK = 2**37
_MAX_ITERATION_WORK = 2**32  # matrix entries visited
_MAX_ITERATIONS = 20_000
_WEAK_LINK_THRESHOLD = 1e-3
_TOLERANCE = 1e-12


class NotComputableError(InputError):
    """A quantity exceeds a size limit or floating-point precision. The message says which."""


def compute_stationary(matrix: sparse.csr_array) -> Floats:
    """Return the stationary distribution of an irreducible chain."""
    distribution = None
    if matrix.shape[0] > _MAX_DIRECT_STATES:
        distribution = solve_detailed_balance(matrix)
        if distribution is None:
            distribution = _solve_by_iteration(matrix)
    return _solve_by_elimination(matrix) if distribution is None else distribution


def solve_detailed_balance(matrix: sparse.csr_array) -> Floats | None:
    """Return π of an irreducible chain from a spanning tree; None without detailed balance."""
    matrix.sort_indices()
    order, parents = csgraph.breadth_first_order(matrix, 0)
    logs = np.zeros(len(order))
    if not has_detailed_balance(matrix.indptr, matrix.indices, matrix.data, order, parents, logs):
        return None
    return np.asarray(special.softmax(logs))


def _is_dense(matrix: sparse.csr_array) -> bool:
    return bool(matrix.shape[0] <= 200 or 8 * matrix.nnz >= matrix.shape[0] ** 2)


def order_by_band(matrix: sparse.csr_array) -> tuple[NDArray[np.intp], int]:
    """Return an order that keeps the band narrow, and its half width."""
    state_count = matrix.shape[0]
    if _is_dense(matrix):
        return np.arange(state_count), state_count - 1
    order = csgraph.reverse_cuthill_mckee(matrix)
    index = np.argsort(order)
    offsets = index[matrix.indices] - index.repeat(np.diff(matrix.indptr))
    return order, int(abs(offsets).max(initial=0))


def _build_band(matrix: sparse.csr_array, members: States) -> tuple[States, Floats]:
    """Return an order of the `members`, and the band of their transitions in that order."""
    state_count, order, width = len(members), members, len(members) - 1
    if not _is_dense(matrix):
        permutation, width = order_by_band(matrix[members][:, members])
        order = members[permutation]
    if (
        state_count * width > _MAX_BAND_ENTRIES // 2
        or state_count * width**2 > _MAX_ELIMINATION_WORK
    ):
        raise NotComputableError(
            f"a class of {state_count:,} states converges too slowly to be iterated, "
            f"and its bandwidth {width:,} is too large for elimination"
        )
    band, index = np.zeros((state_count, 2 * width + 1)), np.full(matrix.shape[0], -1)
    index[order] = np.arange(state_count)
    fill_band(matrix.indptr, matrix.indices, matrix.data, index, band)
    return order, band


class FundamentalMatrix:
    """(I - Q)⁻¹, the mean visits to each state before the chain leaves Q, in factorised form."""

    def __init__(self, matrix: sparse.csr_array, members: States, exits: Floats) -> None:
        """Q is `matrix` restricted to `members`; exits[state] is the probability of leaving Q."""
        self._order, self._band = _build_band(matrix, members)
        self._pivots = np.empty(len(members))
        eliminate_states(self._band, exits[self._order], self._pivots)

    @classmethod
    def from_irreducible(cls, matrix: sparse.csr_array, distribution: Floats) -> Self:
        """Make the most probable state of an irreducible chain absorbing; its row is then 0."""
        is_reference = np.arange(len(distribution)) == distribution.argmax()
        return cls(matrix, np.flatnonzero(~is_reference), matrix @ is_reference.astype(float))

    def multiply(self, rewards: Floats) -> Floats:
        """Return the expected sum of rewards[state, column] until absorption, by initial state."""
        sides, totals = np.ascontiguousarray(rewards[self._order]), np.zeros(rewards.shape)
        reduce_right_sides(self._band, self._pivots, sides)
        back_substitute(self._band, self._pivots, sides)
        totals[self._order] = sides
        return totals


def _solve_by_elimination(matrix: sparse.csr_array) -> Floats:
    if matrix.shape[0] == 1:
        return np.ones(1)
    order, band = _build_band(matrix, np.arange(matrix.shape[0]))
    pivots, logs = np.empty((2, len(order)))
    eliminate_states(band, np.zeros(len(order)), pivots)
    compute_log_stationary(band, pivots, logs)
    return np.asarray(special.softmax(logs)[np.argsort(order)])


def _compute_iteration_limit(matrix: sparse.csr_array) -> int:
    return min(_MAX_ITERATIONS, _MAX_ITERATION_WORK // (matrix.nnz + 10 * matrix.shape[0]))


def _solve_by_iteration(matrix: sparse.csr_array) -> Floats | None:
    """Evolve two different distributions until they agree; a small residual is not sufficient.

    Weakly linked blocks take their weights from the aggregated chain between the blocks.
    """
    state_count, arrays = matrix.shape[0], (matrix.indptr, matrix.indices, matrix.data)
    exit_rates, roots = np.empty(state_count), np.arange(state_count)
    merge_strong_components(*arrays, _WEAK_LINK_THRESHOLD, exit_rates, roots)
    distinct_roots, blocks = np.unique(roots, return_inverse=True)
    block_count = len(distinct_roots)
    iterates = np.stack(
        [np.ones(state_count), np.random.default_rng(0).exponential(size=state_count)], axis=1
    )
    distances = []
    for _ in range(_compute_iteration_limit(matrix) // 8):
        # The jump chain with a holding probability of 1/8: aperiodic, and without slow states.
        for _ in range(8):
            updated = iterates / 8
            add_flows(*arrays, iterates * (0.875 / exit_rates[:, None]), updated)
            iterates = updated
        distributions = iterates / exit_rates[:, None]
        if 1 < block_count <= _MAX_DIRECT_STATES:
            for column in range(2):
                conditional = (
                    distributions[:, column] / np.bincount(blocks, distributions[:, column])[blocks]
                )
                flows = np.zeros((block_count, block_count))
                add_block_flows(*arrays, conditional, blocks, flows)
                distributions[:, column] = (
                    conditional * _solve_by_elimination(sparse.csr_array(flows))[blocks]
                )
            iterates = distributions * exit_rates[:, None]
        distributions /= distributions.sum(0)
        distances.append(abs(distributions[:, 0] - distributions[:, 1]).sum())
        if distances[-1] < _TOLERANCE:
            return np.asarray(distributions[:, 0])
        if len(distances) > 32 and distances[-1] > 0.9 * distances[-17]:
            break
    return None


def compute_absorption(
    matrix: sparse.csr_array, transient: States, exits: Floats
) -> tuple[Floats, Floats]:
    """For the `transient` states, the probability of each exit and the mean steps until one.

    exits[state, exit] holds the probabilities of one step.
    """
    sides = np.zeros((len(exits), exits.shape[1] + 1))
    sides[transient, :-1], sides[transient, -1] = exits[transient], 1
    totals = _sum_neumann_series(matrix, sides) if len(transient) > _MAX_DIRECT_STATES else None
    if totals is None:
        totals = FundamentalMatrix(matrix, transient, exits.sum(1)).multiply(sides)
    totals = totals[transient]
    # A time overflows where a probability of leaving has underflowed.
    overflows = ~np.isfinite(totals[:, -1])
    totals[overflows, :-1], totals[overflows, -1] = 1 if exits.shape[1] == 1 else np.nan, np.inf
    return totals[:, :-1], totals[:, -1]


def _sum_neumann_series(matrix: sparse.csr_array, sides: Floats) -> Floats | None:
    """Return Σ matrix^k sides, or None if it does not converge within the iteration limit."""
    totals = sides.copy()
    for _ in range(_compute_iteration_limit(matrix) // sides.shape[1]):
        sides = matrix @ sides
        totals += sides
        if sides[:, -1].max() < _TOLERANCE:
            return totals
    return None
