"""The settings under `tallies.correlation`."""

from pipeline.core.settings import PositiveInt
from pipeline.models.base import Model
from pipeline.models.lattice import Lattice
from pipeline.studies.equilibrium.accumulator_settings import AccumulatorSettings
from pipeline.studies.equilibrium.correlation.accumulator import CorrelationAccumulator


class CorrelationSettings(AccumulatorSettings):
    interval: PositiveInt

    def supports_model(self, model: Model) -> bool:
        return isinstance(model, Lattice) and model.periodic

    def create_accumulator(self, model: Model, field: float, chains: int) -> CorrelationAccumulator:
        assert isinstance(model, Lattice)
        return CorrelationAccumulator(model, chains, self.interval)
