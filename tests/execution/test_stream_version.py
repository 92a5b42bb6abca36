"""A study sampled with an earlier random stream is readable, but is never extended."""

import json

from execution.support import SMALL, format_overrides, list_batches, to_bytes

import pipeline
from pipeline.api.directory import StudyDirectory
from pipeline.api.reporting import build_summary
from pipeline.api.running import plan_run


def test_an_earlier_stream_opens_and_the_refusal_to_extend_it_gives_the_remedy(
    study, command, tmp_path
):
    directory = tmp_path / "study"
    expected = study(SMALL, output=directory)
    for path in directory.glob("samples/manifest*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"stream": 1}))
    stored_batches = list_batches(directory)
    code, _, stderr = command(
        "run", *format_overrides(SMALL | {"sweeps": 1000}), "--output", directory
    )
    assert code == 2
    assert "random stream 1" in stderr
    assert "new --output" in stderr
    assert list_batches(directory) == stored_batches
    assert pipeline.status(directory).left == 0
    assert to_bytes(build_summary(StudyDirectory(directory).open_samples())) == to_bytes(expected)


def test_a_point_of_stream_1_keeps_its_single_replica_group(tmp_path):
    point = {"grid.L": 512, "grid.field": 0, "grid.temperature": 2.27}
    plan = plan_run("phase_diagram", point, tmp_path, None, None)
    with plan.directory.lock_for_run(plan.samples.study):
        assert len(plan.items) == 2
    for path in tmp_path.glob("samples/manifest*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"stream": 1}))
    sweep = StudyDirectory(tmp_path).open_samples().grid
    assert [sweep.build_experiment(each).group_count for each in sweep.iterate_points()] == [1]
