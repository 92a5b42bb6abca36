"""Figures of autocorrelation times, ρ(t), traces and swap rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from pipeline.core.arrays import Floats
from pipeline.figures.curves import add_legend, draw_error_bars, get_label, iterate_series
from pipeline.reporting.content import format_estimate
from pipeline.reporting.style import (
    COLOURS,
    MARKERS,
    MATHTEXT_GID,
    create_panels,
    subsample_indices,
)

_LEGEND_STYLE = {
    "fontsize": "small",
    "title_fontsize": "small",
    "frameon": False,
    "handletextpad": 0.2,
}
_STYLES = {
    name: {"label": name, "color": COLOURS[i], "marker": MARKERS[i]}
    for i, name in enumerate(("energy", "order", "exponential"))
}


def set_log_scale(ax: Axes, name: str) -> None:
    """Use plain numbers and few ticks: powers of ten and minor ticks are slow to draw."""
    ax.set(**{f"{name}scale": "log"})
    axis = ax.xaxis if name == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def plot_autocorrelation(
    summary: xr.Dataset, point: Mapping[str, Any], functions: Mapping[str, Floats], stride: int
) -> Figure:
    """Plot τ against temperature and size through one point of the grid, and that point's ρ(t)."""
    taus = summary[["tau_order", "tau_order_error", "tau_energy", "tau_energy_error", "converged"]]
    varied_axes = [axis for axis in ("temperature", "L") if taus.sizes.get(axis, 1) > 1]
    figure, axes = create_panels(max(len(varied_axes) + bool(functions), 1))
    for ax, axis in zip(axes, varied_axes, strict=False):
        if axis == "temperature" and "L" in varied_axes:
            plane = taus.sel({k: v for k, v in point.items() if k not in varied_axes})
            for series, style in iterate_series(plane, "L"):
                _draw_tau(ax, series, axis, "order", style)
            ax.set(xlabel="Temperature", ylabel="τ of the order (sweeps)")
            ax.legend(**_LEGEND_STYLE)
            continue
        series = taus.sel({k: v for k, v in point.items() if k != axis})
        for name in ("energy", "order"):
            _draw_tau(ax, series, axis, name, _STYLES[name])
        ax.set(xlabel=axis.capitalize(), ylabel="τ (sweeps)")
        if axis == "L":
            _format_size_axis(ax, series.L.values)
        has_title = "temperature" in point and axis == "L"
        ax.legend(title=f"T = {point['temperature']:.5g}" if has_title else None, **_LEGEND_STYLE)
    if functions:
        max_lag = max(8, int(6 * np.nanmax(taus.tau_order.sel(point)) / stride))
        for name, rho in functions.items():
            rho = rho[: min(max_lag, len(rho) // 2 + 1)]
            axes[-1].plot(stride * np.arange(len(rho)), rho, ms=2, lw=0.8, **_STYLES[name])
        axes[-1].axhline(0, color="0.7", lw=0.5)
        axes[-1].set(xlabel="Lag t (sweeps)", ylabel="ρ(t)")
        axes[-1].legend(**_LEGEND_STYLE)
    return figure


def _draw_tau(ax: Axes, series: xr.Dataset, axis: str, name: str, style: Mapping[str, Any]) -> None:
    x, y, converged = series[axis].values, series[f"tau_{name}"].values, series.converged.values
    draw_error_bars(
        ax, x[converged], y[converged], series[f"tau_{name}_error"].values[converged], style
    )
    ax.plot(x, np.where(converged, y, np.nan), lw=0.4, color=style["color"])
    ax.plot(x[~converged], y[~converged], "x", color=style["color"])
    if np.isfinite(y).any():
        set_log_scale(ax, "y")


def _format_size_axis(ax: Axes, sizes: Floats) -> None:
    ticks = sizes[subsample_indices(len(sizes), 6)]
    set_log_scale(ax, "x")
    ax.set_xticks(ticks, [f"{size:g}" for size in ticks])


def plot_chain_diagnostics(
    summary: xr.Dataset, traces: Mapping[str, Floats], stride: int
) -> Figure:
    """Plot every point's R-hat against its length, and traces[chain, draw] of one point."""
    figure, (ax, *trace_axes) = create_panels(1 + len(traces))
    length = (summary.sweeps / np.fmax(summary.tau_energy, summary.tau_order)).values.ravel()
    r_hat, converged = summary.r_hat.values.ravel().clip(max=2), summary.converged.values.ravel()
    for selected, style, label in (
        (converged, ".", "converged"),
        (~converged, "x", "not converged"),
    ):
        if len(indices := np.flatnonzero(selected & np.isfinite(length))):
            indices = indices[subsample_indices(len(indices), 2000)]
            ax.plot(
                length[indices],
                r_hat[indices],
                style,
                ms=4,
                color=COLOURS[style == "x"],
                label=label,
            )
    ax.axhline(1.1, color="0.5", lw=0.7, ls="--")
    ax.axvline(50, color="0.5", lw=0.7, ls="--")
    set_log_scale(ax, "x")
    ax.set(xlabel="Length of a chain, in τ", ylabel="Split R-hat, cut off at 2")
    ax.legend(**_LEGEND_STYLE)
    for ax, (name, values) in zip(trace_axes, traces.items(), strict=True):
        draws = subsample_indices(values.shape[1], 512)
        for chain, colour in zip(values[:4], COLOURS, strict=False):
            ax.plot(1 + stride * np.array(draws), chain[draws], lw=0.5, alpha=0.8, color=colour)
        ax.set(xlabel="Sweeps after the burn-in", ylabel=name.capitalize())
        ax.locator_params(axis="x", nbins=4)
    return figure


def plot_swap_rates(swap_rates: xr.DataArray) -> Figure:
    """Plot the rates of each size against temperature, averaged over the other axes."""
    other_dims = set(swap_rates.dims) - {"L", "temperature"}
    means = swap_rates.isel(temperature=slice(-1)).mean(other_dims).to_dataset()
    figure, (ax,) = create_panels(1)
    handles, hue = {}, "L" if "L" in means.dims else ""
    for series, style in iterate_series(means, hue):
        (handle,) = ax.plot(series.temperature, series.swap_rate, lw=0.9, ms=3, **style)
        if hue:
            handles[style["label"]] = handle
    ax.set(xlabel=get_label(means.temperature), ylabel=get_label(swap_rates), ylim=(0, 1.02))
    add_legend(figure, handles)
    return figure


def plot_critical_slowing(series: xr.Dataset) -> Figure:
    """Plot τ against L, and ρ(t) against t/L^z, at the critical temperature."""
    figure, axes = create_panels(1 + ("rho_order" in series))
    z, sizes = float(series.dynamic_exponent), series.L.values
    for name, style in _STYLES.items():
        _draw_tau(axes[0], series, "L", name, style)
    power = sizes**z * np.exp(np.nanmean(np.log(series.tau_exponential.values / sizes**z)))
    fit = f"z = {format_estimate(z, float(series.dynamic_exponent_error))}"
    axes[0].plot(sizes, power, "k", lw=0.8, label=fit)
    axes[0].set(xlabel="L", ylabel="τ (sweeps)")
    _format_size_axis(axes[0], sizes)
    axes[0].legend(**_LEGEND_STYLE)
    if "rho_order" in series:
        for size_series, style in iterate_series(series, "L"):
            rho = size_series.rho_order.dropna("lag")
            rho = rho[(rho > 0.03).values.cumprod() > 0]
            axes[1].plot(rho.lag / float(size_series.L) ** z, rho, ls="", ms=3, mew=0, **style)
        set_log_scale(axes[1], "y")
        axes[1].set_xlabel("$t / L^z$", gid=MATHTEXT_GID)
        axes[1].set_ylabel("ρ(t) of the order")
        axes[1].legend(**_LEGEND_STYLE)
    return figure
