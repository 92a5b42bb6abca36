"""The queue of unfinished work items, and its division into tasks."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence

from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, Point, ReplicaGroupId
from pipeline.core.records import Record
from pipeline.execution.task import Task, TaskOutcome, WorkItem
from pipeline.storage.record_store import Store

MAX_GROUPS = 4_000_000
#: The maximum duration of a task, which bounds the work lost when a worker is killed.
MAX_CHECKPOINT_SECONDS = 45.0
_MIN_TASK_SECONDS, _DEFAULT_TASK_SECONDS = 0.1, 2.0
#: Task duration grows with the thread count, to keep the driver near this task rate.
_TASKS_PER_SECOND = 20
_MAX_TASK_ITEMS = 512  # items that a task does not start are transferred twice
_MAX_TASK_BYTES, _MAX_BYTES_IN_FLIGHT = 2**25, 2**32
#: At this `loss_count` an item runs alone; at twice this count it is reported as failed.
_QUARANTINE_THRESHOLD = 2
#: The factor by which a machine may be faster or slower than the estimates assume.
_SPEED_FACTOR = 3.0
#: Adaptive runs seldom exceed their estimate by more than this factor.
_ADAPTIVE_FACTOR = 30.0
_MIN_MEASURED_SECONDS = 3.0  # of returned tasks, before an estimate is worth showing
_MAX_COMPILE_SECONDS = 20.0  # with an empty kernel cache


def list_missing_items(grid: ParameterGrid, store: Store) -> list[WorkItem]:
    """List the unfinished items, longest first; similar lengths keep their grid order."""
    items, group_count = [], 0
    for point in grid.iterate_points():
        experiment, key = grid.build_experiment(point), grid.compute_key(point)
        group_count += experiment.group_count
        if group_count > MAX_GROUPS:
            raise InputError(f"chains: a study may have {MAX_GROUPS:,} groups of chains in all")
        max_seconds = experiment.max_seconds
        for group in range(experiment.group_count):
            group_id = ReplicaGroupId(key, group)
            if seconds := experiment.estimate_remaining_seconds(store.get_progress(group_id)):
                location = store.locations.get(group_id)
                revision = location.revision + 1 if location else 0
                items.append(WorkItem(point, group_id, revision, seconds, 0, max_seconds))
    return sorted(items, key=lambda item: -math.floor(math.log2(max(item.estimated_seconds, 0.03))))


def choose_task_seconds(thread_count: int) -> float:
    return min(max(thread_count / _TASKS_PER_SECOND, _DEFAULT_TASK_SECONDS), MAX_CHECKPOINT_SECONDS)


def sum_estimates(items: Sequence[WorkItem]) -> float:
    return sum(item.estimated_seconds for item in items)


def estimate_wall_seconds(job_seconds: Sequence[float], thread_count: int) -> float:
    return max(sum(job_seconds) / thread_count, max(job_seconds, default=0.0))


def estimate_time_bounds(
    items: Sequence[WorkItem], thread_count: int
) -> tuple[float, float, float]:
    """Return the likely range of the wall time, and its bound if every item runs to its cap."""
    expected = estimate_wall_seconds([item.estimated_seconds for item in items], thread_count)
    capped = estimate_wall_seconds(
        [max(item.estimated_seconds, item.max_seconds) for item in items], thread_count
    )
    capped = capped * _SPEED_FACTOR + _MAX_COMPILE_SECONDS
    likely_max = min(capped, expected * _ADAPTIVE_FACTOR + _MAX_COMPILE_SECONDS)
    return expected / _SPEED_FACTOR, likely_max, capped


class WorkQueue:
    """Every item is checkpointed early once, after which its estimate uses measured times.

    A started item is predicted to take its estimate times its `runtime_ratio`. New items are
    predicted to exceed their estimates by the same ratio as the earlier items.
    """

    def __init__(self, items: Sequence[WorkItem], store: Store) -> None:
        self._store, self._new_items = store, deque(items)
        self._started_items: list[tuple[float, int, WorkItem]] = []  # a heap, longest item first
        self._sequence_numbers = itertools.count()
        self._quarantined_items: deque[WorkItem] = deque()
        self._is_running_quarantined = False
        self.unfinished_count = len(items)  #: queued or running
        self.elapsed_seconds = 0.0
        self.failures: list[tuple[Point, str]] = []
        # Sums over the queued items.
        self._waiting_count = len(items)
        self._new_estimate, self._started_seconds = sum_estimates(items), 0.0
        # The current estimates of the unfinished items, and the initial ones of the started items.
        self._remaining_estimate, self._first_estimates = self._new_estimate, 0.0
        self._projected_seconds = 0.0  # of the started items, spent and remaining
        self._prior_seconds = min(self._new_estimate / 10, 0.1) or 1.0  # the weight of a ratio of 1

    @property
    def is_measured(self) -> bool:
        return self.elapsed_seconds >= _MIN_MEASURED_SECONDS

    def get_new_item_ratio(self) -> float:
        prior = self._prior_seconds
        return (max(self._projected_seconds, 0) + prior) / (self._first_estimates + prior)

    def predict_seconds(self, items: Sequence[WorkItem]) -> float:
        """Return the thread time that `items` still need."""
        new_estimate, started_seconds = _sum_seconds(items)
        return new_estimate * self.get_new_item_ratio() + started_seconds

    def predict_waiting_seconds(self) -> float:
        """Return the thread time of the queued items."""
        seconds = self._new_estimate * self.get_new_item_ratio() + self._started_seconds
        return max(seconds, 0.0) if self._waiting_count else 0.0

    def predict_longest_seconds(self) -> float:
        """Return the thread time of the longest queued item that has a checkpoint."""
        return self.predict_seconds([item for *_, item in self._started_items[:1]])

    def compute_runtime_ratio(self, seconds_left: float) -> float:
        """Return the factor that turns the unfinished items' estimates into `seconds_left`."""
        if self.unfinished_count and self._remaining_estimate > 0:
            return seconds_left / self._remaining_estimate
        return self.get_new_item_ratio()

    def count_waiting_tasks(self, thread_count: int) -> int:
        task_count = math.ceil(self.predict_waiting_seconds() / choose_task_seconds(thread_count))
        return min(max(task_count, 1), self._waiting_count)

    def pop_task(self, thread_count: int) -> Task | None:
        seconds, waiting_seconds = choose_task_seconds(thread_count), self.predict_waiting_seconds()
        min_interval, tail_seconds = seconds / 2, waiting_seconds / (2 * thread_count)
        if thread_count > 1:  # shorter towards the end, so that all finish together
            seconds = min(seconds, max(tail_seconds, _MIN_TASK_SECONDS))
        max_bytes = min(_MAX_TASK_BYTES, _MAX_BYTES_IN_FLIGHT // thread_count)
        if self._quarantined_items and not self._is_running_quarantined:
            self._is_running_quarantined = True
            candidates = iter([self._quarantined_items.popleft()])
        # An item on the critical path does not wait for the first checkpoints of the others.
        elif self._started_items and (
            not self._new_items or self.predict_longest_seconds() > tail_seconds
        ):
            candidates = iter([heapq.heappop(self._started_items)[-1]])
        elif self._new_items:
            candidates = self._pop_new_items(seconds / min(self.get_new_item_ratio(), 1))
        else:
            return None
        items, checkpoints, byte_count = [], [], 0
        for item in candidates:
            items.append(item)
            checkpoints.append(record := self._read_checkpoint(item.group_id))
            byte_count += sum(array.nbytes for array in record.arrays.values()) if record else 0
            if len(items) >= _MAX_TASK_ITEMS or byte_count >= max_bytes:
                break
        self._update_waiting_sums(items, -1)
        return Task(
            items, checkpoints, 1.5 * seconds, MAX_CHECKPOINT_SECONDS, max_bytes, min_interval
        )

    def _pop_new_items(self, max_estimate: float) -> Iterator[WorkItem]:
        """Yield one item, and more while their estimates sum to at most `max_estimate`."""
        total = self._new_items[0].estimated_seconds
        while True:
            yield self._new_items.popleft()
            total += self._new_items[0].estimated_seconds if self._new_items else math.inf
            if total > max_estimate:
                return

    def _read_checkpoint(self, group_id: ReplicaGroupId) -> Record | None:
        if group_id not in self._store.locations:
            return None
        progress, arrays = self._store.read_record(group_id)
        return Record(progress, dict(arrays))

    def complete_task(self, items: Sequence[WorkItem], outcome: TaskOutcome) -> None:
        if outcome.data:
            self._store.add_batch(outcome.data)
        self.failures += outcome.failures
        self.unfinished_count -= len(items) - len(outcome.unfinished)
        self.elapsed_seconds += outcome.elapsed_seconds
        new_before, started_before = _sum_seconds(items)
        new_after, started_after = _sum_seconds(outcome.unfinished)
        self._first_estimates += new_before - new_after
        self._projected_seconds += outcome.elapsed_seconds + started_after - started_before
        self._remaining_estimate += sum_estimates(outcome.unfinished) - sum_estimates(items)
        self.requeue_items(items, outcome.unfinished)

    def handle_lost_task(self, items: Sequence[WorkItem], reason: str) -> None:
        """Requeue the items of a lost worker; one of them may have caused the loss."""
        remaining_items = [item._replace(loss_count=item.loss_count + 1) for item in items]
        if remaining_items[0].loss_count >= 2 * _QUARANTINE_THRESHOLD:
            item, self.unfinished_count = remaining_items.pop(), self.unfinished_count - 1
            self._remaining_estimate -= item.estimated_seconds
            self.failures.append(
                (item.point, f"failed on {item.loss_count} workers; last: {reason}")
            )
        self.requeue_items(items, remaining_items)

    def requeue_items(
        self, task_items: Sequence[WorkItem], remaining_items: Sequence[WorkItem]
    ) -> None:
        """End the task that held `task_items`, and queue its `remaining_items`."""
        if task_items[0].loss_count >= _QUARANTINE_THRESHOLD:
            self._is_running_quarantined = False
        self._update_waiting_sums(remaining_items, +1)
        for item in reversed(remaining_items):
            if item.loss_count >= _QUARANTINE_THRESHOLD:
                self._quarantined_items.appendleft(item)
            elif item.elapsed_seconds:
                total_seconds = item.elapsed_seconds + item.estimated_seconds * item.runtime_ratio
                entry = -total_seconds, next(self._sequence_numbers), item
                heapq.heappush(self._started_items, entry)
            else:
                self._new_items.appendleft(item)

    def _update_waiting_sums(self, items: Sequence[WorkItem], sign: int) -> None:
        new_estimate, started_seconds = _sum_seconds(items)
        self._waiting_count += sign * len(items)
        self._new_estimate += sign * new_estimate
        self._started_seconds += sign * started_seconds


def _sum_seconds(items: Sequence[WorkItem]) -> tuple[float, float]:
    """Return the estimate of the new items, and the predicted seconds of the started ones."""
    return (
        sum(item.estimated_seconds for item in items if not item.elapsed_seconds),
        sum(item.estimated_seconds * item.runtime_ratio for item in items if item.elapsed_seconds),
    )
