"""The settings under `sampler`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator

from pipeline.core.settings import ConfigGroupOption
from pipeline.models.base import Model
from pipeline.samplers.base import Sampler
from pipeline.samplers.selection import select_kernel


class SamplerPlan(NamedTuple):
    kernel: str
    chain_count: int  #: per group, at each temperature
    sweep_seconds: float
    create_sampler: Callable[[float, np.random.SeedSequence], Sampler]  #: from the field and a seed


class SamplerSettings(ConfigGroupOption):
    #: Whether the sampler takes all of a study's temperatures at once.
    has_ladder: ClassVar[bool] = False

    def plan_sampler(self, model: Model, temperature: float | tuple[float, ...]) -> SamplerPlan:
        return _build_plan(self, model)

    def estimate_relaxation_time(self, model: Model, temperature: float, field: float) -> float:
        """Return a rough τ of `model` at `temperature` and `field`, for planning only."""
        return model.estimate_relaxation_time(temperature, field)


class SingleFlipSettings(SamplerSettings):
    reversal: bool
    #: A fixed order is stored as None, so that stating the default keeps the point's identity.
    order: Annotated[
        Literal["fixed", "random"] | None,
        AfterValidator(lambda order: None if order == "fixed" else order),
    ] = None


@lru_cache(maxsize=16)
def _build_plan(settings: SamplerSettings, model: Model) -> SamplerPlan:
    options = dict(settings)
    name, kernel = select_kernel(model, options)
    return SamplerPlan(
        name,
        kernel.get_chain_count(model),
        kernel.estimate_sweep_seconds(model),
        lambda field, seed: kernel(model, field, seed, options),
    )
