"""Goodness of fit of counts from correlated chains to a given distribution.

The draws of a chain are correlated, but the chains are independent. Every variance is therefore
estimated between chains, which accounts for any autocorrelation.
"""

import math

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.statistics.significance import compute_two_sided_p, compute_z_score

_MAX_CLASSES = 64
_MIN_VISITS_PER_CLASS = 20


def compute_total_variation(counts: Floats, probabilities: Floats) -> Floats:
    """Return the total variation distance between counts[..., outcome] and `probabilities`."""
    return np.asarray(abs(counts / counts.sum(-1, keepdims=True) - probabilities).sum(-1) / 2)


def _estimate_count_variance(counts: Floats, draw_counts: Floats) -> tuple[Floats, Floats]:
    """Return the variance of each outcome's total, from counts[chain, outcome].

    Also return its ratio to that of independent draws: for a rare outcome, the length of a visit.
    """
    totals, chain_count = counts.sum(0), len(counts)
    fractions = totals / draw_counts.sum()
    variance = (
        ((counts - draw_counts[:, None] * fractions) ** 2).sum(0)
        * chain_count
        / max(chain_count - 1, 1)
    )
    return variance, (variance + 1) / (totals * (1 - fractions) + 1)


def estimate_noise_floor(counts: Floats, probabilities: Floats, draw_counts: Floats) -> Floats:
    """Return the expected total variation of a correct sampler after each of `draw_counts`."""
    inflation = np.minimum(
        _estimate_count_variance(counts, counts.sum(1))[1],
        np.maximum(draw_counts[:, None] / len(counts), 1),
    )
    visits = draw_counts[:, None] / inflation
    mean = np.minimum(probabilities, 1 - probabilities) * visits
    # The mean absolute deviation of a count: Poisson below a mean of 1, normal above.
    normal = np.sqrt(2 / np.pi * abs(probabilities * (1 - probabilities)) * visits)
    return np.asarray((np.where(mean < 1, 2 * mean * np.exp(-mean), normal) / visits).sum(1) / 2)


def compute_p_value(counts: Floats, probabilities: Floats, visit_length: float) -> float:
    """Return a conservative p-value for counts[chain, outcome] following `probabilities`.

    Adjacent outcomes are joined into classes with enough expected visits, each of up to
    `visit_length` draws. Every class, cumulative sum and sufficiently frequent outcome is tested,
    with a Bonferroni correction. The result is NaN for a single chain.
    """
    if len(counts) < 2:
        return math.nan
    draw_count = counts.sum()
    min_probability = max(1 / _MAX_CLASSES, _MIN_VISITS_PER_CLASS * visit_length / draw_count)
    steps = np.floor((np.cumsum(probabilities) - probabilities / 2) / min_probability)
    starts = np.flatnonzero(np.diff(steps, prepend=-1))
    classes, fractions = (
        np.add.reduceat(counts, starts, axis=1),
        np.add.reduceat(probabilities, starts),
    )
    frequent = np.flatnonzero(probabilities * draw_count >= _MIN_VISITS_PER_CLASS * visit_length)
    tested = np.hstack([classes, classes.cumsum(1)[:, :-1], counts[:, frequent]])
    expected = draw_count * np.concatenate(
        [fractions, fractions.cumsum()[:-1], probabilities[frequent]]
    )

    variance, inflation = _estimate_count_variance(tested, counts.sum(1))
    z = compute_z_score(
        tested.sum(0) - expected, variance**0.5, np.maximum(inflation, visit_length), len(counts)
    )
    return min(1.0, len(z) * compute_two_sided_p(abs(z).max()))
