"""Overlaps within one realisation of the disorder, and averages over realisations.

⟨ ⟩ is a thermal average and [ ] one over realisations. Whatever is not linear in thermal averages,
such as a heat capacity, is formed within each realisation first. The error of [x] comes from the
spread of the realisations, which includes their thermal noise.
"""

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from pipeline.core.arrays import Floats
from pipeline.statistics.jackknife import compute_jackknife_means, estimate_value_and_error

REALIZATION = "realization"
MOMENTS = ("overlap", "overlap_squared", "overlap_fourth")
_BIN_EDGES = np.linspace(-1, 1, 42)
#: The centres of the bins of the overlap's distribution.
OVERLAP_BIN_CENTRES = np.round((_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2, 12) + 0.0
#: The probability that a run in equilibrium fails the test of equilibration at one point.
_FALSE_POSITIVE_RATE = 1e-4


def compute_binder(squared: Any, fourth: Any) -> Any:
    return 1 - fourth / (3 * squared**2)


def estimate_overlaps(groups: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, Floats]:
    """Reduce the overlap accumulator of each group. Leading axes, such as a ladder's, are kept.

    Errors come from leaving out one chain at a time, and with it all of its pairs.
    """
    sums = np.concatenate([group["sums"] for group in groups], -1)
    chain_count, counts = groups[0]["sums"].shape[-1], sums.reshape(-1, *sums.shape[-2:])[0, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.moveaxis(compute_jackknife_means(sums[..., 1:, :], counts), -2, 0)
        values, errors = estimate_value_and_error(
            np.stack([*means, compute_binder(*means[1:])]), counts
        )
        # A chain's sums hold each pair that it is in, and the total holds every pair twice.
        errors = errors * (
            2 * (chain_count - 1) / (chain_count - 2) if chain_count > 2 else np.sqrt(2)
        )
        histogram = sum(group["histogram"] for group in groups)
        density = histogram @ _build_rebinning_matrix(*groups[0]["binning"].ravel()[:2].tolist())
        density /= density.sum(-1, keepdims=True) * (_BIN_EDGES[1] - _BIN_EDGES[0])
        windows = np.sum([group["windows"] for group in groups], 0)
        last = int(np.flatnonzero(windows.reshape(-1, *windows.shape[-2:])[0, :, 0]).max(initial=0))
        early, late = (part.sum(-2) for part in np.split(windows, [max(last - 1, 0)], -2))
        variables = {
            "overlap_distribution": density,
            "overlap_history": (windows[..., 1] / windows[..., 0])[..., : last + 1],
            "overlap_drift": late[..., 1] / late[..., 0] - early[..., 1] / early[..., 0],
        }
    for name, value, error in zip((*MOMENTS, "overlap_binder"), values, errors, strict=True):
        variables |= {name: value, f"{name}_error": error}
    return variables


@lru_cache(maxsize=16)
def _build_rebinning_matrix(site_count: int, width: int) -> Floats:
    """Return [accumulator bin, output bin].

    Each of the N + 1 overlap values is spread over an interval, to avoid aliasing between bins.
    """
    equal_counts = np.minimum(np.arange(site_count // width + 2) * width, site_count + 1) - 0.5
    edges = np.clip(2 * equal_counts / site_count - 1, -1, 1)
    fractions = (_BIN_EDGES - edges[:-1, None]) / np.diff(edges)[:, None]
    return np.diff(np.clip(fractions, 0, 1))


def average_realizations(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the mean over realisations that are not NaN, and its error, which needs two."""
    count = values.count(REALIZATION)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        std = values.std(REALIZATION, ddof=1)
        return values.mean(REALIZATION), std / np.sqrt(count.where(count > 1))


def is_equilibrated(drift: xr.DataArray) -> xr.DataArray:
    """Whether the mean drift is within Student's bound. A run too short to tell does not pass."""
    mean, error = average_realizations(drift)
    bound = stdtrit(np.maximum(drift.count(REALIZATION) - 1, 1), 1 - _FALSE_POSITIVE_RATE / 2)
    return abs(mean) <= bound * error + 1e-12
