"""Default settings against reference solutions that share no code with the sampler."""

import numpy as np
import pytest

from pipeline.statistics.thermodynamics import ESTIMATES

TEMPERATURES = [0.2, 0.5, 1, 1.5, 2, 2.5, 3, 10, 1000]
CRITICAL = 2 / np.log(1 + np.sqrt(2))


def compute_z_scores(summary, name):
    z = ((summary[name] - summary[f"{name}_exact"]) / summary[f"{name}_error"]).values
    return z[np.isfinite(summary[f"{name}_exact"].values)]


def assert_agrees(summary):
    names = [name for name in ESTIMATES if f"{name}_exact" in summary]
    assert {"energy", "heat_capacity"} <= set(names)
    for name in names:
        z = compute_z_scores(summary, name)
        assert abs(z).max() < 4.5, name
        assert abs(z.mean()) < 4.5 / np.sqrt(len(z)), f"{name} drifts to one side"


@pytest.mark.parametrize(
    ("lattice", "sizes"), [("square", [2, 3, 4]), ("chain", [2, 3, 8, 16, 33]), ("cubic", [2])]
)
def test_small_lattices_agree_from_cold_to_hot(study, lattice, sizes):
    grid = {"L": sizes, "field": [0, 0.5], "coupling": [1, -1], "temperature": TEMPERATURES}
    assert_agrees(study({"model.lattice": lattice, "grid": grid, "max_sweeps": 2**18}))


def test_square_lattices_agree_across_the_transition(study):
    summary = study({"grid": {"L": [16, 64], "field": 0, "temperature": "2.1..2.5/9"}})
    assert summary.converged.all()
    assert_agrees(summary)


def test_a_temperature_two_percent_off_does_not_agree(study):
    summary = study({"grid": {"L": 4, "field": 0, "temperature": [2.5, 2.55]}}).squeeze()
    assert summary.energy[1] - summary.energy_exact[0] > 10 * summary.energy_error[1]


@pytest.mark.parametrize(
    ("lattice", "size", "temperature", "energy"),
    [
        ("chain", 8, 2.5, -0.38093),
        ("chain", 16, 1, -0.768569),
        ("square", 3, 2.5, -1.46212),
        ("square", 4, 2.5, -1.379116),
    ],
)
def test_a_fixed_order_of_visits_is_ergodic(study, lattice, size, temperature, energy):
    """If ties always flipped, 3×3 would give -1.44283 and 4×4 would give -1.37838."""
    grid = {"L": size, "field": 0, "temperature": temperature}
    point = study({"model.lattice": lattice, "grid": grid, "sweeps": 2e6}).squeeze()
    assert point.energy_exact == pytest.approx(energy, abs=5e-6)
    assert point.energy_error < 1.6e-4
    assert abs(point.energy - point.energy_exact) < 4.5 * point.energy_error


def test_a_cold_lattice_never_freezes_into_stripes(study):
    summary = study({"grid": {"L": 64, "field": 0, "temperature": 1, "seed": "0..15/16"}})
    assert summary.converged.all()
    assert summary.energy_exact.values == pytest.approx(-1.99716, abs=5e-6)
    assert summary.energy_error.max() < 1e-4
    assert_agrees(summary)


def test_signed_magnetization_is_correct_in_a_weak_field_below_the_transition(study):
    grid = {"L": 4, "field": [-0.01, 0.003, 0.03], "temperature": 0.8}
    assert abs(compute_z_scores(study({"grid": grid}), "magnetization")).max() < 4.5
    stuck = study({"grid": grid, "sampler.reversal": False, "sweeps": 4096})
    assert abs(stuck.magnetization - stuck.magnetization_exact).max() > 0.3


def test_a_large_cold_lattice_is_a_two_state_system_in_a_weak_field(study):
    point = study({"grid": {"L": 32, "field": 0.001, "temperature": 1.5}}).squeeze()
    expected = point.order * np.tanh(0.001 * 32**2 * point.order / 1.5)
    assert abs(point.magnetization - expected) < 4.5 * point.magnetization_error < 0.1


def test_an_antiferromagnet_is_judged_by_its_staggered_order(study):
    grid = {"L": 4, "field": 0, "temperature": [2, 2.5, 3], "coupling": -1}
    summary = study({"grid": grid}).squeeze()
    assert (abs(summary.binder - [0.644811, 0.581528, 0.480541]) < 4.5 * summary.binder_error).all()


def test_excitations_too_rare_to_be_seen_still_give_an_error(study):
    point = study({"grid": {"L": 4, "field": [0, 0.5], "temperature": 0.2}}).squeeze()
    assert point.energy.values.tolist() == [-2, -2.5]
    assert point.heat_capacity[0] == 0
    assert point.heat_capacity_exact[0] < point.heat_capacity_error[0] < 0.01
    assert point.converged.all()


def test_the_temperature_may_be_extreme(study):
    grid = {"L": [6, 32], "field": [0, 1e6], "temperature": [1e-9, 1e9, CRITICAL]}
    summary = study({"grid": grid, "sweeps": 256})
    assert np.isfinite(
        summary[[*ESTIMATES, *(f"{n}_error" for n in ESTIMATES)]].to_dataarray()
    ).all()
    assert (summary.energy.sel(field=0, temperature=1e-9) == -2).all()
    assert np.isfinite(summary.energy_exact.sel(field=0, temperature=CRITICAL)).all()
