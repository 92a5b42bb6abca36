"""A Boltzmann machine learns, and is measured along the way."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.records import (
    STATE_PREFIX,
    Arrays,
    Progress,
    ProgressSchema,
    Record,
    ResumableExperiment,
    add_prefix,
    select_prefix,
    store_as,
)
from pipeline.core.seeds import derive_seed
from pipeline.studies.boltzmann.exact import (
    UNCLAMPED,
    compute_log_partitions,
    count_terms,
    is_within_budget,
)
from pipeline.studies.boltzmann.learning_rules import LearningSettings
from pipeline.studies.boltzmann.likelihood import (
    EmpiricalDistribution,
    ImportanceSettings,
    Likelihood,
    estimate_log_partitions,
)
from pipeline.studies.boltzmann.model import BoltzmannParameters, Connectivity
from pipeline.studies.boltzmann.sampler import draw_states

#: Columns of `curve` and `last`. Likelihoods are means of ln P, and NaN where there are no data.
COLUMNS = (
    "cycles",
    "log_likelihood",
    "log_likelihood_error",
    "test_log_likelihood",
    "test_log_likelihood_error",
)
SAMPLE_SWEEPS = 1000
_SAMPLE_COUNT = 32
_FIRST_CHECKPOINT = 16
_STEP_SECONDS = 0.2
_INITIAL_SEED_KEY, _CHAIN_SEED_KEY, _MEASURE_SEED_KEY, _SAMPLE_SEED_KEY = range(4)


def is_solved(machine: BoltzmannParameters, distribution: EmpiricalDistribution) -> bool:
    """Whether each pattern's likeliest hidden code is distinct."""
    return len({code.tobytes() for code in machine.compute_codes(distribution.patterns)}) == len(
        distribution.patterns
    )


class TrainingProgress(ProgressSchema):
    cycle_count: Annotated[int, store_as("cycles")] = 0
    solved_cycle: Annotated[int, store_as("solved")] = 0  #: the first that solved the encoder, or 0
    is_evaluated: Annotated[bool, store_as("assessed")] = False

    def measure_length(self) -> tuple[int, ...]:
        return (self.cycle_count,)


@dataclass(frozen=True)
class TrainingExperiment(ResumableExperiment):
    connectivity: Connectivity
    distribution: EmpiricalDistribution
    learning: LearningSettings
    random_order: bool
    importance: ImportanceSettings
    checkpoints_per_octave: int  #: for each doubling of the cycles; with 0 nothing is measured
    test_distribution: EmpiricalDistribution | None = None
    is_encoder: bool = False
    group_count: int = 1

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        saved = TrainingProgress.decode(progress)
        completed = saved.cycle_count
        if saved.is_evaluated and self.is_finished(completed, saved.solved_cycle):
            return 0.0
        planned = max(self.learning.estimate_cycles(self.connectivity, completed), completed)
        return (
            self._estimate_seconds(planned)
            - self._estimate_seconds(completed)
            + self._evaluation_seconds
        )

    @property
    def max_seconds(self) -> float:
        return self._estimate_seconds(self.learning.cycles) + self._evaluation_seconds

    def _estimate_seconds(self, cycles: int) -> float:
        measurement_count = self.checkpoints_per_octave * math.log2(
            1 + 2 * cycles / _FIRST_CHECKPOINT
        )
        learning = cycles * self.learning.estimate_cycle_seconds(
            self.connectivity, self.distribution
        )
        return learning + measurement_count * self._measurement_seconds

    @property
    def _evaluation_seconds(self) -> float:
        return self._sampling_seconds + 2 * self._measurement_seconds

    @property
    def _sampling_seconds(self) -> float:
        sweeps = self.importance.steps * self.importance.chains
        return sweeps * (1e-9 * self.connectivity.unit_count + 4e-11 * self.connectivity.graph.nnz)

    @cached_property
    def _measurement_seconds(self) -> float:
        seconds = 1e-3
        for clamps in (
            UNCLAMPED,
            *(
                distribution.patterns
                for distribution in (self.distribution, self.test_distribution)
                if distribution
            ),
        ):
            if is_within_budget(self.connectivity, clamps):
                seconds += (
                    5e-9 * count_terms(self.connectivity, clamps)
                    + 1e-10 * len(clamps) * self.connectivity.graph.nnz
                )
            elif clamps is UNCLAMPED:
                seconds += self._sampling_seconds
            else:  # each pattern takes the equivalent of one chain, on the hidden units
                fraction = (
                    self.connectivity.hidden_count
                    / self.connectivity.unit_count
                    / self.importance.chains
                )
                seconds += len(clamps) * fraction * self._sampling_seconds
        return seconds

    def is_finished(self, cycle: int, solved_cycle: int) -> bool:
        return cycle >= self.learning.cycles or bool(solved_cycle and self.learning.until_solved)

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _Run:
        return _Run(self, seed, saved)

    def read_machine(self, record: Record) -> BoltzmannParameters:
        state = select_prefix(STATE_PREFIX, record.arrays)
        weights, biases = state["weights"].astype(float), state["biases"].astype(float)
        return BoltzmannParameters(self.connectivity, weights, biases, self.learning.temperature)

    @staticmethod
    def read_curve(record: Record) -> Floats:
        """The checkpoints, and the end if it has been reached, as [measurement, column]."""
        curve, last = record.arrays["curve"], record.arrays.get("last")
        return curve if last is None or last[0] == curve[-1, 0] else np.vstack([curve, last])


