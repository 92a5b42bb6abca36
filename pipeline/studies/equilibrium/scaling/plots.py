"""Figures of a transition, from a summary that has only sizes and temperatures left."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from pipeline.figures.curves import add_legend, draw_error_bars, get_label, iterate_series
from pipeline.reporting.style import COLOURS, MATHTEXT_GID, create_panels

#: The critical region reaches this far in t·L^(1/ν).
_SCALING_REGION = 2.5


def _select_converged(series: xr.Dataset, name: str, mask: Any) -> tuple[Any, Any, Any]:
    good = series.converged.values & mask
    return (
        series.temperature.values[good],
        series[name].values[good],
        series[f"{name}_error"].values[good],
    )


def plot_crossings(summary: xr.Dataset) -> Figure:
    """The Binder curves, and beside them the crossings of neighbouring sizes if there are any."""
    figure, (left, *others) = create_panels(2 if summary.binder_crossing.count() else 1)
    critical, error = summary.critical_temperature.item(), summary.critical_temperature_error.item()
    lower, upper = (
        summary.critical_temperature_lower.item(),
        summary.critical_temperature_upper.item(),
    )
    temperatures, nu = summary.temperature.values, np.nan_to_num(summary.nu.item(), nan=1.0)
    distances = abs(temperatures - critical)
    reach = 1.05 * max(np.sort(distances)[:3][-1], critical - lower, upper - critical)
    reach = max(reach, critical * summary.L.values[-1] ** (-1 / nu))
    keys = {}
    for series, style in iterate_series(summary, "L"):
        keys[style["label"]] = draw_error_bars(
            left, *_select_converged(series, "binder", distances <= reach), style
        )
        if "binder_reweighted" in series:
            near = series.binder_reweighted[abs(series.fine_temperature.values - critical) <= reach]
            left.plot(near.fine_temperature.values, near.values, lw=0.9, color=style["color"])
    keys["Interval of Tc"] = left.axvspan(lower, upper, color="0.94", lw=0, zorder=0)
    left.axvline(critical, lw=0.7, color="0.4")
    left.set(xlabel=get_label(summary.temperature), ylabel=get_label(summary.binder))

    for right in others:
        crossings = summary.binder_crossing.values, summary.binder_crossing_error.values
        draw_error_bars(
            right, 1 / summary.L.values, *crossings, {"color": COLOURS[-1], "marker": "o"}
        )
        keys["Tc ± error"] = right.axhspan(critical - error, critical + error, color="0.83", lw=0)
        right.axhline(critical, lw=0.7, color="0.4")
        right.set(xlabel="1/L of the larger size", ylabel="Temperature of the crossing")
        right.set_xlim(0, 1.15 / summary.L.values[1])
        right.ticklabel_format(useOffset=False)
    add_legend(figure, keys)
    return figure


def plot_collapse(summary: xr.Dataset) -> Figure:
    critical, nu = summary.critical_temperature.item(), summary.nu.item()
    powers = {
        "binder": (0.0, "$U$"),
        "order": (summary.beta_over_nu.item(), "$⟨|m|⟩ L^{β/ν}$"),
        "susceptibility": (-summary.gamma_over_nu.item(), "$χ L^{-γ/ν}$"),
    }
    figure, axes = create_panels(len(powers))
    keys = {}
    for series, style in iterate_series(summary, "L"):
        size = float(series.L)
        stretch = size ** (1 / nu) / critical
        inside = abs(series.temperature.values - critical) * stretch <= _SCALING_REGION
        for ax, (name, (power, _)) in zip(axes, powers.items(), strict=True):
            x, y, errors = _select_converged(series, name, inside)
            scaled = (x - critical) * stretch, y * size**power, errors * size**power
            keys[style["label"]] = draw_error_bars(ax, *scaled, style)
    for ax, (_, title) in zip(axes, powers.values(), strict=True):
        ax.set_xlabel("$t L^{1/ν}$", gid=MATHTEXT_GID)
        ax.set_ylabel(title, gid=MATHTEXT_GID)
    add_legend(figure, keys)
    return figure
