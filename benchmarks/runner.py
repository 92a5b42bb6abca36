"""What the runner costs: many small points, two workers against one, and start-up.

Every figure is the wall time of the whole command in a new process, with compiled kernels cached.
A small point is a 4 × 4 lattice with 100 sweeps. Its cost includes sampling, storage, reduction and
exact values, so it is an upper bound of the cost beyond sampling. They run on two cores, and the
peak memory is that of the largest process. Two workers and one get the same 64 points at L = 64, of
800,000 sweeps each. The work of a shard is the measured CPU time of its replica groups.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.harness import BenchmarkRow, measure_seconds, run_command
from pipeline.api.running import plan_run
from pipeline.execution.shards import assign_shards

_SMALL = "grid.L=4", "grid.temperature=2..4/1000", "sweeps=100", "burn_in=10"
_ONE = "grid.L=8", "grid.field=0", "grid.temperature=2"
_LONG = "grid.L=64", "grid.field=0", "grid.temperature=2..3/64", "sweeps=8e5", "burn_in=100"


def _time(*words: str, workers: int = 1) -> float:
    with run_command(*words, workers=workers) as run:
        return run.seconds


def _start_up() -> Iterator[BenchmarkRow]:
    yield BenchmarkRow(
        "Warm run of one small point", "s", min(_time(*_ONE) for _ in range(3)), target="< 3"
    )
    line = [sys.executable, "-m", "pipeline", "--help"]
    taken = measure_seconds(lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True))
    yield BenchmarkRow("spinsweep --help", "s", taken, target="< 0.3")


def _many_points() -> Iterator[BenchmarkRow]:
    fewer = _time(*_SMALL, "grid.field=0..1/10", workers=2)
    with run_command(*_SMALL, "grid.field=0..1/100", workers=2) as run:
        files = sum(path.is_file() for path in run.directory.rglob("*"))
        each = 1e3 * run.seconds / int(run.summary.finished.sum())
        yield BenchmarkRow("100,000 small points: time a point", "ms", each, target="≤ 0.5")
        yield BenchmarkRow(
            "100,000 small points: peak memory", "MB", run.peak_megabytes, target="< 2000"
        )
        yield BenchmarkRow("100,000 small points: files", "files", files, target="< 5000")
        yield BenchmarkRow(
            "100,000 points against 10,000", "× the time", run.seconds / fewer, target="≤ 12"
        )


def _shard_balance() -> BenchmarkRow:
    with tempfile.TemporaryDirectory() as directory:
        planned = plan_run("phase_diagram", {}, directory, None, None)
    sweep = planned.samples.grid
    assignment = assign_shards(sweep, 16)
    for _ in range(2):  # the first pass compiles
        loads: Counter[int] = Counter()
        for job in planned.items:
            start_time = time.process_time()
            sweep.build_experiment(job.point).run(job.group_id.seed, None, lambda: False)
            loads[assignment[job.group_id]] += time.process_time() - start_time
    ratio = 16 * max(loads.values()) / loads.total()
    return BenchmarkRow(
        "Slowest of 16 shards of the default study", "× the mean", ratio, target="≤ 1.5"
    )


def rows() -> Iterator[BenchmarkRow]:
    yield from _start_up()
    yield from _many_points()
    yield _shard_balance()
    gain = _time(*_LONG) / _time(*_LONG, workers=2)
    yield BenchmarkRow("Two workers against one", "× the speed", gain, target="≥ 1.85")
