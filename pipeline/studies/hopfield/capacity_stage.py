"""The capacity of a Hopfield network, beside the mean-field line."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.grid import format_point
from pipeline.core.points import iterate_slices
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, format_estimate
from pipeline.studies.hopfield.capacity_fit import extrapolate_capacity, fit_half_load
from pipeline.studies.hopfield.mean_field import compute_critical_load
from pipeline.studies.hopfield.study import CapacityStudy
lazy from pipeline.studies.hopfield.plots import (
    plot_retrieval_curves,
    plot_retrieval_map,
    plot_size_extrapolation,
)

_VARIABLES = {
    "half_load": Variable("Half-way load", "At which half the recalls succeed, at one size"),
    "capacity": Variable(
        "Capacity", "half_load extrapolated in 1/√N, or that of the only size if there is one"
    ),
    "capacity_slope": Variable("Slope", "Of half_load against 1/√N"),
    "capacity_mean_field": Variable("Mean-field capacity", "With replica symmetry"),
}
#: The theory neglects broken replica symmetry, and a recall lasts a finite time.
_MEAN_FIELD_TOLERANCE = 0.015
_MAX_SUMMARY_ITEMS = 8


class CapacityStage(Stage):
    def extend_summary(self, summary: xr.Dataset, samples: Samples[CapacityStudy]) -> xr.Dataset:
        if "load" not in summary.dims:
            return summary
        study = samples.study
        loads = summary.patterns / summary.get("neurons", study.neurons)
        halves = _apply_along_axis(
            "load", fit_half_load, 2, loads, summary.retrieved, summary.recalls
        )
        if summary.sizes.get("neurons", 1) > 1:
            limits = _apply_along_axis("neurons", extrapolate_capacity, 3, summary.neurons, *halves)
        else:
            limits = [each.isel(neurons=0, drop=True, missing_dims="ignore") for each in halves]
        temperature = summary.get("temperature", xr.DataArray(study.temperature))
        added = {
            **dict(zip(("half_load", "half_load_error"), halves, strict=True)),
            **dict(zip(("capacity", "capacity_error", "capacity_slope"), limits, strict=False)),
        }
        if not (study.gain or study.synchronous or {"gain", "synchronous"} & set(study.axes)):
            added["capacity_mean_field"] = xr.apply_ufunc(
                compute_critical_load, temperature, vectorize=True, keep_attrs=False
            )
        return assign_attributes(summary.assign(added), _VARIABLES)

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if "capacity" not in summary:
            return
        title = "Capacity" if "capacity_slope" in summary else "Capacity at this size"
        for name, line in _iterate_capacities(summary, _MAX_SUMMARY_ITEMS):
            yield SummaryItem(f"{title}, {name}" if name else title, _format_capacity(line))

    def run_checks(self, summary: xr.Dataset, samples: Samples[CapacityStudy]) -> Iterator[Check]:
        """Only where the theory applies: recalls that start on the pattern, and have had time."""
        study = samples.study
        if not {"capacity_slope", "capacity_mean_field"} <= set(summary):
            return
        for name, line in _iterate_capacities(summary):
            at = study.select_point({str(axis): line[axis].item() for axis in line.coords})
            if np.isfinite(line.capacity) and not at.corruption and at.sweeps >= 25:
                gap = abs(line.capacity - line.capacity_mean_field) - 3 * line.capacity_error
                yield Check(
                    f"capacity {name}".strip(),
                    bool(gap <= _MEAN_FIELD_TOLERANCE),
                    _format_capacity(line),
                )

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[CapacityStudy]
    ) -> Iterator[Section]:
        if "capacity" not in summary:
            return
        rows = [
            (name or "All", _format_capacity(line))
            for name, line in _iterate_capacities(summary, 100)
        ]
        others = {
            axis: 0 for axis in summary.dims if axis not in ("neurons", "load", "temperature")
        }
        section_data = summary.isel(others)
        for axis in {"neurons", "temperature"} - set(section_data.dims):
            spanning = [
                name for name in section_data if axis != "neurons" or "capacity" not in str(name)
            ]
            section_data = section_data.assign(
                section_data[spanning].expand_dims({axis: [getattr(samples.study, axis)]})
            )
        temperatures = np.linspace(0, 1, 41)
        line = np.array([compute_critical_load(each) for each in temperatures.tolist()])
        plots = [
            Plot(
                "retrieval_map",
                "Patterns are retrieved to the left of the line, which is the theory for binary "
                "units that change one at a time. Beyond it, a recall drifts off.",
                plot_retrieval_map(section_data, temperatures, line),
            ),
            Plot("retrieved", summary.retrieved.definition, plot_retrieval_curves(section_data)),
        ]
        if "capacity_slope" in section_data:
            caption = "The capacity is where a line meets the axis."
            plots.append(Plot("extrapolation", caption, plot_size_extrapolation(section_data)))
        first = format_point({str(axis): section_data[axis].item() for axis in others})
        tables = [Table(("Where", "Capacity"), rows)] if len(rows) > _MAX_SUMMARY_ITEMS else []
        yield Section("Retrieval", f"Figures are at {first}." if first else "", plots, tables)


def _apply_along_axis(
    axis: str, function: Any, results: int, *arrays: xr.DataArray
) -> list[xr.DataArray]:
    inputs, outputs = [[axis]] * len(arrays), [()] * results
    return list(
        xr.apply_ufunc(
            function,
            *arrays,
            input_core_dims=inputs,
            output_core_dims=outputs,
            vectorize=True,
            keep_attrs=False,
        )
    )


def _iterate_capacities(
    summary: xr.Dataset, max_count: int = 1000
) -> Iterator[tuple[str, xr.Dataset]]:
    capacities = summary[[name for name in summary if str(name).startswith("capacity")]]
    return iterate_slices(capacities, list(map(str, summary.capacity.dims)), max_count)


def _format_capacity(line: xr.Dataset) -> str:
    text = format_estimate(line.capacity.item(), line.capacity_error.item())
    if np.isnan(line.capacity):
        text = "not within the loads that were run"
    if "capacity_mean_field" in line:
        text += f"; mean field {line.capacity_mean_field.item():.4f}"
    return text
