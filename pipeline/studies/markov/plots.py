"""Figures of a finite Markov chain."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pipeline.reporting.style import COLOURS, create_panels

MAX_DIAGRAM_STATES = 12
_MAX_LABELLED_STATES = 20
_MAX_HEATMAP_SIDE = 256
_NODE_RADIUS = 0.2


def _format_state_names(summary: xr.Dataset) -> list[str]:
    names = map(str, summary.state.values)
    return [name if len(name) <= 16 else f"{name[:15]}…" for name in names]


def plot_chain(matrix: Any, summary: xr.Dataset) -> Figure:
    figure = Figure((5.6, 5), layout="constrained")
    if matrix.shape[0] <= MAX_DIAGRAM_STATES:
        _draw_diagram(figure.subplots(), matrix.tocoo(), summary)
    else:
        _draw_heatmap(figure.subplots(), matrix)
    return figure


def _draw_diagram(ax: Any, entries: Any, summary: xr.Dataset) -> None:
    state_count, stationary = entries.shape[0], summary.stationary.values.sum(0)
    angles = np.pi - 2 * np.pi * np.arange(state_count) / state_count
    positions = np.column_stack([np.cos(angles), np.sin(angles)])
    colours = colormaps["Blues"](np.nan_to_num(0.1 + 0.4 * stationary / stationary.max()))
    discs = []
    for position, name, probability, colour in zip(
        positions, _format_state_names(summary), stationary, colours, strict=True
    ):
        discs.append(
            ax.add_patch(
                Circle(
                    position, _NODE_RADIUS, fc=colour if probability else "w", ec="0.2", zorder=2
                )
            )
        )
        text = "\n".join(textwrap.wrap(name, 8))
        ax.text(*position, text, ha="center", va="center", size=8, parse_math=False)
    for source, target, probability in zip(entries.row, entries.col, entries.data, strict=True):
        start, end = positions[source], positions[target]
        line_style = {"lw": 0.4 + 2 * probability, "color": "0.35"}
        if source == target:
            ax.add_patch(Circle(start * (1 + 1.2 * _NODE_RADIUS), 0.11, fill=False, **line_style))
            label_position = start * (1 + 2.5 * _NODE_RADIUS)
        else:
            ends = {"patchA": discs[source], "patchB": discs[target], "mutation_scale": 11}
            arrow_style: Any = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.15"}
            ax.add_patch(FancyArrowPatch(start, end, **ends, **arrow_style, **line_style))
            direction = end - start
            label_position = (
                start + 0.4 * direction + 0.072 * np.array([direction[1], -direction[0]])
            )
        if entries.nnz <= 30:
            label_box = {"fc": "w", "ec": "none", "pad": 0.6}
            ax.text(
                *label_position,
                f"{probability:.2g}",
                ha="center",
                va="center",
                size=7,
                bbox=label_box,
            )
    height = abs(positions[:, 1]).max() * 1.3 + 0.35
    ax.set(xlim=(-1.65, 1.65), ylim=(-height, height), aspect="equal")
    ax.set_axis_off()
    ax.figure.set_figheight(5 * height / 1.65)


def _draw_heatmap(ax: Any, matrix: Any) -> None:
    """Above `_MAX_HEATMAP_SIDE` states, each pixel averages a block of states."""
    state_count = matrix.shape[0]
    block_size = -(-state_count // _MAX_HEATMAP_SIDE)
    side = -(-state_count // block_size)
    bands = (matrix[first : first + block_size] for first in range(0, state_count, block_size))
    probabilities = np.array(
        [np.bincount(band.indices // block_size, band.data, side) for band in bands]
    )
    probabilities = probabilities / probabilities.sum(1, keepdims=True)
    edge = side * block_size - 0.5
    image = ax.imshow(
        probabilities, norm=LogNorm(), extent=(-0.5, edge, edge, -0.5), interpolation="none"
    )
    label = (
        "Probability" if block_size == 1 else f"Probability between blocks of {block_size:,} states"
    )
    ax.figure.colorbar(image, label=label, shrink=0.8)
    ax.set(xlabel="To state", ylabel="From state")


def plot_convergence(summary: xr.Dataset) -> Figure:
    figure, (ax,) = create_panels(1)
    ax.plot(summary.step, summary.total_variation, "o-", ms=3, color=COLOURS[0])
    ax.axhline(0.25, color="0.6", lw=0.8, ls=":")
    if np.isfinite(steps := summary.mixing_time.item()):
        ax.axvline(steps, color=COLOURS[1], lw=0.8, label=f"mixing time {steps:,.6g}")
        ax.legend()
    if summary.step[-1] > 64:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set(xlabel="Steps", ylabel="Total variation", ylim=(-0.02, 1.02), xlim=(0, None))
    if (last_step := summary.step[-1].item()) > 1e8:
        ax.set_xticks(10.0 ** np.linspace(0, np.log10(last_step), 6).astype(int))
    return figure


def plot_paths(point: xr.Dataset, limit: NDArray[np.float64], path: NDArray[np.int32]) -> Figure:
    figure, (path_ax, occupancy_ax) = create_panels(2)
    path_ax.step(range(len(path)), path, where="post", lw=0.8, color=COLOURS[0])
    path_ax.set(xlabel="Step", ylabel="State", title="The start of one path")
    path_ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    indices = np.arange(0, len(limit), -(-len(limit) // 200))
    occupancy, error = point.occupancy.values[indices], point.occupancy_error.values[indices]
    occupancy_ax.plot(
        indices, limit[indices], "_", ms=8, color=COLOURS[1], label="exact, in the long run"
    )
    occupancy_ax.errorbar(
        indices, occupancy, error, fmt="o", ms=2.5, lw=0.8, color=COLOURS[0], label="simulated"
    )
    occupancy_ax.set(xlabel="State", title="Occupancy")
    occupancy_ax.set_ylim(bottom=min(0, occupancy_ax.get_ylim()[0]))
    occupancy_ax.legend(fontsize="small")
    if len(limit) <= _MAX_LABELLED_STATES:
        path_ax.set_yticks(indices, _format_state_names(point), parse_math=False)
        occupancy_ax.set_xticks(
            indices, _format_state_names(point), parse_math=False, rotation=45, ha="right"
        )
    return figure
