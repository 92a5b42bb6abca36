"""States and weights as a grid of small images."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from numpy.typing import NDArray

#: Off is black and on is white, as in the images that patterns come from.
GREY_COLOURMAP = mpl.colormaps["gray"].with_extremes(bad="#cfe3f2")
_MAX_SIDE_PIXELS = 128


def compute_tile_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return (height, width): an image keeps its shape, a long vector becomes near-square."""
    unit_count = math.prod(shape)
    if len(shape) > 1:
        return shape[0], unit_count // shape[0]
    if unit_count < 25:
        return 1, unit_count
    column_count = math.isqrt(unit_count - 1) + 1
    return -(-unit_count // column_count), column_count


def draw_tiles(ax: Any, values: NDArray[Any], shape: tuple[int, ...], **image_options: Any) -> Any:
    """Draw values[row, column, unit], each tile in the unit square around (column, row)."""
    (height, width), (row_count, column_count, unit_count) = compute_tile_shape(shape), values.shape
    padded = np.pad(values * 1.0, [(0, 0), (0, 0), (0, height * width - unit_count)], "constant")
    padded[..., unit_count:] = np.nan
    step = -(-max(height, width) // _MAX_SIDE_PIXELS)
    tiles = padded.reshape(row_count, column_count, height, width)[..., ::step, ::step].repeat(2, 2)
    border = [(max(1, tiles.shape[2] // 24),) * 2] * 2
    tiles = np.pad(tiles.repeat(2, 3), [(0, 0), (0, 0), *border], constant_values=np.nan)
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.grid(False)
    return ax.imshow(
        np.concatenate(np.concatenate(tiles, 1), 1),
        extent=(-0.5, column_count - 0.5, row_count - 0.5, -0.5),
        aspect=tiles.shape[2] / tiles.shape[3],
        interpolation="nearest",
        **({"cmap": GREY_COLOURMAP, "vmin": -1, "vmax": 1} | image_options),
    )
