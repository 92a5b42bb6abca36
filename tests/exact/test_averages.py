"""Each exact method against a direct sum over states, another method, or published values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.exact.dispatch import compute_exact_values
from pipeline.exact.enumeration import (
    compute_state_probabilities,
    enumerate_levels,
    enumerate_model_states,
)
from pipeline.exact.kaufman import compute_kaufman_values
from pipeline.exact.onsager import compute_onsager_values
from pipeline.exact.ring import compute_ring_values
from pipeline.exact.transfer import TransferMatrix
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.models.settings import MAX_SITES

TC = 2 / np.log(1 + np.sqrt(2))
TEMPERATURES = np.array([0.3, 1.0, TC, 4.0, 50.0])


def build_square(length, coupling=1.0, periodic=True):
    return build_hypercubic("square", 2, length, coupling, periodic)


def build_random_model(seed, site_count, clamping=0.0):
    rng = np.random.default_rng(seed)
    upper = np.triu(
        rng.normal(size=(site_count, site_count)) * (rng.random((site_count, site_count)) < 0.6), 1
    )
    clamped = rng.choice([-1, 1], site_count) * (rng.random(site_count) < clamping)
    return Couplings(upper + upper.T, rng.normal(size=site_count), 1.5, clamped.astype(np.int8))


def sum_over_states(model, temperature, field):
    spins, weights = (
        enumerate_model_states(model),
        compute_state_probabilities(model, temperature, field),
    )
    energy, magnetization = model.compute_energy(spins, field), spins.mean(1)
    return {
        "energy": weights @ energy / model.site_count,
        "magnetization": weights @ magnetization,
        "order": weights @ abs((spins * model.order_patterns()).mean(1)),
        "heat_capacity": weights
        @ (energy - weights @ energy) ** 2
        / model.site_count
        / temperature**2,
        "free_energy": (energy.min() + temperature * np.log(weights.max())) / model.site_count,
    }


def assert_values_agree(first, second, tolerance=1e-9):
    assert len(set(first) & set(second)) >= 2
    for name in set(first) & set(second):
        np.testing.assert_allclose(first[name], second[name], tolerance, tolerance, err_msg=name)


@given(st.integers(0, 999), st.integers(1, 14), st.floats(0.3, 5), st.floats(-2, 2))
def test_levels_and_transfer_equal_the_direct_sum_for_any_couplings(
    seed, site_count, temperature, field
):
    model = build_random_model(seed, site_count, clamping=0.2)
    expected = sum_over_states(model, temperature, field)
    assert_values_agree(
        enumerate_levels(model).compute_averages(np.array([temperature]), field), expected
    )
    assert_values_agree(
        TransferMatrix(model).compute_averages(np.array([temperature]), field), expected
    )


@pytest.mark.parametrize("temperature", [0.01, 0.3, 3.0])
def test_merged_levels_of_real_couplings_stay_exact_at_any_temperature(temperature):
    model = build_random_model(1, 18)
    result = enumerate_levels(model)
    assert len(result.multiplicities) < 2**18 / 8
    assert_values_agree(
        result.compute_averages(np.array([temperature]), 0.3),
        sum_over_states(model, temperature, 0.3),
    )


def test_four_by_four_has_its_known_energy_and_binder_cumulants():
    result = compute_exact_values(build_square(4), np.array([2.0, 2.5, 3.0]), 0.0)
    np.testing.assert_allclose(result["binder"], [0.644811, 0.581528, 0.480541], atol=1e-6)
    assert result["energy"][1] == pytest.approx(-1.379116, abs=1e-6)
    assert result["heat_capacity"][1] == pytest.approx(0.812515, abs=1e-6)


def test_four_by_four_has_the_published_joint_density_of_states(reference):
    result, table = enumerate_levels(build_square(4)), np.zeros((17, 17))
    rows, columns = (result.energy + 32) / 4, (result.magnetization + 16) / 2
    np.add.at(table, (rows.astype(int), columns.astype(int)), result.multiplicities)
    assert (table == np.loadtxt(reference / "ising" / "JDOS_exact_L4_SS.txt")).all()


def test_thirty_spins_are_enumerated():
    result = compute_exact_values(build_hypercubic("chain", 1, 30, -0.7), TEMPERATURES, 0.4)
    assert "binder" in result
    assert_values_agree(result, compute_ring_values(30, -0.7, TEMPERATURES, 0.4))


@pytest.mark.parametrize(
    "model", [build_square(5), build_square(5, -1.0), build_square(5, 0.5, periodic=False)]
)
def test_transfer_equals_enumeration_in_a_field(model):
    assert_values_agree(
        *(
            method(model).compute_averages(TEMPERATURES, 0.7)
            for method in (TransferMatrix, enumerate_levels)
        )
    )


def test_transfer_equals_kaufman_without_a_field():
    assert_values_agree(
        TransferMatrix(build_square(8)).compute_averages(TEMPERATURES, 0.0),
        compute_kaufman_values((8, 8), 1, TEMPERATURES),
    )


def test_transfer_gives_nan_where_its_weights_would_underflow():
    assert np.isnan(
        TransferMatrix(build_square(7, -1.0)).compute_averages(np.array([0.01]), 0.1)["energy"]
    )


def test_kaufman_has_the_published_values_at_the_critical_point(reference):
    table = np.genfromtxt(reference / "ising" / "square_tc_p50.dat")
    for length, *_, free_energy, energy, heat_capacity in table[table[:, 0] ** 2 <= MAX_SITES]:
        published = {"free_energy": free_energy, "energy": energy, "heat_capacity": heat_capacity}
        published = {name: value for name, value in published.items() if np.isfinite(value)}
        assert_values_agree(
            compute_kaufman_values((int(length),) * 2, 1.0, np.array([TC])), published
        )


def test_onsager_is_the_limit_of_kaufman():
    temperatures = np.array([0.2, 1.0, 3.2, 3.6, 10.0, 1400.0, 1600.0])
    assert_values_agree(
        compute_onsager_values(1.5, temperatures),
        compute_kaufman_values((1024, 1024), 1.5, temperatures),
    )
    assert compute_onsager_values(1.0, np.array([TC]))["energy"] == pytest.approx(-np.sqrt(2))


def test_yangs_order_is_the_limit_of_small_lattices_and_ends_at_the_critical_point():
    order = compute_onsager_values(1.0, np.array([1.2, TC + 1e-9]))["order"]
    assert order[0] == pytest.approx(
        compute_exact_values(build_square(5), np.array([1.2]), 0)["order"], abs=1e-5
    )
    assert order[1] == 0


def test_a_method_beyond_the_time_budget_is_skipped():
    assert "energy" in compute_exact_values(build_square(8), TEMPERATURES, 0.1)
    assert compute_exact_values(build_square(8), TEMPERATURES, 0.1, seconds=1e-3) == {}
    assert compute_exact_values(build_square(16), TEMPERATURES, 0.1) == {}


def test_the_summary_has_exact_and_infinite_values_where_they_apply(study):
    grid = {"grid.L": [4, 6, 16], "grid.field": [0, 0.1], "grid.temperature": [2.0]}
    summary = study(grid | {"sweeps": 10, "burn_in": 0}).isel(temperature=0)
    known = summary.energy_exact.notnull().transpose("L", "field")
    assert known.values.tolist() == [[True, True], [True, True], [True, False]]
    assert summary.order_infinite.sel(field=0).values == pytest.approx(0.911319, abs=1e-6)
    assert summary.order_infinite.sel(field=0.1).isnull().all()
