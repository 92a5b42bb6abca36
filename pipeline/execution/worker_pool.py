"""The workers of a Dask client that have accepted a run, and their tasks.

Each task is pinned to a worker that has passed the version check. The driver moves it if that
worker leaves, stops responding or does not start it. Tasks are functions of the standard library
applied to bytes, so the scheduler needs nothing from this package. No method waits for the network.
"""

import asyncio
import math
import operator
import pickle
import queue
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

lazy from distributed import Client

from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, format_point
from pipeline.execution.demand import TASK_PREFIX
from pipeline.execution.task import (
    LOCAL_CONTEXTS,
    Task,
    TaskOutcome,
    WorkerContext,
    WorkItem,
    get_local_context,
    get_local_version,
    halt_run,
    pickle_handshake,
)
lazy from pipeline.execution.dask_internals import fetch_started_keys, fetch_workers, get_event_loop

#: How long to wait for a suitable worker when all connected workers have been rejected.
REJECTION_TIMEOUT_SECONDS = 10.0
#: A worker is probed when a task is this late, and again at this interval.
PROBE_INTERVAL_SECONDS = 10.0
#: The timeout of that request. It doubles after each failure, since a busy worker may be slow.
RESPONSE_TIMEOUT_SECONDS = 20.0
#: How long a worker that did not respond, or did not start a task, gets no work.
RETRY_SECONDS = 30.0
_POLL_SECONDS, _POLL_SECONDS_PER_WORKER = 0.5, 0.01
#: A larger handshake is stored once on the cluster, and workers copy it from each other.
_MAX_INLINE_BYTES = 2**20
_SETUP_PREFIX = "spinsweep_setup"
#: A release with another module layout fails the handshake before it can compare versions.
_MOVED_MODULE_ERROR = "No module named 'pipeline."


class SubmittedTask(NamedTuple):
    address: str
    items: Sequence[WorkItem]  #: empty for the handshake with a new worker
    start_time: float
    max_seconds: float
    future: Any


class EndedTask(NamedTuple):
    items: Sequence[WorkItem]
    outcome: TaskOutcome | str | None  #: a string says why it was lost; None if it never started


class _NoResponseError(Exception):
    pass


class _Exclusion(NamedTuple):
    reason: str
    retry_time: float
    failure_count: int


@dataclass
class _WorkerState:
    thread_count: int
    status: str  #: Dask's: "running", "paused", "closing_gracefully", ...
    context: Any = None  #: a Dask future
    is_accepted: bool = False
    retry_time: float = 0.0
    probe_time: float = -math.inf
    probe: Future[Any] | None = None
    tasks: dict[Future[Any], SubmittedTask] = field(default_factory=dict)

    def count_usable_threads(self, now: float) -> int:
        is_usable = self.is_accepted and self.status == "running" and now >= self.retry_time
        return self.thread_count if is_usable else 0


