"""Loops of the magnetization under a field that is ramped down and up."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.registry import validate_option
from pipeline.core.settings import ParameterScope, PositiveInt, Temperature
from pipeline.core.study import Input, MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.models.base import IsingModel
from pipeline.models.settings import ModelSettings
from pipeline.samplers.footprint import estimate_sampler_footprint
from pipeline.samplers.settings import SamplerSettings, SingleFlipSettings
from pipeline.studies.dynamics import loop_estimates as loops
from pipeline.studies.dynamics.field_ramp import RampExperiment, RampProgress, build_ramp_fields
from pipeline.studies.equilibrium.study import get_cached_model


class HysteresisStudy(Study):
    variables: ClassVar[Mapping[str, Variable]] = loops.VARIABLES
    progress_schema = RampProgress

    temperature: Temperature
    model: Annotated[SerializeAsAny[ModelSettings], validate_option("model")]
    sampler: Annotated[SerializeAsAny[SamplerSettings], validate_option("sampler")]
    amplitude: Annotated[float, Field(gt=0, le=1e100)]
    steps: Annotated[PositiveInt, Field(ge=2, le=10_000)]
    dwell: PositiveInt
    cycles: Annotated[PositiveInt, ParameterScope.RUNTIME]
    chains: Annotated[PositiveInt, Field(ge=2), ParameterScope.RUNTIME]

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        super().read_input([], mask)
        return self.model.read_input(sources)

    def estimate_footprint(self) -> MemoryFootprint:
        model = get_cached_model(self.model, self.data, self.seed)
        return estimate_sampler_footprint(model, self.sampler)

    def build_experiment(self) -> RampExperiment:
        model = get_cached_model(self.model, self.data, self.seed)
        if not isinstance(self.sampler, SingleFlipSettings):
            raise InputError(
                f"sampler={self.sampler.name}: a loop needs the dynamics of single flips"
            )
        if not isinstance(model, IsingModel):
            raise InputError(f"model={self.model.name}: a loop needs spins of two states")
        settings = self.sampler.model_copy(update={"reversal": False})
        sampler = settings.plan_sampler(model, self.temperature)
        return RampExperiment(
            sampler.create_sampler,
            self.temperature,
            tuple(build_ramp_fields(self.amplitude, self.steps).tolist()),
            model.estimate_excitation(self.temperature, 0.0).energy + 10 * self.temperature,
            self.dwell,
            self.cycles,
            -(-self.chains // sampler.chain_count),
            sampler.sweep_seconds,
        )

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        groups = [
            (count, arrays["sums"])
            for progress, arrays in records
            if (count := RampProgress.decode(progress).cycle_count)
        ]
        if not groups:
            return {}
        counts = [np.full(sums.shape[1], float(cycles * self.dwell)) for cycles, sums in groups]
        fields = build_ramp_fields(self.amplitude, self.steps)
        return loops.analyse_loop(
            fields, np.hstack([sums for _, sums in groups]), np.hstack(counts)
        )
