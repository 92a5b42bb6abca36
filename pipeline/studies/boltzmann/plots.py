"""Learning curves, weights and samples."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pipeline.reporting.style import create_panels, get_colours, subsample_indices
from pipeline.reporting.tiles import compute_tile_shape, draw_tiles

_DIVERGING_COLOURMAP = mpl.colormaps["RdBu_r"].with_extremes(bad="#d9d9d9")


def plot_learning_curves(groups: Mapping[str, xr.Dataset], names: Sequence[str]) -> Figure:
    """A panel for each variable, a colour for each group and a line for each repeat."""
    figure, axes = create_panels(len(names))
    figure.set_size_inches(2.4 + 4 * len(names), 3.8)
    for ax, name in zip(axes, names, strict=True):
        for (legend, group), colour in zip(groups.items(), get_colours(len(groups)), strict=True):
            runs = group if "repeat" in group.dims else group.expand_dims("repeat")
            style = {"color": colour, "lw": 1.2 if runs.sizes["repeat"] < 4 else 0.5}
            for index in subsample_indices(runs.sizes["repeat"], 20):
                run = runs.isel(repeat=index)
                x, y, error = (run[key] for key in ("curve_cycles", name, f"{name}_error"))
                ax.plot(x, y, label=None if index else legend, **style)
                if (error > 0).any():
                    ax.fill_between(x, y - error, y + error, color=colour, alpha=0.25, lw=0)
        ax.set_xscale("symlog", linthresh=10, linscale=0.4)
        ax.set(xlabel="Cycles", ylabel=f"{runs[name].long_name} (nats)", xlim=(0, None))
    axes[0].set_ylim(0, None)
    if len(groups) > 1:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def plot_weight_matrix(weights: NDArray[np.float64], visible: int) -> Figure:
    """NaN marks units that are not connected. The diagonal holds the biases."""
    figure, (ax,) = create_panels(1)
    figure.set_size_inches(5.2, 4.2)
    largest = float(np.nanmax(abs(weights))) or 1.0
    image = ax.imshow(
        weights, cmap=_DIVERGING_COLOURMAP, vmin=-largest, vmax=largest, interpolation="nearest"
    )
    figure.colorbar(image, label="Weight")
    middles, names = [(visible - 1) / 2], ["Visible"]
    if visible < len(weights):
        middles, names = [*middles, (visible + len(weights) - 1) / 2], [*names, "Hidden"]
        ax.axhline(visible - 0.5, color="black", lw=0.8)
        ax.axvline(visible - 0.5, color="black", lw=0.8)
    ax.set_xticks(middles, names)
    ax.set_yticks(middles, names)
    ax.tick_params(length=0)
    ax.grid(False)
    return figure


def plot_weight_tiles(weights: NDArray[np.float64], shape: tuple[int, ...]) -> Figure:
    """A picture for each row of weights[unit, visible unit]."""
    figure = Figure(layout="constrained")
    ax, largest = figure.subplots(), float(np.nanmax(abs(weights), initial=0)) or 1.0
    tiles = _arrange_tiles(weights, shape)
    image = draw_tiles(ax, tiles, shape, cmap=_DIVERGING_COLOURMAP, vmin=-largest, vmax=largest)
    figure.colorbar(image, label="Weight")
    figure.set_size_inches(7.5, min(max(6.4 * _compute_aspect_ratio(tiles, shape), 2.0), 7.0))
    return figure


def plot_samples(data: NDArray[Any], samples: NDArray[Any], shape: tuple[int, ...]) -> Figure:
    figure = Figure(layout="constrained")
    groups = {"Data": _arrange_tiles(data, shape), "Samples": _arrange_tiles(samples, shape)}
    heights = [_compute_aspect_ratio(tiles, shape) for tiles in groups.values()]
    axes = figure.subplots(2, height_ratios=heights)
    for ax, (title, tiles) in zip(axes, groups.items(), strict=True):
        draw_tiles(ax, tiles, shape, vmin=0)
        ax.set_title(title, fontsize="medium")
    figure.set_size_inches(7.0, min(0.8 + 6.8 * sum(heights), 8.0))
    return figure


def _arrange_tiles(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float64]:
    height, width = compute_tile_shape(shape)
    columns = 4 if width > 3 * height else 8
    rows = math.ceil(len(values) / columns)
    padding = [(0, rows * columns - len(values)), (0, 0)]
    return np.pad(values * 1.0, padding, constant_values=np.nan).reshape(rows, columns, -1)


def _compute_aspect_ratio(tiles: NDArray[Any], shape: tuple[int, ...]) -> float:
    """Over the width."""
    height, width = compute_tile_shape(shape)
    return float(tiles.shape[0] * (height + 0.5) / (tiles.shape[1] * (width + 0.5)))