class _Run:
    def __init__(
        self, experiment: TrainingExperiment, seed: np.random.SeedSequence, saved: Record | None
    ) -> None:
        self.experiment, self.seed, learning = experiment, seed, experiment.learning
        connectivity, distribution = experiment.connectivity, experiment.distribution
        cycle_seconds = learning.estimate_cycle_seconds(connectivity, distribution)
        self.step_cycles = math.ceil(_STEP_SECONDS / cycle_seconds)
        initial = learning.initialize_machine(
            connectivity, distribution, derive_seed(seed, _INITIAL_SEED_KEY)
        )
        self.learner = learning.create_learner(
            initial, distribution, experiment.random_order, derive_seed(seed, _CHAIN_SEED_KEY)
        )
        progress = TrainingProgress.decode(saved.progress if saved else None)
        self.cycle, self.solved_cycle = progress.cycle_count, progress.solved_cycle
        self.curve = saved.arrays["curve"].tolist() if saved else []
        if saved:
            self.learner.restore(select_prefix(STATE_PREFIX, saved.arrays))
        elif experiment.checkpoints_per_octave:
            self.curve.append(self._measure_likelihood(initial))

    def is_finished(self) -> bool:
        return self.experiment.is_finished(self.cycle, self.solved_cycle)

    def step(self) -> None:
        checkpoint = self._get_next_checkpoint()
        stop = min(self.cycle + self.step_cycles, checkpoint, self.experiment.learning.cycles)
        if self.experiment.is_encoder and not self.solved_cycle:
            self._advance_until_solved(stop)
        else:
            self.learner.advance(self.cycle, stop)
            self.cycle = stop
        if self.cycle == checkpoint:
            self.curve.append(self._measure_likelihood(self.learner.get_machine()))

    def save(self) -> Record:
        arrays = add_prefix(STATE_PREFIX, self.learner.get_state()) | {
            "curve": np.array(self.curve)
        }
        if self.is_finished() and self.experiment.checkpoints_per_octave:
            arrays |= self._evaluate_machine(self.learner.get_machine())
        progress = TrainingProgress(
            cycle_count=self.cycle, solved_cycle=self.solved_cycle, is_evaluated=self.is_finished()
        )
        return Record(progress.encode(), arrays)

    def _get_next_checkpoint(self) -> int:
        """Checkpoints are independent of the run length, so that a run can be extended."""
        if not (per_octave := self.experiment.checkpoints_per_octave):
            return 2**62
        cycles = (round(_FIRST_CHECKPOINT * 2 ** (k / per_octave)) for k in itertools.count())
        return next(cycle for cycle in cycles if cycle > self.cycle)

    def _advance_until_solved(self, stop: int) -> None:
        while self.cycle < stop and not self.solved_cycle:
            self.learner.advance(self.cycle, self.cycle + 1)
            self.cycle += 1
            if is_solved(self.learner.get_machine(), self.experiment.distribution):
                self.solved_cycle = self.cycle

    def _measure_likelihood(self, machine: BoltzmannParameters) -> list[float]:
        training, test = self.experiment.distribution, self.experiment.test_distribution
        seed = derive_seed(self.seed, _MEASURE_SEED_KEY, self.cycle)
        likelihood = Likelihood(machine, training.log_odds, self.experiment.importance, seed)
        test_estimate = likelihood.estimate_mean(test) if test else (math.nan, math.nan)
        return [self.cycle, *likelihood.estimate_mean(training), *test_estimate]

    def _evaluate_machine(self, machine: BoltzmannParameters) -> Arrays:
        """ln Z is sampled even if it can be enumerated, to check the importance sampling."""
        experiment, seed = self.experiment, derive_seed(self.seed, _MEASURE_SEED_KEY, self.cycle)
        sampled = estimate_log_partitions(
            machine, UNCLAMPED, experiment.distribution.log_odds, experiment.importance, seed
        )
        is_enumerable = is_within_budget(machine.connectivity, UNCLAMPED)
        exact = compute_log_partitions(machine) if is_enumerable else [math.nan]
        no_clamps = np.zeros((_SAMPLE_COUNT, 0), np.int8)
        sample_seed = derive_seed(self.seed, _SAMPLE_SEED_KEY)
        states = draw_states(
            machine, no_clamps, SAMPLE_SWEEPS, sample_seed, experiment.random_order
        )
        return {
            "last": np.array(self._measure_likelihood(machine)),
            "log_partition": np.concatenate([*sampled, exact]),
            "samples": states[:, : machine.connectivity.visible_count],
        }
