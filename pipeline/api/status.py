"""A study's progress, read from its directory while a run may be writing to it."""

import math
from pathlib import Path
from typing import NamedTuple

from pipeline.api.completion import count_converged
from pipeline.api.directory import StudyDirectory
from pipeline.execution.shards import select_groups, select_items
from pipeline.execution.work_queue import estimate_wall_seconds, list_missing_items


class Status(NamedTuple):
    workflow: str
    points: int
    done: int
    left: int
    converged: int | None  #: of those done; None for a shard, or if there is no such test
    seconds_left: float  #: roughly, with the workers and speed of the latest run
    running: bool
    damaged: list[Path]  #: their points count as left
    shard: str | None = None  #: "I/N"; the counts are then of the points with a group in the shard


def status(folder: str | Path) -> Status:
    """Count the points that are done, left and converged. It works during a run.

    Parameters
    ----------
    folder : str or Path
        The study directory.

    Returns
    -------
    Status
        A named tuple of `workflow`, `points`, `done`, `left`, `converged`, `seconds_left`,
        `running`, `damaged` (the corrupt files) and `shard`.
    """
    directory = StudyDirectory(folder)
    is_running, samples = directory.is_running(), directory.open_samples(following=True)
    grid, converged_count = samples.grid, None
    items, point_count = list_missing_items(grid, samples.store), grid.size
    points_per_key = math.prod(len(grid.axes[axis]) for axis in grid.joint_axes)
    if shard := directory.read_shard():
        group_ids = select_groups(grid, shard)
        items, point_count = (
            select_items(items, group_ids),
            points_per_key * len({group_id.key for group_id in group_ids}),
        )
    done_count = point_count - points_per_key * len({item.group_id.key for item in items})
    if "converged" in samples.study.variables and not shard:
        summary = samples.reduce_grid()  # may find newer records than `items` was made from
        done_count, converged_count = int(summary.finished.sum()), count_converged(summary) or 0
    runtime_ratio, thread_count = directory.read_runtime_ratio()
    thread_count = thread_count or samples.study.cluster.count_threads()
    return Status(
        samples.study.workflow,
        point_count,
        done_count,
        point_count - done_count,
        converged_count,
        runtime_ratio
        * estimate_wall_seconds([item.estimated_seconds for item in items], thread_count),
        is_running,
        samples.store.corrupt_paths,
        str(shard) if shard else None,
    )
