"""Sums of a quadratic objective's terms, for many states at once."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit


@jit
def sum_terms(
    ends: NDArray[np.int32],
    weights: NDArray[np.float64],
    states: NDArray[np.int8],
    totals: NDArray[np.float64],
) -> None:
    """Add Σ weight x_i x_j over states[variable, state] to totals[state]; i = j is linear."""
    for term, weight in enumerate(weights):
        first, second = np.uintp(ends[0, term]), np.uintp(ends[1, term])
        if first == second:
            for state in range(len(totals)):
                totals[state] += weight * states[first, state]
        else:
            for state in range(len(totals)):
                totals[state] += weight * np.int8(states[first, state] * states[second, state])
