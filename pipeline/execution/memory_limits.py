"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

lazy import psutil

#: A child process with the package imported, and one batch loaded.
PROCESS_BYTES = 400 * 10**6
_CGROUP_MEMBERSHIP, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class MemoryLimit(NamedTuple):
    name: str
    total_bytes: int
    used_bytes: int  #: by this process, in the measure that the limit applies to
    counts_address_space: bool = False


def list_memory_limits() -> Iterator[MemoryLimit]:
    process = psutil.Process()
    usage = process.memory_info()
    physical = psutil.virtual_memory().total + psutil.swap_memory().total
    yield MemoryLimit("this machine's memory", physical, usage.rss)
    for total in _read_cgroup_limits():
        yield MemoryLimit("the limit of this job or container (cgroup)", total, usage.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        total = process.rlimit(psutil.RLIMIT_AS)[0]
        if total != psutil.RLIM_INFINITY:
            yield MemoryLimit("the address space limit (ulimit -v)", total, usage.vms, True)


def _read_cgroup_limits() -> Iterator[int]:
    """Read the limits of this cgroup and its ancestors: Slurm limits the job, not the task."""
    lines = _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            root, name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _CGROUP_ROOT / controllers, "memory.limit_in_bytes"
        else:
            continue
        relative = PurePosixPath(group.lstrip("/"))
        for ancestor in (relative, *relative.parents):
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                yield int((root / ancestor / name).read_text())


def limit_process_count(requested: int) -> int:
    """Limit `requested` to the number of child processes that fit in half the free memory."""
    free = min(limit.total_bytes - limit.used_bytes for limit in list_memory_limits())
    return min(requested, min(free, psutil.virtual_memory().available) // (2 * PROCESS_BYTES))
