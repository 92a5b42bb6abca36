"""burn_in=auto, sweeps=auto and target_error, through whole studies."""

import numpy as np
import pytest
import xarray as xr

import pipeline
from pipeline.samplers.multispin.lattice import MultispinLatticeSampler

TC = 2.269185
#: Without reversals it counts as a study of the dynamics, and gets no fallback.
STUCK = {
    "grid.L": 3,
    "grid.field": 3,
    "grid.temperature": 0.2,
    "model.coupling": -1,
    "sampler.reversal": False,
}


def build_grid(length, temperature, **others):
    return {"grid.L": length, "grid.field": 0, "grid.temperature": temperature, **others}


def compute_z_scores(summary, name):
    return ((summary[name] - summary[f"{name}_exact"]) / summary[f"{name}_error"]).values.ravel()


def test_error_bars_near_the_critical_point_are_calibrated(study):
    summary = study(build_grid(16, "2.25..2.29/500") | {"tallies.histogram": None})
    assert summary.converged.all()
    for name in ("energy", "heat_capacity"):
        assert 0.85 < compute_z_scores(summary, name).std() < 1.15
        assert abs(compute_z_scores(summary, name).mean()) < 0.2


def test_each_point_runs_long_against_its_own_tau(study):
    summary = study(build_grid(32, [1.0, TC, 4.0])).squeeze()
    assert summary.converged.all()
    assert (summary.sweeps >= 100 * summary.tau_order).all()
    assert (summary.burn_in >= 10 * summary.tau_order).all()
    assert (summary.ess >= 4000).all()
    assert summary.sweeps[1] > 2 * summary.sweeps[::2].max()


def test_a_cold_lattice_does_not_freeze_into_stripes(study):
    summary = study(build_grid(64, 1.0) | {"grid.seed": list(range(8))})
    assert abs(summary.energy + 1.99716).max() < 1e-4


def test_a_cold_point_with_no_excitation_still_has_an_error(study):
    summary = study(build_grid(4, 0.2)).squeeze()
    assert summary.converged
    assert summary.heat_capacity == 0 < summary.heat_capacity_exact < summary.heat_capacity_error


def test_stuck_chains_are_marked_and_stopped_long_before_the_cap(study):
    summary = study(STUCK | {"burn_in": 100, "max_sweeps": 2**20}).squeeze()
    assert not summary.converged
    assert summary.sweeps <= 2**20 / 8
    assert summary.finished


def test_the_terminal_and_the_report_name_a_point_that_has_not_converged(command, tmp_path):
    arguments = ["grid.L=32", "grid.field=0", "grid.temperature=[1.5,2.27]", "sweeps=300"]
    code, stdout, _ = command("run", *arguments, "cluster.workers=1", "--output", "short")
    assert code == 0
    assert "Not converged: L=32 field=0.0 temperature=2.27\n" in stdout
    assert "<td>L=32 field=0.0 temperature=2.27" in (tmp_path / "short/report.html").read_text()


def test_tau_does_not_depend_on_the_stored_trace(study):
    point = build_grid(16, TC, sweeps=20000)
    full, none = study(point), study(point | {"tallies.trace.draws": 2})
    assert full.tau_order == none.tau_order > 10


@pytest.mark.parametrize("chains", [8, 256])
def test_target_error_is_met_with_calibrated_errors_and_few_excess_sweeps(study, chains):
    summary = study(build_grid(8, "1.5..3.5/100", chains=chains, target_error={"energy": 8e-4}))
    assert summary.target_met.all()
    assert summary.energy_error.max() <= 8e-4
    assert np.median(summary.energy_error.sel(temperature=slice(2.3, 2.8))) > 6e-4
    assert 0.8 < compute_z_scores(summary, "energy").std() < 1.2


def test_a_target_beyond_the_cap_is_marked(study, tmp_path):
    overrides = build_grid(8, [1.0, TC], target_error={"energy": 2e-4}, max_sweeps=8192)
    summary = study(overrides, output=tmp_path / "capped").squeeze()
    assert summary.target_met.values.tolist() == [True, False]
    assert summary.sweeps[1] == 8192
    failed = [check.name for check in pipeline.check(tmp_path / "capped") if not check.passed]
    assert failed == ["target met"]


@pytest.mark.parametrize(
    ("point", "initial", "final"),
    [
        (build_grid(8, TC), {"target_error": {"energy": 2e-3}}, {"target_error": {"energy": 5e-4}}),
        (build_grid(8, TC, tallies={"counts": {}}), {"sweeps": 777}, {}),
        (build_grid(3, TC, tallies={"counts": {}}), {"sweeps": 64}, {"sweeps": 200}),
        (STUCK | {"burn_in": 100}, {"max_sweeps": 2**17}, {"max_sweeps": 2**19}),
    ],
)
def test_an_extended_run_equals_an_uninterrupted_run(study, tmp_path, point, initial, final):
    before = study(point | initial, output=tmp_path / "grown")
    extended = study(point | final, output=tmp_path / "grown")
    assert extended.sweeps > before.sweeps
    xr.testing.assert_equal(extended, study(point | final))


def test_the_dynamic_exponent_is_found_at_the_critical_temperature_of_any_coupling(study):
    overrides = {"grid.L": [12, 16, 24, 32], "model.coupling": -0.5, "ess": 2e5}
    summary = study(overrides | {"grid.temperature": [1.0, TC / 2, 1.3]}, "autocorrelation")
    assert summary.dynamic_temperature == TC / 2
    assert abs(summary.dynamic_exponent - 2.1665) < 3 * summary.dynamic_exponent_error < 0.3
    point = summary.sel(L=16, temperature=TC / 2)
    expected = np.exp(-16 / point.tau_exponential)
    assert float(point.rho_order.sel(lag=16)) == pytest.approx(float(expected), abs=0.06)


def test_a_grid_that_misses_the_critical_temperature_has_no_dynamic_exponent(study):
    overrides = {"grid.L": [12, 16, 24], "grid.temperature": [1.8, 2.45], "ess": 8000}
    assert study(overrides, "autocorrelation").dynamic_exponent.isnull()


@pytest.mark.parametrize("max_burn_in", [5, 100, 1000])
def test_max_burn_in_bounds_the_automatic_burn_in(study, max_burn_in):
    assert study(STUCK | {"max_burn_in": max_burn_in, "sweeps": 64}).burn_in == max_burn_in


def test_a_sampler_that_never_settles_has_not_converged(study, monkeypatch):
    monkeypatch.setattr(MultispinLatticeSampler, "is_equilibrated", lambda _: False)
    assert not study(build_grid(8, 4.0, max_burn_in=500)).converged
