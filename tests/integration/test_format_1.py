"""Studies that spinsweep 0.1.0 stored open completely, with the same values.

tests/data/format_1/generate.py describes the fixtures.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from integration.support import mark_unregistered, parametrize_cases

import pipeline
from pipeline.api.directory import StudyDirectory
from pipeline.api.reporting import build_summary
from pipeline.reporting import page

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_1"
EQUILIBRIUM_NAMES = [
    *("lattice", "tallies", "graph", "potts", "tempering"),
    *("wolff", "swendsen_wang", "sk", "glass", "diluted"),
]
OTHER_NAMES = [
    *("hysteresis", "anneal", "markov_chain", "hopfield_capacity", "hopfield_recall"),
    *("boltzmann_encoder", "boltzmann_train", "denoise", "stereo"),
]
STUDIES = [
    *(f"{name}/{state}" for name in EQUILIBRIUM_NAMES for state in ("finished", "interrupted")),
    *(f"{name}/burn_in" for name in EQUILIBRIUM_NAMES),
    *(f"{name}/{state}" for name in OTHER_NAMES for state in ("finished", "interrupted")),
]
REPORTED_STUDIES = [
    *(name for name in STUDIES if name.endswith("finished")),
    *("lattice/burn_in", "glass/interrupted", "anneal/interrupted"),
]
# Diagnostics, whose criteria may change between versions.
UNPINNED_VARIABLES = {"converged", "hits", "confirmed"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_1")
    for path in FIXTURE_DIRECTORY.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(directory)
    return directory


def read_expected(root, name):
    with np.load(root / f"{name}.npz") as arrays:
        return json.loads((root / f"{name}.json").read_text()), dict(arrays)


def assert_same_values(actual, expected, name):
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-12, err_msg=name)
    else:
        assert actual.tolist() == expected.tolist(), name


@parametrize_cases(STUDIES)
def test_point_keys_are_unchanged(root, name):
    grid = StudyDirectory(root / name).open_samples().grid
    keys = [grid.compute_key(point) for point in grid.iterate_points()]
    assert keys == read_expected(root, name)[0]["keys"]


@parametrize_cases(STUDIES)
def test_status_counts_the_same_points(root, name):
    status, expected = pipeline.status(root / name), read_expected(root, name)[0]["status"]
    assert {key: getattr(status, key) for key in expected} == expected
    assert status.damaged == []


def assert_same_estimates(root, name, summary):
    expected, arrays = read_expected(root, name)
    # An exact value pins the model, and with it the realisation of the disorder.
    exact_names = {"energy_exact"} if "summary.energy_exact" in arrays else set()
    for variable in {*expected["primary"], *exact_names} - UNPINNED_VARIABLES:
        assert_same_values(summary[variable].values, arrays[f"summary.{variable}"], variable)


@parametrize_cases(REPORTED_STUDIES)
def test_report_gives_the_same_estimates(root, name, monkeypatch):
    # The figures are built, but rasterising them all would take minutes.
    monkeypatch.setattr(page, "_encode_figure", lambda figure: (b"", b""))
    summary = pipeline.report(root / name)
    assert_same_estimates(root, name, summary)
    assert (root / name / "report.html").is_file()
    summary.to_netcdf(path := root / f"{name}.nc")
    assert xr.load_dataset(path).equals(summary)


@parametrize_cases([name for name in STUDIES if name not in REPORTED_STUDIES])
def test_an_unfinished_study_gives_the_same_estimates(root, name):
    assert_same_estimates(root, name, build_summary(StudyDirectory(root / name).open_samples()))


@parametrize_cases(STUDIES)
def test_check_gives_the_same_result(root, name):
    expected = read_expected(root, name)[0]["checks"]
    checks = {check.name: check.passed for check in pipeline.check(root / name)}
    assert checks["finished"] == expected["finished"]
    assert all(checks.values()) == all(expected.values())


@pytest.mark.parametrize("state", ["finished", "interrupted"])
@parametrize_cases(EQUILIBRIUM_NAMES)
def test_traces_are_unchanged(root, name, state):
    arrays = read_expected(root, f"{name}/{state}")[1]
    traces = pipeline.open_samples(root / name / state).load()
    names = [key.removeprefix("traces.") for key in arrays if key.startswith("traces.")]
    assert "energy" in names
    for variable in names:
        np.testing.assert_array_equal(traces[variable], arrays[f"traces.{variable}"], variable)


@mark_unregistered("boltzmann_train")
@pytest.mark.parametrize("file", ["machine.zarr", "machine.zarr.zip"])
def test_a_saved_machine_loads(root, file):
    machine = pipeline.BoltzmannMachine.load(root / "machine" / file)
    with np.load(root / "machine" / "expected.npz") as expected:
        np.testing.assert_array_equal(machine.weights_, expected["weights"])
        np.testing.assert_allclose(machine.score_samples(expected["patterns"]), expected["scores"])


def test_fixtures_are_small_and_all_tested(root):
    assert sum(path.stat().st_size for path in FIXTURE_DIRECTORY.glob("*.*")) < 3e6
    directories = [path.parent for path in root.glob("*/*/config.yaml")]
    assert {path.relative_to(root).as_posix() for path in directories} == set(STUDIES)
