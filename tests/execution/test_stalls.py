"""Workers that cannot do their work, on a real Dask cluster on loopback."""

import os
import signal
import socket
import time

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from execution.support import RecordingObserver, Walks, run_grid, wait_until

import pipeline
from pipeline.execution import driver as driver_module
from pipeline.execution import worker_pool
from pipeline.execution.clusters import LocalClusterSettings

PRELOAD = "--preload", "import pipeline.execution.task, execution.support"


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(worker_pool, "PROBE_INTERVAL_SECONDS", 0.3)
    monkeypatch.setattr(worker_pool, "RESPONSE_TIMEOUT_SECONDS", 2.0)
    monkeypatch.setattr(driver_module, "WORKER_WAIT_SECONDS", 0.2)


@pytest.fixture
def remote_client(scheduler):
    with Client(scheduler, set_as_default=False) as client:
        yield client


class TimedObserver(RecordingObserver):
    """Calls `action` once, when `is_due(observer)` first holds, and fails a run that hangs."""

    def __init__(self, is_due=lambda _: False, action=None):
        super().__init__()
        self._is_due, self._action, self._deadline = is_due, action, time.monotonic() + 120

    def report_progress(self, estimate):
        super().report_progress(estimate)
        assert time.monotonic() < self._deadline, self.messages
        if self._action and self._is_due(self):
            action, self._action = self._action, None
            action()

    def has_message(self, text):
        return any(text in message for message in self.messages)


def has_two_threads(observer):
    return observer.estimates[-1].thread_count == 2


