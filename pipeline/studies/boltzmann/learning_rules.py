"""Ways to take the step Δw = ε(p⁺ - p⁻). Their settings are in conf/learning."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse, special

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.records import Arrays
from pipeline.core.settings import ConfigGroupOption, ParameterScope, PositiveFloat, PositiveInt
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import create_generator_state
from pipeline.studies.boltzmann.exact import (
    MAX_TERMS,
    UNCLAMPED,
    compute_likelihood_gradient,
    count_terms,
)
from pipeline.studies.boltzmann.learning_kernel import Phase, UpdateRule, run_learning_cycles
from pipeline.studies.boltzmann.likelihood import EmpiricalDistribution
from pipeline.studies.boltzmann.model import BoltzmannParameters, Connectivity
from pipeline.studies.boltzmann.quasi_newton import QuasiNewton
from pipeline.studies.boltzmann.sampler import build_kernel_parameters, create_chains
from pipeline.studies.boltzmann.sampling_kernel import LANE_COUNT

Probability = Annotated[float, Field(ge=0, le=1)]
BoundedPositive = Annotated[float, Field(ge=1e-9, le=1e6)]
_Period = tuple[tuple[Phase, Phase], UpdateRule]
_MAX_SAMPLE_ENTRIES = 2**27
_HISTORY_LENGTH, _TYPICAL_QUASI_NEWTON_CYCLES = 32, 1000


class Learner(ABC):
    """Its weights do not depend on how the cycles are split among calls."""

    @abstractmethod
    def advance(self, first: int, last: int) -> None: ...

    @abstractmethod
    def get_machine(self) -> BoltzmannParameters: ...

    @abstractmethod
    def get_state(self) -> Arrays:
        """The very arrays that change, among them `weights` and `biases`."""

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self.get_state().items():
            array[...] = saved[name]


class LearningSettings(ConfigGroupOption):
    learning_rate: BoundedPositive
    halving: PositiveFloat | None
    decay: Annotated[float, Field(ge=0, le=1e6)]
    temperature: BoundedPositive
    spread: Annotated[float, Field(ge=0, le=1e6)]
    fitted_biases: bool
    until_solved: bool
    usual_order: Literal["fixed", "random"]
    cycles: Annotated[PositiveInt, ParameterScope.RUNTIME]

    @abstractmethod
    def estimate_cycle_seconds(
        self, connectivity: Connectivity, distribution: EmpiricalDistribution
    ) -> float:
        """A rough time. Raises `InputError` if the machine cannot learn in this way."""

    @abstractmethod
    def create_learner(
        self,
        machine: BoltzmannParameters,
        distribution: EmpiricalDistribution,
        random_order: bool,
        seed: np.random.SeedSequence,
    ) -> Learner: ...

    def estimate_cycles(self, connectivity: Connectivity, completed_cycles: int) -> int:
        """The cycles that will do work, including those completed."""
        return self.cycles

    def is_random_order(self, order: str | None) -> bool:
        return (order or self.usual_order) == "random"

    def initialize_machine(
        self,
        connectivity: Connectivity,
        distribution: EmpiricalDistribution,
        seed: np.random.SeedSequence,
    ) -> BoltzmannParameters:
        noise = np.random.default_rng(seed).standard_normal(connectivity.graph.nnz)
        half = connectivity.build_matrix(connectivity.flatten_entries(noise))
        scale = self.spread / math.sqrt(2 * connectivity.visible_count)
        weights = (half.data + sparse.csr_array(half.T).data) * scale
        biases = np.pad(
            distribution.log_odds * self.fitted_biases * self.temperature,
            (0, connectivity.hidden_count),
        )
        return BoltzmannParameters(
            connectivity, connectivity.flatten_entries(weights), biases, self.temperature
        )


class ExactLearning(LearningSettings):
    """Co-occurrences by enumeration, and steps that never lower the likelihood."""

    def estimate_cycle_seconds(
        self, connectivity: Connectivity, distribution: EmpiricalDistribution
    ) -> float:
        work = (
            count_terms(connectivity, distribution.patterns) + count_terms(connectivity, UNCLAMPED)
        ) * (1 + connectivity.unit_count // 32)
        if work > MAX_TERMS:
            raise InputError(
                f"learning=exact: a machine of {connectivity.visible_count:,} visible and "
                f"{connectivity.hidden_count:,} hidden units has too many states to enumerate; "
                "use persistent or anneal"
            )
        return 4e-4 + 1e-8 * work

    def estimate_cycles(self, connectivity: Connectivity, completed_cycles: int) -> int:
        typical = max(
            _TYPICAL_QUASI_NEWTON_CYCLES, completed_cycles + _TYPICAL_QUASI_NEWTON_CYCLES // 3
        )
        return self.cycles if connectivity.hidden_count else min(self.cycles, typical)

    def create_learner(
        self,
        machine: BoltzmannParameters,
        distribution: EmpiricalDistribution,
        random_order: bool,
        seed: np.random.SeedSequence,
    ) -> Learner:
        return _ExactLearner(self, machine, distribution)


class _ExactLearner(Learner):
    """A fixed rate would oscillate wherever the likelihood's curvature exceeds 2 / rate."""

    def __init__(
        self,
        settings: LearningSettings,
        machine: BoltzmannParameters,
        distribution: EmpiricalDistribution,
    ) -> None:
        self._settings, self._machine, self._distribution = settings, machine, distribution
        # The parameters are the weight of each connection, once, and then the biases.
        ends = np.sort(machine.connectivity.graph.tocoo().coords, axis=0).astype(np.int64)
        keys = ends[0] * machine.connectivity.unit_count + ends[1]
        _, entries, self._connections = np.unique(keys, return_index=True, return_inverse=True)
        self._slots = machine.connectivity.slots[entries]
        start = np.append(machine.weights[self._slots], machine.biases)
        # With hidden units the optimum is often at infinite weights, where no chain mixes.
        # Plain gradient steps approach it only logarithmically.
        history_length = 0 if machine.connectivity.hidden_count else _HISTORY_LENGTH
        self._optimizer = QuasiNewton(self._compute_loss, start, history_length)

    def _build_machine(self, parameters: Floats) -> BoltzmannParameters:
        weights = self._machine.connectivity.flatten_entries(parameters[self._connections])
        return replace(self._machine, weights=weights, biases=parameters[len(self._slots) :])

    def _compute_loss(self, parameters: Floats) -> tuple[float, Floats]:
        machine, weights = self._build_machine(parameters), parameters[: len(self._slots)]
        log_likelihood, pairs, means = compute_likelihood_gradient(
            machine, self._distribution.patterns, self._distribution.probabilities
        )
        decay = self._settings.decay
        loss = decay / 2 * (weights**2).sum() - machine.temperature * log_likelihood
        return loss, np.append(decay * weights - pairs[self._slots], -means)

    def advance(self, first: int, last: int) -> None:
        for cycle in range(first, last):
            if self._optimizer.has_converged:
                break
            halving = self._settings.halving or math.inf
            self._optimizer.take_step(self._settings.learning_rate / (1 + cycle / halving))
        machine = self._build_machine(self._optimizer.parameters)
        self._machine.weights[:], self._machine.biases[:] = machine.weights, machine.biases

    def get_machine(self) -> BoltzmannParameters:
        return self._machine

    def get_state(self) -> Arrays:
        arrays = {"weights": self._machine.weights, "biases": self._machine.biases}
        return arrays | self._optimizer.get_state()


