"""Jackknife errors of functions of means.

An array of replicates holds an estimate at index 0, followed by its resamplings. A smooth
function, applied to each entry, gives the replicates of its result. There are two forms:

- Block replicates lie along the last axis. Each resampling omits one block of measurements, and
  the error needs the blocks' sizes.
- Scaled replicates lie along the first axis. Their squared deviations from the estimate add up to
  its variance, so replicates from different sources can be combined.
"""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats


def compute_jackknife_means(sums: Floats, counts: Floats) -> Floats:
    """Return the block replicates of the mean, from sums[..., block] of counts[block] values."""
    total, count = sums.sum(-1, keepdims=True), counts.sum()
    return np.concatenate([total / count, (total - sums) / (count - counts)], axis=-1)


def estimate_value_and_error(replicates: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Reduce block replicates to the estimate and its error. Blocks may differ in size."""
    deviations = replicates[..., 1:] - replicates[..., :1]
    return replicates[..., 0], np.sqrt((deviations**2 * (1 - counts / counts.sum())).sum(-1))


def estimate_variables(replicates: Mapping[str, Floats], counts: Floats) -> dict[str, Floats]:
    """Reduce the block replicates of each name to the variables NAME and NAME_error."""
    variables = {}
    for name, values in replicates.items():
        variables[name], variables[f"{name}_error"] = estimate_value_and_error(values, counts)
    return variables


def compute_skewness_scale(replicates: Floats) -> Floats:
    """Return |κ₃|/κ₂ of block replicates: for a sum of rare events, the size of one event."""
    deviations = replicates[..., 1:] - replicates[..., 1:].mean(-1, keepdims=True)
    return np.asarray(abs((deviations**3).sum(-1)) / ((deviations**2).sum(-1) + 1e-300))


def compute_scaled_replicates(
    function: Callable[..., xr.DataArray], *samples: xr.DataArray, dim: str
) -> xr.DataArray:
    """Return the scaled replicates of a function of the samples' means over `dim`.

    They lie along a new first dimension `row`. Samples that are NaN do not count.
    """
    count = samples[0].count(dim)
    totals, remaining_count = [sample.sum(dim) for sample in samples], (count - 1).where(count > 1)
    estimate = function(*(total / count.where(count > 0) for total in totals))
    resampled = function(
        *((total - sample) / remaining_count for total, sample in zip(totals, samples, strict=True))
    )
    deviations = (resampled - estimate).fillna(0) * np.sqrt(remaining_count / count)
    scaled = (estimate + deviations).drop_vars(dim, errors="ignore").rename({dim: "row"})
    return xr.concat([estimate.expand_dims("row"), scaled], "row")


def compute_replicate_error(replicates: Floats) -> Floats:
    """Return the standard error of scaled replicates."""
    return np.asarray(np.sqrt(((replicates[1:] - replicates[0]) ** 2).sum(0)))
