import numpy as np
import pytest
from PIL import Image

import pipeline
from pipeline import InputError

SHORT_RUN = {"cooling": 200, "sweeps": 50, "burn_in": 10}
Y, X = np.indices((48, 64))
CLEAN = (X > 20) ^ (Y > 30)
NOISY = CLEAN ^ (np.random.default_rng(0).random(CLEAN.shape) < 0.08)


def render_image(dark, bright, dtype=np.uint8):
    return Image.fromarray(np.array([dark, bright], dtype)[NOISY.astype(int)])


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("bits.png", Image.fromarray(NOISY)),
        ("faint.png", render_image(150, 190)),
        ("colour.png", render_image((0, 0, 255), (255, 0, 0))),
        ("palette.png", render_image((0, 51, 102), (255, 204, 0)).convert("P")),
        ("alpha.png", render_image((0, 0, 0, 255), (0, 0, 0, 0))),
        ("deep.png", render_image(300, 4000, np.uint16)),
        ("grey.jpg", render_image(0, 255)),
        ("colour.jpeg", render_image((20, 20, 90), (250, 240, 160))),
    ],
)
def test_every_image_format_is_restored(study, tmp_path, name, image):
    image.save(tmp_path / name)
    summary = study(SHORT_RUN, "denoise", tmp_path / "out", input=tmp_path / name)
    written = np.asarray(Image.open(tmp_path / "out" / "labels.png"))
    assert (written == 255 * summary.best_labels).all()
    likeliest = pipeline.Labelling(np.log(92 / 8) * np.stack([NOISY, ~NOISY], -1)).minimum().labels
    assert (written != 255 * likeliest).mean() < 0.002 < 0.07 < (likeliest != NOISY).mean()
    assert 0 <= summary.best_energy / summary.best_energy_exact - 1 + 1e-12 < 0.002


@pytest.mark.parametrize("shade", [0, 1])
def test_a_blank_image_stays_blank(study, shade):
    assert (study(SHORT_RUN, "denoise", input=np.full((5, 7), shade)).best_labels == shade).all()


def test_masked_pixels_are_filled_in_whatever_they_show(study):
    mask = (abs(Y - 12) < 5) & (abs(X - 45) < 9)
    corrupted = np.where(mask, ~CLEAN, NOISY)
    assert not study(SHORT_RUN, "denoise", input=corrupted).best_labels[12, 45]
    summary = study(SHORT_RUN, "denoise", input=corrupted, mask=mask)
    assert (summary.best_labels.values == CLEAN)[mask].all()
    assert summary.uncertainty[12, 45] >= summary.uncertainty.median()


def test_mask_color_selects_the_holes(study):
    hole = (abs(Y - 12) < 5) & (abs(X - 45) < 9)
    corrupted = np.where(hole, ~CLEAN, NOISY)
    black = study(SHORT_RUN | {"mask_color": "black"}, "denoise", input=corrupted, mask=~hole)
    assert (black.best_labels.values == CLEAN)[hole].all()
    white = study(SHORT_RUN | {"mask_color": "white"}, "denoise", input=corrupted, mask=~hole)
    assert (white.best_labels.values != CLEAN)[hole].mean() > 0.9


def test_grey_levels_are_restored(study):
    levels = X // 16
    noisy = np.random.default_rng(0).normal(levels / 3, 0.12)
    assert (
        study(SHORT_RUN | {"labels": 4}, "denoise", input=noisy).best_labels != levels
    ).mean() < 0.01


def test_stereo_finds_the_shift_of_each_half(study):
    right = np.random.default_rng(0).integers(256, size=(*X.shape, 3), dtype=np.uint8)
    shifts = np.where(Y < 24, 2, 7)
    summary = study(SHORT_RUN, "stereo", input=[right[Y, np.maximum(X - shifts, 0)], right])
    assert (summary.best_labels == shifts)[:, 8:].all()
    assert np.isnan(summary.best_energy_exact)
    assert summary.best_energy < 1.01 * summary.expansion_energy


