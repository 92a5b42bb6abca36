"""The sampler contracts: `Sampler` for running chains, `KernelSampler` for conf/kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.simd.generator import create_generator_state
from pipeline.statistics.observables import OBSERVABLES

#: [sweep, observable, chain], per site.
Measurements = Floats
ChainSelection = slice | NDArray[np.intp]
#: The settings under `sampler`, including `name`.
Options = Mapping[str, Any]
METROPOLIS: Options = MappingProxyType({"name": "metropolis", "reversal": True})


class ScanRule(NamedTuple):
    """One sweep as single-site updates, which define its exact transition matrix."""

    sites: NDArray[np.int64] | None  #: in update order; None for random order
    flip_probability: Callable[[Floats], Floats]  #: as a function of ΔE/T


class Sampler(ABC):
    """A running batch of independent chains, initially spread over the model's ordered states.

    The chains depend on the seed and the total number of sweeps, not on how the sweeps are split
    among calls, nor on a `save` and `restore` between them.
    """

    #: Sweeps between attempts to reverse a whole chain; 0 if there are none.
    reversal_interval: int = 0
    #: The uniform field. It may be changed between calls, for a ramp.
    field: float
    chain_count: int

    def __init__(self, field: float, chain_count: int) -> None:
        self.field, self.chain_count = field, chain_count
        self._sweep_count = np.zeros((), np.int64)  # an array, so that it is restored in place

    @abstractmethod
    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        """Run one sweep per row of `out` and return the number of flips.

        `temperature` is a scalar or has one entry per chain. A tempering sampler takes its ladder
        instead, and orders its chains by temperature. Given several temperatures, a sampler may
        return one flip count for each.
        """

    def get_scan_rule(self) -> ScanRule | None:
        """Return None unless a sweep consists of single flips, apart from reversals."""
        return None

    def is_equilibrated(self) -> bool:
        """Return False while the sampler's internal diagnostics require a longer burn-in."""
        return True

    def can_settle(self, elapsed_fraction: float) -> bool:
        """Return False if, at this fraction of the maximum burn-in, the rest will not suffice."""
        return True

    def list_mixing_temperatures(self, temperature: Any) -> list[float]:
        """Return the highest temperature of each set of temperatures that exchange states."""
        return [float(temperature)]

    def end_burn_in(self) -> None:  # noqa: B027
        """Stop adapting, and reset any statistics."""

    @abstractmethod
    def get_spins(self, chains: slice = slice(None)) -> Spins:
        """Return a copy of spins[chain, site]."""

    @abstractmethod
    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        """Assign states[state, site] to `chains`, cyclically. Clamped sites do not change."""

    @abstractmethod
    def randomize_chains(self, chains: slice) -> None:
        """Assign uniformly random states to `chains`."""

    def _get_state_arrays(self) -> Arrays:
        """Return writable views of the arrays that change during a run, by their stored names."""
        return {}

    def save(self) -> Arrays:
        """Return a copy of everything that changes as the chains run."""
        return {name: array.copy() for name, array in self._get_state_arrays().items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Continue from the result of `save`."""
        for name, array in self._get_state_arrays().items():
            array[...] = state[name]

    def _count_sweeps(self, sweep_count: int) -> int:
        """Add `sweep_count` to the counter, and return the index of the first of these sweeps."""
        first_sweep = self._sweep_count.item()
        self._sweep_count[()] = first_sweep + sweep_count
        return first_sweep

    def _validate_temperatures(self, temperature: float | Floats, out: Measurements) -> Floats:
        """Return `temperature` as an array. Compiled kernels do not check bounds themselves."""
        temperatures = np.array(temperature, np.float64, ndmin=1)
        if len(temperatures) not in (1, self.chain_count):
            raise ValueError(
                f"temperature must have length 1 or {self.chain_count}, got {len(temperatures)}"
            )
        if out.shape[1:] != (row_shape := (len(OBSERVABLES), self.chain_count)):
            raise ValueError(f"rows of out must have shape {row_shape}, got {out.shape[1:]}")
        return temperatures


class KernelSampler[ModelType: Model](Sampler):
    """A sampler listed in conf/kernel, which can be selected and sized without constructing it."""

    def __init__(
        self, model: ModelType, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(field, self.get_chain_count(model))
        self._model, self._generator = model, create_generator_state(seed)

    @classmethod
    @abstractmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        """Return the user-facing reason why `model` or `options` are unsupported, or None."""

    @classmethod
    @abstractmethod
    def get_chain_count(cls, model: ModelType) -> int:
        """Return the number of chains in one batch."""

    @classmethod
    @abstractmethod
    def estimate_sweep_seconds(cls, model: ModelType) -> float:
        """Estimate one sweep of the batch. It sets the sweep cap of `auto`, so keep it fixed."""
