"""The memory estimate, and runs that do not fit."""

import re
from types import SimpleNamespace

import psutil
import pytest
from execution.support import SMALL, format_overrides

from pipeline.core.samples import Samples
from pipeline.execution import memory_limits as memory

LARGE = "grid.L=8192", "grid.field=0", "grid.temperature=1..2/16", "sweeps=2", "burn_in=1"


def limit_cgroup(monkeypatch, root, version, byte_count):
    """As Slurm does: the limit is on the job, and the process is in a task below it."""
    membership, item, name = {
        1: ("5:cpu:/other\n4:memory:/job/task\n", root / "memory/job", "memory.limit_in_bytes"),
        2: ("0::/job/task\n", root / "job", "memory.max"),
    }[version]
    (item / "task").mkdir(parents=True)
    (item / name).write_text(f"{byte_count}\n")
    (item / "task" / name).write_text("max\n" if version == 2 else f"{2**63 - 4096}\n")
    (root / "membership").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", root)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", root / "membership")


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_over_the_cgroup_limit_is_refused_and_a_smaller_one_runs(
    command, tmp_path, monkeypatch, version
):
    limit = psutil.Process().memory_info().rss + 10**9
    limit_cgroup(monkeypatch, tmp_path / "cgroup", version, limit)
    code, _, stderr = command("run", *LARGE, "cluster.workers=16", "--output=study")
    assert (code, (tmp_path / "study").exists()) == (2, False)
    assert re.fullmatch(r"spinsweep: .* GB .*\(cgroup\).*set cluster.workers below 16\n", stderr)
    assert command("run", *format_overrides(SMALL), "report=false", "cluster.workers=1")[0] == 0


def test_a_dry_run_gives_the_memory_and_says_if_the_machine_lacks_it(command, monkeypatch):
    def read_gigabytes(thread_count):
        stdout = command("run", *LARGE, f"cluster.workers={thread_count}", "--dry-run")[1]
        return float(re.search(r"# Memory: about ([\d.]+) GB", stdout)[1])

    # Eight more groups, each holding at least two copies of 2^26 sites of 8 one-bit chains.
    assert read_gigabytes(16) - read_gigabytes(8) > 8 * 2 * 2**26 / 1e9
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**8))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(total=0))
    code, stdout, _ = command("run", *LARGE, "--dry-run")
    assert code == 0
    assert "this machine's memory is 100 MB; raise the limit" in stdout.splitlines()[-1]


def test_a_run_over_the_address_space_limit_says_so_in_one_line(driver, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)"
    running = driver(*LARGE, "cluster.workers=16", f"--output={tmp_path}/study", setup_code=limit)
    [line] = running.communicate()[1].splitlines()
    assert (running.returncode, (tmp_path / "study").exists()) == (2, False)
    assert "(ulimit -v) is 4.0 GB" in line


def test_a_failed_allocation_is_one_line_and_keeps_the_samples(command, monkeypatch):
    def allocate_too_much(_):
        raise MemoryError("Unable to allocate 8.00 TiB")

    arguments = "run", *format_overrides(SMALL), "report=false"
    with monkeypatch.context() as patch:
        patch.setattr(Samples, "reduce_grid", allocate_too_much)
        code, _, stderr = command(*arguments)
    assert (code, len(stderr.splitlines())) == (1, 1)
    assert "out of memory (Unable to allocate 8.00 TiB)" in stderr
    assert "all stored" in command(*arguments)[1]