def test_tsukuba_comes_within_three_percent_of_alpha_expansion(study, reference):
    views = [reference / "images" / f"tsukuba-im{side}.png" for side in "LR"]
    summary = study(SHORT_RUN | {"cooling": 500, "chains": 1}, "stereo", input=views)
    assert summary.expansion_energy == pytest.approx(370313, rel=0.005)
    assert summary.best_energy < 1.03 * summary.expansion_energy


def test_a_tiny_image_gets_exact_marginals_and_passes_its_checks(command, tmp_path):
    Image.fromarray(np.uint8([[0, 120, 255], [30, 90, 200], [255, 10, 140]])).save("tiny.png")
    grid = ["grid.labels=[3,6]", "grid.temperature=[0,1]", "noise=0.3", "sweeps=3000"]
    assert command("run", "denoise", "--input", "tiny.png", "report=false", *grid)[0] == 0
    code, table, _ = command("check", "outputs/denoise")
    assert code == 0
    assert "27 against enumeration" in table


def test_a_grid_gets_an_image_for_each_smoothness_and_a_report(study, tmp_path):
    grid = {"grid.smoothness": [0, 1, 2], "grid.temperature": [0, 1, 1e9], "report": True}
    summary = study(SHORT_RUN | grid, "denoise", tmp_path / "out", input=NOISY)
    assert (summary.best_labels.sel(smoothness=0) == NOISY).all()
    assert (summary.uncertainty.mean(["row", "column"]).diff("temperature") > 0).all()
    written = {path.name: path.read_bytes() for path in (tmp_path / "out").glob("labels*.png")}
    assert len(written) == 4
    assert written["labels.png"] == written["labels_smoothness=1.0.png"]
    assert (tmp_path / "out" / "report.html").read_text().count("<img") == 4
    assert pipeline.open_samples(tmp_path / "out").energy.sizes["draw"] == 50


def test_more_sweeps_continue_a_study_to_the_same_result(study, tmp_path):
    study(SHORT_RUN, "denoise", tmp_path / "out", input=NOISY)
    continued = study(SHORT_RUN | {"sweeps": 300}, "denoise", tmp_path / "out", input=NOISY)
    assert continued.equals(study(SHORT_RUN | {"sweeps": 300}, "denoise", input=NOISY))


@pytest.mark.parametrize(("workflow", "max_fraction"), [("denoise", 0.01), ("stereo", 0.1)])
def test_the_generated_examples_are_solved(study, workflow, max_fraction):
    assert study(SHORT_RUN, workflow).wrong < max_fraction


@pytest.mark.parametrize(
    ("workflow", "overrides", "inputs", "cause"),
    [
        ("denoise", {}, {"input": [NOISY, NOISY]}, "one image"),
        ("denoise", {}, {"mask": CLEAN}, "one image"),
        ("denoise", {}, {"input": NOISY, "mask": CLEAN.T}, "64×48 but the mask is 48×64"),
        ("denoise", {}, {"input": NOISY, "mask": X > 5}, "Which colour marks the holes"),
        ("denoise", {"mask_color": "white"}, {"input": NOISY, "mask": X >= 0}, "masks every pixel"),
        ("denoise", {"mask_color": "black"}, {"input": NOISY, "mask": X < 0}, "masks every pixel"),
        ("denoise", {"labels": 257}, {}, "labels=257"),
        ("denoise", {"grid.smoothness": [1, -1]}, {}, "grid.smoothness=-1"),
        ("denoise", {"sampler": "wolff"}, {}, "sampler=wolff cannot label"),
        ("denoise", {"labels": 256}, {"input": np.zeros((1100, 1000))}, "268,435,456"),
        ("stereo", {}, {"input": NOISY}, "two images"),
        ("stereo", {}, {"input": [NOISY, NOISY[1:]]}, "64×47"),
        ("stereo", {}, {"input": [NOISY, NOISY], "mask": CLEAN}, "no mask"),
    ],
)
def test_bad_input_is_rejected_before_a_directory_is_created(
    study, tmp_path, workflow, overrides, inputs, cause
):
    with pytest.raises(InputError, match=cause):
        study(overrides, workflow, tmp_path / "out", **inputs)
    assert not (tmp_path / "out").exists()
