"""Curves between the simulated temperatures, their peaks, the free energy and the entropy."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Stage
from pipeline.core.variables import Variable
from pipeline.exact.dispatch import compute_exact_values
from pipeline.models.base import Model
from pipeline.reporting.content import Plot, Section
from pipeline.statistics.blas import limit_blas_threads
from pipeline.statistics.jackknife import compute_replicate_error
from pipeline.statistics.thermodynamics import ESTIMATES
from pipeline.studies.equilibrium.reweighting.multi_histogram import MultiHistogram, find_peak
from pipeline.studies.equilibrium.reweighting.temperature_series import (
    has_temperature_series,
    join_segments,
    reweight_series,
    subdivide_temperatures,
)
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.figures.curves import plot_variables

_PEAK_VARIABLES = ("heat_capacity", "susceptibility")
_REFERENCE_NOTE = "NaN unless the histograms reach infinite temperature or an exact value"
_VARIABLES = {
    "fine_temperature": Variable("Temperature", "Between the simulated ones"),
    "free_energy": Variable(
        "Free energy per site", f"-T ln Z / N; {_REFERENCE_NOTE}", ("temperature",)
    ),
    "entropy": Variable("Entropy per site", f"(⟨E⟩ - F)/(NT); {_REFERENCE_NOTE}", ("temperature",)),
    "entropy_difference": Variable(
        "Entropy per site, from the hottest",
        "Entropy less that of the hottest converged point",
        ("temperature",),
    ),
}
for _name, _estimate in ESTIMATES.items():
    _title = _estimate.long_name
    _VARIABLES[f"{_name}_reweighted"] = Variable(
        _title,
        f"{_name} by reweighting; NaN where histograms do not overlap",
        ("fine_temperature",),
    )
    if _name in _PEAK_VARIABLES:
        _VARIABLES[f"{_name}_peak"] = Variable(f"{_title}, peak", "Maximum over temperature")
        _VARIABLES[f"{_name}_peak_temperature"] = Variable(
            "Temperature of the peak", f"Where {_name} has its maximum"
        )
_EXACT_BUDGET_SECONDS = 0.05  # for the exact values of a line
_MAX_REALIZATIONS = 8  # of more, only the average is of interest


class ReweightingStage(Stage):
    variables = _VARIABLES

    @limit_blas_threads
    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        if (
            not has_temperature_series(summary)
            or summary.sizes.get("realization", 1) > _MAX_REALIZATIONS
        ):
            return summary
        axes, fine = samples.study.axes, subdivide_temperatures(summary)
        builder = DatasetBuilder(
            {axis: values for axis, values in axes.items() if axis != "temperature"}
        )
        for series in samples.iterate_points("temperature"):
            if segments := reweight_series(summary, samples, series):
                study = samples.study.select_point(series)
                estimates, exact = _compute_potentials(
                    segments, summary.temperature.values, study.get_model(), study.field
                )
                estimates |= _compute_curves(segments, fine)
                builder.set_values(
                    series, {name: replicates[0] for name, replicates in estimates.items()} | exact
                )
                builder.set_values(
                    series,
                    {
                        f"{name}_error": compute_replicate_error(replicates)
                        for name, replicates in estimates.items()
                    },
                )
        added = builder.build_dataset(_VARIABLES)
        if not added:
            return summary
        title, meaning, _ = _VARIABLES["fine_temperature"]
        coordinate = ("fine_temperature", fine, {"long_name": title, "definition": meaning})
        added = added.transpose(*axes, ...).drop_vars(list(added.coords))
        return summary.assign(added.data_vars).assign_coords(fine_temperature=coordinate)

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        if "entropy" not in summary or not summary.entropy.count():
            return
        tied = summary
        for axis in set(samples.study.axes) - {"temperature"}:
            tied = tied.dropna(axis, how="all", subset=["entropy"])
        figure, location = plot_variables(tied, ["free_energy", "entropy"])
        text = "By reweighting, tied to infinite temperature or to one exact value."
        yield Section("Free energy and entropy", text, [Plot("free_energy", location, figure)])


def _compute_curves(segments: Sequence[MultiHistogram], fine: Floats) -> dict[str, Floats]:
    replicates = join_segments(segments, fine)
    estimates = {f"{name}_reweighted": replicates[name] for name in ESTIMATES}
    for name in _PEAK_VARIABLES:
        top = find_peak(fine, replicates[name]) or np.full((2, 2), np.nan)
        estimates[f"{name}_peak_temperature"], estimates[f"{name}_peak"] = top
    return estimates


def _compute_potentials(
    segments: Sequence[MultiHistogram], temperatures: Floats, model: Model, field: float
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Rows of the estimates, and the exact values if they are cheap."""
    replicates, exact = (
        join_segments(segments, temperatures),
        compute_exact_values(model, temperatures, field, _EXACT_BUDGET_SECONDS),
    )
    free_energy = exact.get("free_energy", np.full(len(temperatures), np.nan))
    offsets = np.full_like(replicates["log_z"], np.nan)
    for segment in segments:
        inside = np.flatnonzero(
            (segment.min_temperature <= temperatures) & (temperatures <= segment.max_temperature)
        )
        if segment.has_infinite_limit(
            model.estimate_excitation(segment.max_temperature, field).energy / 2
        ):
            offset = (
                _compute_max_entropy(model)
                - segment.compute_estimates(np.array([np.inf]))["log_z"][:, 0]
            )
        else:
            offset = (
                -free_energy[inside[-1]] / segment.max_temperature
                - replicates["log_z"][:, inside[-1]]
            )
        offsets[:, inside] = offset[:, None]
    hottest = replicates["entropy"][:, temperatures == segments[-1].max_temperature]
    estimates = {
        "free_energy": -temperatures * (replicates["log_z"] + offsets),
        "entropy": replicates["entropy"] + offsets,
        "entropy_difference": np.where(
            temperatures >= segments[-1].min_temperature, replicates["entropy"] - hottest, np.nan
        ),
    }
    if "free_energy" not in exact:
        return estimates, {}
    entropy = (exact["energy"] - free_energy) / temperatures
    return estimates, {"free_energy_exact": free_energy, "entropy_exact": entropy}


def _compute_max_entropy(model: Model) -> float:
    """Return ln Z per site at infinite temperature."""
    return float((model.get_clamped_spins() == 0).mean() * math.log(model.state_count))
