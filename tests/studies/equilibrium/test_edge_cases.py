"""The stages of convergence and of the checks handle any shape of study."""

import pytest

import pipeline
from pipeline.api.directory import StudyDirectory
from pipeline.api.reporting import build_summary

STAGE_NAMES = "convergence", "distributions", "means", "dynamics"
BASE = {"grid.L": 3, "grid.field": 0, "grid.temperature": 2, "sweeps": 300, "stages.dynamics": {}}
NO_AXES = {f"grid.{axis}": None for axis in ("L", "field", "temperature")}


def list_section_titles(directory):
    samples = StudyDirectory(directory).open_samples()
    summary, stages = build_summary(samples), samples.study.stages
    for name in STAGE_NAMES:
        list(stages[name].list_summary_items(summary))
    return {
        section.title
        for name in STAGE_NAMES
        for section in stages[name].build_sections(summary, samples)
    }


@pytest.mark.parametrize(
    ("overrides", "passes"),
    [
        (NO_AXES | {"model.L": 3, "temperature": 2}, True),
        ({"sweeps": 1, "burn_in": 0}, False),
        ({"grid.temperature": 0.05, "tallies.trace": None}, True),
        ({"grid.boundary": ["open", "periodic"], "grid.L": [3, 40], "grid.temperature": 9}, True),
    ],
    ids=["no axes", "one sweep", "frozen without traces", "named axis"],
)
def test_every_shape_is_checked_and_drawn(study, tmp_path, overrides, passes):
    study(BASE | overrides, "exact_check", output=tmp_path / "odd")
    assert pipeline.check(tmp_path / "odd").passed == passes
    assert {"Checks", "Whole distributions"} <= list_section_titles(tmp_path / "odd")


def test_points_not_yet_run_fail_the_check_by_name(study, tmp_path):
    study(BASE, "exact_check", output=tmp_path / "part")
    config = tmp_path / "part" / "config.yaml"
    config.write_text(config.read_text().replace("L: [3]", "L: [3, 4]"))
    finished = pipeline.check(tmp_path / "part")[0]
    assert not finished.passed
    assert "not at L=4" in finished.detail
    assert "Checks" in list_section_titles(tmp_path / "part")
