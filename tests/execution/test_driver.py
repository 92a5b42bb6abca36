import itertools
import threading

import pytest
from execution.support import RecordingObserver, Walks, run_grid
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.grid import ReplicaGroupId
from pipeline.execution import task as task_module
from pipeline.execution import work_queue
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.execution.task import WorkItem, run_task
from pipeline.execution.work_queue import WorkQueue, choose_task_seconds, list_missing_items
from pipeline.storage.record_store import Store


@pytest.fixture
def no_early_checkpoint(monkeypatch):
    """On a loaded machine, an item may overrun its estimate."""
    monkeypatch.setattr(task_module, "_OVERRUN_FACTOR", 100)


def get_final_positions(store):
    return {
        group_id: float(store.read_record(group_id).arrays["at"]) for group_id in store.locations
    }


def test_small_points_share_tasks_and_files(client, tmp_path):
    store, _ = run_grid(Walks().build_grid(range(3000)), tmp_path, client)
    assert len(store.locations) == 3000
    assert len(list(store.directory.iterdir())) < 150


def test_many_small_points_run_in_child_processes_with_the_same_result(
    client, tmp_path, monkeypatch
):
    grid = Walks().build_grid(range(50))
    in_threads, _ = run_grid(grid, tmp_path, client)
    monkeypatch.setattr(task_module, "_MIN_SUBPROCESS_POINTS", 50)
    monkeypatch.setattr(task_module, "limit_process_count", lambda count: count)
    monkeypatch.setattr(task_module, "run_task", None)  # only a child can still call it
    (tmp_path / "children").mkdir()
    in_children, failures = run_grid(grid, tmp_path / "children", client)
    assert (get_final_positions(in_children), failures) == (get_final_positions(in_threads), [])


def test_checkpoints_preserve_the_result_and_leave_one_file_per_point(
    client, tmp_path, monkeypatch
):
    grid = Walks(20, 0.01).build_grid(range(2))
    uninterrupted, _ = run_grid(grid, tmp_path, client)
    monkeypatch.setattr(work_queue, "MAX_CHECKPOINT_SECONDS", 0.03)
    (tmp_path / "checkpointed").mkdir()
    checkpointed, _ = run_grid(grid, tmp_path / "checkpointed", client)
    assert min(location.revision for location in checkpointed.locations.values()) > 3
    assert get_final_positions(checkpointed) == get_final_positions(uninterrupted)
    assert len(list(checkpointed.directory.iterdir())) <= 2


def test_a_point_that_raises_does_not_abort_the_others(client, tmp_path):
    store, failures = run_grid(Walks().build_grid([1, "raise", 2]), tmp_path, client)
    assert failures == [({"x": "raise"}, "ZeroDivisionError: requested failure")]
    assert len(store.locations) == 2


def test_progress_moves_during_one_long_point(client, tmp_path, no_early_checkpoint):
    observer = RecordingObserver()
    run_grid(Walks(30, 0.05).build_grid([1]), tmp_path, client, observer)
    fractions = [estimate.fraction for estimate in observer.estimates]
    assert len({fraction for fraction in fractions if 0 < fraction < 1}) >= 3
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def interrupt_once_running(estimate):
    if estimate.completed_work > 0.3:
        raise KeyboardInterrupt


def test_an_interrupt_checkpoints_the_running_tasks(client, tmp_path):
    grid = Walks(10_000, 0.01).build_grid(range(2))
    with pytest.raises(KeyboardInterrupt):
        run_grid(grid, tmp_path, client, RecordingObserver(interrupt_once_running))
    steps = [location.progress["steps"] for location in Store(tmp_path).locations.values()]
    assert len(steps) == 2
    assert 0 < min(steps) <= max(steps) < 10_000


def test_stopping_one_local_cluster_does_not_halt_anothers_tasks(
    client, tmp_path, no_early_checkpoint
):
    other = threading.Thread(
        target=run_grid, args=(Walks(60, 0.03).build_grid([1]), tmp_path, client)
    )
    other.start()
    (tmp_path / "stopped").mkdir()
    with (
        pytest.raises(KeyboardInterrupt),
        LocalClusterSettings(name="local", workers=1).open_client() as stopped_client,
    ):
        run_grid(
            Walks(10_000, 0.01).build_grid([1]),
            tmp_path / "stopped",
            stopped_client,
            RecordingObserver(interrupt_once_running),
        )
    other.join()
    [location] = Store(tmp_path).locations.values()
    assert (location.revision, location.progress) == (0, {"steps": 60})


def test_task_duration_grows_with_the_thread_count_but_stays_under_a_minute():
    assert choose_task_seconds(2) < choose_task_seconds(500) <= choose_task_seconds(100_000) < 60


@given(st.lists(st.floats(1e-4, 100), min_size=1, max_size=200), st.integers(1, 1000))
def test_every_item_is_dispatched_once_and_only_a_single_item_exceeds_a_task(lengths, thread_count):
    items = [
        WorkItem({}, ReplicaGroupId(str(i), 0), 0, seconds) for i, seconds in enumerate(lengths)
    ]
    queue = WorkQueue(items, type("Empty", (), {"locations": {}}))
    tasks = [task.items for task in iter(lambda: queue.pop_task(thread_count), None)]
    assert list(itertools.chain(*tasks)) == items
    assert all(
        len(items) == 1
        or sum(item.estimated_seconds for item in items) <= choose_task_seconds(thread_count)
        for items in tasks
    )


def test_a_point_that_kills_its_workers_fails_and_the_others_finish(tmp_path):
    grid, store = Walks().build_grid([1, "crash", 2, 3]), Store(tmp_path)
    queue = WorkQueue(list_missing_items(grid, store), store)
    while task := queue.pop_task(1):
        if any(item.point["x"] == "crash" for item in task.items):
            queue.handle_lost_task(task.items, "the worker was lost")
        else:
            outcome = run_task(grid, task, lambda: False)
            queue.complete_task(task.items, outcome)
    assert [point for point, _ in queue.failures] == [{"x": "crash"}]
    assert (len(store.locations), queue.unfinished_count) == (3, 0)
