"""Python-bound work in child processes."""

import operator
import os
import subprocess

import psutil
import pytest
from execution.support import SMALL, to_bytes, wait_until

from pipeline.api.directory import StudyDirectory
from pipeline.core import samples as samples_module
from pipeline.execution import subprocesses
from pipeline.execution.subprocesses import call_in_subprocess


def test_reduction_in_child_processes_gives_the_same_bits(study, tmp_path, monkeypatch):
    settings = SMALL | {"sampler": "tempering", "sweeps": 100, "cluster.workers": 2}
    for lengths in ([2], [2, 3], [2, 3, 4], [2, 3, 4, 5], [2, 3, 4, 5, 6]):  # a batch for each
        study(settings | {"grid.L": lengths}, output=tmp_path)
    samples, remote_chunks = StudyDirectory(tmp_path).open_samples(), []
    expected = samples.reduce_grid()

    def record_call(function, chunk):
        remote_chunks.append(chunk)
        return call_in_subprocess(function, chunk)

    monkeypatch.setattr(samples_module, "_MIN_CHUNK_POINTS", 1)
    monkeypatch.setattr(samples_module, "CPU_COUNT", 2)
    monkeypatch.setattr(subprocesses, "STARTUP_SECONDS", 1e-9)
    monkeypatch.setattr(subprocesses, "call_in_subprocess", record_call)
    assert to_bytes(samples.reduce_grid()) == to_bytes(expected)
    assert len(remote_chunks) == 3


def test_a_childs_exception_or_exit_reaches_the_caller_and_later_calls_work():
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_subprocess(int, "x")
    assert call_in_subprocess(print, "not part of the response") is None
    with pytest.raises(ChildProcessError, match="exit code 7"):
        call_in_subprocess(os._exit, 7)
    assert call_in_subprocess(operator.call, os.getppid) == os.getpid()


def test_a_child_exits_when_its_parent_is_killed(spawn):
    code = """
import operator, os, time
from pipeline.execution import subprocesses
subprocesses._IDLE_TIMEOUT_SECONDS = 600
print(subprocesses.call_in_subprocess(operator.call, os.getpid), flush=True)
time.sleep(600)"""
    parent = spawn("-c", code, stdout=subprocess.PIPE)
    child = psutil.Process(int(parent.stdout.readline()))
    parent.kill()

    def has_exited():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_exited)
