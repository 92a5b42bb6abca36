"""Boltzmann machines that learn an encoder's patterns, or the user's."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, SerializeAsAny

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.registry import validate_option
from pipeline.core.settings import NonNegativeInt, ParameterScope, PositiveInt, Settings
from pipeline.core.study import Input, MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.io.options import TableOptions
from pipeline.io.patterns import Bits, PatternEncoding, read_described_patterns
from pipeline.io.tables import read_table
from pipeline.studies.boltzmann.experiment import (
    COLUMNS,
    TrainingExperiment,
    TrainingProgress,
    is_solved,
)
from pipeline.studies.boltzmann.learning_rules import LearningSettings
from pipeline.studies.boltzmann.likelihood import EmpiricalDistribution, ImportanceSettings
from pipeline.studies.boltzmann.model import Connectivity

_CURVE_DIMS = ("checkpoint",)
#: About 1 / error² chains carry the weight, and fewer than ten cannot tell their own error.
_MAX_RELIABLE_ERROR = 0.3


class UpdateOrderSettings(Settings):
    order: Literal["fixed", "random"] | None


class BoltzmannStudy(Study):
    variables: ClassVar[Mapping[str, Variable]] = {
        "divergence": Variable(
            "Divergence G",
            "Σ p ln(p / P) in nats, of the data's distribution p and the machine's P",
        ),
        "log_likelihood": Variable("Log-likelihood", "Mean of ln P over the training patterns"),
        "test_log_likelihood": Variable("Test log-likelihood", "Over the patterns held out"),
        "log_partition": Variable("ln Z", "By annealed importance sampling"),
        "reliable": Variable(
            "Reliable", "G is exact, or enough chains carry its importance weight"
        ),
        "cycles": Variable("Cycles", "Changes of the weights that were made"),
        "curve_cycles": Variable("Cycles", "At each measurement", _CURVE_DIMS),
        "curve_divergence": Variable("Divergence G", "At each measurement", _CURVE_DIMS),
        "curve_log_likelihood": Variable("Log-likelihood", "At each measurement", _CURVE_DIMS),
        "curve_test_log_likelihood": Variable("Test log-likelihood", "At each one", _CURVE_DIMS),
        "solved": Variable("Solved", "Each pattern's likeliest hidden code is distinct at the end"),
        "cycles_to_solve": Variable("Cycles to solve", "The first at which that was so, or NaN"),
        "hidden": Variable("Hidden units", "Beside the visible ones"),
        "learning_rate": Variable("Learning rate", "ε at the first cycle"),
        "repeat": Variable("Repeat", "Numbers runs that differ in their seed alone"),
    }
    progress_schema = TrainingProgress

    learning: Annotated[SerializeAsAny[LearningSettings], validate_option("learning")]
    sampler: UpdateOrderSettings
    repeat: int
    checkpoints: Annotated[PositiveInt, Field(le=64), ParameterScope.STORAGE]
    importance: Annotated[ImportanceSettings, ParameterScope.STORAGE]

    @abstractmethod
    def build_experiment(self) -> TrainingExperiment: ...

    @abstractmethod
    def get_encoding(self) -> PatternEncoding: ...

    def _build_training(
        self,
        connectivity: Connectivity,
        distribution: EmpiricalDistribution,
        test_distribution: EmpiricalDistribution | None = None,
        is_encoder: bool = False,
    ) -> TrainingExperiment:
        order = self.learning.is_random_order(self.sampler.order)
        return TrainingExperiment(
            connectivity,
            distribution,
            self.learning,
            order,
            self.importance,
            self.checkpoints,
            test_distribution,
            is_encoder,
        )

    def estimate_footprint(self) -> MemoryFootprint:
        weight_count = self.build_experiment().connectivity.graph.nnz / 2
        return MemoryFootprint(200 * weight_count, 16 * weight_count)

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        if not records:
            return {}
        training, (progress, arrays) = self.build_experiment(), records[0]
        curves = dict(zip(COLUMNS, training.read_curve(records[0]).T, strict=True))
        if not training.test_distribution:
            curves = {name: curve for name, curve in curves.items() if "test" not in name}
        curves["divergence"] = -curves["log_likelihood"] - training.distribution.entropy
        curves["divergence_error"] = curves["log_likelihood_error"]
        variables = {name: curve[-1] for name, curve in curves.items()}
        variables["reliable"] = variables["divergence_error"] < _MAX_RELIABLE_ERROR
        variables |= {f"curve_{name}": curve for name, curve in curves.items()}
        if "log_partition" in arrays:
            names = ("log_partition", "log_partition_error", "log_partition_exact")
            variables |= dict(zip(names, arrays["log_partition"], strict=True))
        if training.is_encoder:
            variables["solved"] = is_solved(
                training.read_machine(records[0]), training.distribution
            )
            variables["cycles_to_solve"] = (
                TrainingProgress.decode(progress).solved_cycle or math.nan
            )
        return variables


@lru_cache(maxsize=8)
def _build_encoder(inputs: int, hidden: int) -> tuple[Connectivity, EmpiricalDistribution]:
    return Connectivity.build_encoder(inputs, hidden), EmpiricalDistribution.from_data(
        np.tile(np.eye(inputs, dtype=bool), 2)
    )


class EncoderStudy(BoltzmannStudy):
    """One unit is on in each of two groups, the same in both. Only hidden units join them."""

    inputs: Annotated[PositiveInt, Field(ge=2)]
    hidden: PositiveInt | None

    def build_experiment(self) -> TrainingExperiment:
        hidden = self.hidden or (self.inputs - 1).bit_length()
        return self._build_training(*_build_encoder(self.inputs, hidden), is_encoder=True)

    def get_encoding(self) -> PatternEncoding:
        return PatternEncoding((2, self.inputs), 0)


def _generate_bars_and_stripes(side: int = 4) -> Bits:
    """Every picture whose rows, or whose columns, are each of one colour."""
    rows = np.array(list(itertools.product((False, True), repeat=side)))[:, None].repeat(side, 1)
    return np.concatenate([rows, rows.swapaxes(1, 2)[1:-1]])


@lru_cache(maxsize=2)
def _split_patterns(
    data: Input | None, holdout: float
) -> tuple[EmpiricalDistribution, EmpiricalDistribution | None]:
    patterns = data.arrays["patterns"] if data else _generate_bars_and_stripes()
    bits, test_count = patterns.reshape(len(patterns), -1), round(holdout * len(patterns))
    if holdout and not 0 < test_count < len(bits):
        raise InputError(f"holdout={holdout}: that holds out {test_count} of {len(bits)} patterns")
    return EmpiricalDistribution.from_data(
        bits[: len(bits) - test_count]
    ), EmpiricalDistribution.from_data(bits[-test_count:]) if test_count else None


@lru_cache(maxsize=4)
def _build_connectivity(
    data: Input | None, visible: int, hidden: int, connections: str
) -> Connectivity:
    mask = data.arrays.get("connections") if data else None
    return Connectivity.from_connections(visible, hidden, connections if mask is None else mask)


class TrainStudy(TableOptions, BoltzmannStudy):
    hidden: NonNegativeInt
    connections: str
    holdout: Annotated[float, Field(ge=0, lt=1)]
    threshold: Annotated[float | None, ParameterScope.RUNTIME]  # acts through the input's digest

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        if not sources:
            if mask is not None:
                raise InputError("a mask needs patterns from --input")
            return None
        (bits, encoding), description = read_described_patterns(sources, self.threshold, self)
        arrays = {
            "patterns": bits.reshape(-1, *encoding.shape),
            "off": np.array([encoding.off_value]),
        }
        if mask is not None:
            arrays["connections"] = read_table(mask, square=True).to_dense()
        return Input(arrays, description)

    def build_experiment(self) -> TrainingExperiment:
        distribution, test = _split_patterns(self.data, self.holdout)
        connectivity = _build_connectivity(
            self.data, distribution.patterns.shape[1], self.hidden, self.connections
        )
        return self._build_training(connectivity, distribution, test)

    def get_encoding(self) -> PatternEncoding:
        if not self.data:
            return PatternEncoding(_generate_bars_and_stripes().shape[1:], 0)
        arrays = self.data.arrays
        return PatternEncoding(arrays["patterns"].shape[1:], int(arrays["off"][0]), self.threshold)
