import numpy as np
import pytest
import xarray as xr
import yaml

import pipeline
from pipeline.api.running import plan_run


def test_the_papers_protocol_solves_the_small_encoder_as_it_did_for_them(study):
    grid = {"inputs": 4, "repeat": list(range(250))}
    summary = study({"grid": grid, "learning": "paper"}, "boltzmann_encoder")
    assert summary.solved.sum() >= 240
    assert np.median(summary.cycles_to_solve.fillna(np.inf)) <= 110


def test_the_default_schedule_beats_the_paper(study, tmp_path):
    summary = study({}, "boltzmann_encoder", tmp_path / "study")
    assert summary.solved.sel(inputs=4).all()
    assert summary.solved.sel(inputs=8).sum() >= 18
    assert summary.divergence.median() < 0.4
    best = pipeline.BoltzmannMachine.load(tmp_path / "study/machine.zarr.zip")
    patterns = np.tile(np.eye(best.n_features_in_ // 2), 2)
    assert len(np.unique(best.transform(patterns) > 0.5, axis=0)) == len(patterns)


def test_training_on_a_table_reports_and_saves_its_best_machine(command, tmp_path):
    data = np.random.default_rng(2).choice([-1, 1], (50, 3)).repeat(2, 1)
    np.savetxt(tmp_path / "data.csv", data, "%d", ";", header="a;b;c;d;e;f", comments="")
    grid = ["grid.hidden=[1,4]", "grid.learning_rate=[0.1,0.2]", "grid.repeat=[0,1]"]
    arguments = [*grid, "holdout=0.2", "learning.cycles=2000", "sampler.order=random"]
    assert (
        command("run", "boltzmann_train", "--input", "data.csv", "--output", "o", *arguments)[0]
        == 0
    )
    scores = xr.open_zarr(tmp_path / "o/summary.zarr").test_log_likelihood.load()
    assert scores.sel(hidden=4).min() > scores.sel(hidden=1).max()
    best = pipeline.BoltzmannMachine.load(tmp_path / "o/machine.zarr.zip")
    assert best.score(data[40:]) == pytest.approx(scores.max())
    figures = {path.stem for path in (tmp_path / "o/figures").glob("*.png")}
    assert figures == {"learning", "weights", "samples"}
    assert command("check", "o")[0] == 0


def test_a_divergence_that_few_chains_carry_is_marked_unreliable(study):
    data = np.random.default_rng(3).random((30, 40)) < 0.5
    overrides = {"grid.hidden": 30, "learning.cycles": 300}
    assert study(overrides, "boltzmann_train", input=data).reliable.all()
    single_step = study(overrides | {"importance.steps": 1}, "boltzmann_train", input=data)
    assert not single_step.reliable.any()


@pytest.mark.parametrize(
    ("workflow", "overrides", "axis"),
    [
        ("boltzmann_train", {"learning.cycles": 20}, {"hidden": [2, 16], "repeat": [0, 1]}),
        ("boltzmann_encoder", {"learning": "paper", "grid.inputs": 4}, {"inputs": [3, 4]}),
    ],
)
def test_the_report_handles_missing_points(study, tmp_path, workflow, overrides, axis):
    directory = tmp_path / "study"
    finished = study(overrides, workflow, directory).finished.sum()
    config = yaml.safe_load((directory / "config.yaml").read_bytes())
    config["grid"] |= axis
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    summary = pipeline.report(directory)
    assert summary.finished.sum() == finished < summary.finished.size
    assert list((directory / "figures").glob("*.png"))


@pytest.mark.parametrize(
    ("workflow", "length_setting", "short", "overrides"),
    [
        ("boltzmann_train", "learning.cycles", 21, {"learning.batch_size": 7}),
        ("boltzmann_train", "learning.cycles", 21, {"learning": "exact", "grid.hidden": 3}),
        ("boltzmann_encoder", "learning.cycles", 21, {"learning.exploring": 50}),
    ],
)
def test_a_checkpointed_and_extended_run_equals_an_uninterrupted_one(
    tmp_path, workflow, length_setting, short, overrides
):
    def build_experiment(amount):
        parameter_grid = plan_run(
            workflow, overrides | {length_setting: amount}, tmp_path, None, None
        ).samples.grid
        return parameter_grid.build_experiment(next(parameter_grid.iterate_points()))

    seed, record, checkpoint_count = np.random.SeedSequence(3), None, 0
    for experiment in (build_experiment(short), build_experiment(5 * short)):
        while experiment.estimate_remaining_seconds(record and record.progress):
            record, checkpoint_count = (
                experiment.run(seed, record, lambda: True),
                checkpoint_count + 1,
            )
    uninterrupted = build_experiment(5 * short).run(seed, None, lambda: False)
    assert checkpoint_count > 4
    assert record.progress == uninterrupted.progress
    np.testing.assert_equal(dict(record.arrays), dict(uninterrupted.arrays))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["boltzmann_train", "--input", "grey.csv"], "grey.csv, line 2, column 1: 7 is not binary"),
        (["boltzmann_train", "holdout=0.001"], "holdout"),
        (["boltzmann_train", "connections=some"], "connections=some"),
        (["boltzmann_train", "learning=exact", "connections=full"], "too many states"),
    ],
)
def test_bad_input_stops_before_a_directory_is_created(command, tmp_path, arguments, message):
    (tmp_path / "ragged.csv").write_text("1,0,1\n1,0\n0,0,1\n")
    (tmp_path / "grey.csv").write_text("1,0,1\n7,0,1\n")
    code, _, errors = command("run", *arguments, "--output", "out")
    assert (code, message in errors) == (2, True)
    assert not (tmp_path / "out").exists()
