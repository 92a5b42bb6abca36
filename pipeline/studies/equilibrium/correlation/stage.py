"""Correlation estimates, for studies that enable `tallies.correlation`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Stage
from pipeline.reporting.content import Plot, Section
from pipeline.studies.equilibrium.correlation.estimates import VARIABLES, estimate_correlations
from pipeline.studies.equilibrium.overview.curves import select_most_complete
lazy from pipeline.figures.curves import curves, format_coordinates


class CorrelationStage(Stage):
    variables = VARIABLES

    def extend_summary(self, summary: xr.Dataset, samples: Samples[Any]) -> xr.Dataset:
        if not samples.study.tallies.get("correlation"):
            return summary
        builder = DatasetBuilder(samples.study.axes)
        for point in samples.iterate_points():
            groups = [
                arrays for _, arrays in samples.read_records(point) if "correlation.modes" in arrays
            ]
            if groups:
                modes, power = (
                    np.concatenate([blocks for arrays in groups for blocks in arrays[name]])
                    for name in ("correlation.modes", "correlation.power")
                )
                model = samples.study.select_point(point).get_model()
                builder.set_values(
                    point, estimate_correlations(modes, power, model.shape[0], model.site_count)
                )
        if not (added := builder.build_dataset(VARIABLES)):
            return summary
        separation = np.arange(added.sizes["separation"]), {"long_name": "Separation in cells"}
        added = added.drop_vars(list(added.coords)).assign_coords(
            separation=("separation", *separation)
        )
        return summary.assign(added.data_vars)

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        if "correlation_length" not in summary:
            return
        plots = [Plot("correlation_length", *_plot_length(summary))]
        others = [axis for axis in samples.study.axes if axis != "temperature"]
        selection = select_most_complete(summary, others)
        caption = VARIABLES["spin_correlation"].definition
        caption += f", at {format_coordinates(selection, others)}." if others else "."
        plots.append(
            Plot("spin_correlation", caption, curves(selection, "spin_correlation", "separation"))
        )
        yield Section("Correlations", "", plots)


def _plot_length(summary: xr.Dataset) -> tuple[str, Any]:
    if "L" not in summary.dims:
        return "The second-moment correlation length.", curves(summary, "correlation_length")
    ratio = summary.assign(
        ratio=(summary.correlation_length / summary.L).assign_attrs(long_name="ξ/L"),
        ratio_error=summary.correlation_length_error / summary.L,
    )
    caption = "The second-moment correlation length over the size; the curves cross at Tc."
    return caption, curves(ratio, "ratio")
