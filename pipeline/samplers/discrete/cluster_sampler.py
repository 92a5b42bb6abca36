"""Swendsen-Wang on a Potts lattice, in a field of either sign."""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.models.potts import Potts
from pipeline.samplers.base import ChainSelection, KernelSampler, Measurements, Options
from pipeline.samplers.discrete.cluster_kernel import run_potts_cluster_sweeps
from pipeline.samplers.discrete.sampler import draw_random_state, select_disordered_starts

CHAIN_COUNT = 16


class PottsSwendsenWang(KernelSampler[Potts]):
    reversal_interval = 1

    def __init__(
        self, model: Potts, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(model, field, seed, options)
        self._bonds = np.column_stack(model.lattice.edges()[:2]).astype(np.uint32)
        self._spins = np.zeros((CHAIN_COUNT, model.site_count), np.uint8)
        self._has_started = np.array(False)

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        if not isinstance(model, Potts):
            return "it requires a Potts model"
        return "sampler.metropolis requires an Ising model" if options.get("metropolis") else None

    @classmethod
    def get_chain_count(cls, model: Potts) -> int:
        return CHAIN_COUNT

    @classmethod
    def estimate_sweep_seconds(cls, model: Potts) -> float:
        return CHAIN_COUNT * (model.site_count + 10) * (2 + model.lattice.degree) * 1e-9

    def advance(self, temperature: float | Floats, out: Measurements) -> int:
        model, temperatures = self._model, np.full(CHAIN_COUNT, temperature, np.float64)
        if len(out) and not self._has_started:
            self.randomize_chains(select_disordered_starts(model, temperatures))
            self._has_started[()] = True
        parameters = model.states, float(model.lattice.coupling), float(self.field), temperatures
        return int(
            run_potts_cluster_sweeps(self._bonds, *parameters, self._spins, self._generator, out)
        )

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        return self._spins[chains].view(np.int8).copy()

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        indices = np.arange(CHAIN_COUNT)[chains]
        self._spins[indices] = states[np.arange(len(indices)) % len(states)].view(np.uint8)

    def randomize_chains(self, chains: ChainSelection) -> None:
        for chain in np.arange(CHAIN_COUNT)[chains]:
            self._spins[chain] = draw_random_state(self._model, self._generator)

    def _get_state_arrays(self) -> Arrays:
        return {
            "spins": self._spins,
            "generator": self._generator,
            "has_started": self._has_started,
        }
