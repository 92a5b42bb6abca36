"""A scheduler, and optionally a worker, in the driver's process."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, Security

from pipeline.execution.dask_internals import (
    LoopRunner,
    PrivateScheduler,
    PrivateWorker,
    set_inproc_host,
    silence_logging_cmgr,
    sync,
)

_CONFIG_OVERRIDES = {
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,  # every task is pinned
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Settings for the user's other clusters must not stop or redirect this one.
    "distributed.scheduler.blocked-handlers": [],
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.worker-ttl": "5 minutes",
}


def raise_open_file_limit() -> None:
    """Raise the soft limit, usually 1024, since each worker needs three descriptors."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


@contextmanager
def start_scheduler(
    dashboard: bool, thread_count: int = 0, security: Security | None = None, **listen_options: Any
) -> Iterator[tuple[PrivateScheduler, Client]]:
    """Start a scheduler, with a worker if `thread_count` > 0; only `security` opens a port."""
    if security:
        raise_open_file_limit()
    else:
        set_inproc_host()
        # The worker must not time out while the machine is suspended.
        listen_options = {"protocol": "inproc", "worker_ttl": "3650 days"}

    async def start_server(server_class: Any, *arguments: Any, **options: Any) -> Any:
        return await server_class(*arguments, **options)

    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        logger = logging.getLogger("distributed")  # it also reaches the root logger's handlers
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        runner = LoopRunner()
        runner.start()
        stack.callback(runner.stop)
        loop = runner.loop
        with dask.config.set(_CONFIG_OVERRIDES):
            scheduler = sync(
                loop,
                start_server,
                PrivateScheduler,
                dashboard,
                security=security,
                port=0,
                **listen_options,
            )
            stack.callback(sync, loop, scheduler.close)
            if thread_count:
                options: Any = {"nthreads": thread_count, "memory_limit": 0, "protocol": "inproc"}
                worker = sync(loop, start_server, PrivateWorker, scheduler.address, **options)
                # A thread that is compiling cannot be stopped, and is not waited for.
                stack.callback(sync, loop, worker.close, executor_wait=False)
            client = Client(scheduler.address, loop=loop, security=security, set_as_default=False)
            stack.callback(client.close)
        yield scheduler, client
