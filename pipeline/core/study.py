"""The base class of studies: settings, the experiment at a point, and its reduction."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf, SerializeAsAny
lazy import xarray as xr

from pipeline.core.axes import round_coordinate
from pipeline.core.errors import InputError
from pipeline.core.grid import ParameterGrid, Point, compute_point_key
from pipeline.core.plugins import Observable, Plugin
from pipeline.core.records import Experiment, ProgressSchema, Record
from pipeline.core.registry import validate_option, validate_options
from pipeline.core.settings import ConfigGroupOption, NonNegativeInt, ParameterScope, Settings
from pipeline.core.variables import Variable
from pipeline.execution.clusters import Cluster


@dataclass(frozen=True, eq=False)
class Input:
    """A user's input data, which is stored with the study. Hashed by identity, for model caches.

    Attributes
    ----------
    arrays : Mapping of str to ndarray
        The numeric data.
    description : str
        What was read, in one line. It is neither stored nor part of `digest`.
    coordinates : Mapping of str to ndarray
        For each summary dimension, the Python objects that labelled the input. Zarr cannot store
        them, and they are not part of `digest`.
    """

    arrays: Mapping[str, NDArray[Any]]
    description: str = ""
    coordinates: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(np.ravel(array).view(np.uint8))  # no copy of a contiguous array
        return digest.hexdigest()[:32]


class MemoryFootprint(NamedTuple):
    """The memory that one point needs, in bytes."""

    working_bytes: float  #: of one running replica group
    record_bytes: float = 0.0  #: of that group's record
    summary_bytes: float = 0.0  #: of the point's arrays in the summary


class Study(Settings):
    """A resolved config. A subclass implements `build_experiment` and `reduce_records`.

    An axis `grid.NAME` varies the setting NAME of the study or of one of its config group options.
    `select_point` returns a copy whose settings have the values of one point.

    Attributes
    ----------
    variables : Mapping of str to Variable
        The variables that `reduce_records` returns, without their `_error` companions.
    progress_schema : type
        The `ProgressSchema` of the study's records.
    trace_names : tuple of str
        The series of the array `trace.values` [series, chain, draw], if the records have one.
    measures_observables : bool
        Whether the experiments measure `get_observables()`.
    axes : dict of str to tuple
        The coordinates of each grid axis.
    axis_paths : dict of str to str
        The dotted name of the setting that each axis varies.
    data : Input or None
        The result of `read_input`.
    """

    variables: ClassVar[Mapping[str, Variable]]
    progress_schema: ClassVar[type[ProgressSchema]] = ProgressSchema
    trace_names: ClassVar[tuple[str, ...]] = ()
    measures_observables: ClassVar[bool] = False

    study: str
    seed: NonNegativeInt
    workflow: Annotated[str, ParameterScope.RUNTIME]
    description: Annotated[str, ParameterScope.RUNTIME]
    grid: Annotated[dict[str, Any], ParameterScope.RUNTIME]
    input: Annotated[list[Path] | None, ParameterScope.RUNTIME]
    mask: Annotated[Path | None, ParameterScope.RUNTIME]
    report: Annotated[bool, ParameterScope.RUNTIME]
    refine: Annotated[bool, ParameterScope.RUNTIME]
    cluster: Annotated[SerializeAsAny[Cluster], validate_option("cluster"), ParameterScope.RUNTIME]
    stages: Annotated[
        dict[str, SerializeAsAny[Settings] | None],
        validate_options("stage"),
        ParameterScope.RUNTIME,
    ]
    # Set after the config has been validated.
    axes: Annotated[dict[str, tuple[Any, ...]], Field(exclude=True), ParameterScope.RUNTIME] = {}
    axis_paths: Annotated[dict[str, str], Field(exclude=True), ParameterScope.RUNTIME] = {}
    data: Annotated[InstanceOf[Input] | None, Field(exclude=True), ParameterScope.RUNTIME] = None
    plugins: Annotated[
        tuple[InstanceOf[Plugin], ...], Field(exclude=True), ParameterScope.RUNTIME
    ] = ()

    @abstractmethod
    def build_experiment(self) -> Experiment:
        """Return the experiment at this point, or raise `InputError`. It is called often."""

    @abstractmethod
    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        """Compute this point's variables from its stored groups; {} if they have no data yet."""

    def get_variables(self) -> Mapping[str, Variable]:
        """Return `variables`, and any that depend on the settings or on plugins."""
        return self.variables

    def get_joint_axes(self) -> tuple[str, ...]:
        """Return the axes that one experiment covers entirely, such as a tempering ladder."""
        return ()

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        """Read `sources` and `mask`, which are paths or Python objects and may be absent."""
        if len(sources) or mask is not None:
            raise InputError(f"{self.workflow} reads no {'input' if len(sources) else 'mask'}")
        return None

    def estimate_footprint(self) -> MemoryFootprint:
        """Estimate the memory of this point. Axes that affect no array size are not selected."""
        arrays = self.data.arrays.values() if self.data else ()
        return MemoryFootprint(sum(array.nbytes for array in arrays))

    def restore_stream(self, stream: int) -> Self:
        """Return the study as it was defined under an earlier random `stream`, for reading."""
        options = self.get_group_options().items()
        return self.model_copy(
            update={group: option.restore_stream(stream) for group, option in options}
        )

    def check_refinable(self) -> None:
        """Raise `InputError` unless `choose_refinement` supports this grid."""
        raise InputError(f"refine: needs Binder curves, which study={self.study} does not produce")

    def choose_refinement(self, summary: xr.Dataset) -> Mapping[str, Sequence[Any]]:
        """Return the coordinates to add to each axis in the next round of `refine=true`."""
        return {}

    def get_observables(self) -> dict[str, Observable | None]:
        """Return the user's observables by name; None for one whose code is not loaded."""
        return {
            plugin.name: plugin.target for plugin in self.plugins if plugin.group == "observable"
        }

    def get_group_options(self) -> dict[str, ConfigGroupOption]:
        """Return the selected option of each config group, such as `model` and `sampler`."""
        return {name: value for name, value in self if isinstance(value, ConfigGroupOption)}

    def select_point(self, point: Point) -> Self:
        """Return a copy whose settings have the coordinates in `point`."""
        changes: dict[str, Any] = {}
        for axis, value in point.items():
            group, _, name = self.axis_paths[axis].rpartition(".")
            if group:
                option = changes.get(group) or getattr(self, group)
                changes[group] = option.model_copy(update={name: round_coordinate(value)})
            else:
                changes[name] = round_coordinate(value)
        return self.model_copy(update=changes)

    def get_fixed_settings(self, *scopes: ParameterScope) -> dict[str, Any]:
        """Return the settings in `scopes` that no axis varies, and the digest of the input."""
        settings = {
            name: value
            for name, value in self.flatten_values(*scopes)
            if name not in self.axis_paths.values()
        }
        return settings | {"input": self.data.digest if self.data else None}

    def build_grid(self) -> ParameterGrid:
        fixed_settings = self.get_fixed_settings(ParameterScope.IDENTITY)
        identity = {name: round_coordinate(value) for name, value in fixed_settings.items()}
        joint_axes = self.get_joint_axes()
        for axis in joint_axes:
            identity[self.axis_paths[axis]] = list(map(round_coordinate, self.axes[axis]))
        factory = _PointFactory(self, identity)
        return ParameterGrid(self.axes, joint_axes, factory.build_experiment, factory.compute_key)


@dataclass(frozen=True)
class _PointFactory:
    """A class instead of closures, because the grid is pickled for workers."""

    study: Study
    identity_settings: dict[str, Any]

    def build_experiment(self, point: Point) -> Experiment:
        return self.study.select_point(point).build_experiment()

    def compute_key(self, point: Point) -> str:
        paths = self.study.axis_paths
        coordinates = {paths[axis]: round_coordinate(value) for axis, value in point.items()}
        return compute_point_key(self.identity_settings | coordinates)
