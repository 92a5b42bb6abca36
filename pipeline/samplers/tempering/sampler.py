"""Parallel tempering around any kernel that takes one temperature per chain."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays, add_prefix, select_prefix
from pipeline.core.seeds import derive_seed
from pipeline.models.base import Model, Spins
from pipeline.models.couplings import Couplings
from pipeline.samplers.base import ChainSelection, Measurements, Options, Sampler
from pipeline.samplers.tempering.kernel import (
    apply_swaps,
    choose_swaps,
    create_ladder,
    gather_measurements,
)
from pipeline.statistics.observables import OBSERVABLES

_CALL_SECONDS = 1e-5
#: Below this swap rate a ladder is disconnected, and round trips cannot be expected.
_MIN_SWAP_RATE = 0.01
#: Below this swap rate, lower temperatures cannot rely on higher ones to mix.
_MIN_MIXING_RATE = 0.05


def derive_seeds(seed: np.random.SeedSequence, count: int) -> list[np.random.SeedSequence]:
    """Return child seeds that, unlike those of `spawn`, are the same on every call."""
    return [derive_seed(seed, index) for index in range(count)]


class LadderSampler(Sampler):
    """Chains ordered by temperature. `options` also hold `temperature_count` and `kernel`."""

    def __init__(
        self, model: Model, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        self._batch_count, replica_count = self.plan_batches(model, options)
        self._temperature_count = options["temperature_count"]
        self._swap_interval = options["swap_interval"]
        super().__init__(field, self._temperature_count * replica_count)
        self._ladder = create_ladder(seed, self._temperature_count, replica_count)
        self._may_be_glassy = isinstance(model, Couplings) and self._temperature_count > 1

    @staticmethod
    def plan_batches(model: Model, options: Options) -> tuple[int, int]:
        """Return the minimum number of kernel batches, and the number of replicas that fit."""
        batch_size = options["kernel"].get_chain_count(model)
        temperature_count = options["temperature_count"]
        batch_count = -(-temperature_count * options["replicas"] // batch_size)
        return batch_count, batch_count * batch_size // temperature_count

    @classmethod
    @abstractmethod
    def estimate_ladder_seconds(cls, model: Model, options: Options) -> float:
        """Estimate one sweep at all temperatures, for planning only."""

    def _expand_temperatures(self, ladder_temperatures: Floats, chain_count: int) -> Floats:
        """Return the temperature of each position; padding chains get the highest."""
        replica_count = self.chain_count // self._temperature_count
        indices = np.minimum(np.arange(chain_count) // replica_count, self._temperature_count - 1)
        return ladder_temperatures[indices]

    def is_equilibrated(self) -> bool:
        """Swaps bias a glass's τ low, so require one round trip per state on average."""
        is_gap = self._ladder.accepted + 3 < _MIN_SWAP_RATE * self._ladder.proposed
        return bool(not self._may_be_glassy or is_gap.any() or self.round_trip_mean >= 1)

    @property
    def round_trip_mean(self) -> float:
        return float(self._ladder.round_trips.sum() / self.chain_count)

    def list_mixing_temperatures(self, temperature: Any) -> list[float]:
        is_weak = self._ladder.accepted < _MIN_MIXING_RATE * self._ladder.proposed
        return [*map(float, np.asarray(temperature)[is_weak]), float(temperature[-1])]

    def end_burn_in(self) -> None:
        for counter in (self._ladder.proposed, self._ladder.accepted, self._ladder.round_trips):
            counter[:] = 0

    def _get_state_arrays(self) -> Arrays:
        return {
            "ladder.generator": self._ladder.generator,
            "ladder.headings": self._ladder.directions,
            "ladder.offered": self._ladder.proposed,
            "ladder.accepted": self._ladder.accepted,
            "ladder.round_trips": self._ladder.round_trips,
        }


