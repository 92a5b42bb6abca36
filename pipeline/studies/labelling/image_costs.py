"""The costs of two classic labelling problems: restoring a noisy image, and matching two views."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.io.images import Pixels

_NOISE_SAMPLE_SIZE = 2**16  # pixels that the noise is judged from
_MEDIAN_TO_STD = 1 / (0.6745 * math.sqrt(2))
_EDGE_THRESHOLD = (
    192.0  # the squared colour difference under which no edge is taken to lie between pixels
)


class NoiseModel(NamedTuple):
    """The labels stand for even steps of brightness. A pixel shows its label's with Gaussian
    noise, unless it is an outlier, which shows anything."""

    min_level: float
    max_level: float
    std: float
    outlier_fraction: float  #: of the pixels


def estimate_noise(image: Pixels, labels: int) -> NoiseModel:
    """From image[row, column], which is NaN where it is unknown."""
    known = np.flatnonzero(~np.isnan(image))
    if len(known) > _NOISE_SAMPLE_SIZE:
        known = np.random.default_rng(0).choice(known, _NOISE_SAMPLE_SIZE, replace=False)
    rows, columns = np.divmod(known, image.shape[1])
    padded, steps = np.pad(image, 1, constant_values=np.nan), np.arange(3)
    windows = padded[rows[:, None] + steps.repeat(3), columns[:, None] + np.tile(steps, 3)]
    values = windows[:, 4]
    ranks = np.isfinite(windows).sum(1) // 2
    local = np.sort(windows)[np.arange(len(windows)), ranks]
    dark, bright = _estimate_binary_levels(image, values, local) if labels == 2 else (0.0, 1.0)
    gaps = abs(windows[:, 1::2] - values[:, None])
    gaps = gaps[np.isfinite(gaps)]
    std = float(np.median(gaps)) * _MEDIAN_TO_STD if len(gaps) else 0.0
    std = max(std, (bright - dark) / (labels - 1) / 8, (bright - dark) / 255)
    is_outlier = abs(values - local) > max(3 * std, (bright - dark) / (labels - 1) / 2)
    return NoiseModel(dark, bright, std, float(np.clip(is_outlier.mean(), 0.001, 0.4)))


def _estimate_binary_levels(image: Pixels, values: Pixels, local: Pixels) -> tuple[float, float]:
    """The typical brightness of the darker and the brighter regions, whatever their contrast."""
    minimum, maximum = float(np.nanmin(image)), float(np.nanmax(image))
    if minimum == maximum:
        return 0.0, 1.0
    brighter = local > (minimum + maximum) / 2
    if brighter.any() and not brighter.all():
        dark, bright = float(np.median(values[~brighter])), float(np.median(values[brighter]))
        if dark < bright:
            return dark, bright
    return minimum, maximum


def compute_denoising_costs(image: Pixels, labels: int, noise: NoiseModel) -> NDArray[np.float32]:
    """Minus the logarithm of the likelihood, less its least possible value; 0 where unknown."""
    levels = np.linspace(noise.min_level, noise.max_level, labels, dtype=np.float32)
    costs = np.clip(image, noise.min_level, noise.max_level)[..., None] - levels
    costs *= costs
    costs *= np.float32(0.5 / noise.std**2)
    widths = min(
        labels - 1, (noise.max_level - noise.min_level) / (noise.std * math.sqrt(2 * math.pi))
    )
    cap = math.log((1 - noise.outlier_fraction) / noise.outlier_fraction * max(widths, 1))
    np.minimum(costs, np.float32(cap), out=costs)
    costs[np.isnan(image)] = 0
    return costs


def compute_step_size(labels: int, noise: NoiseModel) -> float:
    """A step of one label as the pair cost counts it: small where noise hides many levels."""
    return min(1.0, max(0.7 * (noise.max_level - noise.min_level) / noise.std, 2) / (labels - 1))


def compute_matching_costs(left: Pixels, right: Pixels, labels: int) -> NDArray[np.float32]:
    """Birchfield and Tomasi's dissimilarity, summed over three colours that run from 0 to 255.

    Label d matches column x of the left view with column x - d of the right one, or with its
    first column if that lies outside.
    """
    rows, columns, channels = left.shape
    one, other = _compute_subpixel_ranges(left), _compute_subpixel_ranges(right)
    other = np.pad(other, [(0, 0)] * 3 + [(labels, 0)], "edge")
    costs = np.empty((labels, rows, columns), np.float32)
    for shift in range(labels):
        shifted = other[..., labels - shift : labels - shift + columns]
        distances = np.minimum(
            _compute_range_distance(one[0], shifted), _compute_range_distance(shifted[0], one)
        )
        costs[shift] = distances.sum(0) * (3 / channels)
    return np.moveaxis(costs, 0, -1)


def _compute_subpixel_ranges(view: Pixels) -> NDArray[np.float32]:
    """[(value, least, most), channel, row, column]"""
    values = np.moveaxis(view, -1, 0) * np.float32(255)
    padded = np.pad(values, ((0, 0), (0, 0), (1, 1)), "edge")
    near = np.stack([(padded[..., :-2] + values) / 2, values, (padded[..., 2:] + values) / 2])
    return np.stack([values, near.min(0), near.max(0)])


def _compute_range_distance(
    values: NDArray[np.float32], ranges: NDArray[np.float32]
) -> NDArray[np.float32]:
    return np.asarray(np.maximum(np.maximum(values - ranges[2], ranges[1] - values), 0))


def compute_contrast_weights(view: Pixels) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(across, down): doubled where the colour hardly changes, as depth then seldom does."""
    values = view * np.float32(255)
    changes = [(np.diff(values, axis=axis) ** 2).sum(-1) * (3 / view.shape[2]) for axis in (1, 0)]
    across, down = (np.where(change < _EDGE_THRESHOLD - 0.01, 2.0, 1.0) for change in changes)
    return across, down
