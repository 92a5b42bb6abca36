"""Exact Boltzmann distributions, where one can be computed within a time budget."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.exact.density import MAX_SITES, compute_density_of_states
from pipeline.exact.dispatch import get_levels_within_budget, is_square_torus
from pipeline.exact.enumeration import compute_boltzmann_weights
from pipeline.models.base import Model
from pipeline.models.lattice import Lattice


class ExactDistribution(NamedTuple):
    values: Floats  #: may repeat
    probabilities: Floats


def compute_exact_distributions(
    model: Model, temperature: float, field: float, seconds: float
) -> dict[str, ExactDistribution]:
    """Return the distributions of `energy`, without the uniform field's term, and of Σs."""
    if levels := get_levels_within_budget(model, seconds):
        weights = levels.compute_probabilities(temperature, field)
        return {
            "energy": ExactDistribution(levels.energy, weights),
            "magnetization": ExactDistribution(levels.magnetization, weights),
        }
    if (
        field == 0
        and isinstance(model, Lattice)
        and is_square_torus(model)
        and model.site_count <= MAX_SITES
    ):
        entropy = _compute_entropies(*model.shape)
        energy = abs(model.coupling) * (4 * np.arange(len(entropy)) - 2.0 * model.site_count)
        weights = compute_boltzmann_weights(energy - temperature * entropy, temperature)
        return {"energy": ExactDistribution(energy, weights)}
    return {}


@lru_cache(maxsize=8)
def _compute_entropies(row_count: int, column_count: int) -> Floats:
    return np.array(
        [math.log(g) if g else -np.inf for g in compute_density_of_states(row_count, column_count)]
    )