class Tempering(LadderSampler):
    """Tempering that swaps the temperatures of chains rather than their states."""

    def __init__(
        self, model: Model, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(model, field, seed, options)
        seeds = derive_seeds(seed, self._batch_count)
        self._batches = [options["kernel"](model, field, child, options) for child in seeds]
        self.reversal_interval = self._batches[0].reversal_interval
        self._site_count, self._batch_size = model.site_count, self._batches[0].chain_count
        self._chain_indices = np.arange(self.chain_count)
        self._values = np.empty(
            (len(seeds), min(self._swap_interval, 64), len(OBSERVABLES), self._batch_size)
        )

    @classmethod
    def estimate_ladder_seconds(cls, model: Model, options: Options) -> float:
        call_seconds = _CALL_SECONDS / options["swap_interval"]
        batch_seconds = options["kernel"].estimate_sweep_seconds(model) + call_seconds
        return float(cls.plan_batches(model, options)[0] * batch_seconds)

    def advance(self, temperature: Any, out: Measurements) -> Floats:
        ladder_temperatures, chain_indices = np.array(temperature, np.float64), self._chain_indices
        temperatures = self._expand_temperatures(
            ladder_temperatures, len(self._batches) * self._batch_size
        )
        temperatures[chain_indices] = temperatures[: self.chain_count].copy()
        latest_flips = np.empty(len(temperatures))
        flips = np.zeros(self.chain_count)
        by_batch = [array.reshape(-1, self._batch_size) for array in (temperatures, latest_flips)]
        batch_arguments = list(zip(self._batches, self._values, *by_batch, strict=True))
        while len(out):
            until_swap = self._swap_interval - int(self._sweep_count) % self._swap_interval
            count = min(len(out), until_swap, self._values.shape[1])
            for batch, values, batch_temperatures, batch_flips in batch_arguments:
                batch.field = self.field
                counts = batch.advance(batch_temperatures, values[:count])
                batch_flips[:] = counts if np.ndim(counts) else counts / self._batch_size
            gather_measurements(self._values, chain_indices, out[:count])
            flips += latest_flips[chain_indices]
            completed_sweeps = self._count_sweeps(count) + count
            if count == until_swap:
                round_number = completed_sweeps // self._swap_interval
                latest = out[count - 1]
                choose_swaps(
                    self._ladder, ladder_temperatures, latest[0], self._site_count, round_number
                )
                apply_swaps(self._ladder, chain_indices, temperatures, latest)
            out = out[count:]
        return flips.reshape(self._temperature_count, -1).sum(1)

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        batches, offsets = np.divmod(self._chain_indices[chains], self._batch_size)
        spins = np.empty((len(batches), self._site_count), np.int8)
        for batch in set(batches.tolist()):
            batch_offsets = offsets[batches == batch]
            first, last = int(batch_offsets.min()), int(batch_offsets.max())
            batch_spins = self._batches[batch].get_spins(slice(first, last + 1))
            spins[batches == batch] = batch_spins[batch_offsets - first]
        return spins

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        batches, offsets = np.divmod(self._chain_indices[chains], self._batch_size)
        sources = np.arange(len(batches)) % len(states)
        for batch in np.unique(batches):
            selected = batches == batch
            self._batches[batch].set_spins(states[sources[selected]], offsets[selected])

    def randomize_chains(self, chains: slice) -> None:
        for chain_index in self._chain_indices[chains].tolist():
            batch, chain = divmod(chain_index, self._batch_size)
            self._batches[batch].randomize_chains(slice(chain, chain + 1))

    def end_burn_in(self) -> None:
        super().end_burn_in()
        for batch in self._batches:
            batch.end_burn_in()

    def _get_state_arrays(self) -> Arrays:
        arrays: Arrays = {"holders": self._chain_indices, "sweeps": self._sweep_count}
        return super()._get_state_arrays() | arrays

    def save(self) -> Arrays:
        states = [batch.save() for batch in self._batches]
        stacked = {name: np.stack([state[name] for state in states]) for name in states[0]}
        return super().save() | add_prefix("batches.", stacked)

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        stacked = select_prefix("batches.", state)
        for index, batch in enumerate(self._batches):
            batch.restore({name: array[index, ...] for name, array in stacked.items()})
