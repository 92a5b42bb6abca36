"""Baselines, checks, image files and figures of the labellings."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from pipeline.core.grid import Point, format_point
from pipeline.core.points import get_point_at
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import assign_attributes
from pipeline.exact.enumeration import is_enumerable
from pipeline.io.images import encode_png
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, format_estimate
from pipeline.studies.labelling import exact
from pipeline.studies.labelling.model import LabelModel
from pipeline.studies.labelling.study import IMAGE_DIMS, LabellingProblem, LabellingStudy
lazy from pipeline.reporting.style import subsample_indices
lazy from pipeline.studies.labelling import plots as draw

#: Axes that change how the labels are sought, and not which are best.
_SEARCH_AXES = ("temperature", "cooling", "burn_in", "seed", "order", "reversal")
_EXPANSION_CYCLES, _SECONDS_PER_COST = 4, 6e-7
_MAX_FILES, _MAX_ROWS, _MAX_PANELS = 64, 50, 12
_BASELINES = {"best_energy_exact": "the exact optimum", "expansion_energy": "α-expansion"}
_TOLERANCE = 1e-9
_MAX_Z_SCORE = 6.5  # with errors from 32 chains, chance exceeds it once in three million


class LabellingStage(Stage):
    file_patterns = ("labels.png", "labels_*.png")

    seconds: Annotated[float, Field(ge=0)]

    def extend_summary(self, summary: xr.Dataset, samples: Samples[LabellingStudy]) -> xr.Dataset:
        study, builder = samples.study, DatasetBuilder(samples.study.axes)
        by_problem: dict[LabellingProblem, list[Point]] = {}
        for point in samples.iterate_points():
            by_problem.setdefault(study.select_point(point).get_problem(), []).append(point)
        for problem, points in by_problem.items():
            model = problem.get_model()
            baselines = _compute_baselines(model, self.seconds / len(by_problem))
            for point in points:
                builder.set_values(point, baselines)
                if is_enumerable(model.pixel_count, model.label_count):
                    marginals, energy = exact.compute_exact_marginals(
                        model, study.select_point(point).temperature
                    )
                    builder.set_values(
                        point,
                        {"marginals_exact": marginals, "energy_exact": energy / model.pixel_count},
                    )
        added = _assign_index_coordinates(builder.build_dataset(study.variables))
        return assign_attributes(_assign_index_coordinates(summary).assign(added), study.variables)

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        point = _select_reported_point(summary)
        at = summary.sel(point)
        yield SummaryItem("Lowest energy", f"{float(at.best_energy):,.8g}")
        for name, baseline in _BASELINES.items():
            if name in at and np.isfinite(at[name]):
                yield SummaryItem(f"Against {baseline}", _format_excess(at.best_energy, at[name]))
        if "wrong" in at:
            yield SummaryItem("Wrong pixels in the example", f"{float(at.wrong):.2%}")
        if summary.best_energy.size > 1:
            yield SummaryItem("These and labels.png are for", format_point(point))

    def run_checks(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Check]:
        energies, minimum = summary.best_energy, summary.best_energy_exact
        if compared := int((energies + minimum).notnull().sum()):
            below = int((energies < minimum - _TOLERANCE * abs(minimum)).sum())
            detail = f"{below} of {compared} points lie below the exact optimum"
            yield Check("lowest energy", not below, detail)
        if "marginals_exact" in summary and "marginals" in summary:
            warm = summary.get("temperature", samples.study.temperature) > 0
            at = summary.where(summary.converged.astype(bool) & warm)
            draws = at.chains * at.sweeps
            # A rare label may not have been seen at all, and then has no spread.
            floor = np.sqrt(at.marginals_exact * (1 - at.marginals_exact) / draws) + 1 / draws
            z = abs(at.marginals - at.marginals_exact) / np.maximum(at.marginals_error, floor)
            if z.count():
                detail = f"{int(z.count()):,} against enumeration; worst z = {float(z.max()):.1f}"
                yield Check("marginals", bool(z.max() < _MAX_Z_SCORE), detail)

    def build_files(
        self, summary: xr.Dataset, samples: Samples[LabellingStudy]
    ) -> dict[str, bytes]:
        def encode_labels(point: Point) -> bytes:
            labels, max_value = (
                summary.best_labels.sel(point).values,
                samples.study.select_point(point).labels - 1,
            )
            return encode_png(np.rint(labels * (255 / max_value)).astype(np.uint8))

        files = {"labels.png": encode_labels(_select_reported_point(summary))}
        if 1 < len(best_points := _list_best_points(summary)) <= _MAX_FILES:
            for point in best_points:
                coordinates = [
                    f"{axis}={at}" for axis, at in point.items() if axis not in _SEARCH_AXES
                ]
                files[f"labels_{'_'.join(coordinates)}.png"] = encode_labels(point)
        return files

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[LabellingStudy]
    ) -> Iterator[Section]:
        point = _select_reported_point(summary)
        study, at = samples.study.select_point(point), summary.sel(point)
        image_problem, max_value = study.get_image_problem(), study.labels - 1
        panels = [
            draw.ImagePanel("Input", image_problem.get_image()),
            draw.ImagePanel(
                "Best labelling", at.best_labels.values, max_value, "label", _get_colourmap(study)
            ),
        ]
        if (truth := image_problem.get_ground_truth()) is not None:
            panels.append(
                draw.ImagePanel("True labels", truth, max_value, "label", _get_colourmap(study))
            )
        if "uncertainty" in at:
            format_title = f"Uncertainty at T = {study.temperature:g}"
            panels.append(
                draw.ImagePanel(
                    format_title, at.uncertainty.values, _get_max_entropy(at), "bits", "magma"
                )
            )
        caption = "Uncertainty is the entropy of a pixel's label."
        caption += " Missing pixels are blue." if np.isnan(image_problem.get_image()).any() else ""
        plots = [Plot("labelling", caption, draw.plot_images(panels))]
        if study.cooling:
            curves = [record.arrays["cooled"] for record in samples.read_records(point)]
            known = {text: float(at[name]) for name, text in _BASELINES.items() if name in at}
            caption = "The best labelling of each chain, after every cycle of warming and cooling."
            plots.append(Plot("annealing", caption, draw.plot_annealing(curves, known)))
        yield Section("Labels", f"For {format_point(point)}." if point else "", plots)
        if summary.best_energy.size > 1:
            yield Section(
                "Over the grid", "", _build_grid_plots(summary, samples), [_build_table(summary)]
            )


def _compute_baselines(model: LabelModel, seconds: float) -> dict[str, float]:
    if (best := exact.find_minimum(model)) is not None:
        return {"best_energy_exact": float(model.compute_energy(best))}
    energies = {"best_energy_exact": math.nan}
    if model.costs.size * _SECONDS_PER_COST <= seconds:
        energies["expansion_energy"] = float(
            model.compute_energy(exact.run_alpha_expansion(model, _EXPANSION_CYCLES))
        )
    return energies


def _list_labelled_points(summary: xr.Dataset) -> list[Point]:
    """The points that have a labelling, in the grid's order."""
    energies = summary.best_energy
    return [get_point_at(energies, index) for index in np.flatnonzero(np.isfinite(energies.values))]


