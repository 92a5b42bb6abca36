"""Kills, signals, corruption and extension of a study never change a result."""

import errno
import os
import random
import signal
import time

import psutil
import pytest
from execution.support import (
    FREQUENT_CHECKPOINTS,
    SMALL,
    flip_a_bit,
    format_overrides,
    list_batches,
    load_summary,
    read_line_until,
    to_bytes,
    truncate,
    wait_until,
)

import pipeline
from pipeline.api.directory import StudyDirectory
from pipeline.storage.record_store import Store
from pipeline.studies.equilibrium.sampling.experiment import EquilibriumExperiment

ENDLESS = {"grid.L": 16, "grid.field": 0, "grid.temperature": [2.0, 2.5], "sweeps": 10**10}


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "study"


def run_small(command, *overrides):
    return command(
        "run",
        "report=false",
        "cluster.workers=1",
        *format_overrides(SMALL),
        *overrides,
        "--output=study",
    )


def test_kills_of_driver_and_worker_then_extension_give_the_uninterrupted_result(
    study, driver, scheduler, worker, output_directory
):
    settings = {
        "grid.L": [8, 32],
        "grid.field": 0,
        "grid.temperature": [2.0, 2.3],
        "sweeps": 200_000,
    }
    extended = settings | {"grid.temperature": [2.0, 2.3, 3.0], "sweeps": 400_000}
    expected, delay_generator, worker_process = study(extended), random.Random(1), worker()

    def start_and_wait_for_batch(settings):
        before = list_batches(output_directory)
        argv = (
            *format_overrides(settings),
            f"cluster.address={scheduler}",
            f"--output={output_directory}",
        )
        driver_process = driver(*argv, setup_code=FREQUENT_CHECKPOINTS)
        wait_until(
            lambda: list_batches(output_directory) != before or driver_process.poll() is not None
        )
        time.sleep(delay_generator.uniform(0, 0.1))
        return driver_process

    for stage in (settings, settings, extended):
        killed = start_and_wait_for_batch(stage)
        killed.kill()
        assert killed.wait(120) == -signal.SIGKILL
    assert pipeline.status(output_directory).left
    driver_process = start_and_wait_for_batch(extended)
    worker_process.kill()
    worker()
    stdout, stderr = driver_process.communicate(timeout=120)
    assert (driver_process.returncode, stderr) == (0, "")
    assert "Lost the worker" in stdout
    assert to_bytes(load_summary(output_directory)) == to_bytes(expected)
    assert not list(output_directory.rglob("*.tmp"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_prints_the_resume_command(
    study, driver, command, output_directory, signal_number
):
    study(ENDLESS | {"sweeps": 100}, output=output_directory)
    before = load_summary(output_directory)
    driver_process = driver(
        *format_overrides(ENDLESS), "cluster.workers=1", f"--output={output_directory}"
    )
    wait_until(StudyDirectory(output_directory).is_running)
    process = psutil.Process(driver_process.pid)
    start_cpu_seconds = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > start_cpu_seconds + 1.5)
    assert pipeline.status(output_directory)[1:4] == (2, 0, 2)
    assert "running" in command("status", output_directory)[1]
    code, _, stderr = command("run", *format_overrides(ENDLESS), f"--output={output_directory}")
    assert code == 2
    assert "another run is writing" in stderr
    assert not process.children()
    driver_process.send_signal(signal_number)
    _, stderr = driver_process.communicate(timeout=120)
    assert driver_process.returncode == 128 + signal_number
    assert stderr.splitlines()[1].startswith("  spinsweep run report=false grid.L=16")
    assert len(stderr.splitlines()) == 2
    stored = [
        location.progress["sweeps"]
        for location in Store(output_directory / "samples").locations.values()
    ]
    assert max(stored) > before.sweeps.max()
    assert not pipeline.status(output_directory).running


def test_a_signal_ends_the_command_even_while_it_is_in_compiled_code(driver, output_directory):
    blocking_code = """
import ctypes, signal, pipeline.cli.run
def block_signal(arguments):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print(flush=True)
    ctypes.CDLL(None).sleep(1000)
pipeline.cli.run.main = block_signal"""
    driver_process = driver(setup_code=blocking_code)
    read_line_until(driver_process, "\n")
    driver_process.terminate()
    assert driver_process.communicate(timeout=60)[1].startswith("spinsweep: stopped")


def test_extension_reuses_stored_records_and_a_smaller_grid_deletes_nothing(
    study, output_directory, monkeypatch
):
    extended = SMALL | {"grid.L": [4, 6, 8], "grid.field": [0, 0.1], "sweeps": 1000}
    study(SMALL, output=output_directory)
    resumed, run = [], EquilibriumExperiment.run

    def spy(self, seed, saved, interrupted):
        resumed.append(saved.progress["sweeps"] if saved else 0)
        return run(self, seed, saved, interrupted)

    monkeypatch.setattr(EquilibriumExperiment, "run", spy)
    summary = study(extended, output=output_directory)
    assert sorted(resumed) == [0] * 8 + [500] * 4
    stored_batches = list_batches(output_directory)
    assert study(extended | {"grid.L": 4}, output=output_directory).sizes["L"] == 1
    assert to_bytes(study(extended, output=output_directory)) == to_bytes(summary)
    assert (len(resumed), list_batches(output_directory)) == (12, stored_batches)
    assert to_bytes(summary) == to_bytes(study(extended))


def test_requesting_fewer_sweeps_keeps_the_longer_result_and_warns(command, output_directory):
    assert "asks for" not in run_small(command)[1]
    longer = load_summary(output_directory)
    assert "sweeps=100 asks for fewer than are stored" in run_small(command, "sweeps=100")[1]
    assert to_bytes(load_summary(output_directory)) == to_bytes(longer)


@pytest.mark.parametrize("corrupt", [truncate, flip_a_bit])
def test_a_corrupt_batch_is_named_counts_as_missing_and_is_run_again(
    study, command, output_directory, corrupt
):
    study(SMALL | {"grid.L": 4}, output=output_directory)
    [corrupt_batch] = list_batches(output_directory)
    expected = study(SMALL, output=output_directory)
    corrupt(corrupt_batch)
    status = pipeline.status(output_directory)
    assert (status.done, status.left, status.damaged) == (2, 2, [corrupt_batch])
    code, stdout, _ = run_small(command)
    assert code == 0
    assert f"{corrupt_batch} is damaged" in stdout
    assert to_bytes(load_summary(output_directory)) == to_bytes(expected)
    assert not pipeline.status(output_directory).damaged


@pytest.mark.parametrize("corrupt", [truncate, flip_a_bit, os.unlink])
def test_a_corrupt_manifest_or_config_is_restored_by_a_run(
    study, command, output_directory, corrupt
):
    expected, manifest = (
        study(SMALL, output=output_directory),
        output_directory / "samples" / "manifest.json",
    )
    content = manifest.read_bytes()
    corrupt(manifest)
    assert pipeline.status(output_directory).done == 4
    (output_directory / "config.yaml").write_text("grid: [")
    assert "config.yaml is unusable" in command("report", output_directory)[2]
    assert run_small(command)[0] == 0
    assert manifest.read_bytes() == content
    assert to_bytes(load_summary(output_directory)) == to_bytes(expected)


def test_a_config_edited_to_other_physics_cannot_blank_the_summary(
    study, command, output_directory
):
    expected, config = study(SMALL, output=output_directory), output_directory / "config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 1"))
    code, _, stderr = command("report", output_directory)
    assert code == 2
    assert "the samples have seed=0, not 1" in stderr
    assert to_bytes(load_summary(output_directory)) == to_bytes(expected)


