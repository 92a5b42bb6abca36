"""Labelling an image: the best labels by annealing, and their marginals at a temperature."""

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, SerializeAsAny

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.registry import validate_option
from pipeline.core.settings import (
    NonNegativeInt,
    NonNegativeIntOrAuto,
    ParameterScope,
    PositiveFloat,
    PositiveInt,
    PositiveIntOrAuto,
)
from pipeline.core.study import MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.io.images import Pixels
from pipeline.samplers.settings import SamplerSettings, SingleFlipSettings
from pipeline.statistics import thermodynamics as thermo
from pipeline.studies.labelling.experiment import (
    MAX_SWEEPS,
    SERIES,
    LabellingExperiment,
    LabellingProgress,
    compute_default_sweeps,
)
from pipeline.studies.labelling.marginals import estimate_marginals
from pipeline.studies.labelling.model import (
    MAX_LABELS,
    POWERS,
    LabelModel,
    Labels,
    PairCost,
    build_label_model,
    check_size,
)
from pipeline.studies.labelling.sampler import UpdateRule, get_chain_count

IMAGE_DIMS = ("row", "column")
#: Over the whole grid: pixels that the summary may hold, and probabilities that it keeps.
_MAX_GRID_PIXELS, _MAX_MARGINALS = 2**27, 2**22


class Costs(NamedTuple):
    unary: NDArray[np.float32]  #: [row, column, label]
    weights: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    label_step: float = 1.0  #: the difference between successive labels, as the pair cost sees it


@dataclass(frozen=True)
class ImageProblem:
    """What is to be labelled. Equal problems have equal costs."""

    #: Whether the labels stand for shades of grey.
    has_grey_labels: ClassVar[bool] = False

    label_count: int

    @abstractmethod
    def get_image(self) -> Pixels:
        """[row, column, channel]: the image whose pixels get the labels."""

    @abstractmethod
    def compute_costs(self) -> Costs: ...

    @abstractmethod
    def get_ground_truth(self) -> Labels | None:
        """The true labels, if this is the generated example."""


class LabellingProblem(NamedTuple):
    image_problem: ImageProblem
    smoothness: float
    pair_cost: PairCost
    truncation: float | None

    def get_model(self) -> LabelModel:
        return _build_model(self)


@functools.lru_cache(maxsize=1)
def _get_costs(image_problem: ImageProblem) -> Costs:
    return image_problem.compute_costs()


@functools.lru_cache(maxsize=2)
def _build_model(problem: LabellingProblem) -> LabelModel:
    image_problem, smoothness, pair_cost, truncation = problem
    costs, weights, step = _get_costs(image_problem)
    if pair_cost == "potts":
        return build_label_model(costs, smoothness, weights=weights)
    unit = step ** POWERS[pair_cost]
    return build_label_model(
        costs, smoothness * unit, pair_cost, truncation and truncation / unit, weights
    )


