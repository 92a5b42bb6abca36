"""Recalls from cues, one after another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Progress, ProgressSchema, Record, ResumableExperiment, store_as
from pipeline.core.seeds import derive_seed
from pipeline.models.base import Spins
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import create_generator_state
from pipeline.studies.hopfield.kernel import Dynamics, run_dynamics
from pipeline.studies.hopfield.model import HopfieldWeights

MAX_SWEEPS = 10**6


class RecallResult(NamedTuple):
    state: Floats
    energies: Floats  #: the Lyapunov function at the cue and after each sweep
    period: int  #: 1 at a fixed point, 2 in a cycle, 0 if neither was reached


def recall_pattern(
    weights: HopfieldWeights,
    dynamics: Dynamics,
    cue: NDArray[np.number],
    clamp: bool,
    sweeps: int,
    generator: NDArray[np.uint64],
) -> RecallResult:
    """A 0 in the cue is an unknown unit; `clamp` holds all the others."""
    factors = weights.factors
    state, energies = np.array(cue, np.float64), np.empty(sweeps + 1)
    free = np.flatnonzero(state == 0) if clamp else np.arange(len(state))
    width = factors.rows.shape[1]
    overlaps = allocate_aligned((64 * width,), np.int32) if weights.is_packed else np.zeros(width)
    sweep_count, period = run_dynamics(
        factors, dynamics, state, free.astype(np.uint32), overlaps, generator, energies
    )
    return RecallResult(state, energies[: sweep_count + 1].copy(), period)


class RecallProgress(ProgressSchema):
    recall_count: Annotated[int, store_as("recalls")] = 0

    def measure_length(self) -> tuple[int, ...]:
        return (self.recall_count,)


@dataclass(frozen=True)
class RecallExperiment(ResumableExperiment):
    """Each has a seed of its own, so that more can be added.

    A row of `outcomes` holds the final overlap, the wrong units, the sweeps made and the period.
    """

    #: The network and the pattern of a recall, from its number and its generator.
    create_trial: Callable[[int, np.random.Generator], tuple[HopfieldWeights, Spins]]
    recall_count: int
    dynamics: Dynamics
    max_sweeps: int
    corruption: float  #: the fraction of the known units that a cue reverses
    recall_seconds: float
    erased: NDArray[np.bool_] | None = None
    clamp: bool = False
    stored_count: int = 0  #: recalls whose states and energies are kept
    group_count: int = 1

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        completed = RecallProgress.decode(progress).recall_count
        return max(self.recall_count - completed, 0) * self.recall_seconds

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _Run:
        return _Run(self, seed, saved)

    def draw_cue(self, pattern: Spins, generator: np.random.Generator) -> Spins:
        cue = pattern.copy()
        if self.erased is not None:
            cue[self.erased] = 0
        known = np.flatnonzero(cue)
        cue[generator.choice(known, round(self.corruption * len(known)), replace=False)] *= -1
        return cue


class _Run:
    def __init__(
        self, experiment: RecallExperiment, seed: np.random.SeedSequence, saved: Record | None
    ) -> None:
        self.experiment, self.seed = experiment, seed
        self.arrays = dict(saved.arrays) if saved else {}
        self.outcomes = self.arrays["outcomes"].tolist() if saved else []

    def is_finished(self) -> bool:
        return len(self.outcomes) >= self.experiment.recall_count

    def step(self) -> None:
        experiment, index = self.experiment, len(self.outcomes)
        cue_seed, dynamics_seed = derive_seed(self.seed, index).spawn(2)
        cue_generator, generator = (
            np.random.default_rng(cue_seed),
            create_generator_state(dynamics_seed),
        )
        weights, pattern = experiment.create_trial(index, cue_generator)
        cue = experiment.draw_cue(pattern, cue_generator)
        state, energies, period = recall_pattern(
            weights, experiment.dynamics, cue, experiment.clamp, experiment.max_sweeps, generator
        )
        products = pattern * state
        self.outcomes.append([products.mean(), (products <= 0).sum(), len(energies) - 1, period])
        if index < experiment.stored_count:
            self.arrays[f"states.{index}"] = np.stack([pattern, cue, state])
            self.arrays[f"energies.{index}"] = energies

    def save(self) -> Record:
        progress = RecallProgress(recall_count=len(self.outcomes))
        return Record(progress.encode(), self.arrays | {"outcomes": np.array(self.outcomes)})
