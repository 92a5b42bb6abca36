"""Any number of single-flip chains, as batches of the fastest kernel."""

import numpy as np
from numpy.typing import NDArray

from pipeline.models.base import Model, Spins
from pipeline.samplers.base import Options
from pipeline.samplers.selection import select_kernel
from pipeline.statistics.observables import ENERGY, OBSERVABLES

_MAX_CHUNK_LENGTH = 256


class Ensemble:
    """Chains for pilot runs. The seed is fixed, so results depend only on the physics."""

    def __init__(self, model: Model, field: float, min_chain_count: int, options: Options) -> None:
        kernel = select_kernel(model, options)[1]
        self._batch_size, self._site_count = kernel.get_chain_count(model), model.site_count
        seeds = np.random.SeedSequence(0).spawn(-(-min_chain_count // self._batch_size))
        self.batches = [kernel(model, field, seed, options) for seed in seeds]
        self.chain_count = self._batch_size * len(seeds)
        self.sweep_seconds = kernel.estimate_sweep_seconds(model) * len(seeds)

    def run_sweeps(self, temperature: float, sweep_count: int) -> NDArray[np.float64]:
        """Return each chain's total energy, averaged over these sweeps."""
        values = np.empty((min(sweep_count, _MAX_CHUNK_LENGTH), len(OBSERVABLES), self._batch_size))
        sums = np.zeros((len(self.batches), self._batch_size))
        for batch, batch_sums in zip(self.batches, sums, strict=True):
            for first in range(0, sweep_count, len(values)):
                chunk = values[: sweep_count - first]
                batch.advance(temperature, chunk)
                batch_sums += chunk[:, ENERGY].sum(0)
        return sums.ravel() * (self._site_count / sweep_count)

    def get_spins(self, chain_count: int | None = None) -> Spins:
        """Return spins[chain, site] of the first `chain_count` chains, or of all."""
        count = chain_count or self.chain_count
        spins = np.empty((count, self._site_count), np.int8)
        for first, batch in zip(range(0, count, self._batch_size), self.batches, strict=False):
            spins[first : first + self._batch_size] = batch.get_spins(slice(count - first))
        return spins

    def set_spins(self, states: Spins, state_indices: NDArray[np.intp]) -> None:
        """Set chain c to states[state_indices[c]]."""
        for batch, indices in zip(
            self.batches, state_indices.reshape(-1, self._batch_size), strict=True
        ):
            batch.set_spins(states[indices])

    def randomize_chains(self, step: int = 1) -> None:
        """Assign random states to the last of every `step` chains."""
        for batch in self.batches:
            batch.randomize_chains(slice(step - 1, None, step))
