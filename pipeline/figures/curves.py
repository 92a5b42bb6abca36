"""Figures of a summary: Dataset → Figure."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.reporting.style import MARKERS, create_panels, get_colours, subsample_indices

_MAX_PANELS, _MAX_CURVES = 6, 8
_MAX_AXIS_SCORE = 5  # coordinates beyond this count do not raise an axis's score
_MAX_SIZE_AXIS_SCORE = 3  # lower, since L reads better as one curve per size
_MAX_LARGE_MARKERS, _MIN_LINE_POINTS = 60, 12
#: Straight lines between a few exact values would look like a disagreement.
_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "exact": {"marker": "o", "ms": 6, "mew": 0.6, "mfc": "none", "ls": ""},
    "L = ∞": {"marker": "_", "ms": 8, "ls": ""},
}
_SYMBOLS = {"temperature": "T"}
_OVERLAY_STYLES: dict[str, dict[str, Any]] = {
    "not converged": {"marker": "x", "ls": ""},
    "missing": {"marker": "|", "ls": ""},
    "reweighted": {"lw": 0.9},
    "exact": {"lw": 0.7, "ls": (0, (4, 2))},
    "L = ∞": {"lw": 0.9, "ls": ":"},
}


def get_label(array: xr.DataArray) -> str:
    return str(array.attrs.get("long_name", array.name))


def format_coordinates(summary: xr.Dataset, dims: Sequence[Any]) -> str:
    """Format the scalar coordinates `dims`, as in "L = 16, field = 0"."""
    return ", ".join(
        f"{_SYMBOLS.get(dim, dim)} = {_format_value(summary[dim].item())}" for dim in dims
    )


def _format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _assign_axes(summary: xr.Dataset, name: str, along: str) -> tuple[str, str, list[str]]:
    """Return the dimensions of the x axis, of the colours, and of the panels."""
    sizes = {str(dim): marker_size for dim, marker_size in summary[name].sizes.items()}
    scores = {
        dim: min(n, _MAX_SIZE_AXIS_SCORE if dim == "L" else _MAX_AXIS_SCORE)
        for dim, n in sizes.items()
    }
    along = max(sizes, key=lambda dim: (scores[dim], dim == along, sizes[dim]))
    others = sorted(set(sizes) - {along}, key=lambda dim: (sizes[dim] == 1, dim != "L", dim))
    hue, *facet_dims = others or [""]
    return along, hue, facet_dims


def _select_variables(summary: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    suffixes = ("", "_error", "_exact", "_infinite", "_reweighted")
    requested = [name + suffix for name in names for suffix in suffixes] + ["converged", "finished"]
    summary = summary[[name for name in requested if name in summary]]
    return summary if summary[names[0]].dims else summary.expand_dims(point=[0])


def curves(summary: xr.Dataset, name: str, along: str = "temperature") -> Figure:
    """Plot one variable of a summary, with error bars.

    One further dimension (``L`` if it varies) sets the colours, and the others set the panels. At
    most 8 curves and 6 panels are drawn, evenly spaced. Unconverged and missing points are marked,
    and exact or reweighted values are overlaid where the summary has them.

    Parameters
    ----------
    summary : xarray.Dataset
        The result of `pipeline.run` or `pipeline.report`, or a selection from it.
    name : str
        The variable to plot, such as ``"energy"``.
    along : str, default "temperature"
        The preferred dimension of the x axis. If it has fewer than 5 coordinates, a longer
        dimension may be used instead.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which is not registered with pyplot.
    """
    summary = _select_variables(summary, [name])
    along, hue, facet_dims = _assign_axes(summary, name, along)
    figure, panels = _create_facets(
        summary, facet_dims, sharey=name not in ("susceptibility", "heat_capacity")
    )
    handles: dict[str, Line2D] = {}
    for ax, panel in panels:
        handles |= _draw_panel(ax, panel, name, along, hue)
    _label_axes(figure, get_label(summary[along]), get_label(summary[name]))
    add_legend(figure, handles)
    return figure


def plot_variables(summary: xr.Dataset, names: Sequence[str]) -> tuple[Figure, str]:
    """Plot one panel per name at index 0 of further dimensions, which the caption states."""
    summary = _select_variables(summary, names)
    along, hue, facet_dims = _assign_axes(summary, names[0], "temperature")
    panel = summary.isel(dict.fromkeys(facet_dims, 0))
    figure, axes = create_panels(len(names))
    handles: dict[str, Line2D] = {}
    for ax, name in zip(axes, names, strict=True):
        handles |= _draw_panel(ax, panel, name, along, hue)
        ax.set(xlabel=get_label(summary[along]), ylabel=get_label(summary[name]))
    add_legend(figure, handles)
    return figure, f"At {format_coordinates(panel, facet_dims)}." if facet_dims else ""


def plot_loops(summary: xr.Dataset) -> Figure:
    """Plot hysteresis loops: one colour per temperature, and panels for other dimensions."""
    summary = _select_variables(summary, ["remanence", "loop_field", "loop_magnetization"])
    hue, second_dim, facet_dims = _assign_axes(summary, "remanence", "temperature")
    figure, panels = _create_facets(
        summary, [second_dim, *facet_dims] if second_dim else [], sharey=True
    )
    handles = {}
    for ax, panel in panels:
        for series, style in iterate_series(panel, hue):
            cycle = np.flatnonzero(series.loop_field.notnull())
            closed = np.append(cycle, cycle[:1])
            x, y = series.loop_field.values[closed], series.loop_magnetization.values[closed]
            (handles[style["label"]],) = ax.plot(x, y, lw=1, color=style["color"])
    _label_axes(figure, get_label(summary.loop_field), get_label(summary.loop_magnetization))
    add_legend(figure, handles if summary.sizes[hue] > 1 else {})
    return figure


def _create_facets(
    summary: xr.Dataset, dims: Sequence[str], sharey: bool
) -> tuple[Figure, list[tuple[Any, xr.Dataset]]]:
    """Create titled panels for a subsample of the coordinates of `dims`, with their data."""
    shape = [summary.sizes[dim] for dim in dims]
    flat_indices = subsample_indices(math.prod(shape), _MAX_PANELS)
    figure, axes = create_panels(len(flat_indices), sharex=True, sharey=sharey)
    panels = []
    for ax, flat_index in zip(axes, flat_indices, strict=True):
        panel = summary.isel(dict(zip(dims, np.unravel_index(flat_index, shape), strict=True)))
        ax.set_title(format_coordinates(panel, dims), fontsize="medium", y=1)
        panels.append((ax, panel))
    return figure, panels


def _label_axes(figure: Figure, x: str, y: str) -> None:
    if len(figure.axes) > 1:
        figure.supxlabel(x, fontsize="medium")
        figure.supylabel(y, fontsize="medium")
    else:
        figure.axes[0].set(xlabel=x, ylabel=y)


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Add a legend beside the panels, and widen the figure so that they keep their size."""
    if handles:
        order = sorted(
            handles,
            key=lambda name: list(_OVERLAY_STYLES).index(name) if name in _OVERLAY_STYLES else -1,
        )
        ordered_handles = [handles[name] for name in order]
        figure.legend(
            ordered_handles, order, loc="outside right center", frameon=False, fontsize="small"
        )
        figure.set_figwidth(figure.get_figwidth() + 0.06 * max(map(len, order)))


