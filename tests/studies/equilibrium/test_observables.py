"""A user's observables in equilibrium studies."""

import numpy as np
import pytest
import xarray as xr

import pipeline
from pipeline.core.errors import InputError

POINT = {"grid.L": 4, "grid.field": 0, "grid.temperature": [2.0, 2.5], "sweeps": 1500}


def compute_energy(spins):
    return -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).mean((1, 2))


def compute_order_in_place(spins):
    order = abs(spins.reshape(len(spins), -1).mean(1))
    spins[:] = 1
    return order


def test_a_recomputed_energy_has_calibrated_errors(study):
    overrides = POINT | {"grid.temperature": "2..3/40", "sweeps": 3000}
    summary = study(overrides, observables={"e": compute_energy})
    assert 0.7 < ((summary.e - summary.energy_exact) / summary.e_error).std() < 1.3
    assert (abs(summary.e - summary.energy) < 4 * summary.e_error).all()
    np.testing.assert_allclose(summary.tau_e, summary.tau_energy, rtol=0.3)


def test_a_frozen_point_has_an_error(study):
    point = study(POINT | {"grid.temperature": 0.4}, observables={"e": compute_energy}).squeeze()
    assert 0 < abs(point.e - point.energy_exact) < point.e_error < 1e-3


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"sampler": "wolff"},
        {"sampler": "tempering"},
        {"model.coupling_y": 0.01, "grid.temperature": 0.2, "sweeps": "auto"},
    ],
    ids=str,
)
def test_an_observable_changes_no_other_variable(study, overrides):
    expected = study(POINT | overrides)
    summary = study(POINT | overrides, observables={"m": compute_order_in_place})
    xr.testing.assert_equal(summary.drop_vars(["m", "m_error", "tau_m"]), expected)
    assert (abs(summary.m - summary.order) < 4 * summary.m_error).all()


def test_an_extended_run_equals_an_uninterrupted_one_and_opens_without_the_function(
    study, tmp_path
):
    observables, directory = {"e": compute_energy}, tmp_path / "extended"
    study(POINT | {"sweeps": 1101}, output=directory, observables=observables)
    extended = study(POINT | {"sweeps": 2503}, output=directory, observables=observables)
    xr.testing.assert_equal(extended, study(POINT | {"sweeps": 2503}, observables=observables))
    assert pipeline.check(directory).passed


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("broken", lambda spins: 1 / 0, "ZeroDivisionError"),
        ("scalar", lambda spins: spins.mean(), "one real number per chain"),
        ("binder", compute_energy, "already has"),
        ("exponential", compute_energy, "tau_exponential"),
        ("energy_error", compute_energy, "must not end"),
    ],
)
def test_a_faulty_observable_is_named_before_sampling(study, name, function, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        study(POINT, observables={name: function})
