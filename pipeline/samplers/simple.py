"""The base class of user-defined samplers, which supply only their sweep."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.records import Arrays
from pipeline.models.base import IsingModel, Model, Spins
from pipeline.models.couplings import as_couplings
from pipeline.samplers.base import ChainSelection, Measurements, Sampler
from pipeline.samplers.multispin.lattice_kernel import REVERSAL_INTERVAL
from pipeline.samplers.settings import SamplerPlan, SamplerSettings


class SimpleSampler(SamplerSettings):
    """Base class of a sampler for Ising models that is defined by one method, `sweep`.

    The base class seeds, initializes, measures, saves and restores the chains. Annotated fields of
    a subclass become the settings under `sampler`. Instances are immutable, so the spins and the
    generator are the only state of a run. Test a subclass with `pipeline.testing.check_sampler`.

    Attributes
    ----------
    reversal : bool
        Setting: whether to attempt to reverse each whole chain every 16 sweeps, as the built-in
        single-flip samplers do.
    chain_count : int
        Class variable: the number of chains that one call of `sweep` updates.
    seconds_per_spin : float
        Class variable: the estimated time to update one spin of one chain. It sets the sweep cap
        of `sweeps=auto` and the first estimate of the remaining time.
    """

    chain_count: ClassVar[int] = 64
    seconds_per_spin: ClassVar[float] = 1e-7

    name: str = "custom"
    reversal: bool = True

    @abstractmethod
    def sweep(
        self,
        spins: Spins,
        couplings: sparse.csr_array,
        fields: Floats,
        temperatures: Floats,
        generator: np.random.Generator,
    ) -> None:
        """Update `spins` in place, preserving exp(-E/T) for E = -s·Js/2 - fields·s.

        Parameters
        ----------
        spins : ndarray of int8, shape (chain, site)
            The ±1 spins of the free sites. Clamped sites are omitted.
        couplings : scipy.sparse.csr_array, shape (site, site)
            The symmetric matrix J, with a zero diagonal.
        fields : ndarray, shape (site,)
            The uniform field, plus each site's field and that of its clamped neighbours.
        temperatures : ndarray, shape (chain,)
            The temperature of each chain.
        generator : numpy.random.Generator
            The only source of randomness to use. It can be passed to a Numba function.
        """

    def plan_sampler(self, model: Model, temperature: float | tuple[float, ...]) -> SamplerPlan:
        """Describe and construct a group of chains of `model`, at any `temperature`."""
        if not isinstance(model, IsingModel):
            raise InputError(f"sampler={self.name} requires an Ising model")
        sweep_seconds = self.chain_count * model.site_count * self.seconds_per_spin
        create_sampler = partial(_SimpleChains, self, model)
        return SamplerPlan(self.name, self.chain_count, sweep_seconds, create_sampler)


class _SimpleChains(Sampler):
    def __init__(
        self, settings: SimpleSampler, model: IsingModel, field: float, seed: np.random.SeedSequence
    ) -> None:
        super().__init__(field, settings.chain_count)
        self.reversal_interval = REVERSAL_INTERVAL if settings.reversal else 0
        self._settings, self._model = settings, as_couplings(model)
        self._generator = np.random.Generator(np.random.SFC64(seed))
        self._clamped = model.get_clamped_spins()
        self._free_sites = free = np.flatnonzero(self._clamped == 0)
        self._couplings = self._model.graph[free][:, free]
        self._fields = (self._model.fields + self._model.graph @ self._clamped)[free]
        self._patterns = self._model.order_patterns().astype(np.float64)
        self._spins = np.empty((self.chain_count, len(free)), np.int8)
        if len(states := model.build_ordered_states(self.chain_count)):
            self.set_spins(states)
        else:
            self.randomize_chains(slice(None))

    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        temperatures = np.full(self.chain_count, self._validate_temperatures(temperature, out))
        spins, fields = self._spins, self._fields + self.field
        flips = np.zeros(self.chain_count)
        for sweep, row in enumerate(out, self._count_sweeps(len(out))):
            previous = spins.copy()
            self._settings.sweep(spins, self._couplings, fields, temperatures, self._generator)
            if (invalid := spins[abs(spins) != 1]).size:
                name = type(self._settings).__name__
                raise ValueError(f"{name}.sweep must leave spins at +1 or -1, got {invalid[0]}")
            flips += (spins != previous).sum(1)
            if self.reversal_interval and sweep % self.reversal_interval == 0:
                probabilities = special.expit(-2 * (spins @ fields) / temperatures)
                spins[self._generator.random(self.chain_count) < probabilities] *= -1
            all_spins = self.get_spins()
            order = np.linalg.norm(all_spins @ self._patterns.T, axis=1)
            row[:] = self._model.compute_energy(all_spins, self.field), all_spins.sum(1), order
        out /= self._model.site_count
        return flips if np.ndim(temperature) else float(flips.sum())

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        free_spins = self._spins[chains]
        spins = np.tile(self._clamped.astype(np.int8), (len(free_spins), 1))
        spins[:, self._free_sites] = free_spins
        return spins

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        self._spins[chains] = np.resize(states[:, self._free_sites], self._spins[chains].shape)

    def randomize_chains(self, chains: slice) -> None:
        self._spins[chains] = self._generator.choice([-1, 1], self._spins[chains].shape)

    def _get_state_arrays(self) -> Arrays:
        return {"spins": self._spins, "sweeps": self._sweep_count}

    def save(self) -> Arrays:
        state = self._generator.bit_generator.state
        words = [*state["state"]["state"].tolist(), state["has_uint32"], state["uinteger"]]
        return super().save() | {"generator": np.array(words, np.uint64)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        *words, has_uint32, uinteger = state["generator"].tolist()
        self._generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": np.array(words, np.uint64)},
            "has_uint32": has_uint32,
            "uinteger": uinteger,
        }
