import numpy as np
import pytest
import yaml
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hypothesis import given
from hypothesis import strategies as st

from pipeline.api.config_sources import build_override_layer, read_workflow
from pipeline.api.loading import load_study
from pipeline.core import registry


def loaded(overrides):
    return load_study([*read_workflow("phase_diagram"), build_override_layer(overrides)])


@pytest.fixture
def resolved(command):
    def dry_run(*words):
        code, out, message = command("run", "--dry-run", *words)
        assert code == 0, message
        return yaml.safe_load(out)

    return dry_run


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("sweps=10", "did you mean sweeps?"),
        ("+typo=3", "typo"),
        ("model.couplng=2", "did you mean model.coupling?"),
        ("coupling=-1", "model.coupling"),
        ("L=16", "grid.L"),
        ("temperature=2", "grid.temperature"),
        ("grid.temprature=2", "did you mean grid.temperature?"),
        ("grid.sweeps=[10,20]", "grid.sweeps"),
        ("grid.temperature=0", "grid.temperature"),
        ("grid.temperature=[2,-1]", "grid.temperature=-1"),
        ("grid.temperature=nan", "grid.temperature"),
        ("grid.temperature=null", "temperature"),
        ("grid.field=inf", "grid.field"),
        ("grid.L=1", "grid.L"),
        ("grid.L=8.5", "grid.L"),
        ("grid.L=[]", "grid.L is empty"),
        ("grid.L=[8,", "grid.L"),
        ("grid.L=[[8]]", "grid.L"),
        ("grid.L=8,16", "[8,16]"),
        ("grid.L=100000", "sites"),
        ("grid.temperature=1:3:0.5", "1..3/5"),
        ("grid.temperature=1..3", "first..last/count"),
        ("grid.temperature=1..3/1e12", "2,000,000"),
        ("grid.temperature=1..3/1e6", "2,000,000"),
        ("grid=3", "grid"),
        ("chains=1e12", "chains"),
        ("sweeps=0", "sweeps"),
        ("sweeps=1.5", "sweeps"),
        ("sweeps=", "sweeps"),
        ("sweeps=${nothing}", "nothing"),
        ("seed=-1", "seed"),
        ("sampler=gibs", "metropolis"),
        ("model.lattice=squar", "square"),
        ("model._target_=os.system", "model._target_"),
        ("target_error={enrgy:1e-3}", "target_error.enrgy"),
        ("tallies.trace.draws=1e12", "tallies.trace"),
        ("stages.nothing=null", "nothing"),
        ("phase_diagrm", "did you mean phase_diagram?"),
        ("absent.yaml", "absent.yaml"),
        ("--input=absent.txt", "input"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(command, tmp_path, word, named):
    code, _, message = command("run", word)
    assert code == 2
    assert named in message
    assert message.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("grid:\n  L: [8\nsweeps: 3\n", "line 3"),
        ("sweeps: 3\nsweeps: 4\n", "line 2: sweeps is set twice"),
        ("- 1\n- 2\n", "line 1"),
        ("workflow: nothing\n", "nothing"),
        ("gird: {L: 8}\n", "did you mean grid?"),
    ],
)
def test_a_bad_file_is_named_with_its_line_or_key(command, tmp_path, text, named):
    (tmp_path / "mine.yaml").write_text(text)
    code, _, message = command("run", "mine.yaml")
    assert (code, named in message) == (2, True)


def test_tempering_without_a_ladder_is_refused(command):
    code, _, message = command("run", "sampler=tempering", "~grid.temperature", "temperature=2")
    assert (code, "grid.temperature" in message) == (2, True)


def test_numbers_are_read_as_people_mean_them(resolved):
    config = resolved("sweeps=1e5", "grid.L=[010,4..8/3]", "target_error={energy:1e-4}")
    assert config["sweeps"] == 100_000
    assert config["grid"]["L"] == [4, 6, 8, 10]
    assert config["target_error"] == {"energy": 1e-4}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "head", ["", "workflow: phase_diagram", "defaults: [phase_diagram, _self_]"]
)
def test_a_users_file_lies_between_the_workflow_and_the_overrides(
    resolved, tmp_path, head, encoding
):
    text = f"{head}\nmodel:\n  lattice: cubic\ngrid.L: 4\nsweeps: 1e3\nburn_in: ${{sweeps}}\n"
    (tmp_path / "é=1.yaml").write_text(text, encoding, newline="\r\n")
    config = resolved("sweeps=50", "é=1.yaml", "~grid.field")
    assert (config["model"]["lattice"], config["sweeps"], config["burn_in"]) == ("cubic", 50, 50)
    assert config["grid"] == {"L": [4], "temperature": "1.5..3.5/41"}


@given(st.integers(-30, 30), st.integers(1, 40))
def test_arange_linspace_and_a_range_give_the_same_points(first, steps):
    start, stop = first / 10, (first + steps) / 10
    spellings = [
        f"{start}..{stop}/{steps + 1}",
        np.linspace(start, stop, steps + 1),
        np.arange(start, stop + 0.05, 0.1),
    ]
    expected = tuple(tenth / 10 for tenth in range(first, first + steps + 1))
    assert {loaded({"grid.field": each}).axes["field"] for each in spellings} == {expected}


def test_small_values_beside_huge_ones_are_not_taken_for_noise():
    values = (1e-15, 1.0, 2.0, 1e90)
    assert loaded({"grid.temperature": values}).axes["temperature"] == values


def test_a_caller_that_uses_hydra_keeps_its_own(tmp_path):
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        own = GlobalHydra.instance().hydra
        assert loaded({"seed": 3}).seed == 3
        assert GlobalHydra.instance().hydra is own


def test_every_part_in_conf_names_a_class_of_the_package():
    for group in (
        path.name for path in registry.get_resource_directory("conf").iterdir() if path.is_dir()
    ):
        for name, entry in registry.load_options(group).items():
            assert registry.resolve_target(group, name).__module__.startswith("pipeline.")
            assert entry.get("name", name) == name
