import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pipeline.studies.equilibrium.scaling.corrections import (
    LatticeTraits,
    compute_chi_squared_tail,
    fit_with_corrections,
)
from pipeline.studies.equilibrium.scaling.critical_temperature import find_transition
from pipeline.studies.equilibrium.scaling.crossings import PointTable, choose_new_temperatures
from pipeline.studies.equilibrium.scaling.curves import Estimate

SIZES = (8, 12, 16, 24, 32)


def compute_scaling_forms(
    sizes, temperatures, critical=3.0, nu=0.8, correction=0.0, heat_exponent=0.2
):
    """With γ/ν = 1.4 and β/ν = 0.3, and the limits of a planar lattice far from Tc."""
    lengths = np.array(sizes)[:, None]
    x = (temperatures / critical - 1) * lengths ** (1 / nu) - correction * lengths**-0.9
    hot, cold = 1 + np.logaddexp(0, x), 1 + np.logaddexp(0, -x)
    return {
        "binder": (1 - np.tanh(x - 1.1)) / 3 / (1 + 1e-3 / lengths**2),
        "order": lengths**-0.3 * cold ** (0.3 * nu) / hot ** (0.7 * nu),
        "susceptibility": lengths**1.4 / (hot * cold) ** (1.4 * nu) / temperatures,
        "heat_capacity": lengths**heat_exponent / (hot * cold) ** (heat_exponent * nu),
    }


def build_table(seed, temperatures, sizes=SIZES, noise=3e-4, **parameters):
    rng = np.random.default_rng(seed)
    exact_values = compute_scaling_forms(sizes, temperatures, **parameters)
    estimates = {}
    for name, values in exact_values.items():
        errors = noise * (2 / 3 - values if name == "binder" else values)
        estimates[name] = np.array([rng.normal(values, errors), errors])
    return PointTable(np.array(sizes), temperatures, estimates)


def analyse_table(table):
    def build_curves(centre):
        return [table.build_curve(index, centre) for index in range(len(table.sizes))]

    return find_transition(table, build_curves, LatticeTraits(dimension=2))


@given(st.integers(0, 999), st.floats(2.96, 3.04), st.floats(0.7, 1.2), st.floats(-1, 1))
def test_the_fit_recovers_a_scaling_form_with_corrections(seed, critical, nu, correction):
    parameters = {"critical": critical, "nu": nu, "correction": correction}
    result = analyse_table(build_table(seed, np.linspace(2.7, 3.3, 41), **parameters))
    expected = {"nu": nu, "gamma_over_nu": 1.4, "beta_over_nu": 0.3}
    assert abs(result.temperature.value - critical) < 4 * result.temperature.error < 0.06
    for name, (value, error) in result.exponents.items():
        assert abs(value - expected[name]) < 4 * error


def test_the_last_crossing_alone_misses_what_the_fit_finds():
    result = analyse_table(build_table(0, np.linspace(2.9, 3.1, 41), noise=3e-5, correction=1))
    assert abs(result.crossings[32].value - 3) > 10 * result.crossings[32].error
    assert abs(result.temperature.value - 3) < 3 * result.temperature.error


@settings(max_examples=100)
@given(
    st.lists(st.integers(1000, 2900), min_size=1, max_size=6, unique=True),
    st.lists(st.integers(3050, 6000), min_size=1, max_size=6, unique=True),
    st.lists(st.sampled_from([16, 24, 32, 48]), min_size=2, unique=True),
)
def test_the_error_and_the_interval_hold_on_any_grid(cold, hot, sizes):
    table = build_table(0, np.sort(cold + hot) / 1000, sorted(sizes), correction=0.5)
    result = analyse_table(table)
    assert abs(result.temperature.value - 3) < 3 * result.temperature.error
    assert result.interval[0] < 3 < result.interval[1]


@given(st.lists(st.integers(2000, 4000), min_size=2, max_size=12, unique=True), st.floats(0, 1))
def test_an_interpolated_cumulant_is_within_its_error_or_refused(millidegrees, fraction):
    temperatures = np.sort(millidegrees) / 1000
    target = np.interp(fraction, [0, 1], temperatures[[0, -1]])
    if local := build_table(0, temperatures).build_curve(0, target).expand_at(target):
        value, error = Estimate.from_replicates(local.evaluate_log("binder", target))
        assert (
            abs(value - np.log(2 / 3 - compute_scaling_forms([8], target)["binder"].item()))
            < 4 * error
        )


def test_a_step_across_the_critical_region_is_not_interpolated():
    assert build_table(0, np.array([2.6, 3.4])).build_curve(-1, 3).expand_at(3) is None
    assert build_table(0, np.array([2.98, 3.02])).build_curve(-1, 3).expand_at(3) is not None


