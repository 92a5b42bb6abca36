"""The autocorrelation function ρ(t), and its times from logarithmic binning. τ = ½ + Σρ(t).

Sums of b sweeps have variance 2 b σ² τ_b, where τ_b = τ - C/b + O(exp(-b/τ)), so that
2 τ_2b - τ_b is τ up to the exponential term. Deviations are taken from the mean of all chains:
chains that disagree therefore show as a τ that never levels off.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.statistics.binned import BinnedMoments

#: A series is constant if it varies by less than this fraction of its magnitude.
ROUNDING_TOLERANCE = 1e-12
#: The exponential time is read from bins about τ wide: fast modes bias narrower ones, and wider
#: ones are noisy.
_MAX_DECAY_PER_WIDTH = 0.5


class TauEstimate(NamedTuple):
    value: float  #: a lower bound only, if the run was too short to resolve it
    error: float
    conservative_estimate: float  #: for stopping decisions; infinite if unresolved


def compute_autocorrelation(traces: Floats) -> Floats:
    """Return ρ[lag] of traces[chain, draw] about the pooled mean; a constant is uncorrelated."""
    draw_count = traces.shape[1]
    if np.ptp(traces) == 0:
        return np.append(1.0, np.zeros(draw_count - 1))
    power = abs(np.fft.rfft(traces - traces.mean(), 2 * draw_count)) ** 2
    covariance = np.fft.irfft(power.sum(0))[:draw_count] / np.arange(draw_count, 0, -1)
    return np.asarray(covariance / covariance[0])


def compute_binned_variances(groups: Sequence[BinnedMoments]) -> tuple[Floats, Floats]:
    """Return Var(sum of 2^level sweeps) / 2^level as [level, series], and bin_counts[level]."""
    level_count = max(len(group.squares) for group in groups)
    widths = 2.0 ** np.arange(level_count)
    reference = groups[0].reference
    totals = [group.pending.sum(2) for group in groups]  # the pending sums cover the whole run
    mean = sum(
        total.sum(0) + (group.reference - reference) * (group.sweeps * group.chain_count)
        for group, total in zip(groups, totals, strict=True)
    ) / sum(group.sweeps * group.chain_count for group in groups)
    squared_deviations, bin_counts = np.zeros((level_count, len(reference))), np.zeros(level_count)
    for group, total in zip(groups, totals, strict=True):
        width = widths[: len(total)]
        count = group.sweeps // width * group.chain_count
        expected = width[:, None] * (mean + (reference - group.reference))
        binned_totals = total[::-1].cumsum(0)[::-1]
        squared_deviations[: len(total)] += group.squares.sum(2) + expected * (
            count[:, None] * expected - 2 * binned_totals
        )
        bin_counts[: len(total)] += count
    return squared_deviations / (np.maximum(bin_counts - 1, 1) * widths)[:, None], bin_counts


def estimate_integrated_times(
    groups: Sequence[BinnedMoments], coupled: Sequence[int] = ()
) -> list[TauEstimate]:
    """Return τ of each series. A series that is one constant in all chains has τ = ½.

    The `coupled` series all use the widest of their windows: a slow mode that dominates one may
    have a small amplitude in another.
    """
    variances, counts = compute_binned_variances(groups)
    bin_counts, curves = counts.tolist(), []
    for variance, magnitude in zip(variances.T.tolist(), groups[0].reference.tolist(), strict=True):
        is_constant = variance[0] <= (ROUNDING_TOLERANCE * magnitude) ** 2
        curves.append([] if is_constant else [value / (2 * variance[0]) for value in variance])
    windows = [_select_window(curve, bin_counts) for curve in curves]
    widest = max((windows[i] for i in coupled if windows[i] + 1 < len(bin_counts)), default=0)
    return [
        _estimate_tau(curve, bin_counts, max(window, widest) if series in coupled else window)
        for series, (curve, window) in enumerate(zip(curves, windows, strict=True))
    ]


def estimate_exponential_time(
    groups: Sequence[BinnedMoments], series: int, tau: TauEstimate
) -> tuple[float, float]:
    """Return the time of the slowest decay in ρ(t) and its error; NaN if it is below the noise.

    Neighbouring sums of b sweeps have a covariance that is proportional to b (τ_2b - τ_b), and for
    one mode to (1 - exp(-b/τ))². Modes are weighted by τ², so the fast ones become negligible.
    """
    variances, bin_counts = compute_binned_variances(groups)
    curve = variances[:, series].tolist()
    for level in range(len(curve) - 2):
        width, (short, middle, long) = 2**level, curve[level : level + 3]
        if 2 * width < tau.value:
            continue
        noise = middle / math.sqrt(bin_counts[level + 2])
        if min(middle - short, long - middle) <= 3 * noise:
            break
        decay = math.sqrt(2 * (long - middle) / (middle - short)) - 1
        if decay <= 0:
            break
        if decay < _MAX_DECAY_PER_WIDTH:
            time, decay_error = -width / math.log(decay), (1 + decay) / 2 * noise / (long - middle)
            return time, time**2 / width * decay_error / decay
    return math.nan, math.nan


def _select_window(curve: list[float], bin_counts: list[float]) -> int:
    """Return the first level at which the exponential term is small compared with the noise."""
    for level in range(len(curve) - 1):
        tau = max(curve[level], 2 * curve[level + 1] - curve[level])
        if 2**level >= max(3, 0.7 * math.log(bin_counts[level + 1])) * tau:
            return level
    return max(len(curve) - 1, 0)


def _estimate_tau(curve: list[float], bin_counts: list[float], level: int) -> TauEstimate:
    if not curve:
        return TauEstimate(0.5, 0.0, 0.5)
    if level + 1 >= len(curve):
        return TauEstimate(max(curve), max(curve), math.inf)
    tau = max(2 * curve[level + 1] - curve[level], curve[level] / 2)
    conservative = max(tau, curve[level])
    return TauEstimate(tau, conservative * math.sqrt(5 / bin_counts[level + 1]), conservative)