def iterate_series(summary: xr.Dataset, hue: str) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    """Yield a subsample of the series along `hue`, each with its label, colour and marker."""
    indices = subsample_indices(summary.sizes[hue], _MAX_CURVES) if hue else [0]
    for index, colour, marker in zip(indices, get_colours(len(indices)), itertools.cycle(MARKERS)):
        series = summary.isel({hue: index}) if hue else summary
        label = format_coordinates(series, [hue]) if hue else ""
        yield series, {"label": label, "color": colour, "marker": marker}


def draw_error_bars(ax: Any, x: Any, y: Any, errors: Any, style: Mapping[str, Any]) -> Line2D:
    """Draw points with error bars, as one NaN-separated line: `errorbar` is far slower."""
    marker_size = 3.5 if len(x) <= _MAX_LARGE_MARKERS else 1.5
    ends = np.column_stack([y - errors, y + errors, np.full(len(y), np.nan)]).ravel()
    ax.plot(np.repeat(x, 3), ends, lw=0.8, color=style["color"])
    markers: Line2D = ax.plot(x, y, ls="", ms=marker_size, mew=0, **style)[0]
    return markers


def _draw_panel(ax: Any, panel: xr.Dataset, name: str, along: str, hue: str) -> dict[str, Line2D]:
    """Draw one panel, and return its legend handles by label."""
    handles, x = {}, panel[along].values
    ax.xaxis.update_units(x)
    if along == "temperature" and x[-1] > 30 * x[0]:
        ax.set_xscale("log")

    def draw_overlay(category: str, x: Any, y: Any, colour: Any, **line_options: Any) -> None:
        if finite_count := np.isfinite(y).sum():
            is_sparse = finite_count < _MIN_LINE_POINTS and category in _MARKER_STYLES
            style: Any = _OVERLAY_STYLES[category] | (_MARKER_STYLES[category] if is_sparse else {})
            # The L = ∞ curve may diverge, so it must not affect the y limits.
            add = ax.add_artist if category == "L = ∞" else ax.add_line
            add(Line2D(x, y, color=colour, **style, **line_options))
            handles[category] = Line2D([], [], color="0.25", **style)

    for series, style in iterate_series(panel, hue):
        y, colour = series[name].values, style["color"]
        errors = series[f"{name}_error"].values if f"{name}_error" in series else np.zeros(len(y))
        is_valid = np.isfinite(y) & _get_flag(series, "converged", series[name])
        markers = draw_error_bars(ax, x[is_valid], y[is_valid], errors[is_valid], style)
        if hue:
            handles[style["label"]] = markers
        draw_overlay("not converged", x[~is_valid], y[~is_valid], colour)
        is_missing = np.isnan(y) & ~_get_flag(series, "finished", series[name])
        axis_transform = ax.get_xaxis_transform()
        draw_overlay(
            "missing",
            x[is_missing],
            np.full(is_missing.sum(), 0.04),
            colour,
            transform=axis_transform,
        )
        if along == "temperature" and (reweighted := series.get(f"{name}_reweighted")) is not None:
            draw_overlay("reweighted", series.fine_temperature.values, reweighted.values, colour)
        if (exact := series.get(f"{name}_exact")) is not None:
            draw_overlay("exact", x, exact.values, "0.15")
    if hue in ("L", "") and (infinite := series.get(f"{name}_infinite")) is not None:
        draw_overlay("L = ∞", x, infinite.values, "0.15")
    ax.autoscale()
    return handles


def _get_flag(series: xr.Dataset, name: str, template: xr.DataArray) -> Any:
    """Broadcast the flag `name` to `template`; all true if the summary has no such flag."""
    if name in series and set(series[name].dims) <= set(template.dims):
        return np.broadcast_to(series[name].values, template.shape)
    return np.ones(template.shape, bool)
