"""Merging runs that overlap, differ or are still going."""

import numpy as np
import pytest
from execution.support import SMALL, load_summary, to_bytes

import pipeline
from pipeline.api import merging
from pipeline.api.directory import StudyDirectory

POINT = {"grid.L": 4, "grid.field": 0, "grid.temperature": 2.5}


@pytest.mark.parametrize(
    ("shorter", "longer"),
    [
        ({"sweeps": 500}, {"sweeps": 900}),
        ({"target_error": {"energy": 1e-2}}, {"target_error": {"energy": 2e-4}}),
        ({}, {"ess": 1e6}),
    ],
)
def test_the_longer_record_wins_whatever_its_revision(study, tmp_path, shorter, longer):
    for sweep_count in (10, 20, 30):  # more checkpoints give the shorter record the higher revision
        study(POINT | {"sweeps": sweep_count}, output=tmp_path / "short")
    short = study(POINT | shorter, output=tmp_path / "short")
    expected = study(POINT | longer, output=tmp_path / "long")
    assert short.sweeps.item() < expected.sweeps.item()
    for names in (["short", "long"], ["long", "short"]):
        merged = pipeline.merge([tmp_path / name for name in names], tmp_path / "_".join(names))
        assert to_bytes(merged) == to_bytes(expected)
    assert to_bytes(pipeline.merge([tmp_path / "long"], tmp_path / "short")) == to_bytes(expected)
    assert to_bytes(study(POINT | longer, output=tmp_path / "short")) == to_bytes(expected)


def test_grids_are_united_in_any_order_and_the_listed_command_fills_the_gaps(
    study, command, tmp_path
):
    study(POINT | {"sweeps": 200, "chains": 1100}, output=tmp_path / "a")
    study(POINT | {"sweeps": 400, "grid.temperature": [2.5, 3]}, output=tmp_path / "b")
    study(POINT | {"sweeps": 200, "grid.coupling": [0.5]}, output=tmp_path / "c")
    configs = set()
    for names in ("abc", "bca", "cba"):
        code, stdout, _ = command("merge", *names, "--output", names)
        assert code == 0
        configs.add((tmp_path / names / "config.yaml").read_text())
    assert len(configs) == 1
    assert load_summary(tmp_path / "cba").energy.notnull().sum() == 3
    assert command(*stdout.splitlines()[-1].split()[1:])[0] == 0
    union = {"grid.temperature": [2.5, 3], "grid.coupling": [0.5, 1], "sweeps": 400, "chains": 1100}
    assert to_bytes(load_summary(tmp_path / "cba")) == to_bytes(study(POINT | union))


@pytest.mark.parametrize(
    ("common", "change", "message"),
    [
        ({}, {"seed": 1}, "seed=1, not 0"),
        ({}, {"model.coupling": 2}, "model.coupling=2.0, not 1.0"),
        ({}, {"sampler": "wolff"}, "sampler.name=wolff, not metropolis"),
        ({"sampler": "tempering"}, {"grid.temperature": [2, 3]}, "grid.temperature="),
    ],
)
def test_different_physics_is_refused_by_name(study, command, tmp_path, common, change, message):
    study(SMALL | common, output=tmp_path / "a")
    study(SMALL | common | change, output=tmp_path / "b")
    code, _, stderr = command("merge", "a", "b", "--output=merged")
    assert (code, (tmp_path / "merged").exists()) == (2, False)
    assert message in stderr
    assert command("merge", "a", "--output=b")[0] == 2


def test_a_different_input_and_a_directory_without_a_study_are_refused(study, tmp_path):
    for name, probability in (("a", 0.5), ("b", 0.25)):
        matrix = np.array([[0.9, 0.1], [probability, 1 - probability]])
        study({"steps": 100}, "markov_chain", tmp_path / name, input=matrix)
    for name, message in (("b", "another input"), ("absent", "absent holds no study")):
        with pytest.raises(pipeline.InputError, match=message):
            pipeline.merge([tmp_path / "a", tmp_path / name], tmp_path / "merged")


def test_a_source_that_replaces_its_batches_during_the_merge_is_followed(
    study, command, tmp_path, monkeypatch
):
    study(SMALL, output=tmp_path / "source")
    list_copies, grown = merging._list_copies, []

    def grow_source_then_list(sources):
        grown.append(study(SMALL | {"sweeps": 1000}, output=tmp_path / "source"))
        for source in sources:
            source.store._cache.clear()  # as for a store that exceeds the cache
        return list_copies(sources)

    monkeypatch.setattr(merging, "_list_copies", grow_source_then_list)
    assert to_bytes(pipeline.merge(["source"], "merged")) == to_bytes(grown[0])


def test_a_running_source_is_merged_but_a_running_destination_is_refused(study, command, tmp_path):
    expected, source = study(SMALL, output=tmp_path / "source"), StudyDirectory(tmp_path / "source")
    with source.lock_for_run(source.open_samples().study):
        assert "source is still running" in command("merge", "source", "--output=merged")[1]
        assert "another run is writing" in command("merge", "merged", "--output=source")[2]
    assert to_bytes(load_summary(tmp_path / "merged")) == to_bytes(expected)
