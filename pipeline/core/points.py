"""Selecting points and slices of a summary, and formatting their coordinates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pipeline.core.grid import Point, format_point, iterate_points


def iterate_slices(
    summary: xr.Dataset, axes: Sequence[str], max_count: int | None = None
) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the label and the slice of `summary` at each of `iterate_points` over `axes`."""
    index_ranges = {axis: range(summary.sizes[axis]) for axis in axes}
    for indices in iterate_points(index_ranges, max_count=max_count):
        selection = summary.isel(indices)
        yield format_point({axis: selection[axis].item() for axis in axes}), selection


def get_point_at(array: xr.DataArray, flat_index: Any) -> Point:
    """Return the coordinates of the element at `flat_index`, as Python scalars."""
    indices = np.unravel_index(flat_index, array.shape)
    return {
        str(dim): array.indexes[dim][index : index + 1].tolist()[0]
        for dim, index in zip(array.dims, indices, strict=True)
    }


def format_point_at(array: xr.DataArray, flat_index: Any) -> str:
    rounded = {
        axis: float(f"{value:.7g}") if isinstance(value, float) else value
        for axis, value in get_point_at(array, flat_index).items()
    }
    return format_point(rounded) or "the only point"


def argsort_descending(scores: xr.DataArray) -> NDArray[np.intp]:
    """Return the flat indices of the scores that are not NaN, highest score first."""
    values = scores.values.ravel()
    return np.argsort(-values, kind="stable")[: (~np.isnan(values)).sum()]


def format_points(mask: xr.DataArray, max_count: int = 3) -> str:
    """List the first `max_count` points at which `mask` is true, and count the others."""
    indices = np.flatnonzero(mask.values)
    suffix = f"; and {len(indices) - max_count:,} more" if len(indices) > max_count else ""
    return "; ".join(format_point_at(mask, index) for index in indices[:max_count]) + suffix