def test_a_crossing_at_the_edge_of_the_grid_gives_an_estimate():
    table = build_table(0, np.linspace(2.9995, 3.1, 12), (8, 16), noise=2e-3)
    table.estimates["binder"][0, :, 0] = compute_scaling_forms([8, 16], 2.9995)["binder"][:, 0]
    result = analyse_table(table)
    assert abs(result.temperature.value - 3) < result.temperature.error


@pytest.mark.parametrize("temperatures", [np.linspace(2, 2.9, 19), np.linspace(3.1, 4, 19)])
def test_temperatures_on_one_side_give_no_transition(temperatures):
    assert analyse_table(build_table(0, temperatures)) is None


@pytest.mark.parametrize(("heat_exponent", "order"), [(0.5, 2), (0.85, np.nan), (2, np.nan)])
def test_only_a_slowly_growing_heat_capacity_allows_exponents(heat_exponent, order):
    result = analyse_table(build_table(0, np.linspace(2.9, 3.1, 21), heat_exponent=heat_exponent))
    np.testing.assert_equal(result.order, order)
    assert all(np.isfinite(value) == (order == 2) for value, _ in result.exponents.values())


def test_a_size_outside_the_scaling_region_is_dropped():
    sizes = np.array([8.0, 16, 24, 32, 48, 64, 96])
    values = np.where(sizes == 8, 50.0, 1.0)
    fit = fit_with_corrections(sizes, values, np.full(7, 1e-3), np.ones((7, 1)))
    assert fit.min_size == 16
    assert fit.parameters[0].value == pytest.approx(1)


@given(st.floats(0, 200), st.integers(1, 60))
def test_the_tail_of_chi_squared_is_scipys(value, freedom):
    assert compute_chi_squared_tail(value, freedom) == pytest.approx(stats.chi2.sf(value, freedom))


def test_refinement_closes_in_on_the_crossing_and_ends():
    temperatures = [1.0, 2.1, 3.4, 4.0, 6.0]
    for _ in range(8):
        arrays = {"converged": np.ones((len(SIZES), len(temperatures)), bool)}
        for name, (values, errors) in build_table(0, np.array(temperatures)).estimates.items():
            arrays |= {name: values, f"{name}_error": errors}
        summary = xr.Dataset(
            {name: (("L", "temperature"), array) for name, array in arrays.items()},
            {"L": list(SIZES), "temperature": temperatures},
        )
        added = choose_new_temperatures(summary)
        temperatures = sorted(temperatures + added)
    assert added == []
    assert len(temperatures) < 25
    assert np.sort(abs(np.array(temperatures) - 3))[1] < 0.02
    assert choose_new_temperatures(summary.assign(converged=summary.converged & False)) == []


@pytest.mark.parametrize(
    ("overrides", "critical"),
    [
        ({"model.coupling": 0.5, "grid.temperature": "1..1.3/7"}, 1.134593),
        ({"model.lattice": "honeycomb", "grid.temperature": "1.4..1.7/7"}, 1.518651),
        ({"model.coupling": -1, "grid.field": 2, "grid.temperature": "1.7..2.1/9"}, 1.89412),
    ],
)
def test_a_study_finds_the_known_critical_point(study, overrides, critical):
    found = study({"grid.L": [8, 12, 16, 24], "grid.field": 0} | overrides).squeeze()
    error = found.critical_temperature_error
    assert abs(found.critical_temperature - critical) < 3 * error < 0.02 * critical
    assert abs(found.nu - 1) < 3 * found.nu_error < 0.3
    if not found.field:
        assert found.critical_temperature_exact == pytest.approx(critical)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"grid.field": 1e-4}, "field rounds"),
        ({"model.lattice": "chain", "grid.temperature": "0.5..3/11"}, "one dimension"),
        ({"model.Ly": 12}, "one dimension"),
        ({"model.coupling": -1, "grid.L": [7, 8], "grid.temperature": [2, 3]}, "period"),
        ({"grid.temperature": "2.6..3/5"}, "do not clearly cross"),
        ({"grid.L": 16}, "two sizes"),
        ({"sweeps": 8, "burn_in": 0}, "two sizes"),
    ],
)
def test_a_study_that_brackets_no_transition_says_why(study, overrides, reason):
    summary = study(
        {"grid.L": [8, 16], "grid.field": 0, "grid.temperature": "2..2.6/7"} | overrides
    )
    assert summary.critical_temperature.isnull().all()
    assert reason in summary.transition.item()
