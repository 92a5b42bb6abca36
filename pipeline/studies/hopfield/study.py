"""Recall in Hopfield networks: of given patterns, and of random ones at rising load."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.settings import Energy, ParameterScope, PositiveFloat, PositiveInt, Settings
from pipeline.core.study import Input, MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.io.options import TableOptions
from pipeline.io.patterns import convert_to_spins, read_described_patterns, read_patterns
from pipeline.models.base import Spins
from pipeline.studies.hopfield.estimator import LearningRule, Scale, UpdateSettings
from pipeline.studies.hopfield.experiment import RecallExperiment, RecallProgress
from pipeline.studies.hopfield.mean_field import compute_single_pattern_overlap
from pipeline.studies.hopfield.model import RULES, HopfieldWeights, check_size

Fraction = Annotated[float, Field(ge=0, le=1)]
#: A recall succeeds if it keeps this fraction of the overlap that a single pattern would.
RETRIEVAL_THRESHOLD = 0.7
_EXAMPLE_COUNT = 8
_DEFAULT_NEURONS, _DEFAULT_LOAD = 1024, 0.05


class UpdateOrderSettings(Settings):
    order: Literal["fixed", "random"]


class HopfieldStudy(Study, UpdateSettings):
    variables: ClassVar[Mapping[str, Variable]] = {
        "overlap": Variable("Overlap", "Σ x_i ξ_i / N at the end of a recall, averaged"),
        "retrieved": Variable(
            "Retrieved",
            f"Fraction of recalls that end with an overlap above {RETRIEVAL_THRESHOLD}, times the "
            "overlap of a single pattern at this temperature or gain",
        ),
        "perfect": Variable("Perfect", "Fraction of the recalls that end with every sign right"),
        "cycled": Variable("Cycled", "Fraction of the recalls that end in a cycle of two states"),
        "settled": Variable("Settled", "Fraction of the recalls that end at a fixed point"),
        "recall_sweeps": Variable("Sweeps", "Of a recall, averaged"),
        "recalls": Variable("Recalls", "Cues that were tried"),
        "patterns": Variable("Patterns", "Stored in a network"),
        "neurons": Variable("Neurons", "N"),
        "load": Variable("Load", "Patterns over neurons"),
    }
    progress_schema = RecallProgress

    corruption: Fraction
    sampler: UpdateOrderSettings
    recalls: Annotated[PositiveInt, Field(le=10**5), ParameterScope.RUNTIME]

    def _estimate_seconds(self, neurons: int, patterns: int, packed: bool) -> float:
        sweeps = self.sweeps if self.temperature or self.gain else min(self.sweeps, 20)
        return 2e-4 + sweeps * neurons * (1e-8 + patterns * (4e-11 if packed else 3e-10))

    def _reduce_outcomes(self, records: Sequence[Record], patterns: int) -> dict[str, Any]:
        if not records:
            return {}
        overlaps, wrong, sweeps, periods = records[0].arrays["outcomes"].T
        # Continuous units obey the mean-field equations at T = 1 / gain.
        single_overlap = compute_single_pattern_overlap(
            1 / self.gain if self.gain else self.temperature
        )
        estimates = {
            "overlap": overlaps,
            "retrieved": overlaps > RETRIEVAL_THRESHOLD * max(single_overlap, 0.3),
        }
        count = len(overlaps)
        return {
            **{name: values.mean() for name, values in estimates.items()},
            **{
                f"{name}_error": values.std() / math.sqrt(count - 1) if count > 1 else math.nan
                for name, values in estimates.items()
            },
            "perfect": (wrong == 0).mean(),
            "cycled": (periods == 2).mean(),
            "settled": (periods == 1).mean(),
            "recall_sweeps": sweeps.mean(),
            "recalls": count,
            "patterns": patterns,
        }


def count_patterns(neurons: int, load: float) -> int:
    return max(1, round(min(load * neurons, 2**62)))


class CapacityStudy(HopfieldStudy):
    """Every recall has a network of its own, so that all are independent."""

    neurons: PositiveInt
    load: PositiveFloat

    def build_experiment(self) -> RecallExperiment:
        patterns = count_patterns(self.neurons, self.load)
        check_size(self.neurons, patterns, continuous=bool(self.gain))

        def create_trial(_: int, generator: np.random.Generator) -> tuple[HopfieldWeights, Spins]:
            weights = HopfieldWeights.from_random_patterns(self.neurons, patterns, generator)
            return weights.unpack_factors() if self.gain else weights, weights.get_pattern(0)

        return RecallExperiment(
            create_trial,
            self.recalls,
            self.build_dynamics(self.sampler.order),
            self.sweeps,
            self.corruption,
            self._estimate_seconds(self.neurons, patterns, not self.gain),
        )

    def estimate_footprint(self) -> MemoryFootprint:
        return MemoryFootprint(self.neurons**2 * self.load * (16 if self.gain else 0.25))

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        return self._reduce_outcomes(records, count_patterns(self.neurons, self.load))


@lru_cache(maxsize=2)
def _get_patterns(data: Input | None, shape: tuple[int, int], seed: int) -> Spins:
    if data:
        return convert_to_spins(data.arrays["patterns"].reshape(shape))
    return convert_to_spins(np.random.default_rng([seed, shape[1]]).integers(0, 2, shape, np.bool_))


@lru_cache(maxsize=2)
def _build_weights(
    source: Any, rule: str, scale: float | None, bias: float, floats: bool
) -> HopfieldWeights:
    weights = RULES[rule](_get_patterns(*source), scale, bias)
    return weights.unpack_factors() if floats else weights


class RecallStudy(TableOptions, HopfieldStudy):
    """One network, and a cue for each of its first patterns."""

    variables: ClassVar[Mapping[str, Variable]] = {
        **HopfieldStudy.variables,
        "pattern_overlap": Variable("Overlap", "At the end of each recall", ("pattern",)),
    }

    neurons: PositiveInt | None
    load: PositiveFloat | None
    threshold: Annotated[float | None, ParameterScope.RUNTIME]  # acts through the input's digest
    rule: Literal["auto", LearningRule]
    scale: Scale | None
    bias: Energy
    masked: Fraction
    clamp: bool
    repeat: int

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        if not sources:
            if mask is not None:
                raise InputError("a mask needs patterns from --input; or set masked=0.5")
            return None
        if self.neurons or self.load:
            key = "neurons" if self.neurons else "load"
            raise InputError(f"{key} is for generated patterns; the input has its own")
        (bits, encoding), description = read_described_patterns(sources, self.threshold, self)
        arrays = {"patterns": bits.reshape(-1, *encoding.shape)}
        if mask is not None:
            erased, (shape, *_) = read_patterns([mask])
            if erased.size != bits.shape[1] or (
                len(shape) == len(encoding.shape) == 2 and shape != encoding.shape
            ):
                raise InputError(
                    f"the mask has {erased.size:,} values in the shape {shape}, "
                    f"but a pattern has the shape {encoding.shape}"
                )
            arrays["erased"] = erased.ravel()
        return Input(arrays, description)

    def get_patterns_shape(self) -> tuple[int, ...]:
        """The number of patterns, then the shape of one."""
        if self.data:
            return self.data.arrays["patterns"].shape
        neurons = self.neurons or _DEFAULT_NEURONS
        return count_patterns(neurons, self.load or _DEFAULT_LOAD), neurons

    def resolve_rule(self) -> str:
        if self.rule != "auto":
            return self.rule
        return "pseudo_inverse" if self.data else "hebb"

    def _get_pattern_source(self) -> tuple[Input | None, tuple[int, int], int]:
        return (
            self.data,
            (self.get_patterns_shape()[0], math.prod(self.get_patterns_shape()[1:])),
            self.seed,
        )

    def get_weights(self) -> HopfieldWeights:
        return _build_weights(
            self._get_pattern_source(), self.resolve_rule(), self.scale, self.bias, bool(self.gain)
        )

    def build_experiment(self) -> RecallExperiment:
        (patterns, neurons), rule = self._get_pattern_source()[1], self.resolve_rule()
        check_size(neurons, patterns, rule, bool(self.gain))
        erased = np.arange(neurons) >= round(neurons * (1 - self.masked))
        if self.data and "erased" in self.data.arrays:
            erased |= self.data.arrays["erased"]
        if self.clamp and not erased.any():
            raise InputError("clamp=true requires unknown units; set masked or give --mask")
        return RecallExperiment(
            lambda number, _: (
                self.get_weights(),
                _get_patterns(*self._get_pattern_source())[number],
            ),
            min(self.recalls, patterns),
            self.build_dynamics(self.sampler.order),
            self.sweeps,
            self.corruption,
            self._estimate_seconds(neurons, patterns, rule == "hebb" and not self.gain),
            erased,
            self.clamp,
            _EXAMPLE_COUNT,
        )

    def estimate_footprint(self) -> MemoryFootprint:
        is_packed = self.resolve_rule() == "hebb" and not self.gain
        return MemoryFootprint(math.prod(self.get_patterns_shape()) * (2 if is_packed else 16))

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        variables = self._reduce_outcomes(records, self.get_patterns_shape()[0])
        return variables and variables | {"pattern_overlap": records[0].arrays["outcomes"][:, 0]}
