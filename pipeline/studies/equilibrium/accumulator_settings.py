"""The settings under `tallies`: the accumulators that run in addition to the moments."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field, model_validator

from pipeline.core.settings import PositiveInt, Settings
from pipeline.models.base import Model
from pipeline.samplers.accumulators import Accumulator, TraceAccumulator

_MAX_DRAWS = 2**26


class AccumulatorSettings(Settings):
    def supports_model(self, model: Model) -> bool:
        return True

    @abstractmethod
    def create_accumulator(self, model: Model, field: float, chain_count: int) -> Accumulator: ...


class TraceSettings(AccumulatorSettings):
    chains: PositiveInt
    draws: Annotated[PositiveInt, Field(ge=2)]

    @model_validator(mode="after")
    def _check_size(self) -> TraceSettings:
        if (size := self.chains * self.draws) > _MAX_DRAWS:
            raise ValueError(f"chains × draws may be at most {_MAX_DRAWS:,}, got {size:,}")
        return self

    def create_accumulator(self, model: Model, field: float, chain_count: int) -> TraceAccumulator:
        return TraceAccumulator(min(self.chains, chain_count), self.draws)
