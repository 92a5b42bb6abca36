"""Agreement between chains, and between the segments of each chain."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.statistics.autocorrelation import ROUNDING_TOLERANCE
from pipeline.statistics.binned import BinnedMoments, sum_jackknife_blocks


def compute_split_r_hat(groups: Sequence[BinnedMoments]) -> Floats:
    """Return R-hat of each series over half chains.

    It is 1 if all hold one constant, as in a ground state, and infinite if they are stuck at
    different ones.
    """
    halves = [sorted({0, len(group.blocks) // 2}) for group in groups]
    sums, counts = sum_jackknife_blocks(groups, halves)
    reference = groups[0].reference
    means = sums[:-1] / counts
    first, second = means[: len(reference)], means[len(reference) :]
    within = (second - first**2).sum(1) / len(counts)
    deviations = first - first.sum(1, keepdims=True) / len(counts)
    between = (deviations**2).sum(1) / max(len(counts) - 1, 1)
    ratios = []
    for w, b, magnitude in zip(within.tolist(), between.tolist(), reference.tolist(), strict=True):
        noise = (ROUNDING_TOLERANCE * magnitude) ** 2
        ratios.append(b / w if w > noise + ROUNDING_TOLERANCE * b else np.inf if b > noise else 0.0)
    return np.sqrt(1 + np.array(ratios))


def compute_initial_drift(groups: Sequence[BinnedMoments]) -> Floats:
    """Return, for each series, |mean of the first block - mean of the rest| in standard errors."""
    series_count, changes = len(groups[0].reference), []
    for group in groups:
        if len(group.blocks) > 1:
            sums, lengths = group.sum_segments([0, 1], group.reference)
            changes.append(
                sums[0, :series_count] / lengths[0] - sums[1, :series_count] / lengths[1]
            )
    if not changes:
        return np.full(series_count, np.inf)
    change = np.concatenate(changes, axis=1)
    error = change.std(1) / np.sqrt(max(change.shape[1] - 1, 1))
    return np.asarray(
        abs(change.mean(1)) / (error + ROUNDING_TOLERANCE * abs(groups[0].reference) + 1e-300)
    )
