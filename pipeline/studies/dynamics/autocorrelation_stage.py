"""The autocorrelation function at every point, and the dynamic exponent."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from pipeline.core.points import format_point_at
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.reporting.content import Plot, Section, SummaryItem, format_estimate
from pipeline.statistics.autocorrelation import compute_autocorrelation
from pipeline.statistics.observables import ENERGY, ORDER
from pipeline.studies.dynamics.dynamic_exponent import MIN_SIZE_COUNT, fit_dynamic_exponent
from pipeline.studies.equilibrium.diagnostics.convergence import read_traces
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.studies.equilibrium.diagnostics.plots import plot_critical_slowing

#: 0, 1, ..., 7, and then four to a doubling: all are multiples of a stride that is short enough.
_LAGS = np.append(np.arange(4), np.outer(2 ** np.arange(44), np.arange(4, 8)))
_RHO_DEFINITION = "From the stored traces; NaN at lags between their draws"
_VARIABLES = {
    "rho_energy": Variable("ρ(t) of the energy", _RHO_DEFINITION, ("lag",)),
    "rho_order": Variable("ρ(t) of the order", _RHO_DEFINITION, ("lag",)),
    "lag": Variable("Lag t (sweeps)", "Sweeps between two measurements"),
    "dynamic_exponent": Variable("Dynamic exponent z", "Exponential τ ∝ L^z"),
    "dynamic_temperature": Variable("Temperature of z", "The grid's, where Binder curves meet"),
}
_SCALING_AXES = {"L", "temperature"}


class DynamicsStage(Stage):
    variables = _VARIABLES

    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        summary = summary.assign(_compute_autocorrelations(samples))
        if "lag" in summary.dims:
            summary = summary.assign_coords(lag=_LAGS[: summary.sizes["lag"]])
        others = [axis for axis in samples.study.axes if axis not in _SCALING_AXES]
        estimates = np.full((3, *(summary.sizes[axis] for axis in others)), np.nan)
        for index in np.ndindex(estimates.shape[1:]) if "L" in summary.dims else ():
            plane = summary.isel(dict(zip(others, index, strict=True)))
            if "temperature" not in plane.dims:
                plane = plane.expand_dims(temperature=[samples.study.temperature])
            estimates[:, *index] = fit_dynamic_exponent(plane)
        names = "dynamic_exponent", "dynamic_exponent_error", "dynamic_temperature"
        added = {name: (others, values) for name, values in zip(names, estimates, strict=True)}
        return assign_attributes(summary.assign(added), _VARIABLES)

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        z = summary.dynamic_exponent
        if not z.count():
            yield SummaryItem(
                "Dynamic exponent z",
                f"none; it needs {MIN_SIZE_COUNT} converged sizes at a critical temperature",
            )
        for index in np.flatnonzero(z.notnull().values)[:8]:
            value = format_estimate(
                z.values.flat[index], summary.dynamic_exponent_error.values.flat[index]
            )
            yield SummaryItem(
                "Dynamic exponent z" + (f", {format_point_at(z, index)}" if z.size > 1 else ""),
                f"{value} at T = {summary.dynamic_temperature.values.flat[index]:.6g}",
            )

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Section]:
        z = summary.dynamic_exponent
        if z.count():
            index = np.unravel_index(np.flatnonzero(z.notnull().values)[0], z.shape)
            plane = summary.isel(dict(zip(z.dims, index, strict=True)))
            if "temperature" in plane.dims:
                plane = plane.sel(temperature=float(plane.dynamic_temperature))
            caption = "At the critical temperature τ grows as L^z, and ρ depends on t/L^z alone."
            figure = plot_critical_slowing(plane.isel(L=plane.converged.values))
            yield Section("Critical slowing down", "", [Plot("dynamic_exponent", caption, figure)])


def _compute_autocorrelations(samples: Samples[EquilibriumStudy]) -> xr.Dataset:
    builder = DatasetBuilder(samples.study.axes)
    for point in samples.iterate_points():
        if traces := read_traces(samples, point):
            values, stride = traces
            lags = _LAGS[values.shape[2] // 8 * stride >= _LAGS]
            for name, series in (("rho_energy", ENERGY), ("rho_order", ORDER)):
                rho = compute_autocorrelation(values[series])[lags // stride]
                builder.set_values(point, {name: np.where(lags % stride, np.nan, rho)})
    return builder.build_dataset(_VARIABLES).drop_vars(list(samples.study.axes))
