"""Checks and figures of the recalls of given patterns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pipeline.core.grid import Point, format_point
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.reporting.content import Plot, Section, SummaryItem, format_estimate
from pipeline.studies.hopfield.study import RecallStudy
lazy from pipeline.figures.curves import curves
lazy from pipeline.studies.hopfield.plots import plot_energy_curves, plot_recalls

_MAX_CHECKED_POINTS = 16
_MAX_CHECKED_NEURONS = 4096


class RecallStage(Stage):
    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        recalls = int(summary.recalls.sum())
        if summary.overlap.size == 1:
            overlap = format_estimate(summary.overlap.item(), summary.overlap_error.item())
        else:
            overlap = f"{summary.overlap.min().item():.3f} to {summary.overlap.max().item():.3f}"
        yield SummaryItem("Overlap with the stored patterns", overlap)
        for name, label in (
            ("perfect", "Recalled without a fault"),
            ("cycled", "Ended in a cycle"),
        ):
            count = round(float((summary[name] * summary.recalls).sum()))
            if count or name == "perfect":
                yield SummaryItem(label, f"{count:,} of {recalls:,} cues")

    def run_checks(self, summary: xr.Dataset, samples: Samples[RecallStudy]) -> Iterator[Check]:
        for point, states, energies in _read_example_recalls(samples, _MAX_CHECKED_POINTS):
            study, name = samples.study.select_point(point), format_point(point)
            tolerance = 1e-9 * max(abs(curve).max() for curve in energies)
            if not (study.temperature or study.synchronous):
                max_increase = max(np.diff(curve).max() for curve in energies)
                detail = f"largest change in a sweep {max_increase:.3g}"
                yield Check(
                    f"energy never rises {name}".strip(), bool(max_increase <= tolerance), detail
                )
            if not study.gain and states.shape[-1] <= _MAX_CHECKED_NEURONS:
                reference = study.get_weights().to_couplings().compute_energy(states[:, 2])
                gap = abs(reference - [curve[-1] for curve in energies]).max()
                detail = f"{gap:.2g} from the sum over the weight matrix"
                yield Check(f"final energy {name}".strip(), bool(gap <= tolerance + 1e-9), detail)

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[RecallStudy]
    ) -> Iterator[Section]:
        if summary.overlap.size > 1:
            figure = curves(summary, "overlap")
            yield Section("Overlap", "", [Plot("overlap", summary.overlap.definition, figure)])
        for index, (point, states, energies) in enumerate(_read_example_recalls(samples, 3)):
            study, suffix = samples.study.select_point(point), f"_{index + 1}" if index else ""
            patterns, *shape = study.get_patterns_shape()
            text = (
                f"{patterns:,} patterns of {states.shape[-1]:,} neurons, stored with "
                f"rule={study.resolve_rule()}."
            )
            name = "Energy with its entropy term" if study.gain else "Energy"
            gallery = plot_recalls(states, tuple(shape))
            plots = [
                Plot(f"recall{suffix}", "White is on, black off, and grey unknown.", gallery),
                Plot(
                    f"energy{suffix}",
                    "A line for each cue above.",
                    plot_energy_curves(energies, name),
                ),
            ]
            yield Section(f"Recall at {format_point(point)}" if point else "Recall", text, plots)


def _read_example_recalls(
    samples: Samples[RecallStudy], max_count: int
) -> Iterator[tuple[Point, NDArray[Any], list[NDArray[Any]]]]:
    """The kept states and energies of a few points, spread over the grid."""
    points = list(samples.iterate_points())
    for point_index in np.unique(np.linspace(0, len(points) - 1, max_count).round().astype(int)):
        for _, arrays in samples.read_records(points[point_index]):
            indices = range(sum(name.startswith("states.") for name in arrays))
            states = np.stack([arrays[f"states.{index}"] for index in indices])
            yield points[point_index], states, [arrays[f"energies.{index}"] for index in indices]
