"""Small studies, and a toy experiment that tests the driver without any physics."""

import threading
import time
from dataclasses import dataclass

import numpy as np
import psutil
import xarray as xr

from pipeline.api.running import plan_run
from pipeline.core.grid import ParameterGrid, compute_point_key
from pipeline.core.records import Experiment, Record
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.driver import Observer, run_items
from pipeline.execution.work_queue import list_missing_items
from pipeline.storage.record_store import Store

LOOPBACK_ONLY = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"
ON_LOOPBACK = {"cluster.host": "127.0.0.1", "cluster.workers": 2}
SMALL = {"grid.L": [4, 8], "grid.field": 0, "grid.temperature": [2.0, 2.5], "sweeps": 500}
FREQUENT_CHECKPOINTS = """
from pipeline.execution import work_queue
work_queue.MAX_CHECKPOINT_SECONDS = 0.02"""


def format_overrides(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def load_cluster(settings):
    """Return the cluster that `settings` describe, listening on loopback. Nothing is written."""
    planned = plan_run("phase_diagram", SMALL | ON_LOOPBACK | settings, "unused", None, None)
    return planned.samples.study.cluster


def list_batches(directory):
    return sorted(directory.glob("samples/batches/*.zarr.zip"))


def load_summary(directory):
    return xr.open_zarr(directory / "summary.zarr", chunks=None).load()


def to_bytes(summary):
    return {
        name: variable.values.tobytes() if variable.dtype.kind in "fb" else variable.values.tolist()
        for name, variable in summary.variables.items()
    }


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x80
    path.write_bytes(content)


def list_listening_ports(pid):
    connections = psutil.Process(pid).net_connections("inet")
    return {
        connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN
    }


@dataclass(frozen=True)
class Walk(Experiment):
    """A random walk of `steps` steps. At x = "raise" it raises."""

    x: object
    steps: int
    step_seconds: float
    group_count = 1

    def estimate_remaining_seconds(self, progress):
        return (self.steps - (progress["steps"] if progress else 0)) * max(self.step_seconds, 1e-6)

    def run(self, seed, saved, interrupted):
        if self.x == "raise":
            raise ZeroDivisionError("requested failure")
        moves = np.random.default_rng(seed).normal(size=self.steps)
        step_count, position = (saved.progress["steps"], saved.arrays["at"]) if saved else (0, 0.0)
        while True:
            time.sleep(self.step_seconds)
            step_count, position = step_count + 1, position + moves[step_count]
            if step_count == self.steps or interrupted():
                return Record({"steps": step_count}, {"at": np.array(position)})


@dataclass(frozen=True)
class Walks:
    steps: int = 10
    step_seconds: float = 0.0

    def __call__(self, point):
        return Walk(point["x"], self.steps, self.step_seconds)

    def build_grid(self, values):
        return ParameterGrid({"x": tuple(values)}, (), self, compute_point_key)


class RecordingObserver(Observer):
    def __init__(self, on_progress=lambda estimate: None):
        self.messages, self.estimates, self.on_progress = [], [], on_progress

    def report_message(self, text):
        self.messages.append(text)

    def report_progress(self, estimate):
        self.estimates.append(estimate)
        self.on_progress(estimate)


def read_line_until(process, text):
    """Read stdout up to a line that contains `text`; kill the process after a timeout."""
    timer = threading.Timer(120, process.kill)
    timer.start()
    try:
        assert any(text in line for line in iter(process.stdout.readline, "")), (
            process.stderr.read()
        )
    finally:
        timer.cancel()


def run_grid(grid, directory, client, observer=None):
    """Run the grid, and return the store and the failures."""
    store = Store(directory)
    items = list_missing_items(grid, store)
    return store, run_items(
        grid, items, store, ClusterConnection(client), observer or RecordingObserver()
    )
