"""Exact distributions."""

import numpy as np
import pytest

from pipeline.exact.density import compute_density_of_states
from pipeline.exact.distributions import compute_exact_distributions
from pipeline.exact.enumeration import enumerate_levels
from pipeline.exact.kaufman import compute_kaufman_values
from pipeline.models.lattice import Lattice, build_hypercubic


@pytest.mark.parametrize("shape", [(2, 2), (2, 5), (3, 3), (3, 4), (4, 3), (4, 6), (5, 5)])
def test_the_density_of_states_equals_enumeration(shape):
    levels = enumerate_levels(Lattice("square", shape, build_hypercubic("", 2, 2).bonds))
    pairs = ((levels.energy + 2 * levels.site_count) / 4).astype(int)
    assert compute_density_of_states(*shape) == tuple(
        np.bincount(pairs, levels.multiplicities, levels.site_count + 1)
    )


@pytest.mark.parametrize("length", [8, 16])
def test_the_density_of_states_is_the_published_one_to_the_last_digit(reference, length):
    lines = (reference / "ising" / f"IsingDOS{length}x{length}.txt").read_text().splitlines()
    published = {int(energy): int(states) for energy, states in map(str.split, filter(None, lines))}
    computed = {
        4 * k - 2 * length**2: g for k, g in enumerate(compute_density_of_states(length, length))
    }
    assert computed == published


def test_the_energy_distribution_at_32_has_every_state_and_kaufmans_moments():
    assert sum(compute_density_of_states(32, 32)) == 2**1024
    energy, probabilities = compute_exact_distributions(
        build_hypercubic("square", 2, 32, -2.0), 4.5, 0.0, 10
    )["energy"]
    exact = compute_kaufman_values((32, 32), 2.0, np.array([4.5]))
    assert probabilities @ energy / 1024 == pytest.approx(exact["energy"][0], rel=1e-10)
    variance = probabilities @ (energy - probabilities @ energy) ** 2
    assert variance / 1024 / 4.5**2 == pytest.approx(exact["heat_capacity"][0], rel=1e-10)


def test_a_large_lattice_in_a_field_has_no_exact_distribution():
    assert compute_exact_distributions(build_hypercubic("square", 2, 8), 2.0, 0.1, 10) == {}
