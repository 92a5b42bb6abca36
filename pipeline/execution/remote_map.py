"""Map a function on a cluster's workers, with the driver's version check and retries.

Each item is represented as a point whose checkpoint is the pickled argument, and whose final record
is the pickled result. The workers therefore need no access to the driver's files.
"""

import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, Point, ReplicaGroupId, compute_point_key
from pipeline.core.records import Experiment, Progress, Record
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.driver import Observer, ProgressEstimate, run_items
from pipeline.execution.task import WorkItem
from pipeline.storage.batch import Batch, StoredArrays

#: The map is abandoned after this long without workers.
_WORKER_TIMEOUT_SECONDS = 15.0


def count_worker_processes(connection: ClusterConnection) -> int:
    """Count the workers outside this process; 0 if the scheduler is lost."""
    with suppress(OSError, RuntimeError):
        return sum(not address.startswith("inproc:") for address in connection.client.nthreads())
    return 0


def map_on_workers[Argument, Result](
    function: Callable[[Argument], Result],
    load_argument: Callable[[int], Argument],
    item_seconds: dict[int, float],
    connection: ClusterConnection,
) -> dict[int, Result]:
    """Return the results by index, omitting items that failed or lost their workers."""
    call = _CallExperiment(function)
    grid = ParameterGrid({"item": tuple(item_seconds)}, (), call.get_experiment, compute_point_key)
    items = [
        WorkItem({"item": index}, ReplicaGroupId(compute_point_key({"item": index}), 0), 0, seconds)
        for index, seconds in item_seconds.items()
    ]
    store: Any = _MemoryStore({item.group_id: item.point["item"] for item in items}, load_argument)
    fixed_size = ClusterConnection(connection.client, may_adapt=False)  # requests no more workers
    with suppress(ConnectionError, InputError, TimeoutError):
        run_items(grid, items, store, fixed_size, _WorkerTimeout())
    return dict(store.results)


def _encode_record(value: Any) -> Record:
    return Record({}, {"pickle": np.frombuffer(pickle.dumps(value), np.uint8)})


@dataclass(frozen=True)
class _CallExperiment(Experiment):
    """An `Experiment` that finishes in one step."""

    function: Callable[[Any], Any]
    group_count: int = 1

    def get_experiment(self, point: Point) -> _CallExperiment:
        return self

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        return 0.0

    def run(self, seed: Any, saved: Record | None, interrupted: Callable[[], bool]) -> Record:
        assert saved is not None
        return _encode_record(self.function(pickle.loads(saved.arrays["pickle"].data)))


class _MemoryStore:
    """The part of `Store` that the driver uses. Arguments are loaded as their tasks start."""

    def __init__(
        self, indices: dict[ReplicaGroupId, int], load_argument: Callable[[int], Any]
    ) -> None:
        self.locations, self._load_argument = indices, load_argument
        self.results: dict[int, Any] = {}

    def read_record(self, group_id: ReplicaGroupId) -> Record:
        return _encode_record(self._load_argument(self.locations[group_id]))

    def add_batch(self, data: bytes) -> None:
        batch = Batch(data)
        for position, entry in enumerate(batch.entries):
            pickled = StoredArrays(batch, position)["pickle"]
            self.results[self.locations[entry.group_id]] = pickle.loads(pickled.data)


class _WorkerTimeout(Observer):
    def __init__(self) -> None:
        self._worker_time = time.monotonic()

    def report_progress(self, estimate: ProgressEstimate) -> None:
        if estimate.thread_count:
            self._worker_time = time.monotonic()
        elif time.monotonic() > self._worker_time + _WORKER_TIMEOUT_SECONDS:
            raise TimeoutError
