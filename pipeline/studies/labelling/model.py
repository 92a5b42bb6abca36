"""A label for each pixel: E = Σ_p cost_p(x_p) + Σ_pq w_pq min(|x_p - x_q|^power, truncation).

The pairs pq are pixels side by side or one above the other.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy import ndimage

from pipeline.core.errors import InputError

Labels = NDArray[np.uint8]
PairCost = Literal["potts", "linear", "quadratic"]

MAX_LABELS = 256
MAX_COST_ENTRIES = 2**28
#: The kernels add costs in single precision.
MAX_COST = 1e24
POWERS = {"potts": 1, "linear": 1, "quadratic": 2}


@dataclass(frozen=True, eq=False)
class LabelModel:
    costs: NDArray[Any]  #: [row, column, label]
    horizontal_weights: NDArray[np.float64]  #: w between a pixel and the one to its right
    vertical_weights: NDArray[np.float64]  #: w between a pixel and the one below
    power: int
    truncation: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.costs.shape[0], self.costs.shape[1]

    @property
    def pixel_count(self) -> int:
        return math.prod(self.shape)

    @property
    def label_count(self) -> int:
        return int(self.costs.shape[2])

    def compute_pair_costs(self) -> NDArray[np.float64]:
        """Before the weights, by the difference between two labels."""
        return np.minimum(
            np.arange(self.label_count, dtype=np.float64) ** self.power, self.truncation
        )

    def compute_energy(self, labels: NDArray[Any]) -> NDArray[np.float64]:
        """The plain reference energy of labels[..., row, column]."""
        labels = labels.astype(np.intp)
        pairs: Any = self.compute_pair_costs()
        rows, columns = np.indices(self.shape, sparse=True)
        terms = (
            self.costs[rows, columns, labels],
            self.horizontal_weights * pairs[abs(np.diff(labels, axis=-1))],
            self.vertical_weights * pairs[abs(np.diff(labels, axis=-2))],
        )
        return np.asarray(sum(term.sum((-2, -1), np.float64) for term in terms))

    def minimize_pixel_costs(self) -> Labels:
        """The best labelling if neighbours did not matter."""
        return np.asarray(self.costs.argmin(-1), np.uint8)

    @cached_property
    def coarse_model(self) -> LabelModel:
        """The same energy, for labellings that are constant on blocks of 2×2 pixels."""
        return LabelModel(
            _sum_pairs(_sum_pairs(self.costs, 0), 1),
            _sum_pairs(self.horizontal_weights[:, 1::2], 0),
            _sum_pairs(self.vertical_weights[1::2], 1),
            self.power,
            self.truncation,
        )

    @cached_property
    def weight_range(self) -> tuple[float, float, float]:
        """A weak, the mean and a strong one among the weights that are not 0."""
        weights = np.concatenate(
            [
                axis_weights[axis_weights > 0]
                for axis_weights in (self.horizontal_weights, self.vertical_weights)
            ]
        )
        if not len(weights):
            return 0.0, 0.0, 0.0
        weak, strong = np.quantile(weights, [0.1, 0.99]).tolist()
        return weak, float(weights.mean()), strong

    def recombine_labels(self, old: Labels, new: Labels) -> Labels:
        """Of two labellings [..., row, column], the better one in each region where they differ.

        Such regions do not touch, so the result is at least as low as either labelling.
        """
        in_plane = np.zeros((3,) * old.ndim, bool)
        in_plane[(1,) * (old.ndim - 2)] = ndimage.generate_binary_structure(2, 1)
        regions, count = ndimage.label(old != new, in_plane)
        *which, rows, columns = where = np.unravel_index(np.flatnonzero(regions), old.shape)
        before, after, pairs = (
            old[where].astype(int),
            new[where].astype(int),
            self.compute_pair_costs(),
        )
        delta_energy = (
            self.costs[rows, columns, after].astype(float) - self.costs[rows, columns, before]
        )
        for down, right in (0, 1), (0, -1), (1, 0), (-1, 0):
            y, x = rows + down, columns + right
            inside = (y >= 0) & (y < self.shape[0]) & (x >= 0) & (x < self.shape[1])
            other = tuple(index[inside] for index in (*which, y, x))
            edge = np.minimum(y, rows)[inside], np.minimum(x, columns)[inside]
            change = (
                pairs[abs(after[inside] - new[other])] - pairs[abs(before[inside] - old[other])]
            )
            fraction = np.where(regions[other], 0.5, 1)  # a pair within a region is met twice
            delta_energy[inside] += (
                (self.vertical_weights if down else self.horizontal_weights)[edge]
                * change
                * fraction
            )
        result, region = old.copy(), regions[where]
        result[where] = np.where(
            np.bincount(region, delta_energy, count + 1)[region] <= 0, after, before
        )
        return result


def _sum_pairs(values: NDArray[Any], axis: int) -> NDArray[Any]:
    values = values.swapaxes(0, axis)
    sums = values[::2].astype(np.float64)
    sums[: len(values) // 2] += values[1::2]
    return sums.swapaxes(0, axis)


def check_size(rows: int, columns: int, labels: int) -> None:
    if not 2 <= labels <= MAX_LABELS:
        raise InputError(f"a labelling may have 2 to {MAX_LABELS} labels, not {labels:,}")
    if rows * columns * labels > MAX_COST_ENTRIES:
        raise InputError(
            f"{columns}×{rows} pixels with {labels} labels are too many; "
            f"pixels × labels may be {MAX_COST_ENTRIES:,}"
        )


def build_label_model(
    costs: ArrayLike,
    smoothness: float = 1.0,
    pair_cost: PairCost = "potts",
    truncation: float | None = None,
    weights: tuple[ArrayLike, ArrayLike] | None = None,
) -> LabelModel:
    """A checked model. `weights` are (across, down), and multiply `smoothness`."""
    costs = _validate_numbers("costs", costs)
    if costs.ndim != 3 or not costs.shape[0] * costs.shape[1]:
        raise InputError(f"costs must be [row, column, label], not of shape {costs.shape}")
    rows, columns, labels = costs.shape
    check_size(rows, columns, labels)
    if pair_cost not in POWERS:
        raise InputError(f"pair_cost={pair_cost}: choose from {', '.join(POWERS)}")
    if truncation is not None and (pair_cost == "potts" or not truncation > 0):
        raise InputError("truncation must be positive, and goes with a linear or quadratic cost")
    if weights is not None and len(weights) != 2:
        raise InputError("weights must be a pair of arrays: (across, down)")
    shapes, edges = ((rows, columns - 1), (rows - 1, columns)), []
    for given, shape in zip((1, 1) if weights is None else weights, shapes, strict=True):
        values = _validate_numbers("weights", given).astype(np.float64) * _validate_numbers(
            "smoothness", smoothness
        )
        if values.ndim and values.shape != shape:
            raise InputError(
                f"weights must have the shapes {shapes[0]} and {shapes[1]}, not {values.shape}"
            )
        if (values < 0).any() or (values > MAX_COST).any():
            raise InputError(f"smoothness and weights must lie between 0 and {MAX_COST:g}")
        edges.append(np.broadcast_to(values, shape))
    power = POWERS[pair_cost]
    max_cost = 1 if pair_cost == "potts" else (labels - 1) ** power
    return LabelModel(
        costs, edges[0], edges[1], power, float(min(max_cost, truncation or max_cost))
    )


def _validate_numbers(name: str, given: ArrayLike) -> NDArray[Any]:
    values = np.asarray(given)
    numeric = values.dtype.kind in "buif"
    if numeric and values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    if not numeric or not max(values.max(initial=0), -values.min(initial=0)) <= MAX_COST:
        raise InputError(f"{name} must be finite numbers, at most {MAX_COST:g} in size")
    return values
