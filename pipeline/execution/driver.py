"""The driver: distribute the unfinished work items, and store their results."""

import logging
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, Point
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.demand import PlaceholderTasks
from pipeline.execution.task import WorkItem
from pipeline.execution.work_queue import WorkQueue
from pipeline.execution.worker_pool import WorkerPool
from pipeline.storage.record_store import Store

_TICK_SECONDS = 0.2
#: The time that tasks have to return a checkpoint after an interrupt.
_GRACE_SECONDS = 1.0
#: The delay of the first message about absent workers, and the minimum time between messages.
WORKER_WAIT_SECONDS = 3.0
#: The time without a finished task that is reported as a stall; above any checkpoint interval.
STALL_SECONDS = 55.0
#: A run shorter than this shows no demand to an adaptive cluster.
_PLACEHOLDER_DELAY_SECONDS = 1.0


class ProgressEstimate(NamedTuple):
    """Work is in thread-seconds, and includes the elapsed time of running tasks."""

    completed_work: float
    remaining_work: float
    thread_count: int
    runtime_ratio: float  #: measured time / time estimated by the experiments
    remaining_seconds: float  #: wall time
    is_measured: bool = True  #: false until enough tasks have returned to calibrate the times

    @property
    def fraction(self) -> float:
        total_work = self.completed_work + self.remaining_work
        return self.completed_work / total_work if self.remaining_work else 1.0


class Observer:
    """Receives the messages and progress estimates of a run."""

    def report_message(self, text: str) -> None:
        logging.getLogger("spinsweep").warning(text)

    def report_connection(self, connection: ClusterConnection) -> None: ...

    def report_progress(self, estimate: ProgressEstimate) -> None: ...


def run_items(
    grid: ParameterGrid,
    items: Sequence[WorkItem],
    store: Store,
    connection: ClusterConnection,
    observer: Observer,
) -> list[tuple[Point, str]]:
    """Run `items` to completion, and return the points that failed with their errors."""
    work_queue, worker_pool = (
        WorkQueue(items, store),
        WorkerPool(connection.client, grid, observer.report_message),
    )
    placeholders = PlaceholderTasks(connection.client)
    try:
        _run_driver_loop(work_queue, worker_pool, connection, placeholders, observer)
    except KeyboardInterrupt:
        worker_pool.halt_tasks()
        deadline = time.monotonic() + _GRACE_SECONDS
        with suppress(ConnectionError, InputError):  # the signal may have ended the cluster too
            while worker_pool.list_tasks() and (now := time.monotonic()) < deadline:
                _collect_outcomes(work_queue, worker_pool, deadline - now)
        raise
    finally:
        placeholders.set_count(0)
        worker_pool.close()
    return work_queue.failures


def _run_driver_loop(
    work_queue: WorkQueue,
    worker_pool: WorkerPool,
    connection: ClusterConnection,
    placeholders: PlaceholderTasks,
    observer: Observer,
) -> None:
    reporter = _WaitReporter(worker_pool, connection, observer)
    tick_time, placeholder_time = 0.0, time.monotonic() + _PLACEHOLDER_DELAY_SECONDS
    while work_queue.unfinished_count:
        thread_count = worker_pool.count_threads()
        for address in worker_pool.list_idle_threads():
            if not (task := work_queue.pop_task(thread_count)):
                break
            worker_pool.submit_task(address, task)
        if (now := time.monotonic()) >= tick_time:
            tick_time = now + _TICK_SECONDS
            connection.scale_workers(work_queue.unfinished_count)
            worker_pool.refresh_workers()
            if connection.may_adapt and now >= placeholder_time:
                placeholders.set_count(work_queue.count_waiting_tasks(thread_count), thread_count)
            observer.report_progress(_estimate_progress(work_queue, worker_pool))
            reporter.report_wait()
        if _collect_outcomes(work_queue, worker_pool, tick_time - time.monotonic()):
            reporter.record_progress()
    observer.report_progress(_estimate_progress(work_queue, worker_pool))


def _collect_outcomes(work_queue: WorkQueue, worker_pool: WorkerPool, timeout: float) -> bool:
    """Return whether a task returned an outcome."""
    has_progressed = False
    for items, outcome in worker_pool.collect_tasks(timeout):
        if outcome is None:
            work_queue.requeue_items(items, items)
        elif isinstance(outcome, str):
            work_queue.handle_lost_task(items, outcome)
        else:
            work_queue.complete_task(items, outcome)
            has_progressed = True
    return has_progressed


class _WaitReporter:
    """Reports what the run waits for: early if it has no workers, and whenever it stalls."""

    def __init__(
        self, worker_pool: WorkerPool, connection: ClusterConnection, observer: Observer
    ) -> None:
        self._worker_pool, self._connection, self._observer = worker_pool, connection, observer
        self._progress_time = self._worker_time = time.monotonic()
        self._report_time = -math.inf
        self._reported_categories: set[str] = set()

    def record_progress(self) -> None:
        self._progress_time = time.monotonic()
        self._reported_categories.clear()

    def report_wait(self) -> None:
        now = time.monotonic()
        has_workers = bool(self._worker_pool.count_threads() or self._worker_pool.list_tasks())
        if has_workers:
            self._worker_time = now
        is_stalled = now > max(self._progress_time, self._report_time) + STALL_SECONDS
        lacks_workers = now > max(self._worker_time, self._report_time) + WORKER_WAIT_SECONDS
        if not (is_stalled or lacks_workers):
            return
        text = "Waiting for workers"
        if has_workers:
            text = f"No task has ended for {now - self._progress_time:.0f} s"
        reasons = self._worker_pool.describe_wait() + self._connection.describe_wait()
        if is_stalled and not reasons:
            reasons = [f"none is connected to the scheduler at {self._connection.get_address()}"]
        text = f"{text}: {'; '.join(reasons)}" if reasons else text
        category = re.sub(r"\d+", "", text)  # a changed count or time is not a new message
        if is_stalled or category not in self._reported_categories:
            self._report_time = now
            self._reported_categories.add(category)
            self._observer.report_message(text)


def _estimate_progress(work_queue: WorkQueue, worker_pool: WorkerPool) -> ProgressEstimate:
    now, completed, task_seconds_left = time.monotonic(), work_queue.elapsed_seconds, []
    for task in worker_pool.list_tasks():
        expected, age = work_queue.predict_seconds(task.items), now - task.start_time
        completed += age
        task_seconds_left.append(max(expected - age, expected / 10, (age - expected) / 2))
    remaining = work_queue.predict_waiting_seconds() + sum(task_seconds_left)
    thread_count = worker_pool.count_threads()
    wall_seconds = max(
        remaining / (thread_count or 1), work_queue.predict_longest_seconds(), *task_seconds_left
    )
    runtime_ratio = work_queue.compute_runtime_ratio(
        remaining + completed - work_queue.elapsed_seconds
    )
    return ProgressEstimate(
        completed, remaining, thread_count, runtime_ratio, wall_seconds, work_queue.is_measured
    )
