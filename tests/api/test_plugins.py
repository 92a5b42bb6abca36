"""Plugins outside the repository: selection, workers, hashes, and studies opened without them."""

import re
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client

import pipeline
from pipeline.api import plugins

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SOURCES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", MANUAL, re.DOTALL))
GRID = {"grid.L": [4], "grid.field": [0], "grid.temperature": [3, 4], "sweeps": 200}
GRID |= {"burn_in": 50, "report": False}
RING = GRID | {"model": "long_range", "model.decay": 1.5, "sampler": "glauber", "stages.peak": {}}
RING_PLUGINS = "long_range", "glauber", "peak"


@pytest.fixture(autouse=True)
def isolate_registrations(monkeypatch):
    monkeypatch.setattr(plugins, "_process_registrations", {})


def write_plugins(directory, *names):
    for name in names:
        (directory / f"{name}.py").write_text(SOURCES[name], encoding="utf-8")
    return [directory / f"{name}.py" for name in names]


def test_a_study_opens_without_its_plugins(tmp_path, caplog):
    files, output = write_plugins(tmp_path, *RING_PLUGINS), tmp_path / "study"
    expected = pipeline.run("phase_diagram", RING, output, plugins=files)
    assert "peak_temperature" in expected
    assert pipeline.status(output).done == 2
    assert pipeline.check(output)[0].passed
    xr.testing.assert_equal(pipeline.report(output), expected.drop_vars("peak_temperature"))
    assert "--plugin peak.py" in caplog.text
    with pytest.raises(pipeline.InputError, match=r"no model 'long_range'.*--plugin"):
        pipeline.run(output / "config.yaml", output=output)


def test_a_changed_plugin_does_not_extend_a_study(tmp_path):
    [file], settings = write_plugins(tmp_path, "glauber"), GRID | {"sampler": "glauber"}
    pipeline.run("phase_diagram", settings, tmp_path / "study", plugins=file)
    file.write_text(SOURCES["glauber"].replace("/ 2", "/ 3"))
    with pytest.raises(pipeline.InputError, match="other code for the sampler glauber"):
        pipeline.run("phase_diagram", settings, tmp_path / "study", plugins=file)


def test_plugins_reach_process_workers(tmp_path):
    files = write_plugins(tmp_path, *RING_PLUGINS)
    expected = pipeline.run("phase_diagram", RING, tmp_path / "threads", plugins=files)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        summary = pipeline.run(
            "phase_diagram", RING, tmp_path / "processes", client=client, plugins=files
        )
        observed = pipeline.run(
            "phase_diagram",
            GRID,
            tmp_path / "observed",
            client=client,
            plugins=write_plugins(tmp_path, "row_order"),
            observables={"corner": lambda spins: spins[:, 0, 0] ** 2},
        )
    xr.testing.assert_equal(summary, expected)
    assert (observed.corner == 1).all()
    xr.testing.assert_equal(pipeline.report(tmp_path / "observed").row_order, observed.row_order)


def test_the_hash_of_a_function_covers_its_constants():
    def compute_digest(index):
        return plugins.load_plugins((), {"spin": lambda spins: spins[:, index]})[0].digest

    assert compute_digest(0) == compute_digest(0) != compute_digest(1)


def test_an_entry_point_is_loaded(tmp_path, monkeypatch):
    write_plugins(tmp_path, "peak")
    (metadata := tmp_path / "peak-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: peak\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[spinsweep.plugins]\npeak = peak\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins._load_entry_points.cache_clear()
    assert [plugin.key for plugin in plugins.load_plugins()] == ["stage.peak"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "registers nothing"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        (SOURCES["glauber"].replace('"glauber"', '"wolff"'), "is built in"),
        (SOURCES["glauber"].replace("def sweep", "def step"), "must define sweep"),
    ],
)
def test_an_invalid_plugin_is_refused(tmp_path, source, message):
    (tmp_path / "invalid.py").write_text(source)
    with pytest.raises(pipeline.InputError, match=message):
        plugins.load_plugins(tmp_path / "invalid.py")
