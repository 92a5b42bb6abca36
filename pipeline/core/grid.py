"""The parameter grid: an experiment at every point of named axes."""

import hashlib
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.records import Experiment

Point = Mapping[str, Any]


class ReplicaGroupId(NamedTuple):
    """Identifies one replica group of one point."""

    key: str
    group_index: int

    @property
    def seed(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(int(self.key, 16), spawn_key=(self.group_index,))


def compute_point_key(settings: Mapping[str, Any]) -> str:
    """Hash the settings that are not None. The JSON text is part of the storage format."""
    values = {name: value for name, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class ParameterGrid:
    axes: Mapping[str, tuple[Any, ...]]
    #: Axes that one experiment covers entirely, and that its point therefore omits.
    joint_axes: tuple[str, ...]
    build_experiment: Callable[[Point], Experiment]
    compute_key: Callable[[Point], str]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def iterate_points(self) -> Iterator[Point]:
        """Yield the point of each experiment, in grid order."""
        return iterate_points(self.axes, without=self.joint_axes)

    def iterate_groups(self) -> Iterator[tuple[Point, Experiment, ReplicaGroupId]]:
        """Yield every replica group in grid order, building each experiment once."""
        for point in self.iterate_points():
            experiment, key = self.build_experiment(point), self.compute_key(point)
            for group_index in range(experiment.group_count):
                yield point, experiment, ReplicaGroupId(key, group_index)

    def list_groups(self, point: Point) -> list[ReplicaGroupId]:
        key, group_count = self.compute_key(point), self.build_experiment(point).group_count
        return [ReplicaGroupId(key, group_index) for group_index in range(group_count)]


def iterate_points(
    axes: Mapping[str, Sequence[Any]], without: Collection[str] = (), max_count: int | None = None
) -> Iterator[Point]:
    """Yield the Cartesian product of `axes` in row-major order.

    The axes in `without` are omitted. Above `max_count` points, that many evenly spaced ones are
    selected. No axes give one empty point.
    """
    axes = {name: values for name, values in axes.items() if name not in without}
    rows: Iterator[tuple[Any, ...]] = itertools.product(*axes.values())
    size = math.prod(map(len, axes.values()))
    if max_count is not None and size > max_count:
        selected = set(np.linspace(0, size - 1, max_count).round().astype(int).tolist())
        rows = (row for index, row in enumerate(rows) if index in selected)
    return (dict(zip(axes, row, strict=True)) for row in rows)


def format_point(point: Point) -> str:
    return " ".join(f"{name}={value}" for name, value in point.items())
