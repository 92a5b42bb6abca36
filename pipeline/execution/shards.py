"""The partition of a grid's replica groups into shards of equal estimated cost."""

import heapq
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, ReplicaGroupId
from pipeline.execution.task import WorkItem


class Shard(NamedTuple):
    shard_index: int  #: from 0
    shard_count: int

    def __str__(self) -> str:
        return f"{self.shard_index}/{self.shard_count}"

    @classmethod
    def parse(cls, value: str | Sequence[int]) -> Self:
        """Parse "I/N" or (I, N)."""
        text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"shard must be I/N with 0 <= I < N, such as 0/16, got {text!r}")
        return cls(int(match[1]), int(match[2]))


def assign_shards(grid: ParameterGrid, shard_count: int) -> dict[ReplicaGroupId, int]:
    """Assign each group, in order of decreasing cost, to the least loaded shard.

    The result depends on the settings alone. Costs are those of a run from the start, rounded to
    two digits so that the last bits of a platform's logarithm cannot reorder them. Ties go by the
    point key, a hash, so that no period of the grid sends its slow points to one shard.
    """
    costs = {
        group_id: float(f"{experiment.estimate_remaining_seconds(None):.2g}")
        for _, experiment, group_id in grid.iterate_groups()
    }
    loads = [(0.0, shard_index) for shard_index in range(min(shard_count, len(costs)))]
    assignment = {}
    for group_id in sorted(costs, key=lambda group_id: (-costs[group_id], group_id)):
        load, assignment[group_id] = loads[0]
        heapq.heapreplace(loads, (load + costs[group_id], assignment[group_id]))
    return assignment


def select_groups(grid: ParameterGrid, shard: Shard) -> set[ReplicaGroupId]:
    assignment = assign_shards(grid, shard.shard_count)
    return {
        group_id for group_id, shard_index in assignment.items() if shard_index == shard.shard_index
    }


def select_items(
    items: Sequence[WorkItem], group_ids: set[ReplicaGroupId] | None
) -> list[WorkItem]:
    """Select the items of `group_ids`; all items if it is None."""
    return [item for item in items if group_ids is None or item.group_id in group_ids]
