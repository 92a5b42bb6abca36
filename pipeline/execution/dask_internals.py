"""Every use of Dask's private API. tests/execution/test_dask_internals.py fails if one changes."""

import asyncio
import os
import secrets
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import dask
from distributed import Client, Scheduler, Worker, get_worker
from distributed.comm.inproc import global_manager
from distributed.utils import LoopRunner, get_ip_interface, silence_logging_cmgr, sync
from tornado.routing import PathMatches, Rule, RuleRouter

__all__ = ["LoopRunner", "get_ip_interface", "silence_logging_cmgr", "sync"]

LOOPBACK = "127.0.0.1"
_HEARTBEAT_SECONDS = 15
_STARTED_STATES = ("executing", "long-running", "memory", "error")


class PrivateScheduler(Scheduler):
    """A scheduler whose optional dashboard is served on loopback, under a secret path."""

    def __init__(self, dashboard: bool, **options: Any) -> None:
        self.secret_path = f"/{secrets.token_hex(16)}" if dashboard else ""
        with dask.config.set({} if dashboard else {"distributed.scheduler.http.routes": []}):
            super().__init__(dashboard=dashboard, http_prefix=self.secret_path or "/", **options)

    def start_http_server(self, routes: Any, *_: Any, **__: Any) -> None:
        if self.secret_path:
            super().start_http_server(routes, f"{LOOPBACK}:0")
            secret_rule = Rule(PathMatches(f"{self.secret_path}/.*"), self.http_application)
            self.http_server.request_callback = RuleRouter([secret_rule])

    def list_worker_names(self) -> set[Any]:
        """Safe to call from another thread."""
        return set(self.aliases.copy())


class PrivateWorker(Worker):
    """A worker that has no web server and ignores `distributed.worker.lifetime`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["lifetime"] = 0
        super().__init__(*arguments, **options)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass

    async def heartbeat(self) -> None:
        """Dask's own rate would take a tenth of the driver's time at 500 workers."""
        await super().heartbeat()
        self.periodic_callbacks["heartbeat"].callback_time = 1000 * _HEARTBEAT_SECONDS


class JobWorker(PrivateWorker):
    """The worker of a batch job: it owns its process, and has no state to save.

    Dask's graceful close can deadlock if a signal coincides with the scheduler's shutdown.
    """

    async def close(self, *_: Any, reason: str = "", **__: Any) -> NoReturn:
        print(
            f"spinsweep worker ends: {reason} {sys.exception() or ''}", file=sys.stderr, flush=True
        )
        os._exit(0)


def set_inproc_host() -> None:
    """Without a host for in-process addresses, Dask looks up the route to an outside address."""
    global_manager._ip = global_manager._ip or LOOPBACK


def get_event_loop(client: Client) -> asyncio.AbstractEventLoop:
    """Return the loop in which the client's methods are asynchronous."""
    tornado_loop: Any = client.loop
    loop: asyncio.AbstractEventLoop = tornado_loop.asyncio_loop
    return loop


async def fetch_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Fetch worker info by address; `scheduler_info` blocks, and is stale after an error."""
    scheduler: Any = client.scheduler
    return dict((await scheduler.identity(n_workers=-1))["workers"])


def has_dashboard_plots(client: Client) -> bool:
    """A lambda is pickled by value, so the scheduler need not import this package."""
    try:
        return bool(
            client.run_on_scheduler(
                lambda dask_scheduler: bool(dask_scheduler.http_application.applications)
            )
        )
    except ValueError:  # the scheduler's `blocked-handlers` forbids the call
        return False


async def fetch_started_keys(client: Client, address: str) -> set[str]:
    """Ask one worker which tasks it runs or has run, over the connection that results take."""

    def list_started_keys(dask_worker: Any, states: tuple[str, ...]) -> list[str]:
        return [key for key, task in dask_worker.state.tasks.items() if task.state in states]

    replies = await client.run(list_started_keys, states=_STARTED_STATES, workers=[address])
    return set(replies[address])


def get_worker_thread_count() -> int:
    """Inside a task, return the thread count of its worker."""
    return int(get_worker().state.nthreads)


def make_cancellation_check() -> Callable[[], bool]:
    """Inside a task, return a function that tells whether Dask has cancelled that task."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"
