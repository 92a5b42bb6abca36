"""Users' files compose as plain Hydra composes them."""

from dataclasses import dataclass

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import pipeline
from pipeline.api import defaults_lists
from pipeline.api.config_files import read_stored_config
from pipeline.api.config_sources import parse_override, read_layers
from pipeline.api.loading import format_config, load_study

GLOBAL = "# @package _global_\n"
BASE = "study: equilibrium\ngrid: {L: [8], temperature: [2.0]}\n"
FILES = {
    "common.yaml": "model: {coupling: -1}\nseed: 7\n",
    "nested.yaml": "defaults: [common, _self_]\nseed: 8\nchains: 16\n",
    "required.yaml": "seed: ???\n",
    "effort/quick.yaml": GLOBAL + "sweeps: 100\nburn_in: 10\n",
    "effort/long.yaml": GLOBAL + "defaults: [quick]\nsweeps: 9000\n",
    "effort/wide.yaml": GLOBAL + "chains: 128\n",
    "seeds/long.yaml": GLOBAL + "seed: 99\n",
    "seeds/quick.yaml": GLOBAL + "seed: 11\n",
    "experiment/final.yaml": GLOBAL + "defaults: [{override /effort: long}]\nseed: 3\n",
    "model/layered.yaml": "lattice: cubic\ncoupling_z: 0.5\n",
    "model/frustrated.yaml": "lattice: triangular\ncoupling: -1\n",
    "material/iron.yaml": "coupling: 2.5\n",
    "material/oxide.yaml": "coupling: -0.5\n",
    "sampler/dynamic.yaml": "name: heat_bath\nreversal: false\n",
    "../library/shared.yaml": "seed: 21\n",
}


@pytest.fixture
def write_config(tmp_path):
    directory = tmp_path / "configs"

    def write(text):
        for name, content in (FILES | {"main.yaml": text}).items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(content)
        return directory / "main.yaml"

    return write


def load(path, *overrides):
    return load_study(read_layers(path, dict(map(parse_override, overrides))))


def flatten(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("defaults: [common, _self_]", []),
        ("defaults: [common, _self_]\nseed: 1", []),
        ("defaults: [_self_, common]\nseed: 1", []),
        ("defaults: [nested, required, _self_]", ["model.coupling=3"]),
        ("defaults: [{effort: long}, _self_]", []),
        ("defaults: [{effort: long}, _self_]", ["effort=wide"]),
        ("defaults: [{effort: long}, _self_]", ["~effort"]),
        ("defaults: [{effort: [quick, wide]}, _self_]", []),
        ("defaults: [{effort: '???'}, _self_]", ["effort=quick"]),
        ("defaults: [_self_]\nsweeps: 5", ["+effort=long"]),
        ("defaults: [{effort: quick}, _self_]", ["+experiment=final"]),
        ("defaults: [{effort: quick}, {seeds: '${effort}'}, _self_]", ["effort=long"]),
        ("defaults: [{optional effort: absent}, common, _self_]", []),
        ("defaults: [{model: layered}, _self_]", ["model=frustrated"]),
        ("defaults: [{sampler: dynamic}, _self_]", []),
        ("defaults: [{material@model: iron}, _self_]", ["material@model=oxide"]),
        ("defaults: [{material: iron}, _self_]\nmodel: {coupling: '${material.coupling}'}", []),
        ("defaults: [{material: iron}, _self_]\nmodel: ${material}", ["material=oxide"]),
        ("model: {coupling: 2, coupling_y: '${.coupling}'}\ndescription: J=${model.coupling}", []),
        ("seed: ${oc.decode:${oc.env:TEST_SEED}}\ndescription: \\${seed}", []),
        ("seed: 4", ["grid.L=[${seed},6]"]),
        ("model: {<<: {coupling: 2, boundary: open}, coupling: 3}", []),
        ("defaults: [shared, _self_]\nhydra: {searchpath: ['file://${oc.env:TEST_LIBRARY}']}", []),
    ],
)
def test_settings_equal_those_of_plain_hydra(write_config, tmp_path, monkeypatch, text, overrides):
    monkeypatch.setenv("TEST_SEED", "12")
    monkeypatch.setenv("TEST_LIBRARY", str(tmp_path / "library"))
    path = write_config(f"{text}\n{BASE}")
    with initialize_config_dir(str(path.parent), version_base="1.3"):
        expected = OmegaConf.to_container(compose("main", overrides), resolve=True)
    expected.pop("material", None)
    study = load(path, *overrides)
    baseline = load(write_config(BASE))

    def get_settings(study):
        axes = {axis: list(values) for axis, values in study.axes.items()}
        return dict(flatten(study.model_dump(mode="json") | {"grid": axes}))

    defaults = get_settings(baseline) | {"model.L": study.axes["L"][0]}
    assert get_settings(study) == defaults | dict(flatten(expected))


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ("defaults: [potts, _self_]", [], ("potts", "potts", "metropolis")),
        ("defaults: [/workflows/potts, _self_]", [], ("potts", "potts", "metropolis")),
        ("defaults: [{sampler: wolff}]", [], ("phase_diagram", "lattice", "wolff")),
        ("defaults: [potts, {override /sampler: wolff}]", [], ("potts", "potts", "wolff")),
        (
            "defaults: [{override sampler: wolff}]",
            ["sampler=dynamic"],
            ("phase_diagram", "lattice", "heat_bath"),
        ),
        (
            "defaults: [{sampler: dynamic}]",
            ["sampler=wolff"],
            ("phase_diagram", "lattice", "wolff"),
        ),
        ("sampler: tempering", ["sampler=wolff"], ("phase_diagram", "lattice", "wolff")),
        ("defaults: [spin_glass, _self_]\nmodel: sk", [], ("spin_glass", "sk", "tempering")),
        ("defaults: [{study: anneal}]", [], ("main", "graph", "metropolis")),
        ("sampler: ${oc.env:UNSET_NAME,wolff}", [], ("phase_diagram", "lattice", "wolff")),
    ],
)
def test_a_defaults_list_selects_workflows_and_builtin_options(
    write_config, text, overrides, expected
):
    study = load(write_config(text), *overrides)
    assert (study.workflow, study.model.name, study.sampler.name) == expected


