"""The critical temperature and exponents, wherever the sizes of a study bracket a transition."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from pipeline.core.checks import check_p_value, summarize_checks
from pipeline.core.grid import iterate_points
from pipeline.core.points import format_point_at, format_points
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable
from pipeline.exact.critical import compute_critical_point
from pipeline.reporting.commands import CommandItem
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, format_estimate
from pipeline.statistics.blas import limit_blas_threads
from pipeline.statistics.significance import compute_two_sided_p
from pipeline.studies.equilibrium.reweighting.temperature_series import (
    has_temperature_series,
)
from pipeline.studies.equilibrium.scaling.corrections import MIN_FIT_P_VALUE
from pipeline.studies.equilibrium.scaling.critical_temperature import Transition
from pipeline.studies.equilibrium.scaling.crossings import extract_tables
from pipeline.studies.equilibrium.scaling.curves import NAN_ESTIMATE
from pipeline.studies.equilibrium.scaling.exponents import EXPONENTS
from pipeline.studies.equilibrium.scaling.transitions import (
    analyse_series,
    format_narrowing_command,
)
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.reporting.style import subsample_indices
lazy from pipeline.studies.equilibrium.scaling.plots import plot_collapse, plot_crossings

_VARIABLES = {
    "critical_temperature": Variable("Tc", "Where the Binder cumulant does not depend on L"),
    "nu": Variable("ν", "From the slope of the Binder cumulant, which grows as L^(1/ν)"),
    "gamma_over_nu": Variable("γ/ν", "From the susceptibility, which grows as L^(γ/ν)"),
    "beta_over_nu": Variable("β/ν", "From the order, which falls as L^(-β/ν)"),
    "critical_binder": Variable("Binder cumulant at Tc", "Extrapolated to infinite size"),
    "scaling_p_value": Variable("p of the fit", "Of χ² in the fit for Tc; NaN with two sizes"),
    "binder_crossing": Variable("Binder crossing", "Of this size and the next smaller", ("L",)),
    "transition": Variable("Transition", "The sizes that gave Tc, or why there is none"),
    "transition_order": Variable("Order", "1, 2 (continuous), or NaN where the data cannot tell"),
    "critical_temperature_lower": Variable("Tc, lower limit", "Of the interval that holds Tc"),
    "critical_temperature_upper": Variable("Tc, upper limit", "Of the interval that holds Tc"),
    "narrowing_command": Variable("To narrow Tc", "A command to run in the study's directory"),
}
_REPORTED_VARIABLES = ("critical_temperature", *EXPONENTS, "critical_binder")
_ORDER_NAMES = {1: "first order", 2: "continuous"}
_MAX_SUMMARY_ITEMS, _MAX_ROWS, _MAX_COLLAPSES = 8, 60, 3


class ScalingStage(Stage):
    variables = _VARIABLES

    @limit_blas_threads
    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        if (
            not has_temperature_series(summary)
            or "L" not in summary.dims
            or samples.study.get_model().is_realization
        ):
            return summary
        axes = {k: v for k, v in samples.study.axes.items() if k not in ("L", "temperature")}
        builder, effort = DatasetBuilder(axes), summary[["converged", "sweeps"]]
        for coordinates, table in zip(
            iterate_points(axes), extract_tables(summary, list(axes)), strict=True
        ):
            study = samples.study.select_point(coordinates)
            result, command = analyse_series(summary, samples, coordinates, table), ""
            if isinstance(result, Transition):
                command = format_narrowing_command(effort.sel(coordinates), study, result)
            builder.set_values(
                coordinates,
                _build_variables(result, summary.L.values) | {"narrowing_command": command},
            )
            exact = compute_critical_point(study.get_model(), study.field)
            builder.set_values(
                coordinates, {f"{name}_exact": value for name, value in exact.items()}
            )
        added = builder.build_dataset(_VARIABLES)
        return summary.assign(added.drop_vars(list(added.coords)).data_vars)

    def run_checks(self, summary: xr.Dataset, samples: Samples[Any]) -> list[Check]:
        return list(_check_exact_values(summary))

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if "transition" not in summary:
            return
        if checks := list(_check_exact_values(summary)):
            yield summarize_checks("Critical point", checks, "agrees with the exact values")
        transitions = list(_iterate_transitions(summary, summary.critical_temperature.notnull()))
        for label, selection in transitions[:_MAX_SUMMARY_ITEMS]:
            poor = bool(selection.scaling_p_value < MIN_FIT_P_VALUE)
            remarks = (
                f", between {' and '.join(_format_interval(selection))}"
                + ", from a poor fit" * poor
            )
            remarks += ", first order" * bool(
                selection.transition_order == 1 and len(transitions) > 1
            )
            value = _format_variable(selection, "critical_temperature", remarks)
            yield SummaryItem(f"Tc at {label}" if label else "Tc", value, False if poor else None)
        if len(transitions) == 1:
            yield from _list_exponents(transitions[0][1])
        if (hidden_count := len(transitions) - _MAX_SUMMARY_ITEMS) > 0:
            yield SummaryItem("Tc", f"at {hidden_count} more places, in the summary")
        if transitions:
            _, widest = max(transitions, key=lambda pair: pair[1].critical_temperature_error.item())
            yield CommandItem("To narrow Tc", widest.narrowing_command.item())
        reasons = summary.transition.values[summary.critical_temperature.isnull().values]
        for reason, count in zip(*np.unique(reasons, return_counts=True), strict=True):
            frequency = (
                f" in {count} of {summary.transition.size} cases"
                if summary.transition.size > 1
                else ""
            )
            yield SummaryItem(f"No Tc{frequency}", reason)

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        if "transition" not in summary or not summary.critical_temperature.count():
            return
        transitions = list(_iterate_transitions(summary, summary.critical_temperature.notnull()))
        header = ["", *(_VARIABLES[name].long_name for name in _REPORTED_VARIABLES)]
        header += ["Interval of Tc", "Order", "p of the fit", "Sizes"]
        rows = [
            [
                label,
                *(_format_variable(selection, name) for name in _REPORTED_VARIABLES),
                " to ".join(_format_interval(selection)),
                _ORDER_NAMES.get(selection.transition_order.item(), "undetermined"),
                f"{float(selection.scaling_p_value):.2g}".replace("nan", "none"),
                selection.transition.item(),
            ]
            for label, selection in transitions[:_MAX_ROWS]
        ]
        plots = []
        for number, index in enumerate(subsample_indices(len(transitions), _MAX_COLLAPSES)):
            label, selection = transitions[index]
            suffix, note = f"_{number + 1}" * (len(transitions) > 1), f" At {label}." * bool(label)
            caption = (
                "Binder curves near Tc"
                + ", and where each size crosses the next smaller one"
                * bool(selection.binder_crossing.count())
            )
            plots.append(Plot(f"crossings{suffix}", f"{caption}.{note}", plot_crossings(selection)))
            if all(np.isfinite(selection[name]) for name in EXPONENTS):
                caption = "Data collapse with the fitted Tc and exponents; t = T/Tc - 1."
                plots.append(Plot(f"collapse{suffix}", caption + note, plot_collapse(selection)))
        text = (
            "Parentheses hold one standard error in the last digits, which includes corrections to "
            "scaling. Points that have not converged enter no fit. Only a transition that the data "
            "show to be continuous has exponents. The command that narrows Tc runs in the study's "
            "directory."
        )
        yield Section("Finite-size scaling", text, plots, [Table(header, rows)])


def _build_variables(result: Transition | str, sizes: Any) -> dict[str, Any]:
    if isinstance(result, str):
        note, result = result, Transition(NAN_ESTIMATE)
    else:
        note = "L = " + ", ".join(f"{size:g}" for size in result.sizes)
        note += "" if result.is_fitted else "; from the bracket of their crossing"
    estimates: dict[str, Any] = {
        "critical_temperature": result.temperature,
        **result.exponents,
        "critical_binder": result.binder,
        "binder_crossing": np.transpose(
            [result.crossings.get(size, NAN_ESTIMATE) for size in sizes]
        ),
    }
    variables: dict[str, Any] = {}
    for name, (value, error) in estimates.items():
        variables |= {name: value, f"{name}_error": error}
    return variables | {
        "critical_temperature_lower": result.interval[0],
        "critical_temperature_upper": result.interval[1],
        "transition_order": result.order,
        "scaling_p_value": result.p_value,
        "transition": note,
    }


def _check_exact_values(summary: xr.Dataset) -> Iterator[Check]:
    if "critical_temperature_exact" not in summary:
        return
    z_scores = {
        name: (summary[name] - summary[f"{name}_exact"]) / summary[f"{name}_error"]
        for name in ("critical_temperature", *EXPONENTS)
        if f"{name}_exact" in summary
    }
    test_count = sum(int(z.count()) for z in z_scores.values())
    for name, z in z_scores.items():
        if z.count():
            index = np.nanargmax(abs(z.values))
            worst = float(z.values.flat[index])
            detail = f"worst z = {worst:+.1f}" + (
                f" at {format_point_at(z, index)}" if z.size > 1 else ""
            )
            yield check_p_value(name, test_count * compute_two_sided_p(worst), detail)
    if (difference := summary.transition_order - summary.transition_order_exact).count():
        wrong = abs(difference) > 0
        detail = f"wrong at {format_points(wrong)}" if wrong.any() else "as known"
        yield Check("transition_order", not wrong.any(), detail)


def _list_exponents(selection: xr.Dataset) -> Iterator[SummaryItem]:
    order = selection.transition_order.item()
    description = _ORDER_NAMES.get(order, "these data cannot tell its order")
    yield SummaryItem("Transition", description + ", so no critical exponents" * (order != 2))
    for name in EXPONENTS:
        if np.isfinite(selection[name]):
            yield SummaryItem(_VARIABLES[name].long_name, _format_variable(selection, name))


def _format_interval(selection: xr.Dataset) -> list[str]:
    """Both limits, rounded outwards to two digits of the interval's width."""
    lower, upper = (
        selection.critical_temperature_lower.item(),
        selection.critical_temperature_upper.item(),
    )
    unit = 10.0 ** (math.floor(math.log10(upper - lower)) - 1)
    multiples = math.floor(lower / unit + 1e-6), math.ceil(upper / unit - 1e-6)
    return [f"{multiple * unit:.12g}" for multiple in multiples]


def _iterate_transitions(
    summary: xr.Dataset, chosen: xr.DataArray
) -> Iterator[tuple[str, xr.Dataset]]:
    for index in np.argwhere(chosen.values):
        selection = summary.isel(dict(zip(chosen.dims, index, strict=True)))
        varied = [axis for axis in chosen.dims if summary.sizes[axis] > 1]
        yield (
            ", ".join(f"{axis} = {selection[axis].item()}".removesuffix(".0") for axis in varied),
            selection,
        )


def _format_variable(selection: xr.Dataset, name: str, remarks: str = "") -> str:
    text = format_estimate(selection[name].item(), selection[f"{name}_error"].item()) + remarks
    exact = float(selection.get(f"{name}_exact", np.nan))
    return f"{text}; exact {exact:.7g}" if np.isfinite(exact + selection[name].item()) else text
