"""The structure factor, the second-moment correlation length and the spin correlations."""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.variables import Variable
from pipeline.statistics.jackknife import compute_jackknife_means, estimate_variables

VARIABLES = {
    "structure_factor": Variable(
        "Structure factor", "N⟨|m(k)|²⟩ at k = 2π/L along the first axis, from the ordering wave"
    ),
    "correlation_length": Variable(
        "Correlation length", "√(S(0)/S(k) - 1) / (2 sin(k/2)), in cells; S(0) = N(⟨m²⟩ - ⟨m⟩²)"
    ),
    "spin_correlation": Variable(
        "Spin correlation", "⟨s(x) s(x + separation)⟩ along the first axis", ("separation",)
    ),
}


def estimate_correlations(
    modes: Floats, power: Floats, length: int, sites: int
) -> dict[str, Floats]:
    """From the sums[block, column] of `CorrelationAccumulator`."""
    used = modes[:, 0] > 0
    if used.sum() < 2:
        return {}
    weights = modes[used, 0]
    uniform, lowest, *mean = compute_jackknife_means(modes[used, 1:].T, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (uniform - np.square(mean).sum(0)) / np.where(lowest > 1e-25, lowest, np.nan)
    spectrum = compute_jackknife_means(power[used].T, weights)
    results = {
        "structure_factor": sites * lowest,
        "correlation_length": np.sqrt(np.maximum(ratio - 1, 0)) / (2 * np.sin(np.pi / length)),
        "spin_correlation": np.fft.irfft(spectrum, length, axis=0)[: length // 2 + 1] / length,
    }
    return estimate_variables(results, weights)