def set_pause_fraction(client, address, fraction):
    """Dask's memory monitor then pauses or resumes the worker."""

    def set_fraction(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    client.run(set_fraction, workers=[address])


def start_workers(client, worker, count):
    processes = [worker(*PRELOAD, "--memory-limit=4GiB") for _ in range(count)]
    client.wait_for_workers(count, timeout=120)
    addresses = {pid: address for address, pid in client.run(os.getpid).items()}
    return {addresses[process.pid]: process for process in processes}


def run_six_points(client, directory):
    observer = TimedObserver()
    store, failures = run_grid(Walks(10, 0.05).build_grid(range(6)), directory, client, observer)
    assert (len(store.locations), failures) == (6, [])
    return observer


def test_the_task_of_a_paused_worker_moves_to_the_other(
    remote_client, worker, tmp_path, monkeypatch
):
    paused, _ = start_workers(remote_client, worker, 2)
    submit_task = worker_pool.WorkerPool.submit_task

    def pause_then_submit(self, address, task):
        if address == paused:
            set_pause_fraction(remote_client, paused, 1e-6)
            wait_until(
                lambda: remote_client.scheduler_info()["workers"][paused]["status"] == "paused"
            )
        submit_task(self, address, task)

    monkeypatch.setattr(worker_pool.WorkerPool, "submit_task", pause_then_submit)
    observer = run_six_points(remote_client, tmp_path)
    assert observer.has_message(f"Moving work off the worker {paused}")


def test_a_run_whose_only_worker_is_paused_reports_it_and_continues_when_it_resumes(
    remote_client, worker, tmp_path
):
    [address] = start_workers(remote_client, worker, 1)
    set_pause_fraction(remote_client, address, 1e-6)
    wait_until(lambda: remote_client.scheduler_info()["workers"][address]["status"] == "paused")
    observer = TimedObserver(
        lambda observer: observer.has_message(
            f"Waiting for workers: {address}: Dask has paused it"
        ),
        lambda: set_pause_fraction(remote_client, address, 0.8),
    )
    store, _ = run_grid(Walks().build_grid(range(3)), tmp_path, remote_client, observer)
    assert len(store.locations) == 3


def test_a_task_behind_another_clients_task_moves_to_an_idle_worker(
    remote_client, worker, tmp_path, monkeypatch
):
    busy, _ = start_workers(remote_client, worker, 2)
    submit_task, other_futures = worker_pool.WorkerPool.submit_task, []

    def occupy_then_submit(self, address, task):
        if address == busy and not other_futures:
            other_futures.append(remote_client.submit(time.sleep, 600, workers=busy))
            wait_until(lambda: other_futures[0].key in remote_client.processing()[busy])
        submit_task(self, address, task)

    monkeypatch.setattr(worker_pool.WorkerPool, "submit_task", occupy_then_submit)
    observer = run_six_points(remote_client, tmp_path)
    assert observer.has_message(f"Moving work off the worker {busy}: its threads are busy")


@pytest.mark.parametrize("inline_bytes", [2**20, 0])
def test_an_unreachable_worker_is_named_and_gets_no_work(
    remote_client, spawn, scheduler, worker, tmp_path, monkeypatch, inline_bytes
):
    monkeypatch.setattr(worker_pool, "_MAX_INLINE_BYTES", inline_bytes)
    grid = Walks().build_grid(range(5))
    with socket.socket() as closed_port, socket.socket() as listening_port:
        closed_port.bind(("127.0.0.1", 0))
        listening_port.bind(("127.0.0.1", 0))
        contact, listen = (
            f"tcp://127.0.0.1:{port.getsockname()[1]}" for port in (closed_port, listening_port)
        )
        listening_port.close()
        options = "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0", *PRELOAD
        addresses = f"--listen-address={listen}", f"--contact-address={contact}"
        spawn("-m", "dask", "worker", scheduler, *options, *addresses)
        remote_client.wait_for_workers(1, timeout=120)
        if inline_bytes:
            with monkeypatch.context() as patch:
                patch.setattr(worker_pool, "REJECTION_TIMEOUT_SECONDS", 0)
                with pytest.raises(pipeline.InputError, match=f"{contact}: it does not respond"):
                    run_grid(grid, tmp_path, remote_client, TimedObserver())
        monkeypatch.setattr(worker_pool, "REJECTION_TIMEOUT_SECONDS", 120)
        observer = TimedObserver(
            lambda observer: observer.has_message(f"Refused the worker {contact}"), worker
        )
        store, failures = run_grid(grid, tmp_path, remote_client, observer)
    assert (len(store.locations), failures) == (5, [])


def test_the_task_of_a_frozen_worker_moves_to_the_other(remote_client, worker, tmp_path):
    (address, process), _ = start_workers(remote_client, worker, 2).items()
    observer = TimedObserver(has_two_threads, lambda: process.send_signal(signal.SIGSTOP))
    store, failures = run_grid(
        Walks(10, 0.05).build_grid(range(8)), tmp_path, remote_client, observer
    )
    assert (len(store.locations), failures) == (8, [])
    assert observer.has_message(f"Refused the worker {address}: it does not respond")


def test_a_frozen_scheduler_is_reported(remote_client, tmp_path):
    process = psutil.Process(remote_client.run_on_scheduler(os.getpid))

    def interrupt():
        process.resume()
        raise KeyboardInterrupt

    process.suspend()
    observer = TimedObserver(
        lambda observer: observer.has_message("scheduler has not responded"), interrupt
    )
    with pytest.raises(KeyboardInterrupt):
        run_grid(Walks().build_grid([1]), tmp_path, remote_client, observer)


def test_a_task_that_does_not_end_is_reported_with_its_point(client, tmp_path, monkeypatch):
    monkeypatch.setattr(driver_module, "STALL_SECONDS", 0.4)
    observer = TimedObserver()
    run_grid(Walks(1, 2.0).build_grid([7]), tmp_path, client, observer)
    assert observer.has_message("the oldest task (x=7), sent to inproc://")


def test_the_users_dask_config_does_not_end_the_local_cluster(tmp_path):
    settings = {
        "distributed.worker.lifetime.duration": "200ms",
        "distributed.scheduler.idle-timeout": "100ms",
        "distributed.scheduler.no-workers-timeout": "100ms",
        "distributed.scheduler.blocked-handlers": ["identity"],
    }
    with (
        dask.config.set(settings),
        LocalClusterSettings(name="local", workers=1).open_client() as client,
    ):
        time.sleep(0.6)
        store, failures = run_grid(
            Walks(10, 0.05).build_grid([1]), tmp_path, client, TimedObserver()
        )
    assert (len(store.locations), failures) == (1, [])


def test_an_adaptive_cluster_scales_up_for_a_run_and_down_after_it(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=3, interval="100ms")
        observer = TimedObserver()
        store, failures = run_grid(Walks(4, 0.1).build_grid(range(40)), tmp_path, client, observer)
        assert (len(store.locations), failures) == (40, [])
        assert max(estimate.thread_count for estimate in observer.estimates) >= 2
        wait_until(lambda: not cluster.scheduler.workers and not cluster.scheduler.tasks)
