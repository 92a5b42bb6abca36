"""The settings of `sampler=tempering`."""

from functools import lru_cache
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from pipeline.core.errors import InputError
from pipeline.core.settings import PositiveInt
from pipeline.models.base import Model
from pipeline.samplers.selection import select_ladder_kernel
from pipeline.samplers.settings import SamplerPlan, SingleFlipSettings

MAX_TEMPERATURES = 1024
#: Over all temperatures and replicas of one group.
MAX_SPINS = 2**32


class TemperingSettings(SingleFlipSettings):
    has_ladder: ClassVar[bool] = True

    moves: Literal["metropolis", "heat_bath"]
    swap_interval: PositiveInt
    replicas: Annotated[PositiveInt, Field(le=1024)]

    def plan_sampler(self, model: Model, temperature: float | tuple[float, ...]) -> SamplerPlan:
        return _build_plan(self, model, int(np.size(temperature)))


@lru_cache(maxsize=16)
def _build_plan(settings: TemperingSettings, model: Model, temperature_count: int) -> SamplerPlan:
    if temperature_count > MAX_TEMPERATURES:
        raise InputError(
            f"grid.temperature: sampler=tempering supports at most {MAX_TEMPERATURES:,} "
            f"temperatures, got {temperature_count:,}"
        )
    if (spin_count := temperature_count * settings.replicas * model.site_count) > MAX_SPINS:
        raise InputError(
            "sampler=tempering: temperatures × sampler.replicas × sites must be at most "
            f"{MAX_SPINS:,}, got {spin_count:,}"
        )
    name, ladder_class, options = select_ladder_kernel(
        model, dict(settings) | {"name": settings.moves, "temperature_count": temperature_count}
    )
    return SamplerPlan(
        name,
        ladder_class.plan_batches(model, options)[1],
        ladder_class.estimate_ladder_seconds(model, options),
        lambda field, seed: ladder_class(model, field, seed, options),
    )
