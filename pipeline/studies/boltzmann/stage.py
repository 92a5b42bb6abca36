"""Checks, files and figures of trained Boltzmann machines."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.grid import Point, format_point
from pipeline.core.points import get_point_at, iterate_slices
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, format_estimate
from pipeline.studies.boltzmann.serialization import FittedMachine
from pipeline.studies.boltzmann.study import BoltzmannStudy
lazy from pipeline.studies.boltzmann.plots import (
    plot_learning_curves,
    plot_samples,
    plot_weight_matrix,
    plot_weight_tiles,
)

_MAX_SLICES, _MAX_TILES, _MAX_MATRIX_UNITS = 7, 64, 40
#: In standard errors. Importance weights are skewed, so the limit is wider than for a Gaussian.
_MAX_Z_SCORE = 5.0
_TOLERANCE = 1e-3  # of single precision, over the steps of the path


class LearningStage(Stage):
    file_patterns = ("machine.zarr.zip",)

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if unreliable_count := int((summary.cycles.notnull() & ~summary.reliable).sum()):
            advice = (
                f"{unreliable_count:,} of {summary.cycles.size:,} machines; raise importance.steps"
            )
            yield SummaryItem("G may be too low", advice, False)
        if "solved" in summary:
            for name, runs in _group_repeats(summary, _MAX_SLICES).items():
                yield SummaryItem(f"Solved, {name}" if name else "Solved", _format_solved(runs))
            return
        point = _find_best_point(summary)
        best = summary.sel(point)
        if summary.divergence.size > 1:
            yield SummaryItem("Best machine", format_point(point))
        for name in ("divergence", "log_likelihood", "test_log_likelihood"):
            if name in best:
                value = format_estimate(best[name].item(), best[f"{name}_error"].item())
                yield SummaryItem(best[name].long_name, f"{value} nats")

    def run_checks(self, summary: xr.Dataset, samples: Samples[BoltzmannStudy]) -> Iterator[Check]:
        if "log_partition" not in summary or summary.log_partition_exact.isnull().all():
            return
        gaps = abs(summary.log_partition - summary.log_partition_exact)
        max_z_score = (gaps / (summary.log_partition_error + _TOLERANCE)).max().item()
        detail = (
            f"at most {max_z_score:.1f} errors from enumeration, "
            f"over {gaps.count().item():,} machines"
        )
        yield Check("importance-sampled ln Z", max_z_score <= _MAX_Z_SCORE, detail)

    def build_files(
        self, summary: xr.Dataset, samples: Samples[BoltzmannStudy]
    ) -> Mapping[str, bytes]:
        point = _find_best_point(summary)
        study = samples.study.select_point(point)
        training = study.build_experiment()
        options = study.learning.model_dump()
        parameters = {
            "hidden": training.connectivity.hidden_count,
            "learning": options.pop("name"),
            "options": options,
            "order": study.sampler.order,
            "threshold": study.get_encoding().threshold,
        }
        machine = training.read_machine(samples.read_records(point)[0])
        fitted = FittedMachine(
            machine, training.distribution.log_odds, study.get_encoding(), parameters
        )
        return {"machine.zarr.zip": fitted.encode_zip()}

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[BoltzmannStudy]
    ) -> Iterator[Section]:
        names = [
            name for name in ("curve_divergence", "curve_test_log_likelihood") if name in summary
        ]
        caption = "A line for each run. G is 0 when the machine's distribution is that of the data."
        plot = Plot(
            "learning", caption, plot_learning_curves(_group_repeats(summary, _MAX_SLICES), names)
        )
        yield Section(
            "Learning", "", [plot], [_build_table(summary)] if summary.cycles.size > 1 else []
        )
        shown = _group_repeats(summary, 2) if "solved" in summary else {"": summary}
        for number, (name, runs) in enumerate(shown.items()):
            point = {
                axis: runs[axis].item() for axis in samples.study.axes if axis not in runs.dims
            }
            point |= _find_best_point(runs)
            plots = list(_build_machine_plots(samples, point, f"_{number + 1}" if number else ""))
            text = f"The best of its runs: {format_point(point)}." if runs.cycles.size > 1 else ""
            yield Section("Weights and samples" + f", {name}" * (len(shown) > 1), text, plots)


def _group_repeats(summary: xr.Dataset, max_count: int) -> dict[str, xr.Dataset]:
    """The runs that differ in `repeat` alone, at a few coordinates where there are any."""
    axes = [str(axis) for axis in summary.cycles.dims if axis != "repeat"]
    groups = [
        each for each in iterate_slices(summary, axes, max_count) if each[1].cycles.notnull().any()
    ]
    return dict(groups or iterate_slices(summary.sel(_find_best_point(summary)), [], 1))


def _find_best_point(summary: xr.Dataset) -> dict[str, Any]:
    """By the likelihood of the patterns held out, or else by the divergence."""
    scores = summary.get("test_log_likelihood", xr.DataArray(np.nan)).fillna(-summary.divergence)
    return dict(get_point_at(scores, np.nanargmax(scores.values)))


def _format_solved(runs: xr.Dataset) -> str:
    text = f"{int(runs.solved.sum()):,} of {int(runs.cycles.count()):,} runs"
    times = runs.cycles_to_solve.fillna(np.inf).values[runs.cycles.notnull().values]
    median = np.median(times)
    return f"{text}, in a median of {median:,.0f} cycles" if np.isfinite(median) else text


def _build_table(summary: xr.Dataset) -> Table:
    names = [n for n in ("divergence", "log_likelihood", "test_log_likelihood") if n in summary]
    header = ["Median over repeats", *(summary[name].long_name for name in names)]
    rows = [
        [label or "All", *(f"{runs[name].median().item():.3f}" for name in names)]
        for label, runs in _group_repeats(summary, 50).items()
    ]
    return Table(header, rows)


def _build_machine_plots(
    samples: Samples[BoltzmannStudy], point: Point, suffix: str
) -> Iterator[Plot]:
    study, record = samples.study.select_point(point), samples.read_records(point)[0]
    training, shape = study.build_experiment(), study.get_encoding().shape
    machine, connectivity, distribution = (
        training.read_machine(record),
        training.connectivity,
        training.distribution,
    )
    if training.is_encoder or connectivity.unit_count <= _MAX_MATRIX_UNITS * (len(shape) == 1):
        weights = np.where(connectivity.graph.toarray(), machine.matrix.toarray(), np.nan)
        np.fill_diagonal(weights, machine.biases)
        caption = "The diagonal holds the biases. Grey pairs are not connected."
        figure = plot_weight_matrix(weights, connectivity.visible_count)
    else:
        first = connectivity.visible_count if connectivity.hidden_count else 0
        weights = machine.matrix[first : first + _MAX_TILES, : connectivity.visible_count].toarray()
        layer = "hidden" if connectivity.hidden_count else "visible"
        caption = f"From each of the first {len(weights)} {layer} units to the visible units."
        figure = plot_weight_tiles(weights, shape)
    yield Plot(f"weights{suffix}", caption, figure)
    if "samples" in record.arrays:
        rows = np.unique(
            np.linspace(0, len(distribution.pattern_indices) - 1, 16).round().astype(int)
        )
        figure = plot_samples(
            distribution.patterns[distribution.pattern_indices[rows]],
            record.arrays["samples"],
            shape,
        )
        caption = "Each sample ends an annealing run of its own. White is on."
        yield Plot(f"samples{suffix}", caption, figure)
