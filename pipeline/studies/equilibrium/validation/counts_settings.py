"""The settings under `tallies.counts`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from pipeline.core.settings import NonNegativeInt
from pipeline.exact.density import MAX_SITES
from pipeline.models.base import IsingModel, Model
from pipeline.studies.equilibrium.accumulator_settings import AccumulatorSettings
from pipeline.studies.equilibrium.validation.counts import CountAccumulator


class CountsSettings(AccumulatorSettings):
    state_sites: Annotated[NonNegativeInt, Field(le=16)]

    def supports_model(self, model: Model) -> bool:
        """No larger model has an exact distribution."""
        return isinstance(model, IsingModel) and model.site_count <= MAX_SITES

    def create_accumulator(self, model: Model, field: float, chain_count: int) -> CountAccumulator:
        assert isinstance(model, IsingModel)
        free_sites = np.flatnonzero(model.get_clamped_spins() == 0)
        counts_states = len(free_sites) <= self.state_sites
        return CountAccumulator(model, field, chain_count, free_sites if counts_states else None)
