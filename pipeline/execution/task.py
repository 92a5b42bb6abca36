"""The worker's side of a run: execute work items and return one packed batch."""

import hashlib
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

lazy import cloudpickle

import pipeline
from pipeline.core.grid import ParameterGrid, Point, ReplicaGroupId
from pipeline.core.records import Record
from pipeline.execution.memory_limits import limit_process_count
from pipeline.execution.subprocesses import call_in_subprocess
from pipeline.storage.batch import BatchEntry, pack_batch
lazy from pipeline.execution.dask_internals import get_worker_thread_count, make_cancellation_check
lazy from pipeline.simd.compile_timer import get_compile_seconds

#: IDs of the runs whose tasks in this process must checkpoint and return.
_halted_runs: set[str] = set()
#: By run ID, for the workers in the driver's process.
LOCAL_CONTEXTS: dict[str, WorkerContext] = {}
#: An item is checkpointed once it has exceeded its estimate by this factor.
_OVERRUN_FACTOR = 1.5
_MAX_FIRST_CHECKPOINT_SECONDS = 10.0
#: Bounds on later checkpoint intervals, as multiples of the item's elapsed time.
_MIN_GROWTH, _MAX_GROWTH = 0.5, 4
#: Shorter items are Python-bound; from this many points on, child processes are worth starting.
_PYTHON_BOUND_SECONDS, _MIN_SUBPROCESS_POINTS = 3e-3, 10_000
#: A child process cannot be halted, so its task must end within the grace period of an interrupt.
_SUBPROCESS_TASK_SECONDS = 0.7


class WorkItem(NamedTuple):
    point: Point
    group_id: ReplicaGroupId
    revision: int
    estimated_seconds: float  #: as estimated by the experiment
    loss_count: int = 0  #: workers lost while running it, since its last checkpoint
    max_seconds: float = 0.0  #: the experiment's upper bound, if it has one; for a new item only
    elapsed_seconds: float = 0.0  #: in this run, without compilation
    runtime_ratio: float = 1.0  #: measured / estimated time in its last checkpoint interval

    def get_checkpoint_interval(self) -> float:
        """Return the time until the next checkpoint, which also revises the estimate."""
        overrun_seconds = _OVERRUN_FACTOR * self.estimated_seconds * self.runtime_ratio
        max_seconds = max(_MAX_FIRST_CHECKPOINT_SECONDS, _MAX_GROWTH * self.elapsed_seconds)
        return max(min(overrun_seconds, max_seconds), _MIN_GROWTH * self.elapsed_seconds)


class Task(NamedTuple):
    items: Sequence[WorkItem]
    checkpoints: Sequence[Record | None]
    start_timeout: float  #: seconds after which no item is started, as other workers may be idle
    stop_timeout: float
    max_bytes: int
    min_checkpoint_interval: float = 0.0


class TaskOutcome(NamedTuple):
    data: bytes  #: a packed batch, or empty
    failures: list[tuple[Point, str]]
    unfinished: list[WorkItem]  #: interrupted, or not started
    elapsed_seconds: float  #: without compilation


