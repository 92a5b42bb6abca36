import pytest
from execution.support import format_overrides, list_batches, to_bytes

import pipeline

COARSE = {"grid.L": [8, 16], "grid.field": 0, "grid.temperature": "1.8..2.8/3", "sweeps": 4000}
REFINED = COARSE | {"refine": True}


def test_refinement_chooses_points_near_the_crossing_but_not_their_values(study, tmp_path):
    folder = tmp_path / "refined"
    summary = study(REFINED, output=folder)
    temperatures = summary.temperature.values.tolist()
    below = max(each for each in temperatures if each < 2.26)
    assert min(each for each in temperatures if each > 2.26) - below < 0.13
    assert to_bytes(study(COARSE | {"grid.temperature": temperatures})) == to_bytes(summary)

    kept = list_batches(folder)
    assert pipeline.status(folder).done == 2 * len(temperatures)
    assert to_bytes(study(REFINED, output=folder)) == to_bytes(summary)
    assert to_bytes(study(workflow=folder / "config.yaml", output=folder)) == to_bytes(summary)
    assert list_batches(folder) == kept


@pytest.mark.parametrize("change", ["grid.L=8", "grid.temperature=2", "sampler=tempering"])
def test_a_grid_that_cannot_be_refined_is_refused(command, tmp_path, change):
    code, _, stderr = command("run", *format_overrides(REFINED), change)
    assert (code, stderr[:18]) == (2, "spinsweep: refine:")
    assert not list(tmp_path.iterdir())
