"""Whole studies on grids that are too coarse, or transitions that have no exponents."""

import html
import math
import shlex

import numpy as np
import pytest
import xarray as xr

import pipeline
from benchmarks.calibration.critical_points import KnownTransition, draw_transition
from benchmarks.calibration.grids import MAX_Z, draw_grid, run_grid
from pipeline.api.config_sources import build_override_layer, read_workflow
from pipeline.api.loading import load_study
from pipeline.exact.critical import compute_critical_point
from pipeline.reporting.commands import CommandItem

SQUARE_TC = 2 / math.asinh(1)
COARSE_GRID = {"grid.L": [8, 16], "grid.field": 0, "grid.temperature": [1.5, 3.5]}


@pytest.fixture
def study(study):
    """Without the exact stage, which would take longer than the sampling."""
    return lambda overrides, **options: study(overrides | {"stages.exact": None}, **options)


def assert_estimate_holds(summary, expected):
    summary = summary.squeeze()
    assert abs(summary.critical_temperature - expected) < 3 * summary.critical_temperature_error
    assert summary.critical_temperature_lower < expected < summary.critical_temperature_upper


def run_narrowing_command(summary, study_directory, command):
    line = CommandItem("", summary.narrowing_command.item()).resolve_paths(study_directory)
    argv = shlex.split(line.value)
    assert command(*argv[1:])[0] == 0
    return xr.open_zarr(f"{argv[-1]}/summary.zarr").load()


def test_eleven_temperatures_give_the_critical_temperature_within_its_error(study):
    summary = study({"grid.field": 0, "grid.temperature": "1.5..3.5/11"})
    assert_estimate_holds(summary, SQUARE_TC)
    assert summary.critical_temperature_error < 0.1


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ({}, "config.yaml refine=true"),
        ({"sampler": "tempering", "grid.temperature": [1.5, 1.9, 3.5]}, "--output narrowed"),
        ({"grid.L": [6, 10], "grid.temperature": "2..2.6/7"}, "grid.L=[6,10,14]"),
        ({"sweeps": 600, "grid.L": [16, 32], "grid.temperature": [1.5, 2.27, 3.5]}, "sweeps=auto"),
    ],
)
def test_the_reported_command_narrows_the_estimate(study, command, tmp_path, overrides, remedy):
    study_directory = tmp_path / "it's a study"
    summary = study(COARSE_GRID | overrides, output=study_directory)
    assert remedy in summary.narrowing_command.item()
    narrowed = run_narrowing_command(summary, study_directory, command)
    assert_estimate_holds(summary, SQUARE_TC)
    assert_estimate_holds(narrowed, SQUARE_TC)
    assert narrowed.critical_temperature_error < 0.8 * summary.critical_temperature_error


def test_the_terminal_and_the_page_give_the_interval_and_the_command(command, tmp_path):
    overrides = [
        "grid.L=[16,32]",
        "grid.field=0",
        "grid.temperature=[1.5,3.5]",
        "stages.exact=null",
    ]
    _, stdout, _ = command("run", *overrides, "--output", "coarse")
    page = html.unescape((tmp_path / "coarse" / "report.html").read_text(encoding="utf-8"))
    for text in stdout, page:
        assert "between 1.5 and 3.5" in text
        assert "config.yaml refine=true --output" in text
    assert xr.open_zarr(tmp_path / "coarse" / "summary.zarr").nu.isnull().all()


def test_a_wrong_exact_value_fails_the_checks_and_changes_no_estimate(
    study, command, tmp_path, monkeypatch
):
    output_directory = tmp_path / "study"
    grid = {"grid.L": [8, 12, 16], "grid.field": 0, "grid.temperature": "2.1..2.5/5"}
    summary = study(grid, output=output_directory)
    assert pipeline.check(output_directory).passed
    for name, wrong_value in {"critical_temperature": 3, "nu": 3, "transition_order": 1}.items():

        def get_wrong_values(model, field, wrong_values={name: wrong_value}):  # noqa: B006
            return compute_critical_point(model, field) | wrong_values

        monkeypatch.setattr(
            "pipeline.studies.equilibrium.scaling.stage.compute_critical_point", get_wrong_values
        )
        assert [each.name for each in pipeline.check(output_directory) if not each.passed] == [name]
    assert command("check", output_directory)[0] == 1
    assert (
        "Critical point: DISAGREE"
        in command("run", output_directory / "config.yaml", "--output", output_directory)[1]
    )
    rebuilt = xr.open_zarr(output_directory / "summary.zarr")
    np.testing.assert_array_equal(rebuilt.critical_temperature, summary.critical_temperature)


def test_a_first_order_transition_gets_no_exponents(study):
    grid = {"grid.L": [6, 8, 12], "grid.field": 0, "grid.temperature": "0.69..0.76/8"}
    summary = study(grid | {"model.states": 10})
    assert_estimate_holds(summary, 1 / math.log(1 + math.sqrt(10)))
    assert summary.transition_order == 1
    assert summary[["nu", "gamma_over_nu", "beta_over_nu"]].to_dataarray().isnull().all()


def test_vacancies_that_do_not_divide_the_sizes_give_the_right_crossing(study):
    """Sizes 10 and 20, whose vacancy counts need no rounding, cross at 1.904(5)."""
    grid = {"grid.L": [8, 16, 24], "grid.field": 0, "grid.temperature": "1.8..2.0/5"}
    summary = study(grid | {"model.vacancies": 0.1, "grid.realization": "0..15/16"}).squeeze()
    site_counts = summary.attempts / (summary.sweeps + summary.burn_in) / summary.chains
    np.testing.assert_allclose(
        site_counts.mean(["realization", "temperature"]), 0.9 * summary.L**2, atol=0.13
    )
    assert (
        abs(summary.average_binder_crossing - 1.9)
        < 3 * summary.average_binder_crossing_error
        < 0.04
    )


def test_the_exact_critical_points_agree_with_the_calibrations_references():
    rng, compared_count = np.random.default_rng(0), 0
    for expected in (draw_transition(rng) for _ in range(60)):
        study = load_study(
            [*read_workflow("phase_diagram"), build_override_layer(expected.overrides)]
        )
        if exact_values := compute_critical_point(study.get_model(), 0.0):
            compared_count += 1
            reference = {
                "critical_temperature": expected.temperature,
                "transition_order": expected.order,
            }
            assert exact_values == pytest.approx(reference | expected.exponents)
    assert compared_count > 30


def test_random_grids_are_calibrated(client):
    results = [run_grid(*draw_grid(0, index), client) for index in range(6)]
    assert [result.command for result in results if result.failed] == []
    assert sum(math.isfinite(result.z) for result in results) >= 5


def test_the_calibration_fails_a_reference_that_is_off(client):
    overrides = {"grid.L": [8, 12, 16], "grid.field": 0, "grid.temperature": "2.1..2.5/5"}
    expected = KnownTransition(overrides, (), SQUARE_TC, 2, {})
    assert abs(run_grid(overrides, expected, client).z) < MAX_Z
    assert run_grid(overrides, expected._replace(temperature=1.05 * SQUARE_TC), client).z < -MAX_Z
