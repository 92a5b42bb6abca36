"""Figures of overlaps, with one colour per size."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from pipeline.figures.curves import (
    add_legend,
    draw_error_bars,
    format_coordinates,
    get_label,
    iterate_series,
)
from pipeline.reporting.style import create_panels, subsample_indices


def select_plane(averages: xr.Dataset) -> tuple[xr.Dataset, str]:
    """Select L against temperature, or else the longest axis; also label the fixed axes."""
    if not averages.overlap_binder.dims:
        averages = averages.expand_dims(point=[0])
    sizes = {str(dim): size for dim, size in averages.overlap_binder.sizes.items()}
    along = max(
        sizes, key=lambda dim: (sizes[dim] > 1, dim == "temperature", dim != "L", sizes[dim])
    )
    fixed_dims = [dim for dim in sizes if dim not in (along, "L")]
    plane = averages.isel(dict.fromkeys(fixed_dims, 0)).assign_attrs(along=along)
    return plane, f"At {format_coordinates(plane, fixed_dims)}." if fixed_dims else ""


def _draw_by_size(ax: Any, data: xr.Dataset, name: str, along: str, as_band: bool = False) -> Any:
    """Draw `name` and return the legend entries. Crosses mark points not in equilibrium."""
    legend_entries, hue = {}, "L" if "L" in data[name].dims and along != "L" else ""
    for series, style in iterate_series(data, hue):
        x, y, colour = series[along].values, series[name].values, style["color"]
        errors = series.get(f"{name}_error", 0 * series[name]).values
        (handle,) = ax.plot(x, y, color=colour, lw=0.9)
        if as_band:
            ax.fill_between(x, y - errors, y + errors, color=colour, alpha=0.25, lw=0)
        else:
            is_equilibrated = np.broadcast_to(series.get("equilibrated", True), x.shape)
            handle = draw_error_bars(
                ax, x[is_equilibrated], y[is_equilibrated], errors[is_equilibrated], style
            )
            if not is_equilibrated.all():
                (legend_entries["not equilibrated"],) = ax.plot(
                    x[~is_equilibrated], y[~is_equilibrated], "x", color=colour
                )
        if hue:
            legend_entries[style["label"]] = handle
    ax.set(xlabel=get_label(data[along]), ylabel=get_label(data[name]))
    return dict(sorted(legend_entries.items(), key=lambda key: key[0] == "not equilibrated"))


def plot_binder_crossing(plane: xr.Dataset) -> Figure:
    """A glass's curves differ so little that a second panel subtracts the smallest size's."""
    has_several_sizes = plane.sizes.get("L", 1) > 1 and plane.along != "L"
    figure, axes = create_panels(1 + has_several_sizes)
    add_legend(figure, _draw_by_size(axes[0], plane, "overlap_binder", plane.along))
    if has_several_sizes:
        difference = plane.overlap_binder - plane.overlap_binder.isel(L=0, drop=True)
        _draw_by_size(
            axes[1], plane.assign(overlap_binder=difference), "overlap_binder", plane.along
        )
        axes[1].set_ylabel(f"Less that of L = {plane.L[0].item()}")
        if np.isfinite(crossing := float(plane.get("overlap_crossing", np.nan))):
            error = float(plane.overlap_crossing_error)
            for ax in axes:
                ax.axvspan(crossing - error, crossing + error, color="0.9", zorder=0)
    return figure


def plot_distributions(plane: xr.Dataset) -> Figure:
    indices = subsample_indices(plane.sizes[plane.along], 3)
    figure, axes = create_panels(len(indices))
    for ax, index in zip(axes, indices, strict=True):
        panel = plane.isel({plane.along: index})
        legend_entries = _draw_by_size(ax, panel, "overlap_distribution", "q", as_band=True)
        ax.set_ylim(0, None)
        ax.set_title(format_coordinates(panel, [plane.along]), fontsize="medium")
    add_legend(figure, legend_entries)
    return figure


def plot_equilibration(plane: xr.Dataset) -> Figure:
    figure, (history, drift) = create_panels(2)
    first = plane.isel({plane.along: 0})
    history.set_xscale("log")
    _draw_by_size(history, first, "overlap_history", "window")
    history.set_title(format_coordinates(first, [plane.along]), fontsize="medium")
    add_legend(figure, _draw_by_size(drift, plane, "overlap_drift", plane.along))
    drift.axhline(0, color="0.6", lw=0.8, zorder=0)
    return figure
