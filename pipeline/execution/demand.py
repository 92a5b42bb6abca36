"""Placeholder tasks that expose the queued work to an adaptive cluster.

The driver submits only what the present workers can start, but `cluster.adapt` sizes a cluster by
the tasks that its scheduler knows. Each waiting task therefore has a placeholder that no worker
can run. It has the key prefix of the real tasks, so the scheduler counts it at their mean duration.
"""

import uuid
from typing import Any

lazy from distributed import Client

TASK_PREFIX = "spinsweep"
_PLACEHOLDER_RESOURCE = {"spinsweep-placeholder": 1}
#: Bounds the load on the scheduler. The bound rises as the cluster grows.
_BASE_COUNT, _COUNT_PER_THREAD = 256, 4


class PlaceholderTasks:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._placeholders: list[Any] = []

    def set_count(self, task_count: int, thread_count: int = 0) -> None:
        """Keep a placeholder for each of `task_count` waiting tasks."""
        count = min(task_count, _BASE_COUNT + _COUNT_PER_THREAD * thread_count)
        # A scheduler with `no-workers-timeout` fails the old ones.
        self._placeholders = [future for future in self._placeholders if not future.done()]
        while len(self._placeholders) > count:
            self._placeholders.pop().release()
        keys = [f"{TASK_PREFIX}-{uuid.uuid4().hex}" for _ in range(count - len(self._placeholders))]
        if keys:
            self._placeholders += self._client.map(
                int, [0] * len(keys), key=keys, resources=_PLACEHOLDER_RESOURCE
            )
