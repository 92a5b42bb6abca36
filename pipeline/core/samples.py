"""A study's stored records, accessed by point, and their reduction to a dataset."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
lazy from dask.system import CPU_COUNT

from pipeline.core.grid import Point, ReplicaGroupId, iterate_points
from pipeline.core.records import STATE_PREFIX, Record
from pipeline.core.study import Study
from pipeline.core.variables import Variable, assign_attributes
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.execution.subprocesses import map_on_cores
from pipeline.storage.record_store import Store

_COMMON_VARIABLES = {
    "finished": Variable("Finished", "All the sampling that was asked for has been done"),
    "L": Variable("L", "Linear size"),
    "temperature": Variable("Temperature", "With k_B = 1"),
    "field": Variable("Field", "Uniform h in E = -Σ J s s' - h Σ s"),
}
_MIN_CHUNK_POINTS = 256
#: The driver of a cluster often runs on a shared login node.
_MAX_DRIVER_CORES = 8


class Chunk(NamedTuple):
    """Points whose records are in the same batches, and which one process reduces."""

    store: Store
    keys: list[str]
    points: list[Point]


class Samples[AnyStudy: Study]:
    """The stored records of a study, as a stage receives them.

    Attributes
    ----------
    study : Study
        The resolved config.
    store : Store
        The records by replica group.
    grid : ParameterGrid
        The axes, and the experiment at each point.
    """

    def __init__(self, study: AnyStudy, store: Store) -> None:
        self.study, self.store, self.grid = study, store, study.build_grid()

    def read_records(self, point: Point) -> list[Record]:
        """Read the records of one point. Their arrays are loaded on first access.

        Parameters
        ----------
        point : Mapping
            A coordinate for every axis of the grid.

        Returns
        -------
        list of Record
            One for each stored replica group; empty if the point has not run.
        """
        axes, joint_axes = self.grid.axes, self.grid.joint_axes
        records = self.read_groups({axis: point[axis] for axis in point if axis not in joint_axes})
        return _slice_records(records, [axes[axis].index(point[axis]) for axis in joint_axes])

    def read_groups(self, point: Point) -> list[Record]:
        """Read the records at one of `grid.iterate_points()`, with their joint axes intact."""
        group_ids = self.store.list_groups(self.grid.compute_key(point))
        if any(group_id.group_index for group_id in group_ids):  # otherwise, build no model
            group_count = self.grid.build_experiment(point).group_count
            group_ids = [group_id for group_id in group_ids if group_id.group_index < group_count]
        return [self.store.read_record(group_id) for group_id in group_ids]

    def iterate_points(self, *without: str) -> Iterator[Point]:
        """Yield every point of the grid, omitting the axes in `without`."""
        return iterate_points(self.grid.axes, without)

    def reduce_grid(self) -> xr.Dataset:
        """Reduce every point. One that has not run is NaN, and its `finished` is false."""
        builder = DatasetBuilder(self.grid.axes)
        builder.set_values(next(self.iterate_points()), {"finished": False})
        chunks = self._split_by_batch()
        for chunk, rows in zip(chunks, self._reduce_chunks(chunks), strict=True):
            builder.copy_rows(chunk.points, rows)
        return builder.build_dataset({**self.study.get_variables(), **_COMMON_VARIABLES})

    def count_local_cores(self) -> int:
        """Return the number of cores that the analysis may use on this machine."""
        cluster = self.study.cluster
        if isinstance(cluster, LocalClusterSettings):
            return int(min(CPU_COUNT, cluster.count_threads()))
        return int(min(CPU_COUNT, _MAX_DRIVER_CORES))

    def _reduce_chunks(self, chunks: Sequence[Chunk]) -> Iterator[DatasetBuilder]:
        return map_on_cores(partial(reduce_chunk, self.study), chunks, self.count_local_cores())

    def _split_by_batch(self) -> list[Chunk]:
        """A batch is decompressed as a unit, so one process should reduce all of its points."""
        points_by_batch: dict[str, dict[str, Point]] = defaultdict(dict)
        for point in self.grid.iterate_points():
            if group_ids := self.store.list_groups(key := self.grid.compute_key(point)):
                points_by_batch[self.store.locations[group_ids[0]].batch_name][key] = point
        points_by_chunk: list[dict[str, Point]] = []
        for points in points_by_batch.values():
            if not points_by_chunk or len(points_by_chunk[-1]) >= _MIN_CHUNK_POINTS:
                points_by_chunk.append({})
            points_by_chunk[-1] |= points
        return [
            Chunk(self.store.select_points(points), list(points), list(points.values()))
            for points in points_by_chunk
        ]


def reduce_chunk(study: Study, chunk: Chunk) -> DatasetBuilder:
    """Reduce over the axis `row`, which indexes `chunk.points`, and the study's joint axes."""
    joint_axes = {axis: study.axes[axis] for axis in study.get_joint_axes()}
    builder = DatasetBuilder({"row": tuple(range(len(chunk.keys)))} | joint_axes)
    joint_indices = np.ndindex(*map(len, joint_axes.values()))
    joint_points = list(zip(joint_indices, iterate_points(joint_axes), strict=True))
    store = chunk.store
    for row, (key, point) in enumerate(zip(chunk.keys, chunk.points, strict=True)):
        point_study = study.select_point(point)
        experiment = point_study.build_experiment()
        group_ids = [ReplicaGroupId(key, index) for index in range(experiment.group_count)]
        progresses = map(store.get_progress, group_ids)
        is_finished = not any(map(experiment.estimate_remaining_seconds, progresses))
        records = [
            store.read_record(group_id) for group_id in group_ids if group_id in store.locations
        ]
        for index, joint_point in joint_points if records else ():
            slice_study = point_study.select_point(joint_point) if joint_point else point_study
            values = slice_study.reduce_records(_slice_records(records, index))
            builder.set_values({"row": row, **joint_point}, values | {"finished": is_finished})
    return builder


