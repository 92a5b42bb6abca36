"""The optimum of a small problem by enumeration, without rounding error."""

import math

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.exact.enumeration import enumerate_states
from pipeline.models.base import Spins
from pipeline.models.problems import Problem

#: 2²⁸ states take about a second.
MAX_ENUMERATED_VARIABLES = 28
_INNER_VARIABLES, _BLOCK_ROWS = 12, 32


def find_ground_state(problem: Problem, sign: int) -> Spins:
    """Return a state that minimizes `sign` times the energy.

    A state is a pair of half states, so a block of energies is one matrix product for each of
    `problem.weight_limbs`. A limb is evaluated only where the larger limbs leave a near tie.
    """
    size = len(problem.labels)
    inner_count = min(size, _INNER_VARIABLES)
    inner, outer = enumerate_states(inner_count), enumerate_states(size - inner_count)
    limbs = sign * problem.weight_limbs
    factors = [_factorize_energy(problem, limb, inner, outer) for limb in limbs]
    # A bound on how much the smaller limbs can change a difference of two energies.
    margins = [2.001 * abs(limbs[index + 1 :]).sum() for index in range(len(limbs))]
    best, best_sums = np.ones(size, np.int8), np.full(len(limbs), np.inf)
    for start in range(0, len(outer), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        energies = factors[0][0][rows] @ factors[0][1]
        if energies.min() - best_sums[0] > margins[0]:
            continue
        for (left, right), margin in zip(factors[1:], margins, strict=False):
            energies -= energies.min()
            energies[energies > margin] = np.inf
            if np.isfinite(energies).sum() == 1:
                break
            energies += left[rows] @ right
        row, column = np.unravel_index(energies.argmin(), energies.shape)
        sums = np.array([left[start + row] @ right[:, column] for left, right in factors])
        if not start or math.fsum([*sums, *-best_sums]) < 0:
            best, best_sums = np.concatenate([inner[column], outer[start + row]]), sums
    return best


def _factorize_energy(
    problem: Problem, weights: Floats, inner: Spins, outer: Spins
) -> tuple[Floats, Floats]:
    """Return two matrices whose product is energy[outer state, inner state]."""
    size, split = len(problem.labels), inner.shape[1]
    upper = np.zeros((size, size))
    upper[*problem.arrays["ends"]] = weights
    x, y = (problem.decode_spins(spins).astype(np.float64) for spins in (inner, outer))
    x_energy, y_energy = (
        (states @ np.triu(block, 1) * states).sum(1) + states @ block.diagonal()
        for states, block in ((x, upper[:split, :split]), (y, upper[split:, split:]))
    )
    left = np.column_stack([y @ upper[:split, split:].T, y_energy, np.ones(len(y))])
    return left, np.vstack([x.T, np.ones(len(x)), x_energy])
