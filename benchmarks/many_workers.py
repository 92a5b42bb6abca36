"""The number of workers that one driver can keep busy.

500 real Dask workers of one thread run in a second process, and reach the driver's scheduler over
TLS on loopback, as batch jobs do. They sleep instead of sampling, and each task returns an
incompressible checkpoint of 256 kB, which the driver syncs to disk and sends with the next task.

The checkpoint interval is reduced from 45 s to 10 s, so that the driver has the task rate of 2,250
workers. The first figure is the fraction of their time that the workers spent in tasks. The last
divides the full interval by the driver's CPU time per task, including the scheduler and the
heartbeats. It excludes the latency of a real network and disk.
"""

import asyncio
import logging
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import dask
import numpy as np
from distributed import Security

from benchmarks.harness import BenchmarkRow
from pipeline.core.grid import ParameterGrid, Point, compute_point_key
from pipeline.core.records import Experiment, Progress, Record
from pipeline.execution import work_queue
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.dask_internals import LOOPBACK, PrivateWorker
from pipeline.execution.driver import Observer, run_items
from pipeline.execution.local_scheduler import raise_open_file_limit, start_scheduler
from pipeline.storage.record_store import Store

_WORKER_COUNT, _CHECKPOINT_COUNT, _INTERVAL_SECONDS, _RECORD_BYTES = 500, 3, 10.0, 2**18
# The workers share one process and one core, which their own monitors would fill.
_MINIMAL_CONFIG = {
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class _SleepExperiment(Experiment):
    group_count = 1

    def __init__(self, point: Point) -> None:
        self._point = point

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        return _INTERVAL_SECONDS * (
            _CHECKPOINT_COUNT - (len(progress["starts"]) if progress else 0)
        )

    def run(
        self, seed: np.random.SeedSequence, saved: Record | None, interrupted: Callable[[], bool]
    ) -> Record:
        starts = [*(saved.progress["starts"] if saved else ()), time.time()]
        time.sleep(_INTERVAL_SECONDS)
        state = np.random.default_rng(seed).integers(256, size=_RECORD_BYTES, dtype=np.uint8)
        return Record({"starts": starts}, {"state": state})


def _run_workers(address: str, security: Security, directory: str) -> None:
    async def serve_workers() -> None:
        options = {"host": LOOPBACK, "nthreads": 1, "memory_limit": 0, "security": security}
        workers = []
        for index in range(_WORKER_COUNT):
            workers.append(
                await PrivateWorker(address, local_directory=f"{directory}/{index}", **options)
            )
            for name, callback in workers[-1].periodic_callbacks.items():
                if name != "heartbeat":
                    callback.stop()
        await asyncio.gather(*(worker.finished() for worker in workers))

    raise_open_file_limit()
    logging.disable(logging.ERROR)  # every worker would keep a copy of every other's lines
    with dask.config.set(_MINIMAL_CONFIG):
        asyncio.run(serve_workers())


@contextmanager
def _open_connection(directory: str) -> Iterator[ClusterConnection]:
    security, spawn = Security.temporary(), multiprocessing.get_context("spawn")
    with start_scheduler(False, 0, security, protocol="tls", host=LOOPBACK) as (scheduler, client):
        workers = spawn.Process(
            target=_run_workers, args=(scheduler.address, security, directory), daemon=True
        )
        workers.start()
        client.wait_for_workers(_WORKER_COUNT, timeout=600)
        yield ClusterConnection(client, may_adapt=False)
    workers.join()


def rows() -> Iterator[BenchmarkRow]:
    grid = ParameterGrid(
        {"x": tuple(range(_WORKER_COUNT))}, (), _SleepExperiment, compute_point_key
    )
    with tempfile.TemporaryDirectory() as directory, _open_connection(directory) as connection:
        store, start_time = Store(Path(directory)), time.process_time()
        with mock.patch.object(work_queue, "MAX_CHECKPOINT_SECONDS", _INTERVAL_SECONDS):
            run_items(
                grid, work_queue.list_missing_items(grid, store), store, connection, Observer()
            )
        task_cpu_seconds = (time.process_time() - start_time) / (_WORKER_COUNT * _CHECKPOINT_COUNT)
    starts = np.array([location.progress["starts"] for location in store.locations.values()])
    yield BenchmarkRow(
        "500 workers: time in tasks", "%", 100 * _INTERVAL_SECONDS / np.diff(starts).mean()
    )
    yield BenchmarkRow("Driver's CPU time a task", "ms", 1e3 * task_cpu_seconds)
    yield BenchmarkRow(
        "Workers that one driver can feed",
        "workers",
        work_queue.MAX_CHECKPOINT_SECONDS / task_cpu_seconds,
        target="≥ 500",
    )
