"""Checks and report sections on convergence, error targets and autocorrelation times."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.checks import check_all_points
from pipeline.core.grid import Point
from pipeline.core.points import argsort_descending, format_point_at, format_points, get_point_at
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.reporting.content import Plot, Section, SummaryItem, Table
from pipeline.statistics.autocorrelation import compute_autocorrelation
from pipeline.statistics.observables import ENERGY, ORDER
from pipeline.studies.equilibrium.sampling.progress import select_measured
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.studies.equilibrium.diagnostics.plots import (
    plot_autocorrelation,
    plot_chain_diagnostics,
)

_MAX_ROWS = 50
_COLUMNS = {
    "sweeps": "Sweeps",
    "burn_in": "Burn-in",
    "tau_energy": "τ of the energy, at least",
    "tau_order": "τ of the order, at least",
    "r_hat": "R-hat",
}


def read_traces(samples: Samples[EquilibriumStudy], point: Point) -> tuple[Floats, int] | None:
    """Return traces[series, chain, draw] of all groups, cut to one length, and their stride."""
    groups = [
        (arrays["trace.values"], int(arrays["trace.stride"]))
        for _, (_, arrays) in select_measured(samples.read_records(point))
        if "trace.values" in arrays
    ]
    if not groups:
        return None
    stride = max(group_stride for _, group_stride in groups)
    traces = [values[..., :: stride // group_stride] for values, group_stride in groups]
    draw_count = min(trace.shape[2] for trace in traces)
    return np.concatenate([trace[..., :draw_count] for trace in traces], 1).astype(
        np.float64
    ), stride


def _group_fallbacks(summary: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return a mask of the points that each fallback method has sampled."""
    methods = set(summary.method.values[summary.fallback.values])
    return {method: summary.fallback & (summary.method == method) for method in sorted(methods)}


class ConvergenceStage(Stage):
    def run_checks(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Check]:
        yield check_all_points("converged", summary.converged)
        if "target_met" in summary:
            yield check_all_points("target met", summary.target_met)

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if (unconverged := summary.finished & ~summary.converged).any():
            yield SummaryItem("Not converged", format_points(unconverged), False)
        for method, selected in _group_fallbacks(summary).items():
            count = int(selected.sum())
            text = f"{count:,} point{'s' * (count != 1)}; {format_points(selected)}"
            yield SummaryItem(f"Fallback to {method}", text)
        if "target_met" in summary:
            _, passed, detail = check_all_points("", summary.target_met)
            yield SummaryItem("Target error met", detail, passed)

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Section]:
        tau = np.fmax(summary.tau_energy, summary.tau_order)
        # Unconverged points rank above all converged ones.
        scores = tau.where(summary.converged, tau + tau.max())
        ranking = argsort_descending(scores)
        name, point = format_point_at(scores, ranking[0]), get_point_at(scores, ranking[0])
        traces, functions, stride = {}, {}, 1
        if stored := read_traces(samples, point):
            values, stride = stored
            traces = {"energy": values[ENERGY], "order": values[ORDER]}
            functions = {series: compute_autocorrelation(trace) for series, trace in traces.items()}
        plots = [
            Plot(
                "autocorrelation",
                f"Autocorrelation times. ρ(t) is from the stored traces at {name}.",
                plot_autocorrelation(summary, point, functions, stride),
            ),
            Plot(
                "convergence",
                f"Every point's R-hat and length, and chains of the slowest point, {name}.",
                plot_chain_diagnostics(summary, traces, stride),
            ),
        ]
        failed = ranking[: int((tau.notnull() & ~summary.converged).sum())]
        rows = [
            [
                format_point_at(scores, index),
                *(f"{summary[key].values.flat[index]:,.4g}" for key in _COLUMNS),
            ]
            for index in failed[:_MAX_ROWS]
        ]
        text = (
            "A point has converged if its chains are 50 τ long, agree and do not drift, and if "
            "probes find no basin of any weight that they cannot reach. "
        )
        if rows:
            text += (
                f"{len(failed):,} did not; the slowest are listed, and summary.csv marks all. "
                "With sweeps=auto, raise max_sweeps or max_burn_in; otherwise set sweeps=auto, "
                "which changes the method where that is needed."
            )
        else:
            text += "Every point that has been measured did."
        tables = [Table(("Not converged", *_COLUMNS.values()), rows)] if rows else []
        fallback_rows = [
            [format_point_at(selected, index), method, summary.kernel.values.flat[index]]
            for method, selected in _group_fallbacks(summary).items()
            for index in np.flatnonzero(selected.values)[:_MAX_ROWS]
        ]
        if fallback_rows:
            text += (
                " The requested sampler could not mix the points in the last table in reasonable "
                "time. Their τ, sweeps and acceptance are those of the method that took over."
            )
            tables.append(Table(("Point", "Method", "Kernel"), fallback_rows))
        yield Section("Autocorrelation and convergence", text, plots, tables)