class WorkerPool:
    def __init__(self, client: Client, grid: ParameterGrid, notify: Callable[[str], None]) -> None:
        self._client, self._notify, self._run_id = client, notify, uuid.uuid4().hex
        self._workers: dict[str, _WorkerState] = {}
        self._exclusions: dict[str, _Exclusion] = {}
        self._inline_addresses: set[str] = set()
        self._has_accepted, self._move_count = False, 0
        self._handshake = b""
        self._shared_handshake: Any = None
        self._poll: Future[Any] | None = None
        self._poll_time, self._candidate_time = -math.inf, time.monotonic()
        #: The handlers of finished requests, which the driver's thread calls.
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._ended_tasks: list[EndedTask] = []
        LOCAL_CONTEXTS[self._run_id] = WorkerContext(self._run_id, grid)

    def count_threads(self) -> int:
        """Count the threads of the workers that can accept tasks."""
        now = time.monotonic()
        return sum(worker.count_usable_threads(now) for worker in self._workers.values())

    def list_tasks(self) -> list[SubmittedTask]:
        return [
            task
            for worker in self._workers.values()
            for task in worker.tasks.values()
            if task.items
        ]

    def list_idle_threads(self) -> list[str]:
        """Return a worker's address once per idle thread, in round-robin order."""
        now = time.monotonic()
        slots = [
            (index, address)
            for address, worker in self._workers.items()
            for index in range(worker.count_usable_threads(now) - len(worker.tasks))
        ]
        return [address for _, address in sorted(slots)]

    def submit_task(self, address: str, task: Task) -> None:
        call = operator.call, self._workers[address].context, pickle.dumps(task)
        future = self._submit_call(TASK_PREFIX, *call, workers=address)
        self._watch_task(
            SubmittedTask(address, task.items, time.monotonic(), task.stop_timeout, future)
        )

    def refresh_workers(self) -> None:
        """Poll the scheduler for its workers, and probe those with late tasks."""
        if self._client.status != "running":
            raise ConnectionError("lost the connection to the Dask scheduler")
        now = time.monotonic()
        interval = max(_POLL_SECONDS, _POLL_SECONDS_PER_WORKER * len(self._workers))
        if self._poll is None and now >= self._poll_time + interval:
            self._poll_time = now
            self._poll = self._start_request(
                partial(fetch_workers, self._client), self._handle_poll
            )
        idle_addresses = set(self.list_idle_threads())
        for address, worker in self._workers.items():
            has_alternative = len(idle_addresses) > (address in idle_addresses)
            if self._needs_probe(worker, has_alternative, now):
                self._start_probe(address, has_alternative)

    def collect_tasks(self, timeout: float) -> Iterator[EndedTask]:
        """Handle the next event, if one occurs within `timeout`, and yield the tasks it ends."""
        if not self._ended_tasks:
            try:
                self._events.get(timeout=max(timeout, 0))()
            except queue.Empty:
                return
        while self._ended_tasks:
            yield self._ended_tasks.pop()

    def describe_wait(self) -> list[str]:
        """Return the reasons why no task is ending."""
        now, reasons = time.monotonic(), []
        if self._poll and (seconds := now - self._poll_time) > PROBE_INTERVAL_SECONDS:
            reasons.append(f"the Dask scheduler has not responded for {seconds:.0f} s")
        if tasks := self.list_tasks():
            task = min(tasks, key=lambda task: task.start_time)
            state = "has ended; its result is in transit" if task.future.done() else "is running"
            reasons.append(
                f"the oldest task ({format_point(task.items[0].point)}), sent to {task.address} "
                f"{now - task.start_time:.0f} s ago, {state}"
            )
        worker_reasons = {
            address: exclusion.reason for address, exclusion in self._exclusions.items()
        }
        for address, worker in self._workers.items():
            if worker.status != "running":
                worker_reasons[address] = _describe_status(worker.status)
            elif not worker.is_accepted:
                worker_reasons.setdefault(address, "it has not yet answered the version check")
            elif now < worker.retry_time:
                worker_reasons[address] = _describe_status(worker.status)
        first_addresses = {reason: address for address, reason in reversed(worker_reasons.items())}
        return reasons + [f"{address}: {reason}" for reason, address in first_addresses.items()]

    def halt_tasks(self) -> None:
        """Request that the running tasks checkpoint and return after their current step."""
        addresses = list({task.address for task in self.list_tasks()})
        broadcast = partial(
            self._client.run, halt_run, self._run_id, workers=addresses, on_error="ignore"
        )
        self._start_request(broadcast, lambda _: None)

    def close(self) -> None:
        for address in list(self._workers):
            self._remove_worker(address, "the run has ended")
        if self._shared_handshake:
            self._shared_handshake.release()
        del LOCAL_CONTEXTS[self._run_id]

    def _handle_poll(self, request: Future[Any]) -> None:
        self._poll, worker_info, now = None, _get_result(request), time.monotonic()
        if isinstance(worker_info, Exception):
            raise ConnectionError("lost the connection to the Dask scheduler")
        for address in self._workers.keys() - worker_info.keys():
            if any(task.items for task in self._workers[address].tasks.values()):
                self._notify(f"Lost the worker {address}; its work goes to the others")
            self._remove_worker(address, "the worker was lost")
        for address in self._exclusions.keys() - worker_info.keys():
            del self._exclusions[address]
        for address, info in worker_info.items():
            if worker := self._workers.get(address):
                worker.status = info["status"]
            elif address not in self._exclusions or now >= self._exclusions[address].retry_time:
                self._workers[address] = _WorkerState(info["nthreads"], info["status"])
                self._start_handshake(address)
        # Once a worker has been reached, a network fault may be temporary.
        may_recover = self._has_accepted and any(
            exclusion.retry_time < math.inf for exclusion in self._exclusions.values()
        )
        if self._workers or not worker_info or may_recover:
            self._candidate_time = now
        elif now > self._candidate_time + REJECTION_TIMEOUT_SECONDS:
            address, exclusion = next(iter(self._exclusions.items()))
            raise InputError(f"every worker was refused; {address}: {exclusion.reason}")

    def _start_handshake(self, address: str) -> None:
        call: tuple[Any, ...] = get_local_context, self._run_id  # large inputs are not copied
        if not _is_in_process(address):
            self._handshake = self._handshake or pickle_handshake(LOCAL_CONTEXTS[self._run_id])
            call = pickle.loads, self._handshake
            if self._uses_shared_handshake(address):
                # A task's result, not scattered data, so that the scheduler can recompute it.
                self._shared_handshake = self._shared_handshake or self._submit_call(
                    _SETUP_PREFIX, bytes, self._handshake
                )
                call = pickle.loads, self._shared_handshake
        future = self._submit_call(_SETUP_PREFIX, *call, workers=address)
        self._workers[address].context = future
        self._watch_task(SubmittedTask(address, (), time.monotonic(), 0.0, future))

    def _uses_shared_handshake(self, address: str) -> bool:
        return len(self._handshake) > _MAX_INLINE_BYTES and address not in self._inline_addresses

    def _watch_task(self, task: SubmittedTask) -> None:
        timeout = self._get_response_timeout(task.address)

        async def wait_for_result() -> Any:
            if task.items:  # Dask merges concurrent fetches: cancelling one would cancel them all
                return await asyncio.shield(_catch_error(task.future.result))
            if error := await task.future.exception():  # the context stays on its worker
                return error
            return await self._probe_worker(task.address, timeout)

        request = self._start_request(wait_for_result, partial(self._handle_result, task.address))
        self._workers[task.address].tasks[request] = task

    def _handle_result(self, address: str, request: Future[Any]) -> None:
        worker = self._workers.get(address)
        if not worker or request not in worker.tasks:  # already moved
            return
        items = worker.tasks[request].items
        result = _get_result(request)
        if isinstance(result, _NoResponseError):
            self._exclude_worker(address, str(result), RETRY_SECONDS)
        elif isinstance(result, Exception):
            reason = f"{type(result).__name__}: {result}"
            if not items and _MOVED_MODULE_ERROR in reason:
                reason = f"it has another spinsweep release than the driver's {get_local_version()}"
            if items:
                self._remove_worker(address, reason)  # the next poll repeats the handshake
            else:
                self._exclude_worker(address, reason, math.inf)
        else:
            del worker.tasks[request]
            if items:
                self._ended_tasks.append(EndedTask(items, result))
            else:
                worker.is_accepted = self._has_accepted = True
                self._exclusions.pop(address, None)

    def _needs_probe(self, worker: _WorkerState, has_alternative: bool, now: float) -> bool:
        if not worker.tasks or worker.probe or now < worker.probe_time + PROBE_INTERVAL_SECONDS:
            return False
        return (worker.is_accepted and worker.status != "running") or any(
            now - task.start_time - PROBE_INTERVAL_SECONDS
            > (0 if has_alternative or task.future.done() else task.max_seconds)
            for task in worker.tasks.values()
        )

    def _start_probe(self, address: str, has_alternative: bool) -> None:
        worker, now = self._workers[address], time.monotonic()
        late_time = now - PROBE_INTERVAL_SECONDS * 2**self._move_count
        movable = [
            request
            for request, task in worker.tasks.items()
            if worker.status != "running"
            or ((has_alternative or not task.items) and task.start_time < late_time)
        ]
        worker.probe = self._start_request(
            partial(self._probe_worker, address, self._get_response_timeout(address)),
            partial(self._handle_probe, address, movable),
        )

    def _get_response_timeout(self, address: str) -> float | None:
        if _is_in_process(address):  # a call that holds the GIL stops the driver too
            return None
        tasks = self._workers[address].tasks.values()
        failure_counts = [task.items[0].loss_count for task in tasks if task.items]
        if exclusion := self._exclusions.get(address):
            failure_counts.append(exclusion.failure_count)
        return float(RESPONSE_TIMEOUT_SECONDS * 2 ** min(max(failure_counts, default=0), 4))

    async def _probe_worker(self, address: str, timeout: float | None) -> set[str] | None:
        """Return the keys of the started tasks; None if the cluster does not permit the request."""
        try:
            return await asyncio.wait_for(fetch_started_keys(self._client, address), timeout)
        except OSError:  # includes TimeoutError
            raise _NoResponseError(
                "it does not respond to the scheduler; check the firewall and the network "
                "interface that it listens on (cluster.interface)"
            ) from None
        except Exception:
            return None

    def _handle_probe(self, address: str, movable: list[Future[Any]], probe: Future[Any]) -> None:
        worker = self._workers.get(address)
        if not worker or worker.probe is not probe:
            return
        worker.probe, worker.probe_time, started_keys = None, time.monotonic(), _get_result(probe)
        if isinstance(started_keys, _NoResponseError):
            self._exclude_worker(address, str(started_keys), RETRY_SECONDS)
            return
        unstarted = [
            request
            for request in movable
            if (task := worker.tasks.get(request))
            and isinstance(started_keys, set)
            and not (task.future.done() or task.future.key in started_keys)
        ]
        if unstarted and worker.is_accepted:
            reason = _describe_status(worker.status)
            self._notify(f"Moving work off the worker {address}: {reason}")
            if worker.status == "running":
                worker.retry_time = time.monotonic() + RETRY_SECONDS
                self._move_count += 1  # backoff: a large task may have been in transit
            for request in unstarted:
                self._cancel_task(worker, request, None)
        elif unstarted and self._uses_shared_handshake(address):  # its holder may be unreachable
            self._inline_addresses.add(address)
            self._remove_worker(address, "")

    def _exclude_worker(self, address: str, reason: str, seconds: float) -> None:
        previous = self._exclusions.get(address, _Exclusion("", 0.0, 0))
        if reason != previous.reason:
            self._notify(f"Refused the worker {address}: {reason}")
        retry_time = time.monotonic() + seconds
        self._exclusions[address] = _Exclusion(reason, retry_time, previous.failure_count + 1)
        self._remove_worker(address, reason)

    def _remove_worker(self, address: str, reason: str) -> None:
        worker = self._workers.pop(address)
        for request in list(worker.tasks):
            self._cancel_task(worker, request, reason)
        if worker.context:
            worker.context.release()

    def _cancel_task(self, worker: _WorkerState, request: Future[Any], reason: str | None) -> None:
        task = worker.tasks.pop(request)
        request.cancel()
        if task.items:
            task.future.release()
            self._ended_tasks.append(EndedTask(task.items, reason))

    def _submit_call(self, prefix: str, *call: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # saved spins are large
            return self._client.submit(*call, key=f"{prefix}-{uuid.uuid4().hex}", **options)

    def _start_request(
        self, create_awaitable: Callable[[], Awaitable[Any]], handler: Callable[[Future[Any]], None]
    ) -> Future[Any]:
        """Await in the client's event loop; `collect_tasks` then calls `handler(future)`."""
        request = asyncio.run_coroutine_threadsafe(
            _catch_error(create_awaitable), get_event_loop(self._client)
        )
        request.add_done_callback(lambda _: self._events.put(partial(handler, request)))
        return request


async def _catch_error(create_awaitable: Callable[[], Awaitable[Any]]) -> Any:
    try:
        return await create_awaitable()
    except Exception as error:
        return error


def _get_result(request: Future[Any]) -> Any:
    return (
        ConnectionError("Dask cancelled the request") if request.cancelled() else request.result()
    )


def _is_in_process(address: str) -> bool:
    return address.startswith("inproc://")


def _describe_status(status: str) -> str:
    """Explain why a worker with this Dask status starts no task."""
    return {
        "running": "its threads are busy with other tasks",
        "paused": "Dask has paused it, because its memory use is near its limit",
    }.get(status, f"its status is {status}")