def _list_best_points(summary: xr.Dataset) -> list[Point]:
    """The point with the lowest energy, among each set whose energies can be compared."""
    energies: NDArray[np.float64] = summary.best_energy.values
    best: dict[tuple[Any, ...], tuple[float, Point]] = {}
    for point, energy in zip(
        _list_labelled_points(summary), energies[np.isfinite(energies)], strict=True
    ):
        problem = tuple(at for axis, at in point.items() if axis not in _SEARCH_AXES)
        if problem not in best or energy < best[problem][0]:
            best[problem] = energy, point
    return [point for _, point in best.values()]


def _select_reported_point(summary: xr.Dataset) -> Point:
    best_points = _list_best_points(summary)
    return best_points[len(best_points) // 2]


def _format_excess(energy: Any, baseline: Any) -> str:
    gap, size = float(energy - baseline), abs(float(baseline))
    if abs(gap) <= _TOLERANCE * size:
        return "equal"
    amount = f"{100 * abs(gap) / size:.2g}%" if abs(gap) < size else f"{abs(gap):.3g}"
    return f"{amount} {'above' if gap > 0 else 'below'}"


def _get_colourmap(study: LabellingStudy) -> str:
    return "gray" if study.get_image_problem().has_grey_labels else "viridis"


def _assign_index_coordinates(data: xr.Dataset) -> xr.Dataset:
    """With coordinates, by which arrays for different numbers of labels line up."""
    dims = [dim for dim in (*IMAGE_DIMS, "label") if dim in data.dims]
    return data.assign_coords({dim: np.arange(data.sizes[dim]) for dim in dims})


def _get_max_entropy(summary: xr.Dataset) -> float:
    return max(1.0, float(summary.uncertainty.fillna(0).max()))


def _build_grid_plots(summary: xr.Dataset, samples: Samples[LabellingStudy]) -> list[Plot]:
    def subsample_points(points: list[Point]) -> list[Point]:
        return [points[i] for i in subsample_indices(len(points), _MAX_PANELS)]

    def format_title(point: Point, without: tuple[str, ...] = ()) -> str:
        varied = [axis for axis in point if summary.sizes[axis] > 1 and axis not in without]
        return format_point({axis: point[axis] for axis in varied})

    plots = []
    if len(best_points := subsample_points(_list_best_points(summary))) > 1:
        labels = [
            draw.ImagePanel(
                format_title(point, _SEARCH_AXES),
                summary.best_labels.sel(point).values,
                samples.study.select_point(point).labels - 1,
                colourmap=_get_colourmap(samples.study),
            )
            for point in best_points
        ]
        plots.append(Plot("best_labels", "The best labellings.", draw.plot_images(labels)))
    if "uncertainty" in summary:
        max_value = _get_max_entropy(summary)
        maps = [
            draw.ImagePanel(
                format_title(point),
                summary.uncertainty.sel(point).values,
                max_value,
                "bits",
                "magma",
            )
            for point in subsample_points(_list_labelled_points(summary))
        ]
        plots.append(
            Plot("uncertainty", "The entropy of each pixel's label.", draw.plot_images(maps))
        )
    return plots


def _build_table(summary: xr.Dataset) -> Table:
    flat, points, rows = summary.drop_dims(IMAGE_DIMS), _list_labelled_points(summary), []
    for point in (points[i] for i in subsample_indices(len(points), _MAX_ROWS)):
        at = flat.sel(point)
        row = {axis: str(value) for axis, value in point.items()}
        row["Lowest energy"] = f"{float(at.best_energy):,.8g}"
        for name, baseline in _BASELINES.items():
            if name in flat and flat[name].notnull().any():
                excess = _format_excess(at.best_energy, at[name]) if at[name].notnull() else ""
                row[f"Against {baseline}"] = excess
        if "energy" in flat:
            row["Mean energy per pixel"] = format_estimate(float(at.energy), float(at.energy_error))
        if "wrong" in flat:
            row["Wrong pixels"] = f"{float(at.wrong):.2%}"
        rows.append(row)
    return Table(list(rows[0]), [list(row.values()) for row in rows])
