"""Partition functions and co-occurrences of a Boltzmann machine, by enumeration.

Units that are not connected to one another are summed in closed form, so a restricted machine
needs only the states of its smaller layer.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.studies.boltzmann.exact_kernel import UnitIndices, sum_states
from pipeline.studies.boltzmann.model import BoltzmannParameters, Connectivity

Bits = NDArray[np.bool_]
#: The clamps of a machine that runs free.
UNCLAMPED = np.zeros((1, 0), bool)
#: States × units: about half a second.
MAX_TERMS = 2**27
_EMPTY = np.zeros(0)


@lru_cache(maxsize=8)
def _partition_units(connectivity: Connectivity, clamped: int) -> tuple[UnitIndices, UnitIndices]:
    """The free units to list, and those to sum, chosen greedily from the least connected."""
    graph, free = connectivity.graph, np.arange(clamped, connectivity.unit_count)
    summed, excluded = np.zeros((2, connectivity.unit_count), bool)
    for unit in free[np.argsort(np.diff(graph.indptr)[free], kind="stable")]:
        if not excluded[unit]:
            summed[unit] = True
            excluded[graph.indices[graph.indptr[unit] : graph.indptr[unit + 1]]] = True
    return free[~summed[free]], free[summed[free]]


def count_terms(connectivity: Connectivity, clamps: Bits) -> int:
    """The work of one enumeration."""
    return len(clamps) * connectivity.unit_count << len(
        _partition_units(connectivity, clamps.shape[1])[0]
    )


def is_within_budget(connectivity: Connectivity, clamps: Bits) -> bool:
    return count_terms(connectivity, clamps) <= max(
        MAX_TERMS, len(clamps) * connectivity.unit_count
    )


def _sum_machine_states(machine: BoltzmannParameters, clamps: Bits, *rest: Any) -> Floats:
    scaled = machine.weights / machine.temperature, machine.biases / machine.temperature
    return np.asarray(
        sum_states(machine.connectivity.layout, *scaled, np.array(clamps, order="C"), *rest)
    )


def compute_log_partitions(machine: BoltzmannParameters, clamps: Bits = UNCLAMPED) -> Floats:
    """ln Σ e^(-E/T), with the first units clamped to each row in turn."""
    return _sum_machine_states(
        machine, clamps, *_partition_units(machine.connectivity, clamps.shape[1]), *[_EMPTY] * 3
    )


def compute_log_weights(machine: BoltzmannParameters, clamps: Bits) -> Floats:
    """-E/T with all the other units off."""
    return _sum_machine_states(machine, clamps, *np.zeros((2, 0), np.int64), *[_EMPTY] * 3)


def compute_likelihood_gradient(
    machine: BoltzmannParameters, patterns: Bits, coefficients: Floats
) -> tuple[float, Floats, Floats]:
    """The mean of ln P, and T times its gradient: p⁺ - p⁻ for the weights and for the biases."""
    connectivity, log_likelihood = machine.connectivity, 0.0
    pairs, means = np.zeros(len(machine.weights)), np.zeros(connectivity.unit_count)
    for clamps, weight in ((patterns, coefficients), (UNCLAMPED, -np.ones(1))):
        logs = _sum_machine_states(
            machine, clamps, *_partition_units(connectivity, clamps.shape[1]), weight, pairs, means
        )
        log_likelihood += float((weight * logs).sum())
    return log_likelihood, connectivity.flatten_entries(pairs[connectivity.slots]), means
