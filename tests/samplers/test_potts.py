import itertools
import math

import numpy as np
import pytest

from pipeline import InputError
from pipeline.exact.dispatch import compute_exact_values
from pipeline.models.lattice import build_hypercubic
from pipeline.models.potts import Potts
from pipeline.models.potts_settings import PottsSettings
from pipeline.samplers.discrete.sampler import SimdPottsSampler

ESTIMATES = ("energy", "magnetization", "order", "heat_capacity", "susceptibility", "binder")


def build_potts_model(states, lattice="square", length=4):
    settings = {"name": "potts", "coupling": 1.0, "boundary": "periodic"}
    return PottsSettings(states=states, lattice=lattice, L=length, **settings).build_model(None, 0)


@pytest.mark.parametrize("states", [2, 3, 5])
def test_exact_values_of_a_ring_match_its_transfer_matrix(states):
    def compute_free_energy(beta, field):
        field_weights = np.exp(beta * field * (np.arange(states) == 0))
        transfer = np.exp(beta * np.eye(states)) * field_weights
        return -math.log(np.trace(np.linalg.matrix_power(transfer, 6))) / 6 / beta

    values = compute_exact_values(
        Potts(build_hypercubic("chain", 1, 6), states), np.array([0.8]), 0.3
    )
    energy = (
        1.2501 * compute_free_energy(1.2501, 0.3) - 1.2499 * compute_free_energy(1.2499, 0.3)
    ) / 2e-4
    zero_fraction = (compute_free_energy(1.25, 0.2999) - compute_free_energy(1.25, 0.3001)) / 2e-4
    assert values["free_energy"] == pytest.approx(compute_free_energy(1.25, 0.3))
    assert values["energy"] == pytest.approx(energy)
    assert values["magnetization"] == pytest.approx((states * zero_fraction - 1) / (states - 1))


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"sampler": "heat_bath"},
        {"sampler.order": "random", "sampler.reversal": False},
        {"sampler": "tempering"},
        {"sampler": "swendsen_wang", "sweeps": 32000},
        {"model.states": 4, "model.boundary": "open"},
        {"model.lattice": "triangular"},
        {"model.lattice": "cubic", "model.states": 5, "grid.L": 2},
        {"model.lattice": "honeycomb", "grid.L": 2, "sampler": "heat_bath"},
        {"model.states": 2, "grid.L": 4},
    ],
    ids=str,
)
def test_small_lattices_match_enumeration(study, overrides):
    grid = {"grid.L": 3, "grid.field": [-0.4, 0, 0.3], "grid.temperature": [1.3, 1.33]}
    summary = study({"model.states": 3, "sweeps": 8000} | grid | overrides)
    for name in ESTIMATES:
        assert (
            abs((summary[name] - summary[f"{name}_exact"]) / summary[f"{name}_error"]).max() < 4.5
        )
    warmer = summary.energy_exact.isel(temperature=1)
    assert ((warmer - summary.energy) / summary.energy_error).isel(temperature=0).min() > 4.5


@pytest.mark.parametrize(
    ("states", "name"), list(itertools.product([2, 7, 129, 256], ["metropolis", "heat_bath"]))
)
def test_measurements_describe_the_spins_however_the_sweeps_are_split(states, name):
    model, options = build_potts_model(states, "kagome", 7), {"name": name, "reversal": True}
    first, second = (
        SimdPottsSampler(model, 0.2, np.random.SeedSequence(i), options) for i in (0, 1)
    )
    temperatures, (uninterrupted, chunked) = np.linspace(0.1, 3, 64), np.empty((2, 12, 3, 64))
    second.restore(first.save())
    first.advance(temperatures, uninterrupted)
    for rows in np.split(chunked, [1, 8]):
        second.advance(temperatures, rows)
    assert (uninterrupted == chunked).all()
    spins = first.get_spins().view(np.uint8)
    fractions = (
        np.array([np.bincount(chain, minlength=states) for chain in spins]) / model.site_count
    )
    assert fractions.shape[1] == states
    np.testing.assert_allclose(
        uninterrupted[-1, 0] * model.site_count, model.compute_energy(spins, 0.2)
    )
    np.testing.assert_allclose(
        uninterrupted[-1, 1], (states * fractions[:, 0] - 1) / (states - 1), atol=1e-12
    )
    np.testing.assert_allclose(
        uninterrupted[-1, 2] ** 2, (states * (fractions**2).sum(1) - 1) / (states - 1)
    )


def test_three_states_order_at_the_exact_temperature(study):
    overrides = {"grid.L": [8, 12, 16], "grid.temperature": "0.93..1.05/7"}
    summary = study(overrides, "potts")
    assert summary.critical_temperature_error < 0.005
    exact = 1 / math.log(1 + math.sqrt(3))
    assert abs(summary.critical_temperature - exact) < 3 * summary.critical_temperature_error


def test_a_superheated_first_order_model_is_not_reported_as_converged(study):
    model = build_potts_model(20, length=24)
    grid = {"grid.L": 24, "grid.field": 0, "grid.temperature": 1.003 * model.estimated_tc}
    summary = study({"model.states": 20, "sweeps": 3000, "burn_in": 300} | grid)
    assert not summary.converged


@pytest.mark.parametrize(
    ("lattice", "ising"),
    [
        ("square", 2 / math.log(1 + math.sqrt(2))),
        ("triangular", 4 / math.log(3)),
        ("honeycomb", 2 / math.log(2 + math.sqrt(3))),
        ("kagome", 4 / math.log(3 + 2 * math.sqrt(3))),
    ],
)
def test_two_states_have_half_the_ising_critical_temperature(lattice, ising):
    assert build_potts_model(2, lattice).estimated_tc == pytest.approx(ising / 2)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.states": 1}, "model.states=1"),
        ({"model.coupling": -1}, "may not be negative"),
        ({"model.next_coupling": 0.5}, "model.next_coupling"),
        ({"grid.L": 4096}, "4,194,304 sites"),
        ({"sampler": "wolff"}, "sampler=wolff does not support"),
    ],
)
def test_unsupported_potts_settings_are_rejected(study, overrides, cause):
    with pytest.raises(InputError, match=cause):
        study({"model.states": 3} | overrides)
