"""Subtraction-free state elimination (Grassmann, Taksar and Heyman).

A pivot is the sum of a state's exit probabilities, never 1 minus its diagonal entry, so tiny
probabilities keep their relative accuracy. Matrices are banded: P[i, j] is band[i, width + j - i].
"""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.simd.jit import jit

_BLOCK_SIZE = 16  # states eliminated from a row while it is in the cache


@jit
def eliminate_states(band: Floats, exits: Floats, pivots: Floats) -> None:
    """Eliminate the states from last to first, in place. exits[state] is the absorption rate."""
    width = band.shape[1] // 2
    for top in range(len(band), 0, -_BLOCK_SIZE):
        bottom = max(0, top - _BLOCK_SIZE)
        for state in range(top - 1, max(0, bottom - width) - 1, -1):
            for pivot in range(min(top - 1, state + width), max(state, bottom - 1), -1):
                factor = band[state, width + pivot - state] / pivots[pivot]
                if factor:
                    length = min(width, pivot)
                    pivot_row = band[pivot, width - length : width]
                    row = band[state, width + pivot - length - state :]
                    for j in range(length):
                        row[j] += factor * pivot_row[j]
                    exits[state] += factor * exits[pivot]
            if state >= bottom:
                pivots[state] = band[state, :width].sum() + exits[state]


@jit
def compute_log_stationary(band: Floats, pivots: Floats, logs: Floats) -> None:
    """Set `logs` to ln π + constant; π itself may exceed the floating-point range."""
    width = band.shape[1] // 2
    logs[0] = 0.0
    for state in range(1, len(band)):
        largest, total = -np.inf, 0.0
        for earlier in range(max(0, state - width), state):
            if band[earlier, width + state - earlier]:
                flow = logs[earlier] + np.log(band[earlier, width + state - earlier])
                if flow > largest:
                    largest, total = flow, total * np.exp(largest - flow)
                total += np.exp(flow - largest) if flow > -np.inf else 0.0
        logs[state] = largest + np.log(total / pivots[state])


@jit
def back_substitute(band: Floats, pivots: Floats, sides: Floats) -> None:
    """Overwrite the reduced right-hand `sides` with the solution of (I - Q) x = sides."""
    width = band.shape[1] // 2
    for state in range(len(band)):
        for earlier in range(max(0, state - width), state):
            probability = band[state, width + earlier - state]
            if probability:
                for j in range(sides.shape[1]):
                    sides[state, j] += probability * sides[earlier, j]
        for j in range(sides.shape[1]):
            sides[state, j] /= pivots[state]


@jit
def reduce_right_sides(band: Floats, pivots: Floats, sides: Floats) -> None:
    """Apply to sides[state, column] the row operations that `eliminate_states` made on `band`."""
    width = band.shape[1] // 2
    for state in range(len(band) - 2, -1, -1):
        for later in range(state + 1, min(len(band), state + width + 1)):
            factor = band[state, width + later - state] / pivots[later]
            if factor:
                for j in range(sides.shape[1]):
                    sides[state, j] += factor * sides[later, j]
