"""Pictures over the plane of temperature and one other axis."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from numpy.typing import NDArray

from pipeline.figures.curves import get_label
from pipeline.reporting.style import COLOURS, create_panels, get_colours

_MISSING_COLOUR = "0.8"
_OUTLINE_STYLE = {"color": "white", "path_effects": [withStroke(linewidth=2.4, foreground="black")]}


def plot_phase_map(plane: xr.Dataset, names: Sequence[str], across: str) -> Figure:
    """`plane` has only temperature and `across` left. Boundaries are drawn where it has them."""
    figure, axes = create_panels(len(names), sharey=True)
    x, y = plane.temperature.values, plane[across].values
    keys: dict[str, Any] = {}
    for ax, name in zip(axes, names, strict=True):
        values = plane[name].transpose(across, "temperature").values
        positive = values[values > 0]
        wide = name == "susceptibility" and len(positive) and positive.max() > 30 * positive.min()
        norm = LogNorm(max(positive.min(), positive.max() / 1e4), clip=True) if wide else None
        palette = mpl.colormaps["viridis"].with_extremes(bad=_MISSING_COLOUR)
        shown = np.maximum(values, positive.min()) if wide else values
        mesh = ax.pcolormesh(
            _compute_bin_edges(x),
            _compute_bin_edges(y),
            shown,
            cmap=palette,
            norm=norm,
            rasterized=True,
        )
        bar = figure.colorbar(mesh, pad=0.02)
        bar.ax.tick_params(labelsize="small")
        if wide:
            bar.ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            bar.ax.yaxis.set_minor_formatter(NullFormatter())
            bar.ax.yaxis.set_minor_locator(LogLocator(subs=()))
        ax.set_title(get_label(plane[name]), fontsize="medium", y=1)
        ax.set(
            xlabel=get_label(plane.temperature),
            xlim=_compute_bin_edges(x)[[0, -1]],
            ylim=_compute_bin_edges(y)[[0, -1]],
        )
        keys |= _draw_boundaries(ax, plane, across)
        is_unconverged = (
            np.isfinite(values) & ~plane.converged.transpose(across, "temperature").values
        )
        if is_unconverged.any():
            rows, columns = np.nonzero(is_unconverged)
            (keys["not converged"],) = ax.plot(x[columns], y[rows], "x", ms=3.5, color=COLOURS[1])
        if np.isnan(values).any():
            keys["missing"] = Patch(color=_MISSING_COLOUR)
    axes[0].set_ylabel(get_label(plane[across]))
    if keys:
        figure.legend(
            keys.values(),
            keys,
            loc="outside lower center",
            ncols=4,
            frameon=False,
            fontsize="small",
        )
        figure.set_figheight(figure.get_figheight() + 0.3)
    return figure


def _compute_bin_edges(centres: NDArray[Any]) -> NDArray[np.float64]:
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _draw_boundaries(ax: Any, plane: xr.Dataset, across: str) -> dict[str, Line2D]:
    keys, y = {}, plane[across].values
    ridge = plane.get("susceptibility_peak_temperature")
    if ridge is not None and ridge.count():
        (keys["peak of the susceptibility at this size"],) = ax.plot(
            ridge.values, y, ".:", lw=1, ms=3, **_OUTLINE_STYLE
        )
    critical = plane.get("critical_temperature")
    if critical is not None and critical.count():
        error = plane.critical_temperature_error.values
        ax.hlines(y, critical.values - error, critical.values + error, lw=1, **_OUTLINE_STYLE)
        (keys["transition, from all sizes"],) = ax.plot(
            critical.values, y, "o-", lw=1, ms=4.5, **_OUTLINE_STYLE
        )
    return keys


def plot_snapshots(
    snapshots: Sequence[Sequence[NDArray[np.int8] | None]],
    rows: Sequence[str],
    columns: Sequence[str],
) -> Figure:
    """pictures[row][column], None where there is none, as one mosaic of square tiles."""
    present = [snapshot for row in snapshots for snapshot in row if snapshot is not None]
    states = np.unique(np.concatenate([snapshot.ravel() for snapshot in present]))
    signs = set(states.tolist()) <= {-1, 1}
    states = np.array([-1, 1]) if signs else states
    palette = ListedColormap(["#F3E3B5", COLOURS[0]] if signs else get_colours(len(states)))
    size = 0.3 + 0.08 * max(map(len, rows)) + 1.25 * len(columns), 0.5 + 1.25 * len(rows)
    figure = Figure(size, layout="constrained")
    ax = figure.subplots()
    for y, row in enumerate(snapshots):
        for x, snapshot in enumerate(row):
            if snapshot is None:
                ax.text(x, y, "missing", ha="center", va="center", color="0.4")
                continue
            ax.imshow(
                np.searchsorted(states, snapshot),
                palette,
                vmin=-0.5,
                vmax=len(states) - 0.5,
                interpolation="none",
                extent=(x - 0.47, x + 0.47, y + 0.47, y - 0.47),
            )
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.tick_params(length=0, labelsize="small", labeltop=True, labelbottom=False)
    return figure
