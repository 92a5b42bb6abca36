"""Images side by side, and the course of an annealing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pipeline.reporting.style import COLOURS, create_panels

_MAX_SIDE_PIXELS = 1024  # pixels drawn, which is more than a panel shows


class ImagePanel(NamedTuple):
    title: str
    values: NDArray[Any]  #: [row, column], or [row, column, channel] for a photograph
    max_value: float = 1.0
    unit: str = ""  #: of its colour bar; none without
    colourmap: str = "gray"


def plot_images(panels: Sequence[ImagePanel]) -> Figure:
    figure, axes = create_panels(len(panels), 2 if len(panels) == 4 else 3)
    for ax, (title, values, max_value, unit, name) in zip(axes, panels, strict=True):
        colours = mpl.colormaps[name].with_extremes(bad=COLOURS[5])
        stride = -(-max(values.shape) // _MAX_SIDE_PIXELS)
        image = ax.imshow(
            values[::stride, ::stride].clip(0, max_value), colours, vmin=0, vmax=max_value
        )
        ax.set(xticks=[], yticks=[])
        ax.set_anchor("C")
        ax.set_title(title, fontsize="medium")
        if unit:
            ticks = MaxNLocator(5, integer=unit == "label")
            figure.colorbar(image, ax=ax, label=unit, shrink=0.75, ticks=ticks, panchor=False)
    return figure


def plot_annealing(chains: Sequence[NDArray[np.float64]], baselines: Mapping[str, float]) -> Figure:
    """Each of `chains` is energy[size of block, cycle], with the largest blocks first."""
    figure, (ax,) = create_panels(1)
    figure.set_size_inches(7, 3.2)
    levels, cycles = chains[0].shape
    for energies in chains[:8]:
        ends = (np.arange(energies.size) + 0.5) / cycles
        ax.plot(ends, energies.ravel(), ".-", color=COLOURS[0], linewidth=1, markersize=3)
    for name, energy in baselines.items():
        if np.isfinite(energy):
            ax.axhline(energy, color=COLOURS[1], linestyle="--", linewidth=1, label=name)
            ax.legend()
    sides = [2**halvings for halvings in reversed(range(levels))]
    ax.set_xticks(np.arange(levels) + 0.5, [f"{side}×{side}" for side in sides])
    ax.set(xlabel="Cycles, by the size of the blocks", ylabel="Lowest energy", xlim=(0, levels))
    return figure
