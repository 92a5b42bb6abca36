"""Pictures of the states that the chains ended in."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from pipeline.core.samples import Samples
from pipeline.core.stage import Stage
from pipeline.reporting.content import Plot, Section
from pipeline.studies.equilibrium.overview.curves import select_most_complete
lazy from pipeline.figures.curves import format_coordinates
lazy from pipeline.reporting.style import subsample_indices
lazy from pipeline.studies.equilibrium.overview.maps import plot_snapshots

_MAX_COLUMNS, _MAX_ROWS = 7, 3


class SnapshotStage(Stage):
    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        if "energy" not in summary:
            return
        axes = samples.study.axes
        order = sorted(axes, key=lambda a: (len(axes[a]) == 1, a != "temperature", a != "field"))
        along, down, others = order[:1], order[1:2], order[2:]
        shown = select_most_complete(summary[["energy"]], others)

        def select_points(chosen: list[str], max_count: int) -> list[dict[str, Any]]:
            points = [
                {a: axes[a][i]} for a in chosen for i in subsample_indices(len(axes[a]), max_count)
            ]
            return points or [{}]

        def get_snapshot(point: dict[str, Any]) -> Any:
            records = samples.read_records(point | {axis: shown[axis].item() for axis in others})
            measured = [arrays for progress, arrays in records if progress["sweeps"]]
            return measured[0]["snapshot"] if measured else None

        rows, columns = select_points(down, _MAX_ROWS), select_points(along, _MAX_COLUMNS)
        snapshots = [[get_snapshot(row | column) for column in columns] for row in rows]
        if any(snapshot is not None for row in snapshots for snapshot in row):
            figure = plot_snapshots(
                snapshots,
                [format_coordinates(shown.sel(row), down) for row in rows],
                [format_coordinates(shown.sel(at), along) for at in columns],
            )
            caption = "The last state of one chain; a corner or a slice of a large model."
            caption += f" At {format_coordinates(shown, others)}." if others else ""
            yield Section("Snapshots", "", [Plot("snapshots", caption, figure)])
