"""The phase map, and each estimate against temperature."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from pipeline.core.samples import Samples
from pipeline.core.stage import Stage
from pipeline.reporting.content import Plot, Section
from pipeline.statistics.thermodynamics import ESTIMATES
lazy from pipeline.figures.curves import curves, format_coordinates
lazy from pipeline.studies.equilibrium.overview.maps import plot_phase_map

_PHASE_MAP_VARIABLES = ("order", "susceptibility", "heat_capacity")


class CurvesStage(Stage):
    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        names = [name for name in ESTIMATES if name in summary]
        if not names:
            return
        varied = [axis for axis, values in samples.study.axes.items() if len(values) > 1]
        across = next((axis for axis in ("field", "coupling") if axis in varied), None)
        if across and "temperature" in varied:
            others = [axis for axis in samples.study.axes if axis not in (across, "temperature")]
            plane = select_most_complete(summary, others)
            caption = f"At {format_coordinates(plane, others)}." if others else ""
            figure = plot_phase_map(plane, _PHASE_MAP_VARIABLES, across)
            yield Section("Phase map", "", [Plot("phase_map", caption, figure)])
        plots = [Plot(name, summary[name].definition, curves(summary, name)) for name in names]
        text = "Bars are one standard error; most are smaller than their points."
        yield Section("Estimates", text, plots)


def select_most_complete(summary: xr.Dataset, axes: list[str]) -> xr.Dataset:
    """At the last value of each of these axes that has over half as many results as any."""
    for axis in axes:
        counts = summary.energy.count(set(summary.energy.dims) - {axis}).values
        summary = summary.isel({axis: (2 * counts > counts.max()).nonzero()[0][-1]})
    return summary
