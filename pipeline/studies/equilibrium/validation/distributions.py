"""Tests of the outcome counts in `tallies.counts` against the exact Boltzmann distributions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.checks import check_p_value, summarize_checks
from pipeline.core.points import argsort_descending, format_point_at, get_point_at
from pipeline.core.records import Record
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.settings import PositiveFloat
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.exact.distributions import compute_exact_distributions
from pipeline.exact.enumeration import compute_state_probabilities
from pipeline.models.base import IsingModel
from pipeline.reporting.content import Plot, Section, SummaryItem
from pipeline.statistics.goodness_of_fit import (
    compute_p_value,
    compute_total_variation,
    estimate_noise_floor,
)
from pipeline.studies.equilibrium.sampling.progress import EquilibriumProgress, select_measured
from pipeline.studies.equilibrium.study import EquilibriumStudy
from pipeline.studies.equilibrium.validation.counts import build_scales
lazy from pipeline.studies.equilibrium.validation.plots import plot_distances, plot_frequencies

_DISTRIBUTION_NAMES = ("states", "energy", "magnetization")
_DISTANCE_DIMS = ("distribution", "after_sweeps")
_VARIABLES = {
    "total_variation": Variable("Total variation", "The largest of the point's distances"),
    "p_value": Variable("p-value", "The point's smallest, times the number of tests; at most 1"),
    "distribution_p": Variable(
        "p-value of one test", "Allows for autocorrelation", _DISTANCE_DIMS[:1]
    ),
    "distance": Variable(
        "Distance", "Total variation from the exact distribution, by sweeps used", _DISTANCE_DIMS
    ),
    "noise_floor": Variable(
        "Noise floor", "The distance expected of a correct sampler", _DISTANCE_DIMS
    ),
}


class _OutcomeCounts(NamedTuple):
    exact_distribution: Floats
    chain_counts: Floats  #: [chain, outcome]
    cumulative_counts: Floats  #: [k, outcome], over the first 2^k sweeps, or all if there are fewer


class DistributionsStage(Stage):
    variables: ClassVar[Mapping[str, Variable]] = _VARIABLES

    seconds: PositiveFloat

    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        if not samples.study.tallies.get("counts"):
            return summary
        builder, has_counts = DatasetBuilder(samples.study.axes), False
        for point, converged, tau in zip(
            samples.iterate_points(),
            summary.converged.values.flat,
            np.fmax(summary.tau_energy, summary.tau_order).values.flat,
            strict=True,
        ):
            study, records = samples.study.select_point(point), samples.read_records(point)
            if outcome_counts := self._read_counts(study, records):
                progress = EquilibriumProgress.decode(records[0].progress)
                excitation = study.get_model().estimate_excitation(study.temperature, study.field)
                visit_length = max(4 * tau, excitation.lifetime, progress.reversal_interval)
                builder.set_values(
                    point,
                    _compare_distributions(outcome_counts, visit_length if converged else np.nan),
                )
                has_counts = True
        if not has_counts:
            return summary
        variables = builder.build_dataset(_VARIABLES)
        adjusted = variables.distribution_p.min("distribution") * int(
            variables.distribution_p.count()
        )
        variables = assign_attributes(variables.assign(p_value=adjusted.clip(max=1)), _VARIABLES)
        sweeps = 2 ** np.arange(variables.sizes["after_sweeps"])
        variables = variables.assign_coords(
            distribution=np.array(_DISTRIBUTION_NAMES, object), after_sweeps=sweeps
        )
        return summary.assign(variables.sortby("distribution").drop_vars(list(samples.study.axes)))

    def _read_counts(
        self, study: EquilibriumStudy, records: Sequence[Record]
    ) -> dict[str, _OutcomeCounts]:
        groups = [record.arrays for _, record in select_measured(records)]
        if not groups or "counts.magnetization.chains" not in groups[0]:
            return {}
        model, outcome_counts = study.get_model(), {}
        assert isinstance(model, IsingModel)
        exact = compute_exact_distributions(model, study.temperature, study.field, self.seconds)
        distributions: dict[str, Any] = {
            name: np.bincount(scale.find_indices(levels.values), levels.probabilities, scale.size)
            for name, levels in exact.items()
            if (scale := build_scales(model).get(name))
        }
        if "counts.states.chains" in groups[0]:
            distributions["states"] = compute_state_probabilities(
                model, study.temperature, study.field
            )
        for name, probabilities in distributions.items():
            order: Any = (
                np.argsort(probabilities, kind="stable") if name == "states" else slice(None)
            )
            octaves = [group[f"counts.{name}.octaves"] for group in groups]
            cumulative = np.zeros((max(map(len, octaves)), len(probabilities)))
            for counts in octaves:
                cumulative[: len(counts)] += counts
            cumulative = cumulative[: np.flatnonzero(cumulative.any(1))[-1] + 1]
            chain_counts = np.vstack([group[f"counts.{name}.chains"] for group in groups]).astype(
                float
            )
            outcome_counts[name] = _OutcomeCounts(
                probabilities[order], chain_counts[:, order], cumulative.cumsum(0)[:, order]
            )
        return outcome_counts

    def run_checks(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> list[Check]:
        return list(_check_distributions(summary))

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if checks := list(_check_distributions(summary)):
            test_count, min_p = int(summary.distribution_p.count()), float(summary.p_value.min())
            yield summarize_checks(
                "Exact distributions", checks, f"all {test_count:,} agree (p = {min_p:.2g})"
            )

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Section]:
        if "distance" not in summary:
            return
        distances, panels = {}, {}
        for name in _DISTRIBUTION_NAMES:
            selected = summary.sel(distribution=name, drop=True)
            scores = (-selected.distribution_p.fillna(0)).where(
                selected.distance.count("after_sweeps") > 0
            )
            if len(ranking := argsort_descending(scores)):
                point = get_point_at(scores, ranking[0])
                probabilities, chain_counts, _ = self._read_counts(
                    samples.study.select_point(point), samples.read_records(point)
                )[name]
                distances[name] = selected[["distance", "noise_floor", "sweeps"]].sel(point)
                panels[name] = (
                    format_point_at(scores, ranking[0]),
                    probabilities,
                    chain_counts.sum(0) / chain_counts.sum(),
                )
        plots = [
            Plot(
                "distance",
                "Total variation between the exact distribution and the counts so far, at the "
                "point that fits worst. A correct sampler follows the noise floor down; a biased "
                "one levels off.",
                plot_distances(distances, {name: panel[0] for name, panel in panels.items()}),
            ),
            Plot("distributions", "The same points' frequencies.", plot_frequencies(panels)),
        ]
        yield Section("Whole distributions", "", plots)


def _compare_distributions(
    outcome_counts: dict[str, _OutcomeCounts], visit_length: float
) -> dict[str, Any]:
    """`visit_length` is NaN at a point that has not converged, which gets no p-value."""
    octave_count = max(len(counts.cumulative_counts) for counts in outcome_counts.values())
    p = np.full(len(_DISTRIBUTION_NAMES), np.nan)
    distance, floor = np.full((2, len(_DISTRIBUTION_NAMES), octave_count), np.nan)
    for name, (probabilities, chain_counts, cumulative) in outcome_counts.items():
        row = _DISTRIBUTION_NAMES.index(name)
        distance[row, : len(cumulative)] = compute_total_variation(cumulative, probabilities)
        floor[row, : len(cumulative)] = estimate_noise_floor(
            chain_counts, probabilities, cumulative.sum(1)
        )
        if not np.isnan(visit_length):
            p[row] = compute_p_value(chain_counts, probabilities, visit_length)
    max_distance = max(
        float(compute_total_variation(counts.cumulative_counts[-1], counts.exact_distribution))
        for counts in outcome_counts.values()
    )
    return {
        "total_variation": max_distance,
        "distribution_p": p,
        "distance": distance,
        "noise_floor": floor,
    }


def _check_distributions(summary: xr.Dataset) -> Iterator[Check]:
    for name in _DISTRIBUTION_NAMES if "distribution_p" in summary else ():
        p = summary.distribution_p.sel(distribution=name, drop=True)
        if len(ranking := argsort_descending(-p)):
            selected = summary.sel(distribution=name).sel(get_point_at(p, ranking[0]))
            distance, floor = (
                selected[key].dropna("after_sweeps")[-1] for key in ("distance", "noise_floor")
            )
            detail = (
                f"{len(ranking):,} points; worst at {format_point_at(p, ranking[0])}, "
                f"with total variation {distance:.2g} against {floor:.2g} from noise"
            )
            test_count = int(summary.distribution_p.count())
            yield check_p_value(
                f"distribution of {name}", test_count * float(selected.distribution_p), detail
            )
