"""Locks on a file system without flock, such as Lustre mounted without that option."""

import errno
import fcntl
import os
import subprocess

import pytest
from execution.support import SMALL, format_overrides, load_summary, to_bytes

import pipeline
from pipeline.api import directory as folder_module
from pipeline.api.directory import StudyDirectory
from pipeline.storage import locks

LEASE_SECONDS = 1.5
HOLD_BOTH_LOCKS_ON_ANOTHER_NODE = f"""
import errno, fcntl, socket, sys, time
from pathlib import Path
from pipeline.storage import locks
def refuse_flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock, socket.gethostname = refuse_flock, lambda: "node2"
locks.LEASE_SECONDS = {LEASE_SECONDS}
samples = Path(sys.argv[1])
with locks.hold_lock(samples / ".lock", 1), locks.hold_lock(samples / ".publishing", 1):
    print(flush=True)
    time.sleep(600)
"""


def disable_flock(monkeypatch, code=errno.ENOSYS, lease_seconds=LEASE_SECONDS):
    def refuse_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", lease_seconds)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_live_run_excludes_another_without_flock(study, tmp_path, monkeypatch, code):
    study(SMALL, output=tmp_path)
    disable_flock(monkeypatch, code, lease_seconds=10)
    directory = StudyDirectory(tmp_path)
    with directory.lock_for_run(directory.open_samples().study):
        assert directory.is_running()
        with pytest.raises(pipeline.InputError, match="another run is writing"):
            study(SMALL, output=tmp_path)
    assert not directory.is_running()


def test_the_locks_of_a_process_killed_on_another_node_expire(
    study, command, spawn, tmp_path, monkeypatch, caplog
):
    directory, grown = tmp_path / "study", SMALL | {"sweeps": 600}
    expected = study(grown)
    study(SMALL, output=directory)
    code = HOLD_BOTH_LOCKS_ON_ANOTHER_NODE
    holder = spawn("-c", code, directory / "samples", stdout=subprocess.PIPE)
    assert holder.stdout.readline()
    holder.kill()
    holder.wait()
    disable_flock(monkeypatch)
    assert command("report", directory)[0] == 0
    assert "If its process was killed, it expires" in caplog.text
    assert not pipeline.status(directory).running
    code, stdout, _ = command(
        "run", *format_overrides(grown), "report=false", "--output", directory
    )
    assert code == 0
    assert ".lock.lease" in stdout
    assert to_bytes(load_summary(directory)) == to_bytes(expected)
    assert not list(directory.rglob("*.lease"))


def test_report_announces_a_wait_for_another_writer_and_times_out(
    study, command, tmp_path, monkeypatch, caplog
):
    study(SMALL, output=tmp_path)
    monkeypatch.setattr(folder_module, "_PUBLISH_LOCK_SECONDS", 1.1)
    with StudyDirectory(tmp_path).lock_for_publishing():
        code, _, stderr = command("report", tmp_path)
    assert code == 2
    assert "Waiting up to 1 s for another process" in caplog.text
    assert "another process has been writing the results" in stderr
