"""Generated images whose true labels are known."""

import numpy as np
from numpy.typing import NDArray

from pipeline.io.images import Pixels
from pipeline.studies.labelling.model import Labels


def render_shapes(rows: int, columns: int) -> NDArray[np.float64]:
    """Heights from 0 to 1: a disc, a ring, a triangle and bars that get thinner, on a ground."""
    y, x = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    heights = np.zeros((rows, columns))
    heights[np.hypot(x - 0.28, y - 0.28) < 0.19] = 1.0
    heights[abs(np.hypot(x - 0.73, y - 0.29) - 0.15) < 0.05] = 0.7
    heights[(y < 0.92) & (abs(x - 0.27) < (y - 0.55) / 1.9)] = 0.55
    bars = np.sin(1 / (1.28 - np.minimum(x, 0.95)) * 12) > 0
    heights[bars & (abs(x - 0.74) < 0.2) & (abs(y - 0.75) < 0.17)] = 0.85
    return heights


def generate_noisy_image(side: int, labels: int) -> tuple[Pixels, Labels]:
    """An image and its labels. Two levels have 15% of the pixels flipped; more, Gaussian noise."""
    random = np.random.default_rng(0)
    truth = np.rint(render_shapes(side, side) * (labels - 1)).astype(np.uint8)
    if labels == 2:
        return (truth ^ (random.random(truth.shape) < 0.15)).astype(np.float32), truth
    return random.normal(truth / (labels - 1), 0.12).astype(np.float32), truth


def generate_stereo_pair(rows: int, columns: int, labels: int) -> tuple[Pixels, Pixels, Labels]:
    """A left and a right view of textured shapes, and the left one's disparities."""
    random = np.random.default_rng(0)
    heights = render_shapes(rows, columns)
    truth = np.rint((0.15 + 0.75 * heights) * (min(labels, columns // 8) - 1)).astype(np.uint8)
    tints = 0.45 + 0.2 * np.cos(heights[..., None] * 9 + np.arange(3) * 2)
    left = tints + random.normal(0, 0.08, (rows, columns, 1))
    right = tints[0, 0] + random.normal(0, 0.08, (rows, columns, 1))
    for shift in np.unique(truth).tolist():  # nearer shapes hide farther ones
        y, x = np.nonzero(truth[:, shift:] == shift)
        right[y, x] = left[y, x + shift]
    views = [random.normal(view, 0.02).clip(0, 1).astype(np.float32) for view in (left, right)]
    return views[0], views[1], truth
