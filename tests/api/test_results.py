"""The main job, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pipeline
from pipeline.execution.clusters import LocalClusterSettings

SMALL = ["grid.L=[4,6]", "grid.field=[0,0.1]", "grid.temperature=2..3/3", "sweeps=1e3"]
GRID = {"grid.L": [4, 6], "grid.field": [0, 0.1], "grid.temperature": [2, 2.5, 3]}
SAMPLED = ["energy", "energy_error", "binder", "binder_error", "tau_order", "attempts"]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_one_command_samples_reduces_and_draws(command, tmp_path):
    code, out, _ = command("run", *SMALL)
    folder = tmp_path / "outputs" / "phase_diagram"
    assert code == 0
    assert str(folder / "report.html") in out
    summary = xr.open_zarr(folder / "summary.zarr")
    assert summary.binder.dims == ("L", "field", "temperature")
    assert (summary.sweeps == 1000).all()
    assert all({"long_name", "definition"} <= set(each.attrs) for each in summary.values())
    table = pd.read_csv(folder / "summary.csv")
    assert table.energy.values == pytest.approx(summary.energy.values.ravel(), rel=1e-14)
    assert (folder / "figures" / "binder.png").exists()
    assert 'src="data:image/' in (folder / "report.html").read_text()

    samples = files(folder / "samples")
    (folder / "report.html").unlink()
    assert command("report", folder)[0] == 0
    assert (folder / "report.html").exists()
    assert files(folder / "samples") == samples


def test_running_again_computes_only_what_is_missing(study, tmp_path):
    study(GRID, output=tmp_path)
    stored = files(tmp_path / "samples")
    study(GRID, output=tmp_path)
    assert files(tmp_path / "samples") == stored
    study(GRID | {"grid.L": [4, 5, 6]}, output=tmp_path)
    assert files(tmp_path / "samples").items() > stored.items()


def test_a_point_depends_on_its_physics_and_the_seed_alone(study, tmp_path):
    point = {"L": 6, "field": 0.1, "temperature": 2.5}
    among_others = study(GRID)[SAMPLED].sel(point, drop=True)
    alone = {"grid": point | {"coupling": 1}, "report": False}
    with LocalClusterSettings(name="local", workers=1).open_client() as one:
        found = pipeline.run("phase_diagram", alone, tmp_path / "alone", client=one)
    assert found[SAMPLED].squeeze(drop=True).equals(among_others)
    assert study(alone | {"seed": 1}).energy.item() != among_others.energy


def test_the_stored_config_reproduces_the_study(study, tmp_path):
    first = study(GRID | {"model.coupling": -0.5, "seed": 7}, output=tmp_path / "first")
    assert study(workflow=tmp_path / "first" / "config.yaml").equals(first)


def test_changed_physics_is_refused_and_the_study_is_untouched(command, tmp_path):
    command("run", *SMALL, "report=false", "--output", "study")
    before = files(tmp_path)
    for change in ("model.coupling=2", "model.lattice=cubic", "seed=1", "burn_in=10"):
        code, _, message = command("run", *SMALL, change, "--output", "study")
        assert code == 2
        assert change.partition("=")[0] in message
    assert files(tmp_path) == before


def test_a_folder_of_other_files_is_not_overwritten(command, tmp_path):
    (tmp_path / "config.yaml").write_text("sweeps: 10  # mine")
    code, _, message = command("run", "config.yaml", "--output", ".")
    assert (code, "config.yaml" in message) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_a_record_does_not_grow_with_the_sweeps(study, tmp_path):
    sizes = []
    for sweeps in (2**12, 2**18):
        folder = tmp_path / str(sweeps)
        study({"grid": {"L": 8, "field": 0, "temperature": 2.3}, "sweeps": sweeps}, output=folder)
        sizes.append(sum(map(len, files(folder / "samples").values())))
    assert sizes[1] < 2 * sizes[0]


def test_traces_are_lazy_padded_and_say_when_each_draw_was_taken(study, command, tmp_path):
    folder, every_chain = tmp_path / "study", {"tallies.trace": {"chains": 64, "draws": 500}}
    study(GRID | every_chain | {"grid.L": 6, "sweeps": 1200}, output=folder)
    summary = study(GRID | every_chain | {"sweeps": 500}, output=folder)
    traces = pipeline.open_samples(folder)
    short, thinned = (traces.energy.sel(L=size, field=0) for size in (4, 6))
    assert short.dims == ("temperature", "chain", "draw")
    assert short.chunks is not None
    mean = short.astype(float).mean(["chain", "draw"])
    assert mean.values == pytest.approx(summary.energy.sel(L=4, field=0).values)
    assert thinned.sweep[0, 0, :300].values.tolist() == list(range(1, 1200, 4))
    assert np.isnan(thinned[..., 300:]).all()

    assert command("export", folder)[0] == 0
    assert xr.open_zarr(folder / "samples.zarr").equals(traces)


def test_a_dry_run_shows_the_plan_and_touches_nothing(command, tmp_path):
    code, out, _ = command("run", "--dry-run", *SMALL)
    assert code == 0
    assert "sweeps: 1000" in out
    assert "12 points" in out
    assert not list(tmp_path.iterdir())


def test_every_workflow_is_listed_with_its_question(command, pytestconfig):
    lines = command("workflows")[1].splitlines()
    shipped = sorted(path.stem for path in (pytestconfig.rootpath / "workflows").glob("*.yaml"))
    assert [line.split()[0] for line in lines] == shipped
    assert all(len(line.split()) > 3 for line in lines)
