import numpy as np
import pytest
import xarray as xr
import yaml
from PIL import Image
from scipy import special

import pipeline
from pipeline.api.running import plan_run
from pipeline.studies.hopfield.capacity_fit import extrapolate_capacity, fit_half_load
from pipeline.studies.hopfield.mean_field import compute_critical_load

LINE = {0.0: 0.137905, 0.2: 0.12256, 0.4: 0.08104, 0.6: 0.03881}


@pytest.mark.parametrize(("temperature", "load"), LINE.items())
def test_the_mean_field_line_has_its_known_values(temperature, load):
    assert compute_critical_load(temperature) == pytest.approx(load, abs=1e-5)


def test_the_half_way_load_has_calibrated_errors():
    loads, generator = np.linspace(0.01, 0.21, 21), np.random.default_rng(0)
    probabilities, recalls = special.expit((0.152 - loads) / 0.006), np.full(21, 100)
    fractions = generator.binomial(100, probabilities, (200, 21)) / 100
    values, errors = np.array([fit_half_load(loads, row, recalls) for row in fractions]).T
    assert ((values - 0.152) / errors).mean() == pytest.approx(0, abs=0.25)
    assert ((values - 0.152) / errors).std() == pytest.approx(1, abs=0.15)


def test_a_jump_gives_its_middle_and_no_crossing_gives_nothing():
    loads, recalls = np.array([0.05, 0.1, 0.2, 0.25]), np.full(4, 50)
    assert fit_half_load(loads, np.array([1.0, 1, 0, 0]), recalls)[0] == pytest.approx(0.15)
    assert np.isnan(fit_half_load(loads, np.array([1, 1, 0.9, np.nan]), recalls)[0])


def test_the_limit_is_taken_in_the_inverse_root_of_the_size():
    neurons = np.array([100, 400, 900, 1600])
    values = np.array([0.24, 0.19, np.nan, 0.165])
    limit, _, slope = extrapolate_capacity(neurons, values, np.full(4, 0.01))
    assert (limit, slope) == pytest.approx((0.14, 1))


def test_the_capacity_follows_the_mean_field_line(study, tmp_path):
    grid = {"neurons": [500, 2000], "load": "0.06..0.21/11", "temperature": [0, 0.4]}
    summary = study({"grid": grid, "recalls": 64}, "hopfield_capacity", tmp_path / "study")
    assert summary.capacity.values == pytest.approx([LINE[0], LINE[0.4]], abs=0.015)
    assert summary.half_load.sel(temperature=0, neurons=500) > LINE[0] + 0.03
    pipeline.report(tmp_path / "study")
    assert (tmp_path / "study/figures/retrieval_map.png").exists()


def test_a_directory_of_similar_images_is_restored_from_masked_cues(command, tmp_path):
    (tmp_path / "images").mkdir()
    generator = np.random.default_rng(1)
    images = (generator.random((6, 20, 30)) < 0.15) ^ (generator.random((20, 30)) < 0.5)
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / "images" / f"{number}.png")
    Image.fromarray(np.indices((20, 30))[1] < 10).save(tmp_path / "mask.png")
    arguments = ["--input", "images", "--mask", "mask.png", "grid.rule=[hebb,pseudo_inverse]"]
    assert (
        command("run", "hopfield_recall", *arguments, "corruption=0.1", "--output", "out")[0] == 0
    )
    assert xr.open_zarr(tmp_path / "out/summary.zarr").perfect.values.tolist() == [0, 1]
    assert (tmp_path / "out/figures/recall.png").exists()
    code, text, _ = command("check", "out")
    assert (code, "final energy" in text) == (0, True)


@pytest.mark.parametrize(
    ("workflow", "overrides", "axis"),
    [
        ("hopfield_recall", {"grid.corruption": [0.1]}, {"corruption": [0, 0.1, 0.2]}),
        ("hopfield_capacity", {"grid.neurons": 50, "recalls": 2}, {"neurons": [50, 60, 70]}),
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
        ("hopfield_recall", "recalls", 3, {"temperature": 0.3, "sweeps": 5}),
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
        (["hopfield_recall", "--input", "ragged.csv"], "ragged.csv, line 2"),
        (["hopfield_recall", "--input", "grey.csv", "load=0.1"], "load is for generated"),
        (["hopfield_recall", "clamp=true"], "clamp=true"),
        (["hopfield_capacity", "grid.neurons=1e7"], "too many"),
    ],
)
def test_bad_input_stops_before_a_directory_is_created(command, tmp_path, arguments, message):
    (tmp_path / "ragged.csv").write_text("1,0,1\n1,0\n0,0,1\n")
    (tmp_path / "grey.csv").write_text("1,0,1\n7,0,1\n")
    code, _, errors = command("run", *arguments, "--output", "out")
    assert (code, message in errors) == (2, True)
    assert not (tmp_path / "out").exists()
