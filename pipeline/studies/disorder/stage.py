"""Overlaps, and averages over the axis `realization`."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from pipeline.core.records import select_prefix
from pipeline.core.samples import Samples
from pipeline.core.settings import PositiveFloat
from pipeline.core.stage import Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.models.base import IsingModel
from pipeline.reporting.content import Plot, Section, SummaryItem, format_estimate
from pipeline.statistics.jackknife import compute_replicate_error, compute_scaled_replicates
from pipeline.statistics.thermodynamics import ESTIMATES
from pipeline.studies.disorder import averages as disorder
from pipeline.studies.disorder.averages import (
    MOMENTS,
    REALIZATION,
    average_realizations,
)
from pipeline.studies.equilibrium.diagnostics.ladders import reduce_experiments
from pipeline.studies.equilibrium.scaling.critical_temperature import find_crossing
from pipeline.studies.equilibrium.scaling.crossings import PointTable, find_bracket
from pipeline.studies.equilibrium.scaling.curves import NAN_ESTIMATE, Curve, Estimate
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.figures.curves import plot_variables
lazy from pipeline.studies.disorder import plots as figures

Variables = dict[str, xr.DataArray]
_compute_replicates = partial(compute_scaled_replicates, dim=REALIZATION)

_PER_REALIZATION = {
    "overlap": Variable("Overlap", "⟨|q|⟩, where q = Σ s s'/N for two independent chains"),
    "overlap_squared": Variable("⟨q²⟩", "Second moment of the overlap"),
    "overlap_fourth": Variable("⟨q⁴⟩", "Fourth moment of the overlap"),
}
_OVERLAP_AVERAGES = {
    "overlap_binder": Variable("Binder ratio of the overlap", "1 - [⟨q⁴⟩]/(3[⟨q²⟩]²)"),
    "overlap_distribution": Variable("P(q)", "Probability density of the overlap", ("q",)),
    "overlap_history": Variable(
        "[⟨q²⟩]", "Over the later half of the first `window` measured sweeps", ("window",)
    ),
    "overlap_drift": Variable("Drift of [⟨q²⟩]", "Late in the run, less early in it"),
}
_AVERAGES = {
    f"average_{name}": Variable(f"{variable.long_name}, averaged", f"[{variable.definition}]")
    for name, variable in (ESTIMATES | _PER_REALIZATION).items()
}
_CROSSINGS = {
    "overlap_crossing": Variable(
        "Crossing of the overlap's Binder ratios", "Of the smallest and the largest size"
    ),
    "average_binder_crossing": Variable(
        "Crossing of the Binder cumulants", "Of the smallest and the largest size"
    ),
}
_AUXILIARY_VARIABLES = {
    "realizations": Variable("Realisations", "Those in the averages"),
    "equilibrated": Variable("Equilibrated", "[⟨q²⟩] is the same early and late in the run"),
    "q": Variable("Overlap q", "Σ s s'/N"),
    "window": Variable("Measured sweeps", "The end of a window that doubles"),
}
_VARIABLES = _PER_REALIZATION | _OVERLAP_AVERAGES | _AVERAGES | _CROSSINGS | _AUXILIARY_VARIABLES

_MAX_SUMMARY_ITEMS = 4
_BINDER_CAPTION = (
    "Curves of different sizes cross at a glass transition; a band marks any crossing found."
)
_DISTRIBUTION_CAPTION = "One peak in a paramagnet; two, with weight between them, in a glass."
_HISTORY_CAPTION = "In equilibrium the windows agree, and there is no drift."


class DisorderStage(Stage):
    variables: ClassVar[Mapping[str, Variable]] = _VARIABLES
    file_patterns: ClassVar[tuple[str, ...]] = ("averages.csv",)

    significance: PositiveFloat

    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        overlaps = _reduce_overlaps(samples)
        summary = summary.assign(
            overlaps[[n for n in overlaps if str(n).removesuffix("_error") in MOMENTS]]
        )
        has_several = summary.sizes.get(REALIZATION, 1) > 1
        if REALIZATION in summary.dims:
            summary = summary.assign(_average_estimates(summary))
        if overlaps:
            summary = summary.assign(
                _average_overlaps(overlaps) if has_several else _select_single_realization(overlaps)
            )
        if has_several and overlaps:
            replicates = _compute_replicates(
                disorder.compute_binder, overlaps.overlap_squared, overlaps.overlap_fourth
            )
            equilibrated = replicates.where(summary.equilibrated)
            order = _compute_replicates(lambda mean: mean, overlaps.overlap)
            summary = summary.assign(
                self._estimate_crossing("overlap_crossing", equilibrated, order)
            )
        if has_several and (has_order := _has_ordered_states(samples)).any():
            replicates = _compute_replicates(lambda mean: mean, summary.binder).where(has_order)
            order = _compute_replicates(lambda mean: mean, summary.order)
            summary = summary.assign(
                self._estimate_crossing("average_binder_crossing", replicates, order)
            )
        return assign_attributes(summary, _VARIABLES)

    def _estimate_crossing(self, name: str, binder: xr.DataArray, order: xr.DataArray) -> Variables:
        """Use the smallest and largest L: the curves are too close to fit scaling corrections."""
        if min(binder.sizes.get(axis, 1) for axis in ("L", "temperature")) < 2:
            return {}
        sizes, temperatures = binder.L.values[[0, -1]], binder.temperature.values

        def estimate_crossing(binder_replicates: Any, order_replicates: Any) -> Estimate:
            points = np.array(
                [
                    binder_replicates[:, 0],
                    [compute_replicate_error(replicates) for replicates in binder_replicates],
                ]
            )
            table = PointTable(sizes, temperatures, {"binder": points})
            if not (bracket := find_bracket(table, self.significance)):
                return NAN_ESTIMATE
            small, large = (
                Curve(
                    sizes[i],
                    temperatures,
                    {"binder": binder_replicates[i], "order": order_replicates[i]},
                )
                for i in (0, 1)
            )
            crossing = find_crossing(small, large, bracket.crossing.value, significance=0)
            return crossing if np.isfinite(crossing.value) else bracket.crossing

        value, error = xr.apply_ufunc(
            estimate_crossing,
            binder.isel(L=[0, -1]),
            order.isel(L=[0, -1]),
            input_core_dims=[["L", "row", "temperature"]] * 2,
            output_core_dims=[[], []],
            vectorize=True,
        )
        return {name: value, f"{name}_error": error}

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if "realizations" in summary:
            yield SummaryItem("Realisations", f"{int(summary.realizations.max()):,}")
        if "equilibrated" in summary:
            passed_count, points = int(summary.equilibrated.sum()), summary.equilibrated.size
            yield SummaryItem(
                "Equilibrated", f"{passed_count:,} of {points:,} averages", passed_count == points
            )
        for name in filter(summary.__contains__, _CROSSINGS):
            crossings, title = summary[name], _CROSSINGS[name].long_name
            if not crossings.count():
                yield SummaryItem(title, "none beyond the errors")
            for index in np.argwhere(crossings.notnull().values)[:_MAX_SUMMARY_ITEMS]:
                point = summary.isel(dict(zip(crossings.dims, index, strict=True)))
                varied = [dim for dim, size in crossings.sizes.items() if size > 1]
                label = "".join(f", {dim} = {point[dim].item()}" for dim in varied)
                value = format_estimate(float(point[name]), float(point[f"{name}_error"]))
                yield SummaryItem(title + label, f"T = {value}")

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        has_several = summary.sizes.get(REALIZATION, 1) > 1
        if not has_several and "overlap_binder" not in summary:
            return
        averages = summary.drop_dims(REALIZATION, errors="ignore")
        if "equilibrated" in averages:
            averages["converged"] = averages.equilibrated
        error_note = (
            f"Bars are one standard error over {int(summary.realizations.max()):,} realisations."
            if has_several
            else "This is one realisation: bars are thermal errors, and another would differ."
        )
        if "overlap_binder" in averages:
            plane, fixed_label = figures.select_plane(averages)
            plots = [
                Plot("overlap_binder", _BINDER_CAPTION, figures.plot_binder_crossing(plane)),
                Plot(
                    "overlap_distribution", _DISTRIBUTION_CAPTION, figures.plot_distributions(plane)
                ),
            ]
            if "overlap_history" in plane:
                plots.append(
                    Plot("equilibration", _HISTORY_CAPTION, figures.plot_equilibration(plane))
                )
            yield Section("Overlap", f"{error_note} {fixed_label}", plots)
        if has_several:
            names = ["energy", "heat_capacity", "overlap"]
            names += (
                ["order", "susceptibility", "binder"] if _has_ordered_states(samples).any() else []
            )
            plotted_names = [f"average_{name}" for name in names if name in summary]
            figure, fixed_label = plot_variables(averages, plotted_names)
            caption = f"Each is formed within a realisation, and then averaged. {fixed_label}"
            plot = Plot("disorder_averages", caption, figure)
            yield Section("Averages over the disorder", error_note, [plot])

    def build_files(self, summary: xr.Dataset, samples: Samples[Any]) -> Mapping[str, bytes]:
        if "realizations" not in summary:
            return {}
        table = summary.drop_dims(set(summary.dims) - set(summary.realizations.dims))
        frame = (table if table.dims else table.expand_dims("point")).to_dataframe()
        return {"averages.csv": frame.to_csv(index=bool(table.dims)).encode()}


def _has_ordered_states(samples: Samples[EquilibriumStudy]) -> xr.DataArray:
    """False for a glass, whose magnetization says nothing about its transition."""
    fixed = ("L", "temperature", REALIZATION)
    shape = {axis: len(values) for axis, values in samples.study.axes.items() if axis not in fixed}
    models = (
        samples.study.select_point(point).get_model() for point in samples.iterate_points(*fixed)
    )
    has_order = [
        isinstance(model, IsingModel) and len(model.build_ordered_states(2)) > 0 for model in models
    ]
    return xr.DataArray(np.reshape(has_order, list(shape.values())), dims=list(shape))


def _reduce_overlaps(samples: Samples[EquilibriumStudy]) -> xr.Dataset:
    """Return the overlaps of each realisation; empty if none were measured."""
    settings = samples.study.tallies.get("overlap")
    if not settings or not settings.supports_model(samples.study.get_model()):
        return xr.Dataset()

    def reduce_records(records: Any) -> dict[str, Any]:
        groups = [select_prefix("overlap.", arrays) for _, arrays in records]
        groups = [group for group in groups if group["sums"].any()]
        return disorder.estimate_overlaps(groups) if groups else {}

    overlaps = reduce_experiments(samples, reduce_records, _VARIABLES)
    if not overlaps:
        return overlaps
    return overlaps.assign_coords(
        q=disorder.OVERLAP_BIN_CENTRES, window=2 ** np.arange(overlaps.sizes["window"])
    )


def _average_estimates(summary: xr.Dataset) -> Variables:
    """Realisations that have not converged stay in: leaving out the slow ones would be a bias."""
    variables = {"realizations": summary.energy.count(REALIZATION)}
    for name in filter(summary.__contains__, ESTIMATES | _PER_REALIZATION):
        mean, error = average_realizations(summary[name])
        if summary.sizes[REALIZATION] == 1:
            error = summary[f"{name}_error"].squeeze(REALIZATION, drop=True)
        variables |= {f"average_{name}": mean, f"average_{name}_error": error}
    return variables


def _average_overlaps(overlaps: xr.Dataset) -> Variables:
    replicates = _compute_replicates(
        disorder.compute_binder, overlaps.overlap_squared, overlaps.overlap_fourth
    )
    variables = {
        "overlap_binder": replicates[0],
        "overlap_binder_error": replicates[0].copy(data=compute_replicate_error(replicates.values)),
        "equilibrated": disorder.is_equilibrated(overlaps.overlap_drift),
    }
    # A window that only the slow realisations reach would be an average of other samples.
    is_complete = overlaps.overlap_history.count(REALIZATION) == overlaps.overlap.count(REALIZATION)
    overlaps = overlaps.assign(overlap_history=overlaps.overlap_history.where(is_complete))
    for name in ("overlap_distribution", "overlap_history", "overlap_drift"):
        variables[name], variables[f"{name}_error"] = average_realizations(overlaps[name])
    return variables


def _select_single_realization(overlaps: xr.Dataset) -> xr.Dataset:
    """The errors are thermal, and say nothing about other realisations."""
    realization = overlaps.isel({REALIZATION: 0}, missing_dims="ignore")
    return realization[["overlap_binder", "overlap_binder_error", "overlap_distribution"]]
