"""Marginal probabilities from the label counts at a fixed temperature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Record
from pipeline.statistics import thermodynamics as thermo
from pipeline.statistics.binned import BinnedMoments, sum_independent_blocks
from pipeline.statistics.jackknife import compute_jackknife_means, estimate_value_and_error
from pipeline.statistics.observables import ENERGY
from pipeline.studies.labelling.experiment import LabellingProgress

Probabilities = NDArray[np.float32]


class Marginals(NamedTuple):
    probabilities: Probabilities  #: [row, column, label]
    errors: Probabilities  #: of those, from the spread of the chains; NaN with one chain
    uncertainty: Probabilities  #: [row, column]: the entropy of each pixel's label, in bits
    energy: float  #: the mean, per pixel
    energy_error: float
    tau: float  #: of the energy, in sweeps
    r_hat: float
    converged: bool

    @property
    def likeliest(self) -> NDArray[np.uint8]:
        return np.asarray(self.probabilities.argmax(-1), np.uint8)


def estimate_marginals(records: Sequence[Record], burn_in: int) -> Marginals:
    """From groups that have all counted some sweeps."""
    groups = [
        BinnedMoments.from_arrays(LabellingProgress.decode(progress).measured_sweeps, arrays)
        for progress, arrays in records
    ]
    taus = thermo.estimate_taus(groups)
    sums, lengths = sum_independent_blocks(groups, max(tau.conservative_estimate for tau in taus))
    with np.errstate(divide="ignore", invalid="ignore"):  # one block gives no error
        energy, error = estimate_value_and_error(
            compute_jackknife_means(sums[ENERGY], lengths), lengths
        )
    diagnostics = thermo.compute_diagnostics(groups, taus, burn_in)

    counts = [arrays["counts"] for _, arrays in records]  # [label, chain, row, column]
    chains, draws = sum(group.chain_count for group in groups), int(lengths.sum())
    labels, _, *shape = counts[0].shape
    probabilities, errors = np.empty((2, labels, *shape), np.float32)
    entropy = np.zeros(shape, np.float32)
    for label in range(labels):  # one at a time, to keep the temporaries small
        probabilities[label] = (
            sum(group_counts[label].sum(0, np.float64) for group_counts in counts) / draws
        )
        squares = sum(
            ((group_counts[label] - probabilities[label] * np.float32(group.sweeps)) ** 2).sum(0)
            for group_counts, group in zip(counts, groups, strict=True)
        )
        errors[label] = np.sqrt(squares * (chains / (chains - 1) if chains > 1 else np.nan)) / draws
        entropy -= probabilities[label] * np.log2(np.maximum(probabilities[label], 1e-30))
    return Marginals(
        np.moveaxis(probabilities, 0, -1),
        np.moveaxis(errors, 0, -1),
        entropy,
        float(groups[0].reference[ENERGY] + energy),
        float(error),
        diagnostics["tau_energy"],
        diagnostics["r_hat"],
        bool(diagnostics["converged"]),
    )