@pytest.mark.parametrize("write_count", range(6))
def test_a_full_disk_is_named_and_the_same_command_resumes(
    study, command, output_directory, monkeypatch, write_count
):
    allowed = iter(range(write_count))

    def fail_when_full(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_when_full)
        code, _, stderr = run_small(command, "grid.L=4")
    assert code == (write_count < 5)
    assert not code or "No space left on device; what is stored is safe" in stderr
    assert not list(output_directory.rglob("*.tmp"))
    assert to_bytes(study(SMALL, output=output_directory)) == to_bytes(study(SMALL))


def test_a_killed_writers_temporary_files_are_removed_but_a_users_files_stay(
    study, output_directory
):
    study(SMALL, output=output_directory)
    token = "0" * 32
    (output_directory / f".summary.zarr.{token}.tmp" / "energy").mkdir(parents=True)
    (output_directory / "samples" / "batches" / f".a.zarr.zip.{token}.tmp").write_bytes(b"half")
    (output_directory / ".notes.tmp").write_text("mine")
    study(SMALL, output=output_directory)
    assert [path.name for path in output_directory.rglob("*.tmp")] == [".notes.tmp"]


def test_a_point_that_raises_is_named_as_missing_and_the_run_exits_with_1(
    command, output_directory, monkeypatch
):
    run = EquilibriumExperiment.run

    def fail_at_high_temperature(self, *arguments):
        if self.temperature > 2.2:
            raise FloatingPointError("too hot")
        return run(self, *arguments)

    monkeypatch.setattr(EquilibriumExperiment, "run", fail_at_high_temperature)
    code, _, stderr = run_small(command)
    assert code == 1
    assert "2 points raised" in stderr
    assert "temperature=2.5: FloatingPointError: too hot" in stderr
    assert "Done: 2 of 4 points\nLeft: 2\n" in command("status", output_directory)[1]
    code, stdout, _ = command("report", output_directory)
    assert code == 0
    assert "Missing or unfinished: 2 of 4 points (L=4 field=0.0 temperature=2.5;" in stdout
    assert "L=8 field=0.0 temperature=2.5" in (output_directory / "report.html").read_text()
    summary = load_summary(output_directory)
    assert summary.energy.sel(temperature=2).notnull().all()
    for name in ("energy", "energy_error", "attempts"):
        assert summary[name].sel(temperature=2.5).isnull().all()


def test_a_study_with_no_samples_yet_reports_nan(study, output_directory):
    study(SMALL, output=output_directory)
    for path in list_batches(output_directory):
        path.unlink()
    assert pipeline.report(output_directory).energy.isnull().all()
    status = pipeline.status(output_directory)
    assert (status.done, status.left, status.converged) == (0, 4, 0)
    assert status.seconds_left > 0