def _slice_records(records: list[Record], index: Sequence[int]) -> list[Record]:
    """Select `index` along the joint axes."""
    if not index:
        return records
    return [Record(progress, _SlicedArrays(arrays, tuple(index))) for progress, arrays in records]


class _SlicedArrays(Mapping[str, NDArray[Any]]):
    """A lazy view of a record's arrays at one index along the joint axes."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], index: Any) -> None:
        self._arrays, self._index = arrays, index

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self._arrays[name]
        return array if name.startswith(STATE_PREFIX) else np.asarray(array[self._index])

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


class DatasetBuilder:
    """Collects values point by point. Numbers become floats; ragged arrays are padded with NaN.

    Parameters
    ----------
    axes : Mapping of str to tuple
        The coordinates of each axis, such as `samples.grid.axes`.
    """

    def __init__(self, axes: Mapping[str, tuple[Any, ...]]) -> None:
        self._axes = axes
        self._coordinate_indices = {
            axis: {value: index for index, value in enumerate(values)}
            for axis, values in axes.items()
        }
        self._shape = tuple(map(len, axes.values()))
        self._arrays: dict[str, NDArray[Any]] = {}

    def set_values(self, point: Point, values: Mapping[str, Any]) -> None:
        """Set `values`, which maps variable names to scalars or arrays, at `point`."""
        index: Any = tuple(
            indices[point[axis]] for axis, indices in self._coordinate_indices.items()
        )
        for name, value in values.items():
            if name not in self._arrays:
                self._allocate_array(name, value, np.shape(value))
            if isinstance(value, np.ndarray) and value.ndim:
                self._grow_array(name, value.shape)[index + tuple(map(slice, value.shape))] = value
            else:
                self._arrays[name][index] = value

    def copy_rows(self, points: Sequence[Point], rows: DatasetBuilder) -> None:
        """Copy from `rows`, whose first axis indexes `points` and whose others are joint axes."""
        index: Any = []
        for axis, indices in self._coordinate_indices.items():
            shape = [1] * len(rows._axes)
            shape[list(rows._axes).index(axis) if axis in rows._axes else 0] = -1
            values = rows._axes.get(axis) or [point[axis] for point in points]
            index.append(np.reshape([indices[value] for value in values], shape))
        for name, array in rows._arrays.items():
            value_shape = array.shape[len(rows._axes) :]
            if name not in self._arrays:
                example = "" if array.dtype == object else array.dtype.type()
                self._allocate_array(name, example, value_shape)
            target = self._grow_array(name, value_shape)
            target[*index, *map(slice, value_shape)] = array if index else array[0]

    def _allocate_array(self, name: str, example: Any, value_shape: tuple[int, ...]) -> None:
        shape = self._shape + value_shape
        if isinstance(example, str):
            self._arrays[name] = np.full(shape, "", object)
        else:
            is_boolean = isinstance(example, bool | np.bool_)
            self._arrays[name] = np.full(shape, False if is_boolean else np.nan)

    def _grow_array(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        growth = np.maximum(np.subtract(self._shape + shape, self._arrays[name].shape), 0)
        if growth.any():
            padding = [(0, length) for length in growth]
            self._arrays[name] = np.pad(self._arrays[name], padding, constant_values=np.nan)
        return self._arrays[name]

    def build_dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        """Build the dataset. `variables` defines each NAME, and so NAME_error and NAME_exact."""

        def get_dims(name: str) -> tuple[str, ...]:
            if name not in variables:
                name = name.removesuffix("_error").removesuffix("_exact")
            return (*self._axes, *variables[name].dims)

        data = {name: (get_dims(name), array) for name, array in self._arrays.items()}
        coordinates = {axis: list(values) for axis, values in self._axes.items()}
        return assign_attributes(xr.Dataset(data, coordinates), variables)
