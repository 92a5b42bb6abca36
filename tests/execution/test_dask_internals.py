"""Dask's private API does what dask_internals.py expects, and no other module uses it."""

import asyncio
import os
import re
import threading
from pathlib import Path

import pytest
from distributed import Scheduler, Worker
from execution.support import list_listening_ports, wait_until

import pipeline
from pipeline.execution import dask_internals
from pipeline.execution.local_scheduler import start_scheduler

started, cancelled = threading.Event(), threading.Event()


def wait_for_cancellation():
    is_cancelled = dask_internals.make_cancellation_check()
    assert not is_cancelled()
    started.set()
    wait_until(is_cancelled)
    cancelled.set()


@pytest.mark.parametrize(
    ("base", "name"),
    [
        (Scheduler, "start_http_server"),
        (Worker, "start_http_server"),
        (Worker, "heartbeat"),
        (Worker, "close"),
    ],
)
def test_the_overridden_methods_exist(base, name):
    assert callable(getattr(base, name))


def test_worker_status_task_states_and_cancellation_are_visible():
    ports_before = list_listening_ports(os.getpid())
    with start_scheduler(dashboard=False, thread_count=1) as (scheduler, client):

        def call(coroutine):
            loop = dask_internals.get_event_loop(client)
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

        [(address, info)] = call(dask_internals.fetch_workers(client)).items()
        assert address.startswith("inproc://127.0.0.1/")
        assert (info["status"], info["nthreads"]) == ("running", 1)
        assert scheduler.list_worker_names() == {info["name"]}
        assert list_listening_ports(os.getpid()) == ports_before

        finished = client.submit(abs, -1)
        assert finished.result() == 1
        running = client.submit(wait_for_cancellation)
        assert started.wait(60)
        queued = client.submit(abs, -2)
        wait_until(lambda: queued.key in client.processing()[address])
        started_keys = call(dask_internals.fetch_started_keys(client, address))
        assert started_keys == {finished.key, running.key}
        running.release()
        assert cancelled.wait(60)

        async def get_heartbeat_milliseconds(dask_worker):
            await dask_worker.heartbeat()
            return dask_worker.periodic_callbacks["heartbeat"].callback_time

        assert client.run(get_heartbeat_milliseconds) == {address: 15_000}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (
            r"from distributed\.|dask_(worker|scheduler)\.|get_worker\(",
            "execution/dask_internals.py",
        ),
        (r"from numba\.(?!extending |core import event$)|\b_nrt\b", "simd/numba_internals.py"),
    ],
)
def test_each_private_api_is_used_in_one_module(pattern, expected):
    root = Path(pipeline.__file__).parent
    paths = [
        path.relative_to(root).as_posix()
        for path in root.rglob("*.py")
        if re.search(pattern, path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert paths == [expected]
