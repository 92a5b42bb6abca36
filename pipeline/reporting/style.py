"""The shared figure style. Figures are created without pyplot, to leave its state unchanged."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: Markers distinguish the curves in greyscale.
MARKERS = "osD^v<>p"
#: Text is rendered literally unless it has this `gid`.
MATHTEXT_GID = "formula"


def create_panels(
    count: int, max_columns: int = 3, **sharing_options: Any
) -> tuple[Figure, NDArray[Any]]:
    """Create a figure and a flat array of `count` axes; options are `sharex`, `sharey`."""
    row_count = -(-count // max_columns)
    column_count = -(-count // row_count)
    figure = Figure((1.2 + 3.2 * column_count, 0.5 + 2.7 * row_count), layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False, **sharing_options).ravel()
    for ax in axes:
        ax.tick_params(direction="in", labelsize="small")
        ax.locator_params(nbins=5)
    for above, unused in zip(axes[count - column_count :], axes[count:], strict=False):
        unused.remove()
        above.tick_params(labelbottom=True)
    return figure, axes[:count]


def get_colours(count: int) -> list[Any]:
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def subsample_indices(count: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices below `count`, with both ends."""
    return sorted(
        set(np.linspace(0, count - 1, min(count, max_count)).round().astype(int).tolist())
    )