def run_task(grid: ParameterGrid, task: Task, is_halted: Callable[[], bool]) -> TaskOutcome:
    start_time = _read_clock()

    def is_interrupted() -> bool:
        return _read_clock() > deadline or is_halted()

    entries, records, failures, unfinished, byte_count = [], [], [], [], 0
    now = start_time
    for item, saved in zip(task.items, task.checkpoints, strict=True):
        interval_seconds = max(item.get_checkpoint_interval(), task.min_checkpoint_interval)
        deadline = min(now + interval_seconds, start_time + task.stop_timeout)
        try:
            experiment = grid.build_experiment(item.point)
            progress, arrays = experiment.run(item.group_id.seed, saved, is_interrupted)
            if seconds_left := experiment.estimate_remaining_seconds(progress):
                seconds = _read_clock() - now
                work = experiment.estimate_spent_seconds(progress)
                work -= experiment.estimate_spent_seconds(saved.progress if saved else None)
                unfinished.append(_continue_item(item, seconds_left, seconds, work))
        except Exception as error:  # one point must not abort the others
            failures.append((item.point, f"{type(error).__name__}: {error}"))
        else:
            entries.append(BatchEntry(item.group_id, item.point, item.revision, progress))
            records.append(arrays)
            byte_count += sum(array.nbytes for array in arrays.values())
        now = _read_clock()
        is_late = now - start_time > min(task.start_timeout, task.stop_timeout)
        if byte_count > task.max_bytes or is_late or is_halted():
            break
    unfinished += task.items[len(entries) + len(failures) :]
    data = pack_batch(entries, records) if entries else b""
    return TaskOutcome(data, failures, unfinished, _read_clock() - start_time)


def _read_clock() -> float:
    """Read a monotonic clock that excludes compilation, which would bias the estimates."""
    return time.monotonic() - get_compile_seconds()


def _continue_item(
    item: WorkItem, seconds_left: float, interval_seconds: float, work: float
) -> WorkItem:
    return WorkItem(
        item.point,
        item.group_id,
        item.revision + 1,
        seconds_left,
        elapsed_seconds=item.elapsed_seconds + interval_seconds,
        runtime_ratio=interval_seconds / work if work > 0 else item.runtime_ratio,
    )


@dataclass(frozen=True)
class WorkerContext:
    """The state that a worker keeps for one run."""

    run_id: str
    grid: ParameterGrid

    def __call__(self, pickled_task: bytes) -> TaskOutcome:
        task = pickle.loads(pickled_task)
        if self._uses_subprocesses and all(
            item.estimated_seconds < _PYTHON_BOUND_SECONDS for item in task.items
        ):
            task = task._replace(stop_timeout=min(task.stop_timeout, _SUBPROCESS_TASK_SECONDS))
            return call_in_subprocess(self._run_without_halting, task)
        is_cancelled = make_cancellation_check()

        def is_halted() -> bool:  # Dask cancels the tasks of a disconnected driver
            return self.run_id in _halted_runs or is_cancelled()

        return run_task(self.grid, task, is_halted)

    @cached_property
    def _uses_subprocesses(self) -> bool:
        """The GIL serializes Python-bound items in threads."""
        thread_count = get_worker_thread_count()
        is_large = self.grid.size >= _MIN_SUBPROCESS_POINTS
        return is_large and 1 < thread_count == limit_process_count(thread_count)

    def _run_without_halting(self, task: Task) -> TaskOutcome:
        return run_task(self.grid, task, lambda: False)


def halt_run(run_id: str) -> None:
    _halted_runs.add(run_id)


def get_local_context(run_id: str) -> WorkerContext:
    return LOCAL_CONTEXTS[run_id]


def pickle_handshake(context: WorkerContext) -> bytes:
    """Return bytes that unpickle as `context` on a worker of the same version."""
    return pickle.dumps(_VersionHandshake(cloudpickle.dumps(context)))


class _VersionHandshake(NamedTuple):
    pickled_context: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return verify_version, (get_local_version(), self.pickled_context)


def verify_version(version: str, pickled_context: bytes) -> WorkerContext:
    """Run first on a worker. Pickled by name: keep its module, name and parameters."""
    if version != get_local_version():
        raise ImportError(f"it has spinsweep {get_local_version()}, and the driver {version}")
    context: WorkerContext = pickle.loads(pickled_context)
    return context


def get_local_version() -> str:
    """Return the version with a source hash, since checkouts of one version can differ."""
    return f"{pipeline.__version__} ({_compute_source_hash()})"


@cache
def _compute_source_hash() -> str:
    files = Path(pipeline.__file__).parent.rglob("*.py")
    sources = sorted(file.read_bytes().replace(b"\r", b"") for file in files)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]
