"""One process's exclusive use of a study directory, and the workers that sample for it."""

import time
from contextlib import ExitStack, nullcontext
from typing import Any, Self

from pipeline.api.completion import format_count
from pipeline.api.directory import StudyDirectory
from pipeline.api.outputs import invalidate_outputs
from pipeline.api.plugin_records import require_loaded
from pipeline.api.refining import iterate_refinements
from pipeline.api.remote_reduction import RemotelyReducedSamples
from pipeline.api.reporting import Results, publish_results
from pipeline.core.errors import InputError
from pipeline.core.grid import Point
from pipeline.core.samples import Samples
from pipeline.core.study import Study
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.driver import Observer, ProgressEstimate, run_items
from pipeline.execution.remote_map import count_worker_processes
from pipeline.execution.shards import Shard
from pipeline.execution.task import WorkItem
from pipeline.execution.work_queue import list_missing_items
from pipeline.storage.record_store import Store
lazy from pipeline.execution.clusters import Client

Failures = list[tuple[Point, str]]
_RATIO_INTERVAL_SECONDS = 5.0


class Execution:
    """A context manager. Workers start on first use, and `acquire_directory` locks."""

    def __init__(
        self, directory: StudyDirectory, study: Study, client: Client | None, observer: Observer
    ) -> None:
        if client and client.asynchronous:
            raise InputError("client: an asynchronous Client cannot be used")
        self._directory, self._study = directory, study
        self._client, self._observer = client, observer
        self._lock_stack, self._connection_stack = ExitStack(), ExitStack()
        self._connection: ClusterConnection | None = None

    def __enter__(self) -> Self:
        self._directory.raise_if_running(self._observer.report_message)
        return self

    def __exit__(self, *_: Any) -> None:
        with self._lock_stack:
            self._connection_stack.close()

    def connect_pool(self) -> ClusterConnection:
        if self._connection is None:
            client = self._client
            context = (
                nullcontext(ClusterConnection(client))
                if client
                else self._study.cluster.open_connection()
            )
            self._connection = self._connection_stack.enter_context(context)
            self._observer.report_connection(self._connection)
        return self._connection

    def acquire_directory(self, store: Store, shard: Shard | None = None) -> bool:
        """Lock the directory and repair `store`. Tells whether another run has added to it."""
        self._lock_stack.enter_context(
            self._directory.lock_for_run(self._study, shard, self._observer.report_message)
        )
        has_changed = store.refresh_index()
        for path in store.corrupt_paths:
            self._observer.report_message(f"{path} is damaged; what it held is sampled again")
        store.remove_superseded_batches()
        return has_changed

    def invalidate_outputs(self) -> None:
        with self._directory.lock_for_publishing(self._observer.report_message):
            invalidate_outputs(self._directory.path)

    def sample_items(self, samples: Samples[Study], items: list[WorkItem]) -> Failures:
        if not items:
            return []
        require_loaded([p for p in samples.study.plugins if p.group != "stage"], "sampling")
        self.invalidate_outputs()
        observer = _RuntimeRatioRecorder(self._directory, self._observer)
        return run_items(samples.grid, items, samples.store, self.connect_pool(), observer)

    def refine_grid(self, samples: Samples[Study]) -> tuple[Samples[Study], Failures]:
        """Sample the rounds of `refine=true`, after a finished grid. Returns the last grid."""
        for refined in iterate_refinements(samples):
            added = {
                axis: len(coordinates) - len(samples.study.axes[axis])
                for axis, coordinates in refined.study.axes.items()
            }
            samples, items = refined, list_missing_items(refined.grid, refined.store)
            if items:
                counts = (format_count(n, f"more {axis}") for axis, n in added.items() if n)
                self._observer.report_message(f"Refining with {' and '.join(counts)}")
            self._directory.write_config(samples.study)
            if failures := self.sample_items(samples, items):
                return samples, failures
        return samples, []

    def publish_results(self, samples: Samples[Study]) -> Results:
        if (
            self._connection
            and count_worker_processes(self._connection) > samples.count_local_cores()
        ):
            samples = RemotelyReducedSamples(samples, self._connection)
        self._connection_stack.close()
        with self._directory.lock_for_publishing(self._observer.report_message):
            return publish_results(self._directory, samples, self._study.report)


class _RuntimeRatioRecorder(Observer):
    """Stores what `status` needs to estimate the remaining time."""

    def __init__(self, directory: StudyDirectory, observer: Observer) -> None:
        self._directory, self._observer = directory, observer
        self._next_write_time = time.monotonic() + _RATIO_INTERVAL_SECONDS

    def report_message(self, text: str) -> None:
        self._observer.report_message(text)

    def report_progress(self, estimate: ProgressEstimate) -> None:
        self._observer.report_progress(estimate)
        if time.monotonic() > self._next_write_time:
            self._next_write_time = time.monotonic() + _RATIO_INTERVAL_SECONDS
            self._directory.write_runtime_ratio(estimate.runtime_ratio, estimate.thread_count)
