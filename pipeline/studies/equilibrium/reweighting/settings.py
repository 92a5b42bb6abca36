"""The settings under `tallies.histogram`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.core.settings import PositiveInt
from pipeline.models.base import Model
from pipeline.studies.equilibrium.accumulator_settings import AccumulatorSettings
from pipeline.studies.equilibrium.reweighting.accumulator import EnergyHistogram


def _validate_power_of_two(count: int) -> int:
    if count.bit_count() != 1:
        raise ValueError("should be a power of two")
    return count


class HistogramSettings(AccumulatorSettings):
    bins: Annotated[PositiveInt, Field(ge=32, le=1024), AfterValidator(_validate_power_of_two)]
    cells: Annotated[PositiveInt, Field(ge=16, le=128), AfterValidator(_validate_power_of_two)]
    least_sites: PositiveInt

    def supports_model(self, model: Model) -> bool:
        return model.site_count >= self.least_sites

    def create_accumulator(self, model: Model, field: float, chains: int) -> EnergyHistogram:
        return EnergyHistogram(chains, self.bins, self.cells)
