"""What every benchmark shares. A benchmark is a module with a function `rows()`."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import xarray as xr
from llvmlite.binding import get_host_cpu_features
from uv import find_uv_bin

#: Public inputs, kept beside the checkout. Rows that need them are left out where they are absent.
REFERENCE_DIRECTORY = Path(__file__).parents[2] / "shared" / "reference"
HAS_AVX512 = bool(get_host_cpu_features().get("avx512bw"))
CRITICAL_TEMPERATURES = {
    "square": 2 / math.log(1 + math.sqrt(2)),
    "cubic": 1 / 0.221654626,
    "triangular": 4 / math.log(3),
    "honeycomb": 2 / math.log(2 + math.sqrt(3)),
    "kagome": 4 / math.log(3 + 2 * math.sqrt(3)),
}


class BenchmarkRow(NamedTuple):
    workload: str
    unit: str
    value: float
    peer: str = ""
    peer_value: float | None = None
    target: str = ""

    @property
    def speedup(self) -> float | None:
        """How many times faster. A unit with a slash is a rate; any other is a cost."""
        if self.peer_value is None:
            return None
        return self.value / self.peer_value if "/" in self.unit else self.peer_value / self.value


class CompletedRun(NamedTuple):
    seconds: float
    peak_megabytes: float  #: peak resident memory
    summary: xr.Dataset
    directory: Path
    stdout: str


def measure_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several timings, so that the first may compile."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def run_peer(function: str, *arguments: object) -> float:
    """The result of a function in peers.py."""
    line = [find_uv_bin(), "run", "--quiet", "--script", Path(__file__).with_name("peers.py")]
    return float(subprocess.check_output([*line, json.dumps([function, *arguments])]))


@contextmanager
def run_command(
    *words: object, workers: int = 1, module: str = "pipeline", **environment: str
) -> Iterator[CompletedRun]:
    """`spinsweep run` in a new process and folder, without a report unless `words` ask for one."""
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "study")
        line = [sys.executable, "-m", module, "run", f"--output={folder}", "report=false"]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*line, f"cluster.workers={workers}", *map(str, words)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )
        with process.stdout as output:
            printed = output.read()
        _, status, usage = os.wait4(process.pid, 0)
        elapsed, process.returncode = time.perf_counter() - start, status
        if status:
            raise RuntimeError(f"spinsweep run {words} failed")
        summary = xr.open_zarr(folder / "summary.zarr").load()
        yield CompletedRun(elapsed, usage.ru_maxrss / 1024, summary, folder, printed)
