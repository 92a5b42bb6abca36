"""A study directory can have any name, can be moved, and can come from anybody."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
import yaml
from matplotlib.text import Text

import pipeline
from pipeline.reporting import page

STAGES_OFF = dict.fromkeys(["exact", "convergence", "distributions", "means", "snapshots"])
SMALL = {"grid.L": 4, "grid.field": 0, "grid.temperature": [2.5, 3], "sweeps": 200}
SMALL |= {"stages": STAGES_OFF}
ANNEAL = {"problem": "maxcut", "sweeps": 16}


@pytest.fixture(autouse=True)
def _skip_rasterising(monkeypatch):
    monkeypatch.setattr(page, "_encode_figure", lambda figure: (b"png", b"pdf"))


@pytest.fixture(scope="module")
def template(tmp_path_factory, client):
    directory = tmp_path_factory.mktemp("template") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_encode_figure", lambda figure: (b"png", b"pdf"))
        pipeline.run("phase_diagram", SMALL, directory, client=client)
    return directory


@pytest.fixture
def directory(template, tmp_path):
    return Path(shutil.copytree(template, tmp_path / "study"))


@pytest.fixture
def graph(tmp_path):
    (path := tmp_path / "graph ${x}.txt").write_text("0 1 1\n1 2 2\n2 3 -1\n3 0 4\n0 2 1\n")
    return path


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def edit_config(directory, **changes):
    path = directory / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


@pytest.mark.parametrize("name", ["trial#2?x=1", "a::b 50%25 [*] {é} ${x}", "~trial"])
def test_any_output_path_works(study, command, tmp_path, name):
    summary = study(SMALL | {"report": True}, output=name)
    assert command("export", name)[0] == 0
    assert pipeline.status(name).done == 2
    assert [path.name for path in tmp_path.iterdir()] == [name]
    moved = Path(name).rename("moved")
    assert xr.open_zarr(moved / "summary.zarr").energy.equals(summary.energy)
    assert xr.open_zarr(moved / "samples.zarr").equals(pipeline.open_samples(moved))


@pytest.mark.parametrize("name", ["trial#2", "a?b::c %41 [*].zarr", "trial#2.zip", "n" * 250])
def test_a_machine_is_saved_under_any_name(tmp_path, name):
    machine = pipeline.BoltzmannMachine(hidden=1, learning="exact", cycles=2).fit(np.eye(3))
    for _ in range(2):
        machine.save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    loaded = pipeline.BoltzmannMachine.load(tmp_path / name)
    np.testing.assert_array_equal(loaded.weights_, machine.weights_)


@pytest.mark.parametrize(
    "names",
    [
        [
            *("figures/energy.png", "figures/.drawn.json", "report.html", "summary.csv"),
            *("summary.zarr/zarr.json", "samples/.lock", "samples/.publishing", "config.yaml"),
            *("samples/.pace.json", "samples/manifest.copy.json", ".drawn.json"),
        ],
        ["figures", "summary.zarr", "samples.zarr", f".summary.zarr.{'0' * 32}.tmp"],
    ],
    ids=["files", "directories"],
)
@pytest.mark.parametrize("is_dangling", [False, True])
def test_writes_do_not_follow_links(study, command, directory, tmp_path, names, is_dangling):
    (outside := tmp_path / "outside").mkdir()
    assert command("export", directory)[0] == 0
    for index, name in enumerate(names):
        link, target = directory / name, outside / str(index)
        if link.exists():
            link.rename(tmp_path / str(index) if is_dangling and name != "config.yaml" else target)
        elif not is_dangling:
            target.write_text("unrelated")
        link.symlink_to(target)
    before = read_tree(outside)
    for word in ("status", "report", "export"):
        assert command(word, directory)[0] == 0
    study(SMALL | {"sweeps": 300}, output=directory)
    assert read_tree(outside) == before


@pytest.mark.parametrize("name", ["samples", "samples/batches"])
def test_samples_behind_a_link_are_read_but_not_written(study, command, directory, tmp_path, name):
    outside = (directory / name).rename(tmp_path / "outside")
    (directory / name).symlink_to(outside)
    before = read_tree(outside)
    assert pipeline.status(directory).done == 2
    assert "outside the study directory" in command("report", directory)[2]
    with pytest.raises(pipeline.InputError, match="outside the study directory"):
        study(SMALL | {"sweeps": 300}, output=directory)
    assert read_tree(outside) == before


def test_a_received_config_reads_no_environment_and_runs_nothing(
    command, directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEST_TOKEN", "private-value")
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))  # a job submission would fail
    cluster = {"name": "slurm", "account": "${oc.env:TEST_TOKEN}", "prologue": ["echo from-sender"]}
    edit_config(directory, description="\\\\${oc.env:TEST_TOKEN}", cluster=cluster)
    output = "".join(command(word, directory)[1] for word in ("status", "check", "report"))
    text = (directory / "report.html").read_text()
    assert "from-sender" not in text + (directory / "summary.zarr" / "zarr.json").read_text()

    monkeypatch.chdir(directory)
    _, *words = shlex.split(html.unescape(re.search("<pre>(spinsweep .*?)</pre>", text)[1]))
    code, *streams = command(*words)
    assert code == 0
    assert yaml.safe_load(Path("reproduced/config.yaml").read_text())["cluster"]["name"] == "local"
    assert Path("reproduced/summary.csv").read_text() == Path("summary.csv").read_text()
    assert "private-value" not in repr([output, streams, read_tree(directory)])


def test_a_matplotlibrc_cannot_make_a_report_start_latex(directory, monkeypatch):
    def list_latex_flags(figure):
        flags.extend(text.get_usetex() for text in figure.findobj(Text))
        return b"", b""

    flags = []
    monkeypatch.setitem(mpl.rcParams, "text.usetex", True)
    monkeypatch.setattr(page, "_encode_figure", list_latex_flags)
    pipeline.report(directory)
    assert set(flags) == {False}


def test_a_number_in_a_received_config_is_not_read_from_the_environment(directory, monkeypatch):
    monkeypatch.setenv("TEST_SWEEPS", "200")
    edit_config(directory, sweeps="${oc.env:TEST_SWEEPS}")
    with pytest.raises(pipeline.InputError, match="unusable"):
        pipeline.status(directory)


@pytest.mark.parametrize("fate", ["deleted", "changed", "array"])
def test_a_moved_study_reproduces_from_its_stored_input(study, graph, tmp_path, fate):
    source = np.array([[0, 1, 3], [1, 0, -2], [3, -2, 0]]) if fate == "array" else graph
    overrides = ANNEAL | {"model.format": "matrix" if fate == "array" else None}
    first = study(overrides, "anneal", tmp_path / "first", input=source)
    graph.write_text("0 1 5\n") if fate == "changed" else graph.unlink()
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert study(workflow=moved / "config.yaml", output=tmp_path / "second").equals(first)
    assert study({"seed": 1}, tmp_path / "second" / "config.yaml").best_cut == first.best_cut


def test_the_stored_input_is_not_used_for_another_problem_or_file(study, graph, tmp_path):
    study(ANNEAL, "anneal", directory := tmp_path / "first", input=graph)
    config = directory / "config.yaml"
    assert study({"problem": "ising"}, config).problem == "ising"
    (other := tmp_path / "other.txt").write_text("0 1 50\n1 2 50\n")
    assert study(workflow=config, input=other).best_cut == 100
    edit_config(directory, input=[str(other)])
    assert study(workflow=config).best_cut == 100


def test_growth_without_a_report_leaves_nothing_outdated(study, command, directory):
    assert command("export", directory)[0] == 0
    (directory / "figures" / "mine.png").write_text("mine")
    study(SMALL, output=directory)
    assert (directory / "report.html").exists()  # nothing has changed

    handle = xr.open_zarr(directory / "samples.zarr")
    for temperatures in ([2, 2.5, 3], [3]):  # the second samples nothing
        summary = study(SMALL | {"grid.temperature": temperatures}, output=directory)
        assert not (directory / "report.html").exists()
        assert [path.name for path in (directory / "figures").iterdir()] == ["mine.png"]
        assert xr.open_zarr(directory / "samples.zarr").equals(pipeline.open_samples(directory))
        assert "outdated" not in summary.attrs
        pipeline.report(directory)
    with pytest.raises((ValueError, RuntimeError, OSError)):
        handle.energy.compute()


def test_an_interrupted_run_leaves_nothing_that_passes_for_current(
    study, command, directory, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    assert command("export", directory)[0] == 0
    monkeypatch.setattr("pipeline.api.execution.run_items", interrupt)
    with pytest.raises(KeyboardInterrupt):
        study(SMALL | {"sweeps": 400}, output=directory)
    assert not (directory / "report.html").exists()
    assert not (directory / "figures").exists()
    assert "outdated" in xr.open_zarr(directory / "summary.zarr").attrs
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(directory / "samples.zarr")
    pipeline.report(directory)
    assert "outdated" not in xr.open_zarr(directory / "summary.zarr").attrs
    assert xr.open_zarr(directory / "samples.zarr").equals(pipeline.open_samples(directory))


def test_the_file_of_a_stage_that_is_turned_off_is_removed(study, graph, tmp_path):
    study(ANNEAL, "anneal", directory := tmp_path / "study", input=graph)
    assert (directory / "best_state.csv").exists()
    study(ANNEAL | {"stages.best_state": None}, "anneal", directory, input=graph)
    assert not (directory / "best_state.csv").exists()


def test_the_stored_summary_converts_to_netcdf(directory, tmp_path):
    summary = xr.open_zarr(directory / "summary.zarr")
    summary.to_netcdf(path := tmp_path / "summary.nc")
    converted = xr.load_dataset(path)
    assert converted.equals(summary)
    assert json.loads(converted.versions)["spinsweep"] == pipeline.__version__


def test_macos_metadata_files_are_ignored(study, directory):
    for path in list(directory.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert pipeline.status(directory).damaged == []
    assert pipeline.report(directory).finished.all()
    assert study(SMALL | {"sweeps": 300}, output=directory).finished.all()
    assert not list(directory.rglob("*.damaged"))
