"""Shards, however they are interrupted and merged, equal one unbroken run."""

import os
import random
import re
import shlex
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from execution.support import (
    FREQUENT_CHECKPOINTS,
    SMALL,
    Walk,
    format_overrides,
    list_batches,
    load_summary,
    to_bytes,
    wait_until,
)
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.api.running import plan_run
from pipeline.core import registry
from pipeline.core.grid import ParameterGrid, compute_point_key
from pipeline.execution import work_queue as backlog
from pipeline.execution.shards import assign_shards
from pipeline.storage.record_store import Store

GENERATOR = np.random.default_rng(0)
UPPER = np.triu(GENERATOR.normal(size=(16, 16)), 1)
IMAGE = GENERATOR.integers(256, size=(12, 16)).astype(np.uint8)
LATTICE = {"grid.L": 4, "grid.field": 0, "grid.temperature": [2.0, 2.5]}
LABELLING = {"grid.temperature": [1, 2], "sweeps": 20, "cooling": 20}
CASES = {
    "automatic_length": ("phase_diagram", LATTICE | {"chains": 1100}, None),
    "fallback": (
        "phase_diagram",
        LATTICE | {"model.lattice": "cubic", "model.coupling_z": 0.01, "grid.temperature": [1, 4]},
        None,
    ),
    "refinement": (
        "phase_diagram",
        {"grid.L": [4, 8], "grid.field": 0, "grid.temperature": "1.8..2.8/4", "refine": True},
        None,
    ),
    "tempering": ("spin_glass", {"grid.L": 4, "grid.realization": [0, 1, 2], "sweeps": 200}, None),
    "graph": ("graph", {"grid.temperature": [3, 5], "sweeps": 200}, UPPER + UPPER.T),
    "hysteresis": ("hysteresis", {"grid.L": 4, "grid.dwell": 1, "grid.temperature": [1, 2]}, None),
    "anneal": ("anneal", {"grid.repeat": [0, 1]}, UPPER + UPPER.T),
    "markov_chain": ("markov_chain", {"steps": 1000}, GENERATOR.dirichlet(np.ones(5), 5)),
    "denoise": ("denoise", LABELLING, IMAGE),
    "stereo": ("stereo", LABELLING | {"labels": 4}, [IMAGE, np.roll(IMAGE, 1, 1)]),
    "hopfield_capacity": (
        "hopfield_capacity",
        {"grid.neurons": 64, "grid.load": [0.05, 0.2], "grid.temperature": 0, "recalls": 8},
        None,
    ),
    "hopfield_recall": ("hopfield_recall", {"neurons": 128, "grid.repeat": [0, 1]}, None),
    "boltzmann_encoder": (
        "boltzmann_encoder",
        {"grid.inputs": 4, "grid.repeat": [0, 1], "learning.cycles": 20},
        None,
    ),
    "boltzmann_train": (
        "boltzmann_train",
        {"grid.hidden": 2, "grid.repeat": [0, 1], "learning.cycles": 20},
        GENERATOR.integers(2, size=(20, 6)),
    ),
}


class SimulatedKill(BaseException):
    pass


def snapshot_files(*directories):
    paths = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def run_shard(command, shard, output, *overrides):
    arguments = *format_overrides(SMALL), "report=false", "cluster.workers=1", *overrides
    return command("run", *arguments, "--shard", shard, "--output", output)


def test_the_cases_cover_every_kind_of_study(tmp_path):
    plans = [
        plan_run(workflow, values, tmp_path, data, None)
        for workflow, values, data in CASES.values()
    ]
    assert {each.samples.study.study for each in plans} == set(registry.load_options("study"))


@pytest.mark.parametrize("case", CASES)
def test_interrupted_shards_merged_in_any_order_equal_one_run(case, study, tmp_path, monkeypatch):
    workflow, settings, data = CASES[case]
    expected, add_batch = study(settings, workflow, input=data), Store.add_batch

    def add_batch_then_die(store, batch):
        add_batch(store, batch)
        raise SimulatedKill

    sources = []
    for number in range(2):
        sources += [tmp_path / f"killed{number}", tmp_path / f"resumed{number}"]
        with monkeypatch.context() as patch:
            patch.setattr(backlog, "MAX_CHECKPOINT_SECONDS", 0.0)
            patch.setattr(Store, "add_batch", add_batch_then_die)
            with pytest.raises(SimulatedKill):
                study(settings, workflow, sources[-2], input=data, shard=(number, 2))
        sources[-2].copy(sources[-1])
        study(settings, workflow, sources[-1], input=data, shard=f"{number}/2")
    first, second = (Store(source / "samples").locations.keys() for source in sources[1::2])
    assert not first & second
    before = snapshot_files(*sources)
    random.Random(case).shuffle(sources)
    pipeline.merge(sources[:2], tmp_path / "merged")
    assert to_bytes(pipeline.merge(sources[2:], tmp_path / "merged")) == to_bytes(expected)
    assert to_bytes(pipeline.merge(sources[::-1], tmp_path / "merged")) == to_bytes(expected)
    assert snapshot_files(*sources) == before


