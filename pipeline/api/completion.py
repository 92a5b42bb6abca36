"""Descriptions of a study's progress."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.grid import format_point
from pipeline.core.samples import Samples
from pipeline.core.settings import ParameterScope
from pipeline.reporting.content import Section, SummaryItem, Table

_MAX_SUMMARY_POINTS, _MAX_REPORT_POINTS = 3, 200


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def count_converged(summary: xr.Dataset) -> int | None:
    """Of the finished points. None for a kind of study that has no such test."""
    if "converged" not in summary:
        return None
    return int(((summary.converged == 1) & summary.finished).sum())


def list_status_items(summary: xr.Dataset, samples: Samples[Any]) -> Iterator[SummaryItem]:
    point_count, finished_count = summary.finished.size, int(summary.finished.sum())
    if corrupt_paths := samples.store.corrupt_paths:
        files = format_count(len(corrupt_paths), "file")
        text = f"{files}, such as {corrupt_paths[0]}; a run will repair them"
        yield SummaryItem("Damaged", text, False)
    if remaining_count := point_count - finished_count:
        names = [
            *_format_unfinished(summary, _MAX_SUMMARY_POINTS),
            *["…"] * (remaining_count > _MAX_SUMMARY_POINTS),
        ]
        text = f"{remaining_count:,} of {format_count(point_count, 'point')} ({'; '.join(names)})"
        yield SummaryItem("Missing or unfinished", text.removesuffix(" ()"), False)
    if finished_count and (count := count_converged(summary)) is not None:
        yield SummaryItem(
            "Converged", f"{count:,} of {format_count(point_count, 'point')}", count == point_count
        )


def list_incomplete_points(summary: xr.Dataset) -> Iterator[Section]:
    if remaining_count := int((~summary.finished).sum()):
        text = (
            "A point that has no samples yet is NaN, and is left out of the figures. One that was "
            "cut short shows what it has so far. Running the study again completes both."
        )
        if remaining_count > _MAX_REPORT_POINTS:
            text += f" These are the first {_MAX_REPORT_POINTS}; see `finished` in summary.csv."
        rows = [[name] for name in _format_unfinished(summary, _MAX_REPORT_POINTS)]
        yield Section("Missing or unfinished points", text, tables=[Table(["Point"], rows)])


def _format_unfinished(summary: xr.Dataset, max_count: int) -> Iterator[str]:
    axes = {str(axis): summary[axis].values for axis in summary.finished.dims}
    for index in np.argwhere(~summary.finished.values)[:max_count]:
        yield format_point({axis: axes[axis][i] for axis, i in zip(axes, index, strict=True)})


def format_excess_sweeps_warning(samples: Samples[Any]) -> str | None:
    """Return a warning if records are longer than a setting such as `sweeps` requests."""
    store, grid = samples.store, samples.grid
    for name, requested in samples.study.flatten_values(ParameterScope.RUNTIME):
        if type(requested) is int and name != "chains":  # which is a minimum
            longer_counts = {
                group_id.key: location.progress[name]
                for group_id, location in store.locations.items()
                if location.progress.get(name, 0) > requested
            }
            keys = (
                longer_counts.keys() & map(grid.compute_key, grid.iterate_points())
                if longer_counts
                else ()
            )
            if keys:
                return (
                    f"{name}={requested} asks for fewer than are stored: keeping the longer "
                    f"results (up to {max(longer_counts[key] for key in keys):,} {name})"
                )
    return None
