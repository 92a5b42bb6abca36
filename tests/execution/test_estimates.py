"""The estimate of the remaining time, on a simulated clock."""

import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.grid import ParameterGrid, compute_point_key
from pipeline.core.records import Experiment, Record
from pipeline.execution import task as task_module
from pipeline.execution.task import run_task
from pipeline.execution.work_queue import WorkQueue, estimate_time_bounds, list_missing_items
from pipeline.simd.compile_timer import get_compile_seconds

STEP_SECONDS = 0.05


@dataclass
class FixedPlan(Experiment):
    """Takes `step_count` steps, each `runtime_ratio` times as long as it estimates."""

    clock: SimpleNamespace
    step_count: int
    runtime_ratio: float
    group_count = 1

    def estimate_remaining_seconds(self, progress):
        return (self.step_count - (progress["steps"] if progress else 0)) * STEP_SECONDS

    def run(self, seed, saved, interrupted):
        steps = saved.progress["steps"] if saved else 0
        self.clock.now += self.clock.pending_compile_seconds
        self.clock.compile_seconds += self.clock.pending_compile_seconds
        self.clock.pending_compile_seconds = 0
        while steps < self.step_count:
            steps += 1
            self.clock.now += STEP_SECONDS * self.runtime_ratio
            if interrupted():
                break
        return Record({"steps": steps}, {})


class RevisedPlan(FixedPlan):
    """Guesses two steps until it has data."""

    max_seconds = 1000.0

    def estimate_remaining_seconds(self, progress):
        return super().estimate_remaining_seconds(progress) if progress else 2 * STEP_SECONDS

    def estimate_spent_seconds(self, progress):
        return progress["steps"] * STEP_SECONDS if progress else 0.0


class MemoryStore:
    def __init__(self):
        self.locations, self.records = {}, {}

    def get_progress(self, group_id):
        return None

    def read_record(self, group_id):
        return self.records[group_id]

    def add_batch(self, entries):
        for entry in entries:
            self.locations[entry.group_id], self.records[entry.group_id] = (
                entry,
                Record(entry.progress, {}),
            )


def simulate_run(experiment_class, step_counts, runtime_ratio, compile_seconds=0.0):
    """Return the items, the store, and (time, predicted time left) after each task."""
    clock = SimpleNamespace(now=0.0, compile_seconds=0.0, pending_compile_seconds=compile_seconds)
    grid = ParameterGrid(
        {"x": tuple(range(len(step_counts)))},
        (),
        lambda point: experiment_class(clock, step_counts[point["x"]], runtime_ratio),
        compute_point_key,
    )
    store, history = MemoryStore(), []
    items = list_missing_items(grid, store)
    queue = WorkQueue(items, store)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
        patch.setattr(task_module, "get_compile_seconds", lambda: clock.compile_seconds)
        patch.setattr(task_module, "pack_batch", lambda entries, records: entries)
        while task := queue.pop_task(1):
            queue.complete_task(task.items, run_task(grid, task, lambda: False))
            history.append((clock.now, queue.predict_waiting_seconds()))
    assert (queue.unfinished_count, queue.failures, history[-1][1]) == (0, [], 0)
    return items, store, np.array(history)


def compute_ratios(history):
    times, predictions = history[:-1].T
    return predictions / (history[-1, 0] - times)


@pytest.mark.parametrize("experiment_class", [FixedPlan, RevisedPlan])
@pytest.mark.parametrize("runtime_ratio", [0.2, 1, 8])
def test_the_estimate_holds_from_the_first_task_despite_compilation(
    experiment_class, runtime_ratio
):
    _, _, history = simulate_run(experiment_class, [600] * 10, runtime_ratio, compile_seconds=20)
    assert history[0, 0] <= 20 + 10.5
    assert compute_ratios(history) == pytest.approx(1, abs=0.5)


def test_one_slow_point_among_many_is_found_early():
    _, _, history = simulate_run(RevisedPlan, [200] * 9 + [20_000], runtime_ratio=1)
    is_late = history[:-1, 0] > 0.02 * history[-1, 0]
    assert compute_ratios(history)[is_late] == pytest.approx(1, abs=0.01)
    assert compute_ratios(history)[0] < 1 / 3  # the first points alone could not tell


def test_a_short_item_that_meets_its_estimate_has_no_checkpoint():
    _, store, _ = simulate_run(FixedPlan, [10, 60, 150], runtime_ratio=1.2)
    assert [entry.revision for entry in store.locations.values()] == [0, 0, 0]


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=6), st.floats(0.4, 2.5))
def test_the_range_holds_the_run_time_and_checkpoints_stay_few(step_counts, runtime_ratio):
    for experiment_class in FixedPlan, RevisedPlan:
        items, store, history = simulate_run(experiment_class, step_counts, runtime_ratio)
        low, high, capped = estimate_time_bounds(items, 1)
        assert low <= high <= capped
        assert history[-1, 0] <= (capped if experiment_class is RevisedPlan else high)
        assert low <= history[-1, 0] or experiment_class is RevisedPlan
        for entry in store.locations.values():
            assert entry.revision <= 3 + entry.progress["steps"] * STEP_SECONDS * runtime_ratio / 45


def test_compilation_is_timed_in_the_thread_that_does_it():
    kernel, before = numba.njit(lambda x: x + 1), get_compile_seconds()
    thread = threading.Thread(target=kernel, args=(1,))
    thread.start()
    thread.join()
    kernel(1)
    assert get_compile_seconds() == before
    kernel(1.0)
    assert get_compile_seconds() > before
