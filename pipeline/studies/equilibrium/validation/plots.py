"""Figures of the comparisons with exact results."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from pipeline.core.arrays import Floats
from pipeline.reporting.style import COLOURS, create_panels, subsample_indices

_OUTCOME_LABELS = {
    "states": "States, from the rarest",
    "energy": "Energy level, from the lowest possible",
    "magnetization": "Spins up",
}


def plot_z_scores(scores: Mapping[str, xr.DataArray]) -> Figure:
    figure, (scatter_ax, density_ax) = create_panels(2)
    for (name, z), colour in zip(scores.items(), COLOURS, strict=False):
        axis = "temperature" if "temperature" in z.dims else None
        x = z[axis].broadcast_like(z).values.ravel() if axis else np.arange(z.size)
        finite = np.flatnonzero(z.notnull().values)
        indices = np.append(
            finite[subsample_indices(len(finite), 2000)], np.nanargmax(abs(z.values))
        )
        scatter_ax.plot(x[indices], z.values.flat[indices], ".", ms=3, color=colour, label=name)
        scatter_ax.set(xlabel="Temperature" if axis else "Point", ylabel="z-score")
    scatter_ax.axhspan(-2, 2, color="0.93", zorder=0)
    all_scores = np.concatenate([z.values[z.notnull().values] for z in scores.values()]).clip(-6, 6)
    heights, edges = np.histogram(all_scores, np.linspace(-6, 6, 25), density=True)
    density_ax.stairs(
        heights, edges, fill=True, color="0.75", label=f"{len(all_scores):,} z-scores"
    )
    z_axis = np.linspace(-6, 6, 200)
    density_ax.plot(
        z_axis, np.exp(-(z_axis**2) / 2) / np.sqrt(2 * np.pi), "k", lw=1, label="normal"
    )
    density_ax.set(xlabel="z-score, cut off at ±6", ylabel="Density")
    density_ax.legend(fontsize="small", frameon=False, loc="upper left", handlelength=1)
    figure.legend(
        *scatter_ax.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=len(scores),
        fontsize="small",
        frameon=False,
        markerscale=2,
        handletextpad=0,
        columnspacing=0.8,
    )
    return figure


def plot_distances(distances: Mapping[str, xr.Dataset], names: Mapping[str, str]) -> Figure:
    figure, axes = create_panels(len(distances))
    for ax, (distribution, series) in zip(axes, distances.items(), strict=True):
        sweeps = np.minimum(series.after_sweeps, series.sweeps)
        ax.plot(sweeps, series.distance, "o", ms=3, color=COLOURS[0], label="measured")
        ax.plot(sweeps, series.noise_floor, "--", color="0.3", lw=1, label="noise floor")
        ax.set(xscale="log", xlabel="Sweeps per chain")
        ax.set_title(f"{distribution.capitalize()}\n{names[distribution]}", fontsize="small")
        if (series.distance > 0).any():
            ax.set_yscale("log")
    axes[0].set_ylabel("Total variation")
    axes[0].legend(frameon=False)
    return figure


def plot_frequencies(panels: Mapping[str, tuple[str, Floats, Floats]]) -> Figure:
    """Plot each distribution's (point name, exact probabilities, observed frequencies)."""
    figure, axes = create_panels(len(panels))
    for ax, (distribution, (name, probabilities, frequencies)) in zip(
        axes, panels.items(), strict=True
    ):
        floor = frequencies[frequencies > 0].min() / 10
        observed, likely = np.flatnonzero(frequencies), np.flatnonzero(probabilities > floor)
        ax.semilogy(observed, frequencies[observed], "o", ms=2.5, color=COLOURS[0], label="counted")
        ax.semilogy(likely, probabilities[likely], "_", ms=7, mew=0.7, color="k", label="exact")
        ax.set_xlabel(_OUTCOME_LABELS[distribution])
        ax.set_title(name, fontsize="small")
    axes[0].set_ylabel("Probability")
    axes[0].legend(frameon=False)
    return figure
