"""Recalls, and the retrieval phase diagram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.reporting.style import COLOURS, create_panels, get_colours, subsample_indices
from pipeline.reporting.tiles import draw_tiles


def plot_recalls(states: NDArray[Any], shape: tuple[int, ...]) -> Figure:
    """From states[recall, stored | cue | result, unit]."""
    figure = Figure((1.2 + 1.1 * max(len(states), 3), 4.0), layout="constrained")
    ax = figure.subplots()
    draw_tiles(ax, states.swapaxes(0, 1), shape)
    overlaps = (states[:, 0] * states[:, 2]).mean(1)
    ax.set_yticks(range(3), ["Stored", "Cue", "Result"])
    ax.set_xticks(range(len(states)), [f"{overlap:.3f}" for overlap in overlaps])
    ax.set_xlabel("Overlap of the result with the stored pattern")
    ax.tick_params(length=0)
    return figure


def plot_energy_curves(energies: Sequence[Floats], name: str) -> Figure:
    figure, (ax,) = create_panels(1)
    for curve, colour in zip(energies, get_colours(len(energies)), strict=True):
        ax.plot(curve, "o-" if len(curve) < 30 else "-", ms=3, lw=0.8, color=colour)
    ax.set(xlabel="Sweep", ylabel=name)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_retrieval_map(summary: xr.Dataset, temperatures: Floats, critical_loads: Floats) -> Figure:
    """Of a summary over neurons, load and temperature, with the mean-field line."""
    figure, (ax,) = create_panels(1)
    figure.set_size_inches(6.0, 4.4)
    overlap = summary.overlap.isel(neurons=-1).transpose("temperature", "load")
    edges = [
        _compute_bin_edges(overlap["load"].values, 0.01),
        _compute_bin_edges(overlap.temperature.values, 0.1),
    ]
    mesh = ax.pcolormesh(*edges, overlap, cmap="Blues", vmin=0, vmax=1.0, rasterized=True)
    figure.colorbar(mesh, label=f"Overlap with {overlap.neurons.item():,} neurons")
    ax.plot(critical_loads, temperatures, color="black", lw=1.2, label="Mean-field line")
    points = summary.capacity, summary.temperature, None, summary.capacity_error
    ax.errorbar(*points, "o", color=COLOURS[4], mec="black", mew=0.5, label="Measured capacity")
    ax.set(xlabel="Load (patterns over neurons)", ylabel="Temperature", xlim=(0, None))
    ax.set_ylim(-0.02, None)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _compute_bin_edges(centres: Floats, lone_width: float) -> Floats:
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([lone_width / 2])
    inner = centres[:-1] + halves[: len(centres) - 1]
    return np.concatenate([[max(centres[0] - halves[0], 0)], inner, [centres[-1] + halves[-1]]])


def plot_retrieval_curves(summary: xr.Dataset) -> Figure:
    """A panel for each temperature and a colour for each size."""
    temperatures = subsample_indices(summary.sizes["temperature"], 6)
    sizes = subsample_indices(summary.sizes["neurons"], 7)
    figure, axes = create_panels(len(temperatures), 2 if len(temperatures) == 4 else 3, sharey=True)
    for ax, temperature in zip(axes, temperatures, strict=True):
        panel = summary.isel(temperature=temperature)
        for size, colour in zip(sizes, get_colours(len(sizes)), strict=True):
            line = panel.isel(neurons=size)
            style = {"ms": 2.5, "lw": 0.8, "color": colour, "label": f"{line.neurons.item():,}"}
            ax.errorbar(line["load"], line.retrieved, line.retrieved_error, fmt="o-", **style)
        ax.set(title=f"T = {panel.temperature.item():g}", xlabel="Load")
    figure.supylabel("Fraction of recalls that succeed", fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), title="Neurons", loc="outside right center")
    return figure


def plot_size_extrapolation(summary: xr.Dataset) -> Figure:
    figure, (ax,) = create_panels(1)
    figure.set_size_inches(5.6, 3.8)
    temperatures, x = (
        subsample_indices(summary.sizes["temperature"], 7),
        summary.neurons.values**-0.5,
    )
    for temperature, colour in zip(temperatures, get_colours(len(temperatures)), strict=True):
        line, ends = summary.isel(temperature=temperature), np.array([0, x.max()])
        name = f"{line.temperature.item():g}"
        ax.errorbar(x, line.half_load, line.half_load_error, fmt="o", ms=3, c=colour, label=name)
        ax.plot(ends, line.capacity.item() + line.capacity_slope.item() * ends, c=colour, lw=0.8)
    ax.set(xlabel="1 / √neurons", ylabel="Load at which half succeed", xlim=(0, None))
    figure.legend(title="T", loc="outside right center")
    return figure