@pytest.mark.parametrize("case", CASES)
def test_the_length_increases_as_a_record_is_continued(case, tmp_path):
    workflow, settings, data = CASES[case]
    plan = plan_run(workflow, settings, tmp_path, data, None)
    schema = plan.samples.study.progress_schema
    item, record, lengths = plan.items[0], None, []
    experiment = plan.samples.grid.build_experiment(item.point)
    while experiment.estimate_remaining_seconds(record and record.progress) and len(lengths) < 50:
        record = experiment.run(item.group_id.seed, record, lambda: True)
        lengths.append(schema.decode(record.progress).measure_length())
    assert lengths == sorted(lengths)
    assert len(set(lengths[:-1])) == len(lengths) - 1  # the last call may only find the goal met
    assert lengths[-1] > schema.decode({}).measure_length()


def test_a_shard_resumes_after_sigkill(study, driver, command, tmp_path):
    settings = SMALL | {"grid.L": 16, "sweeps": 300_000}
    killed = driver(
        *format_overrides(settings),
        "--shard=0/2",
        f"--output={tmp_path}/0",
        setup_code=FREQUENT_CHECKPOINTS,
    )
    wait_until(lambda: list_batches(tmp_path / "0"))
    killed.kill()
    assert killed.wait() == -signal.SIGKILL
    assert "phase_diagram, shard 0/2: stopped\nDone: 0 of 1 point" in command("status", "0")[1]
    for number in range(2):
        study(settings, output=tmp_path / str(number), shard=(number, 2))
    assert "shard 0/2: finished" in command("status", "0")[1]
    assert to_bytes(pipeline.merge(["1", "0"], "merged")) == to_bytes(study(settings))


@given(st.lists(st.integers(1, 99), min_size=1, max_size=60), st.integers(1, 80), st.randoms())
def test_the_partition_is_balanced_and_independent_of_the_grid_order(costs, shard_count, shuffler):
    def build_sweep(values):
        return ParameterGrid(
            {"x": tuple(values)}, (), lambda at: Walk(0, costs[at["x"]], 1.0), compute_point_key
        )

    indices = list(range(len(costs)))
    assignment, loads = assign_shards(build_sweep(indices), shard_count), Counter()
    for index, cost in enumerate(costs):
        loads[assignment[compute_point_key({"x": index}), 0]] += cost
    assert set(loads) == set(range(min(shard_count, len(costs))))
    assert (
        max(loads.values()) <= sum(costs) / shard_count + max(costs) * (1 - 1 / shard_count) + 1e-9
    )
    shuffler.shuffle(indices)
    assert assign_shards(build_sweep(indices), shard_count) == assignment


@pytest.mark.parametrize("shard", ["2/2", "1", "0/0", "a/b", "1.0/2", "", "0/2/3"])
def test_an_invalid_shard_is_refused(command, shard):
    code, _, stderr = run_shard(command, shard, "part")
    assert (code, Path("part").exists()) == (2, False)
    assert "shard must be I/N with 0 <= I < N" in stderr


def test_surplus_shards_are_empty_and_a_configured_cluster_is_not_used(study, command):
    arguments = *format_overrides(SMALL), "report=false", "cluster=slurm"
    for number in range(6):
        assert command("run", *arguments, f"--shard={number}/6")[0] == 0
    sources = sorted(Path("outputs/phase_diagram-shards").iterdir())
    assert [len(list_batches(source)) for source in sources] == [1, 1, 1, 1, 0, 0]
    assert to_bytes(pipeline.merge(sources, "merged")) == to_bytes(study(SMALL))


def test_the_listed_commands_complete_missing_and_corrupt_shards(study, command, tmp_path):
    for number in (0, 3):
        run_shard(command, f"{number}/4", f"my parts/0{number}")
    (tmp_path / "my parts/01/samples").mkdir(parents=True)  # killed as it started
    [corrupt] = list_batches(tmp_path / "my parts/03")
    corrupt.write_bytes(corrupt.read_bytes()[:100])
    code, stdout, _ = command("merge", *Path("my parts").iterdir(), "--output=merged")
    assert code == 0
    assert f"{corrupt} is corrupt" in stdout
    assert "Missing or unfinished shards of 4: 1,2,3\n" in stdout
    assert corrupt.exists()
    *by_shards, _ = re.findall(r"^  spinsweep (.*)", stdout, re.MULTILINE)
    for line in by_shards:
        code, stdout, _ = command(*shlex.split(line))
        assert code == 0
    assert "Missing" not in stdout
    assert sorted(path.name for path in Path("my parts").iterdir()) == ["00", "01", "02", "03"]
    assert to_bytes(load_summary(tmp_path / "merged")) == to_bytes(study(SMALL))


def test_the_manuals_job_array_runs_on_slurm(slurm, study, tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "shards.md").read_text(encoding="utf-8")
    for language, name in (("yaml", "study.yaml"), ("bash", "submit.sh")):
        [content] = re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
        (tmp_path / name).write_text(content, encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "submit.sh"], cwd=tmp_path, env=environment, check=True)
    wait_until(lambda: not slurm(), 600)
    logs = {path.name: path.read_text() for path in (tmp_path / "logs").iterdir()}
    assert len(logs) == 5
    assert "All checks passed" in logs["merge.log"], logs
    assert (tmp_path / "study" / "report.html").exists()
    expected = study(workflow=tmp_path / "study.yaml")
    assert to_bytes(load_summary(tmp_path / "study")) == to_bytes(expected)