class AnnealedLearning(LearningSettings):
    """Both phases start from random states and are annealed.

    While `exploring`, the clamps are noisy and the clamped phase is `heat` times warmer. Patterns
    then stray into neighbouring hidden codes, and two that share a code can part.
    """

    batch_size: Annotated[PositiveInt, Field(le=2**16)] | None
    schedule: Annotated[tuple[BoundedPositive, ...], Field(max_length=10**5)]
    measured: Annotated[PositiveInt, Field(le=1000)]
    signs: bool
    drop: Probability
    rise: Probability | None
    heat: BoundedPositive
    exploring: PositiveInt | None

    def build_phases(self, connectivity: Connectivity, random_order: bool) -> tuple[Phase, Phase]:
        """The clamped and the free."""
        temperatures = self.temperature * np.array([*self.schedule, *[1.0] * self.measured])
        return (Phase(temperatures, self.measured, True, random_order, False),) * 2

    def build_update_rule(
        self, connectivity: Connectivity, distribution: EmpiricalDistribution
    ) -> UpdateRule:
        rise = self.rise
        if rise is None:
            on = (distribution.probabilities * distribution.patterns.mean(1)).sum()
            rise = min(float(self.drop * on / (1 - on)), 0.5) if on < 1 else 0.0
        batch = self.batch_size or 2 * len(distribution.pattern_indices)
        halving = self.halving or math.inf
        # Uncentred, a weight and its two biases are so correlated that couplings converge slowly.
        is_centred = not connectivity.hidden_count and not self.signs
        centres = special.expit(distribution.log_odds if is_centred else []).astype(np.float32)
        return UpdateRule(
            batch, self.learning_rate, halving, self.decay, self.signs, self.drop, rise, centres
        )

    def estimate_cycle_seconds(
        self, connectivity: Connectivity, distribution: EmpiricalDistribution
    ) -> float:
        batch = self.batch_size or 2 * len(distribution.pattern_indices)
        if (
            2 * batch * self.measured * (connectivity.unit_count + 2 * LANE_COUNT)
            > _MAX_SAMPLE_ENTRIES
        ):
            raise InputError(
                f"batch_size: a cycle of {batch:,} patterns, each measured {self.measured:,} "
                f"times, is too much for {connectivity.unit_count:,} units"
            )
        phases = self.build_phases(connectivity, False)
        sweeps = sum(len(phase.temperatures) + 4 * phase.measured_sweeps for phase in phases)
        return (
            -(-batch // LANE_COUNT)
            * sweeps
            * (1e-8 * connectivity.unit_count + 3e-10 * connectivity.graph.nnz)
        )

    def create_learner(
        self,
        machine: BoltzmannParameters,
        distribution: EmpiricalDistribution,
        random_order: bool,
        seed: np.random.SeedSequence,
    ) -> Learner:
        (clamped, free), step = (
            self.build_phases(machine.connectivity, random_order),
            self.build_update_rule(machine.connectivity, distribution),
        )
        hot = clamped._replace(temperatures=clamped.temperatures * self.heat)
        early, late = (
            ((hot, free), step),
            ((clamped, free), step._replace(off_probability=0.0, on_probability=0.0)),
        )
        return _SamplingLearner(machine, distribution, (early, late), self.exploring or 2**62, seed)


class PersistentLearning(AnnealedLearning):
    """The free chains go on from one cycle to the next (Tieleman 2008)."""

    def build_phases(self, connectivity: Connectivity, random_order: bool) -> tuple[Phase, Phase]:
        clamped, _ = super().build_phases(connectivity, random_order)
        temperatures = np.full(self.measured, self.temperature)
        if connectivity.has_independent_hidden:  # one visit to each hidden unit is equilibrium
            clamped = Phase(temperatures[:1], 1, False, False, not self.signs)
        means = clamped.uses_probabilities and not random_order
        return clamped, Phase(temperatures, self.measured, False, random_order, means)


class _SamplingLearner(Learner):
    def __init__(
        self,
        machine: BoltzmannParameters,
        distribution: EmpiricalDistribution,
        periods: tuple[_Period, _Period],
        change: int,  #: the first cycle of the second period
        seed: np.random.SeedSequence,
    ) -> None:
        connectivity = self._connectivity = machine.connectivity
        (phases, step), self._periods, self._switch_cycle = periods[0], periods, change
        self._temperature, self._parameters = machine.temperature, build_kernel_parameters(machine)
        self._queue, self._generator = (
            distribution.pattern_indices.astype(np.int64),
            create_generator_state(seed),
        )
        clamps = [
            np.ones((step.batch_size, clamped_count), np.int8)
            for clamped_count in (connectivity.visible_count, 0)
        ]
        self._chains = tuple(create_chains(connectivity.unit_count, each) for each in clamps)
        present = np.packbits(connectivity.flatten_entries(True, bool), bitorder="little").view(
            np.uint16
        )
        rows = step.batch_size * sum(phase.measured_sweeps for phase in phases)
        samples = allocate_aligned(
            (rows, LANE_COUNT * (connectivity.unit_count // LANE_COUNT + 2)), np.float32
        )
        # The longer steps of centred weights are noisy, so the result is their running average.
        current = self._parameters.weights, self._parameters.biases
        averages = tuple(each.copy() if len(step.centres) else each[:0] for each in current)
        self._weights, self._biases = averages if len(step.centres) else current
        self._model_arguments = self._parameters, averages, present, self._chains
        self._data_arguments = distribution.patterns, self._queue, samples, self._generator

    def advance(self, first: int, last: int) -> None:
        if first < self._switch_cycle:
            run_learning_cycles(
                *self._model_arguments,
                *self._periods[0],
                *self._data_arguments,
                first,
                min(last, self._switch_cycle),
            )
        if last > self._switch_cycle:
            run_learning_cycles(
                *self._model_arguments,
                *self._periods[1],
                *self._data_arguments,
                max(first, self._switch_cycle),
                last,
            )

    def get_machine(self) -> BoltzmannParameters:
        weights, biases = self._weights.astype(float), self._biases.astype(float)
        return BoltzmannParameters(self._connectivity, weights, biases, self._temperature)

    def get_state(self) -> Arrays:
        is_averaged = self._weights is not self._parameters.weights
        current = {
            "current_weights": self._parameters.weights,
            "current_biases": self._parameters.biases,
        }
        return (current if is_averaged else {}) | {
            "weights": self._weights,
            "biases": self._biases,
            "free": self._chains[1].states,
            "queue": self._queue,
            "random": self._generator,
        }
