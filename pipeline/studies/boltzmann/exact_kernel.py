"""Exact sums over 0/1 units: some are listed state by state, and the rest summed in closed form."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.jit import inline, jit
from pipeline.simd.numba_internals import trailing_zeros
from pipeline.studies.boltzmann.sampling_kernel import WeightLayout

UnitIndices = NDArray[np.int64]


@inline
def _add_scaled(total: Floats, factor: float, terms: Floats) -> None:
    for k in range(len(terms)):
        total[k] += factor * terms[k]


@inline
def _flip_unit(
    layout: WeightLayout, weights: Floats, unit: int, state: Floats, activations: Floats
) -> float:
    """Returns the energy decrease."""
    change, start = 1 - 2 * state[unit], layout.starts[unit]
    state[unit] += change
    row = weights[start : start + layout.lengths[unit]]
    _add_scaled(activations[layout.first_units[unit] :], change, row)
    return float(change * activations[unit])


@inline
def _sum_softplus(summed: UnitIndices, activations: Floats) -> float:
    """Σ ln(1 + e^a), with few logarithms."""
    total, product = 0.0, 1.0
    for unit in summed:
        total += max(activations[unit], 0.0)
        product *= 1 + math.exp(-abs(activations[unit]))
        if product > 1e300:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@jit
def _normalize_log_weights(terms: Floats) -> float:
    """Turn logarithms of weights into probabilities, and return the logarithm of their sum."""
    largest, total = -np.inf, 0.0
    for term in terms:
        largest = max(largest, term)
    for number in range(len(terms)):
        terms[number] = math.exp(terms[number] - largest)
        total += terms[number]
    for number in range(len(terms)):
        terms[number] /= total
    return largest + math.log(total)


@jit
def _add_moments(
    layout: WeightLayout,
    summed: UnitIndices,
    state: Floats,
    activations: Floats,
    weight: float,
    pairs: Floats,
    means: Floats,
) -> None:
    for unit in summed:
        state[unit] = 1 / (1 + math.exp(-activations[unit]))
    for unit in range(len(state)):
        if state[unit]:
            means[unit] += weight * state[unit]
            others = state[
                layout.first_units[unit] : layout.first_units[unit] + layout.lengths[unit]
            ]
            _add_scaled(pairs[layout.starts[unit] :], weight * state[unit], others)


@jit
def sum_states(
    layout: WeightLayout,
    weights: Floats,
    biases: Floats,
    clamps: NDArray[np.bool_],
    listed: UnitIndices,
    summed: UnitIndices,
    coefficients: Floats,
    pairs: Floats,
    means: Floats,
) -> Floats:
    """ln Σ e^(−E) for each row of `clamps`, which holds the first units.

    No two `summed` units may be connected. Each row adds its entry of `coefficients`, if any, times
    ⟨s_i s_j⟩ to `pairs`, laid out like the weights, and times ⟨s_i⟩ to `means`.
    """
    logs, terms = np.empty(len(clamps)), np.empty(2 ** len(listed))
    state, activations = np.empty(len(biases)), np.empty(len(biases))
    for row in range(len(clamps)):
        for averaging in range(2 if len(coefficients) else 1):
            state[:], energy_decrease = 0.0, 0.0
            for unit, bias in enumerate(biases):
                activations[unit] = bias
            for unit in range(clamps.shape[1]):
                if clamps[row, unit]:
                    energy_decrease += _flip_unit(layout, weights, unit, state, activations)
            for number in range(len(terms)):
                if number:  # Gray's order: each state is one flip from the last
                    unit = listed[trailing_zeros(number)]
                    energy_decrease += _flip_unit(layout, weights, unit, state, activations)
                if not averaging:
                    terms[number] = energy_decrease + _sum_softplus(summed, activations)
                    continue
                weight = coefficients[row] * terms[number]
                _add_moments(layout, summed, state, activations, weight, pairs, means)
            if not averaging:
                logs[row] = _normalize_log_weights(terms)
    return logs
