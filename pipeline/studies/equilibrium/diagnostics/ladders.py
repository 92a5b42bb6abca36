"""Diagnostics of tempering: swap rates and round trips."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from pipeline.core.records import STATE_PREFIX, Record
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.reporting.content import Plot, Section, SummaryItem, Table
from pipeline.studies.equilibrium.sampling.progress import select_measured
lazy from pipeline.studies.equilibrium.diagnostics.plots import plot_swap_rates

_VARIABLES = {
    "swap_rate": Variable(
        "Swap rate", "Accepted fraction of swaps with the next higher temperature"
    ),
    "round_trips": Variable(
        "Round trips", "From the lowest temperature to the highest and back, by all states"
    ),
    "round_trip_time": Variable("Round-trip time (sweeps)", "States × sweeps / round trips"),
}
_MAX_ROWS = 12
_LADDER_PREFIX = f"{STATE_PREFIX}ladder."


def reduce_experiments(
    samples: Samples[Any],
    reduce: Callable[[Sequence[Record]], Mapping[str, Any]],
    variables: Mapping[str, Variable],
) -> xr.Dataset:
    """Reduce the measured groups of each experiment, a whole ladder at a time.

    `reduce` returns arrays with the joint axes first; one call per temperature would be too slow
    for thousands of realisations. The result has no coordinates, and joins the summary.
    """
    grid = samples.grid
    builder = DatasetBuilder(
        {axis: values for axis, values in grid.axes.items() if axis not in grid.joint_axes}
    )
    for point in grid.iterate_points():
        if records := [record for _, record in select_measured(samples.read_groups(point))]:
            builder.set_values(point, reduce(records))
    joint_variables = {
        name: variable._replace(dims=grid.joint_axes + variable.dims)
        for name, variable in variables.items()
    }
    reduced = builder.build_dataset(joint_variables)
    return reduced.drop_vars(reduced.coords).transpose(*grid.axes, ..., missing_dims="ignore")


def _compute_swap_statistics(records: Sequence[Record]) -> dict[str, Any]:
    def sum_counts(name: str) -> Any:
        """Sum over groups at the requested temperatures, to which a fallback adds others."""
        return sum(
            arrays[_LADDER_PREFIX + name][arrays.get(f"{STATE_PREFIX}reported_rungs", slice(None))]
            for _, arrays in records
        )

    offered = sum_counts("offered")
    round_trips = float(sum(arrays[f"{_LADDER_PREFIX}round_trips"].sum() for _, arrays in records))
    state_sweeps = sum(
        progress.sweep_count * record.arrays[f"{_LADDER_PREFIX}headings"].size
        for progress, record in select_measured(records)
    )
    return {
        "swap_rate": sum_counts("accepted") / np.where(offered, offered, np.nan),
        "round_trips": np.full(len(offered), round_trips),
        "round_trip_time": np.full(
            len(offered), state_sweeps / round_trips if round_trips else np.nan
        ),
    }


class LadderStage(Stage):
    variables: ClassVar[Mapping[str, Variable]] = _VARIABLES

    def extend_summary(self, summary: xr.Dataset, samples: Samples[Any]) -> xr.Dataset:
        if not samples.grid.joint_axes or summary.temperature.size < 2:
            return summary
        reduced = reduce_experiments(samples, _compute_swap_statistics, _VARIABLES)
        per_ladder = reduced.drop_vars("swap_rate").isel(temperature=0, drop=True)
        return assign_attributes(
            summary.assign(per_ladder.assign(swap_rate=reduced.swap_rate)), _VARIABLES
        )

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if "swap_rate" in summary and summary.swap_rate.count():
            yield SummaryItem("Swap rates", _format_range(summary.swap_rate, ".2f"))
            round_trips = summary.round_trips
            yield SummaryItem(
                "Round trips a ladder",
                _format_range(round_trips, ",.0f"),
                bool(round_trips.min() > 0),
            )

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        if "swap_rate" not in summary or not summary.swap_rate.count():
            return
        size_count = summary.round_trips.sizes.get("L", 0)
        ladders = [summary.isel(L=index) for index in range(size_count)] or [summary]
        rows = [
            [
                f"{ladder.L.item()}" if size_count else "",
                _format_range(ladder.swap_rate, ".2f"),
                _format_range(ladder.round_trips, ",.0f"),
                _format_range(ladder.round_trip_time, ",.0f"),
            ]
            for ladder in ladders[-_MAX_ROWS:]
        ]
        header = ["L", "Swap rates", "Round trips", "Sweeps a round trip"]
        caption = "With the next higher temperature, averaged over the other axes."
        yield Section(
            "Tempering",
            "A swap rate under about 0.1 calls for more temperatures there. Without round trips, "
            "no state has passed from the highest temperature to the lowest.",
            [Plot("swap_rates", caption, plot_swap_rates(summary.swap_rate))],
            [Table(header, rows)],
        )


def _format_range(values: xr.DataArray, format_spec: str) -> str:
    if not values.count():
        return "none"
    low, high = (format(float(end), format_spec) for end in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"
