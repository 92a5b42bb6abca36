"""Reweighting of a temperature series: the grid points that differ only in temperature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.grid import Point
from pipeline.core.samples import Samples
from pipeline.studies.equilibrium.reweighting.histogram import Histogram
from pipeline.studies.equilibrium.reweighting.multi_histogram import (
    HistogramRun,
    MultiHistogram,
    split_by_overlap,
)
from pipeline.studies.equilibrium.study import EquilibriumStudy

MAX_RUNS = 512
_FINE_STEPS = 640
_MAX_DIVISIONS = 16


def has_temperature_series(summary: xr.Dataset) -> bool:
    return summary.sizes.get("temperature", 1) > 1 and "binder" in summary


def _subsample_runs(count: int) -> Any:
    """The cost of reweighting grows as the cube of the runs, so a longer series is thinned."""
    return np.linspace(0, count - 1, min(count, MAX_RUNS)).round().astype(int)


def subdivide_temperatures(summary: xr.Dataset) -> Floats:
    """Each step of the axis, divided evenly."""
    coarse = summary.temperature.values[_subsample_runs(summary.temperature.size)]
    parts = min(_MAX_DIVISIONS, _FINE_STEPS // (len(coarse) - 1))
    indices = np.arange((len(coarse) - 1) * parts + 1) / parts
    return np.interp(indices, np.arange(len(coarse)), coarse)


def reweight_series(
    summary: xr.Dataset, samples: Samples[EquilibriumStudy], series: Point
) -> list[MultiHistogram]:
    """One for each segment of converged points whose histograms overlap, from cold to hot."""
    study = samples.study.select_point(series)
    settings = study.tallies.get("histogram")
    if not (settings and settings.supports_model(model := study.get_model())):
        return []
    points = summary[["converged", "tau_energy", "tau_order"]].sel(series)
    taus, converged = (
        np.fmax(points.tau_energy.values, points.tau_order.values),
        points.converged.values,
    )
    runs = []
    for index in _subsample_runs(len(taus)):
        if converged[index] and np.isfinite(taus[index]):
            temperature = samples.study.axes["temperature"][index]
            records = samples.read_records({**series, "temperature": temperature})
            stored = (Histogram.from_arrays(record.arrays) for record in records)
            if histograms := [histogram for histogram in stored if histogram]:
                runs.append(HistogramRun(temperature, float(taus[index]), histograms))
    return [
        MultiHistogram(part, model.site_count) for part in split_by_overlap(runs, model.site_count)
    ]


def join_segments(parts: Sequence[MultiHistogram], temperatures: Floats) -> Mapping[str, Floats]:
    """Rows of each estimate, with NaN outside the parts."""
    replicates: dict[str, Floats] = {}
    for part in parts:
        inside = (part.min_temperature <= temperatures) & (temperatures <= part.max_temperature)
        for name, rows in part.compute_estimates(temperatures[inside]).items():
            if name not in replicates:
                replicates[name] = np.full((len(rows), len(temperatures)), np.nan)
            replicates[name][:, inside] = rows
    return replicates