def test_a_file_may_have_the_name_of_the_workflow_that_it_includes(tmp_path):
    (tmp_path / "potts.yaml").write_text("defaults: [potts, _self_]\nseed: 2")
    study = load(tmp_path / "potts.yaml")
    assert (study.model.name, study.seed) == ("potts", 2)


def test_input_is_interpolated_and_then_relative_to_its_file(write_config, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_DATA", str(tmp_path / "data"))
    path = write_config("workflow: anneal\ninput: ${oc.env:TEST_DATA}/graph.txt")
    assert load(path).input == [tmp_path / "data" / "graph.txt"]
    (path.parent / "effort" / "data.yaml").write_text(GLOBAL + "input: graph_${seed}.txt")
    assert load(path, "effort=data", "seed=3").input == [path.parent / "effort" / "graph_3.txt"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("defaults: [comon, _self_]", "comon"),
        ("defaults: [{effort: lng}]", "long quick wide"),
        ("defaults: [{effort: '???'}]", "must specify 'effort'"),
        ("defaults: [{material: iron}]", "@package _global_"),
        ("defaults: [loop]", "include each other"),
        ("defaults: 3", "must be a list"),
        ("defaults: [required]", "seed needs a value"),
        ("seed: ${oc.env:UNSET_NAME}", "UNSET_NAME"),
        ("seed: ${", "seed"),
        ("grid: [8]", "grid"),
        ("model: {Ly: '${model.L}'}", "varies along grid.L"),
        ("hydra: {mode: MULTIRUN}", "grid.NAME"),
        ("hydra: {searchpath: ['pkg://this']}", "expected a list of directories"),
        ("_target_: os.getcwd", "_target_: no such setting"),
        ("defaults: [{sampler: code}]", "_target_: no such setting"),
        ("seed: !!python/name:os.getcwd", "line 1"),
    ],
)
def test_a_bad_composition_gets_one_line_that_names_the_cause(command, write_config, text, named):
    path = write_config(text)
    (path.parent / "loop.yaml").write_text("defaults: [loop]")
    (path.parent / "sampler" / "code.yaml").write_text("_target_: os.getcwd")
    code, _, message = command("run", path, "--dry-run")
    assert (code, message.count("\n")) == (2, 1)
    assert named in message


@pytest.mark.parametrize("flag", ["-m", "--multirun"])
def test_multirun_points_to_the_grid(command, flag):
    code, _, message = command("run", flag, "seed=1,2")
    assert (code, "grid.seed=[1,2]" in message) == (2, True)


def test_a_calling_hydra_application_may_store_schemas_of_our_names(tmp_path, monkeypatch, client):
    @dataclass
    class Config:
        size: int = 4

    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store("config", Config)
    store.store("lattice", Config, group="model")
    defaults_lists.compose_builtin_defaults.cache_clear()
    defaults_lists._get_builtin_repository.cache_clear()
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        overrides = OmegaConf.create(
            {"grid": {"L": compose("config").size, "field": 0, "temperature": [3]}, "report": False}
        )
        summary = pipeline.run("phase_diagram", overrides, tmp_path / "study", client=client)
        assert compose("config").size == 4
    assert summary.finished.shape == (1, 1, 1)


@given(st.lists(st.sampled_from(["${", "}", "\\", "$", "oc.env:HOME", " ", "None", "é", "'"])))
def test_any_description_survives_the_stored_config(tmp_path_factory, pieces):
    description = "".join(pieces)
    study = load("phase_diagram").model_copy(update={"description": description})
    path = tmp_path_factory.mktemp("stored") / "config.yaml"
    path.write_text(format_config(study), encoding="utf-8")
    assert load_study([read_stored_config(path)]).description == description
    assert load(path).description == description


def test_a_long_axis_keeps_its_values():
    temperatures = 1 + np.arange(20_000) / 1024
    study = load_study(read_layers("phase_diagram", {"grid.temperature": temperatures}))
    assert study.axes["temperature"] == tuple(temperatures)