class LabellingStudy(Study):
    variables: ClassVar[Mapping[str, Variable]] = {
        "best_energy": Variable("Lowest energy", "Of the best labelling met, over all pixels"),
        "best_labels": Variable("Best labelling", "The one with the lowest energy met", IMAGE_DIMS),
        "expansion_energy": Variable("Energy by α-expansion", "A baseline, not a bound"),
        "wrong": Variable("Wrong pixels", "Their fraction in the best labelling of the example"),
        "energy": Variable("Energy per pixel", "The mean at the fixed temperature"),
        "likeliest_labels": Variable(
            "Likeliest labels", "Each pixel's most frequent one", IMAGE_DIMS
        ),
        "uncertainty": Variable("Uncertainty (bits)", "The entropy of a pixel's label", IMAGE_DIMS),
        "marginals": Variable("Marginals", "The probability of each label", (*IMAGE_DIMS, "label")),
        **{name: thermo.DIAGNOSTICS[name] for name in ("tau_energy", "r_hat", "converged")},
        "chains": Variable("Chains", "Independent chains, each annealed on its own"),
        "sweeps": Variable("Sweeps", "Counted at the fixed temperature, averaged over the chains"),
        "smoothness": Variable("Smoothness", "The factor on the pair costs"),
    }
    trace_names: ClassVar[tuple[str, ...]] = SERIES
    progress_schema = LabellingProgress

    labels: Annotated[PositiveInt, Field(ge=2, le=MAX_LABELS)]
    smoothness: Annotated[float, Field(ge=0, le=1e12)]
    pair_cost: PairCost
    truncation: PositiveFloat | None
    temperature: Annotated[float, Field(ge=0, le=1e100)]
    sampler: Annotated[SerializeAsAny[SamplerSettings], validate_option("sampler")]
    cooling: Annotated[NonNegativeInt, Field(le=MAX_SWEEPS)]
    burn_in: NonNegativeIntOrAuto
    sweeps: Annotated[PositiveIntOrAuto, ParameterScope.RUNTIME]
    chains: Annotated[PositiveInt, Field(le=2**12), ParameterScope.RUNTIME]

    @abstractmethod
    def get_image_problem(self) -> ImageProblem: ...

    def get_problem(self) -> LabellingProblem:
        return LabellingProblem(
            self.get_image_problem(), self.smoothness, self.pair_cost, self.truncation
        )

    def _count_points(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def build_experiment(self) -> LabellingExperiment:
        order = self.sampler.order if isinstance(self.sampler, SingleFlipSettings) else None
        update = UpdateRule.from_name(self.sampler.name, order)
        rows, columns, _ = self.get_image_problem().get_image().shape
        check_size(rows, columns, self.labels)
        if (pixels := rows * columns) * self._count_points() > _MAX_GRID_PIXELS:
            raise InputError(
                f"grid: {self._count_points():,} points of {columns}×{rows} pixels are too many; "
                f"points × pixels may be {_MAX_GRID_PIXELS:,}"
            )
        sweeps = compute_default_sweeps(pixels) if self.sweeps == "auto" else self.sweeps
        if sweeps > MAX_SWEEPS:
            raise InputError(f"sweeps={sweeps}: an image may have {MAX_SWEEPS:,}")
        return LabellingExperiment(
            self.get_problem().get_model,
            (rows, columns),
            self.labels,
            update,
            self.cooling,
            self.temperature,
            compute_default_sweeps(pixels) // 2 if self.burn_in == "auto" else self.burn_in,
            sweeps,
            -(-self.chains // get_chain_count(pixels)),
        )

    def estimate_footprint(self) -> MemoryFootprint:
        pixel_count = math.prod(self.build_experiment().shape)
        cost_count = pixel_count * self.labels
        return MemoryFootprint(150 * pixel_count + 16 * cost_count, cost_count, 60 * pixel_count)

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        annealed = [arrays["best"] for _, arrays in records if "best" in arrays]
        if not annealed:
            return {}
        model = self.get_problem().get_model()
        if self.cooling:
            labels = functools.reduce(model.recombine_labels, annealed)
        else:
            labels = annealed[model.compute_energy(np.stack(annealed)).argmin()]
        variables: dict[str, Any] = {
            "best_energy": float(model.compute_energy(labels)),
            "best_labels": labels,
        }
        if (truth := self.get_image_problem().get_ground_truth()) is not None:
            variables["wrong"] = float((labels != truth).mean())
        lengths = [LabellingProgress.decode(progress).measured_sweeps for progress, _ in records]
        if counted := list(itertools.compress(records, lengths)):
            sampled = estimate_marginals(counted, self.build_experiment().burn_in)
            variables |= {
                "energy": sampled.energy,
                "energy_error": sampled.energy_error,
                "likeliest_labels": sampled.likeliest,
                "uncertainty": sampled.uncertainty,
                "tau_energy": sampled.tau,
                "r_hat": sampled.r_hat,
                "converged": sampled.converged,
                "chains": len(counted) * get_chain_count(labels.size),
                "sweeps": np.mean([length for length in lengths if length]),
            }
            max_labels = max(self.axes.get("labels", [self.labels]))
            if labels.size * max_labels * self._count_points() <= _MAX_MARGINALS:
                variables |= {"marginals": sampled.probabilities, "marginals_error": sampled.errors}
        return variables
