"""The likelihood of patterns, by enumeration or by annealed importance sampling."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from pipeline.core.arrays import Floats
from pipeline.core.seeds import derive_seed
from pipeline.core.settings import PositiveInt, Settings
from pipeline.io.patterns import convert_to_spins
from pipeline.studies.boltzmann.exact import (
    UNCLAMPED,
    Bits,
    compute_log_partitions,
    compute_log_weights,
    is_within_budget,
)
from pipeline.studies.boltzmann.model import BoltzmannParameters
from pipeline.studies.boltzmann.sampler import sample_log_weights

#: A clamped machine has only its hidden units to settle, and its errors average over the patterns.
_CLAMPED_CHAINS, _CLAMPED_STEP_DIVISOR = 16, 16


class ImportanceSettings(Settings):
    """The effort of annealed importance sampling."""

    chains: Annotated[PositiveInt, Field(ge=16, le=2**20)] = 64
    steps: Annotated[PositiveInt, Field(le=10**8)] = 2000


class Estimate(NamedTuple):
    value: float
    error: float


@dataclass(frozen=True, eq=False)
class EmpiricalDistribution:
    """The distinct patterns of some data."""

    patterns: Bits
    counts: Floats
    pattern_indices: np.ndarray  #: for each row of the data, its pattern

    @classmethod
    def from_data(cls, data: Bits) -> Self:
        packed = np.ascontiguousarray(np.packbits(data, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first_rows, origins, counts = np.unique(keys, True, True, True)
        return cls(data[first_rows], counts.astype(np.float64), origins)

    @cached_property
    def probabilities(self) -> Floats:
        return np.asarray(self.counts / len(self.pattern_indices))

    @property
    def entropy(self) -> float:
        return float(-(self.probabilities * np.log(self.probabilities)).sum())

    @cached_property
    def log_odds(self) -> Floats:
        """Of each unit being on, with half a count more on each side."""
        on = np.einsum("p,pu->u", self.counts, self.patterns)
        return np.asarray(np.log((on + 0.5) / (len(self.pattern_indices) - on + 0.5)))


def estimate_log_partitions(
    machine: BoltzmannParameters,
    clamps: Bits,
    log_odds: Floats,
    importance: ImportanceSettings,
    seed: np.random.SeedSequence,
) -> tuple[Floats, Floats]:
    """ln Z for each row of clamps, and its error. Visible units start from their `log_odds`."""
    chains, steps, clamped_count = importance.chains, importance.steps, clamps.shape[1]
    if clamped_count:
        chains, steps = _CLAMPED_CHAINS, -(-steps // _CLAMPED_STEP_DIVISOR)
    base_log_odds = np.pad(log_odds, (0, machine.connectivity.hidden_count))
    logs = sample_log_weights(
        machine, convert_to_spins(clamps).repeat(chains, 0), base_log_odds, steps, seed
    )
    logs = logs.reshape(len(clamps), chains)
    weights = np.exp(logs - logs.max(1, keepdims=True))
    errors = weights.std(1, ddof=1) / weights.mean(1) / np.sqrt(chains)
    start = (
        compute_log_weights(machine, clamps) + np.logaddexp(0, base_log_odds[clamped_count:]).sum()
    )
    # The logarithm of a mean is low by half its variance, which would add up over the patterns.
    return start + logs.max(1) + np.log(weights.mean(1)) + errors**2 / 2, errors


@dataclass(frozen=True, eq=False)
class Likelihood:
    machine: BoltzmannParameters
    log_odds: Floats
    importance: ImportanceSettings
    seed: np.random.SeedSequence

    def _compute_log_partitions(
        self, clamps: Bits, seed: np.random.SeedSequence
    ) -> tuple[Floats, Floats]:
        if is_within_budget(self.machine.connectivity, clamps):
            return compute_log_partitions(self.machine, clamps), np.zeros(len(clamps))
        return estimate_log_partitions(self.machine, clamps, self.log_odds, self.importance, seed)

    @cached_property
    def log_partition(self) -> Estimate:
        return Estimate(
            *(each.item() for each in self._compute_log_partitions(UNCLAMPED, self.seed))
        )

    def score_patterns(self, distribution: EmpiricalDistribution) -> tuple[Floats, Floats]:
        """ln P of each distinct pattern, and the errors that it does not share with the others."""
        values, errors = self._compute_log_partitions(
            distribution.patterns, derive_seed(self.seed, 0)
        )
        return values - self.log_partition.value, errors

    def estimate_mean(self, distribution: EmpiricalDistribution) -> Estimate:
        values, errors = self.score_patterns(distribution)
        variance = ((distribution.probabilities * errors) ** 2).sum() + self.log_partition.error**2
        return Estimate(
            float((distribution.probabilities * values).sum()), float(np.sqrt(variance))
        )
