"""The settings of `sampler=wolff` and `sampler=swendsen_wang`."""

import math
from typing import Annotated

from pydantic import Field

from pipeline.core.settings import NonNegativeInt
from pipeline.models.base import Model
from pipeline.samplers.settings import SamplerPlan, SamplerSettings


class ClusterMoveSettings(SamplerSettings):
    metropolis: Annotated[NonNegativeInt, Field(le=1000)] | None

    def plan_sampler(self, model: Model, temperature: float | tuple[float, ...]) -> SamplerPlan:
        """A sweep of single flips takes about as long as one of clusters."""
        plan = super().plan_sampler(model, temperature)
        return plan._replace(sweep_seconds=plan.sweep_seconds * (1 + (self.metropolis or 0)))

    def estimate_relaxation_time(self, model: Model, temperature: float, field: float) -> float:
        """It grows about as the logarithm of that of single flips."""
        return 1 + math.log1p(model.estimate_relaxation_time(temperature, field)) / 2
