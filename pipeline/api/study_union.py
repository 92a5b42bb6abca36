"""The study that covers several studies of the same physics."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pipeline.core.axes import MAX_POINTS, normalize_coordinates
from pipeline.core.errors import InputError
from pipeline.core.study import Study


def merge_grids(studies: Sequence[Study]) -> list[Study]:
    """Each study with the union of all grids, and with the most chains that any of them has."""
    axis_paths = {
        axis: axis_path for study in studies for axis, axis_path in study.axis_paths.items()
    }
    axis_order = max((list(study.axes) for study in studies), key=lambda axes: (len(axes), axes))
    axis_order += sorted(axis_paths.keys() - axis_order)
    axes, grid, point_count = {}, {}, 1
    for axis in axis_order:
        values = [
            value for study in studies for value in _get_values(study, axis, axis_paths[axis])
        ]
        if len({isinstance(value, str) for value in values}) > 1 or None in values:
            raise InputError(
                f"grid.{axis}: the values {sorted(set(map(str, values)))} cannot form one axis"
            )
        axes[axis] = normalize_coordinates(values)
        # A range stays as it was written if it covers the union.
        spellings = [study.grid[axis] for study in studies if study.axes.get(axis) == axes[axis]]
        grid[axis] = min(spellings, key=str, default=list(axes[axis]))
        point_count *= len(axes[axis])
    if point_count > MAX_POINTS:
        raise InputError(f"the union of the grids has {point_count:,} points, over {MAX_POINTS:,}")
    changes: dict[str, Any] = {
        "axes": axes,
        "grid": grid,
        "axis_paths": {axis: axis_paths[axis] for axis in axes},
        "refine": all(study.refine for study in studies),
    }
    if "chains" in type(studies[0]).model_fields:  # fewer would hide stored groups
        changes["chains"] = max(dict(study)["chains"] for study in studies)
    first_point = {axis: values[0] for axis, values in axes.items()}
    return [study.model_copy(update=changes).select_point(first_point) for study in studies]


def _get_values(study: Study, axis: str, axis_path: str) -> Sequence[Any]:
    """A setting that is an axis only in another study has one value here."""
    return study.axes.get(axis) or [reduce(getattr, axis_path.split("."), study)]
