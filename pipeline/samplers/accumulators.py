"""Accumulators that every measurement passes through. None grows with the length of the run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Arrays, add_prefix, select_prefix
from pipeline.models.base import Spins
from pipeline.samplers.base import Measurements, Sampler
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.statistics.binned import BinnedMoments, compute_block_capacity, compute_block_length
from pipeline.statistics.moment_kernel import add_moments
from pipeline.statistics.observables import OBSERVABLES

_LEVEL_COUNT = 48
#: Returns spins[chain, site] of the first n chains, or of all for None. Do not modify them.
SpinGetter = Callable[[int | None], Spins]


class Accumulator(ABC):
    """Its contents depend on the measurements alone, not on how they are split among calls."""

    def get_next_observation_sweep(self, sweep_count: int) -> int | None:
        """Return the first count above `sweep_count` at which to call `observe_state`, if any."""
        return None

    def observe_state(self, get_spins: SpinGetter, sweep_count: int) -> None:  # noqa: B027
        """Observe the state after `sweep_count` sweeps."""

    def add_measurements(self, values: Measurements, sweep_count: int) -> None:  # noqa: B027
        """Add values[sweep, observable, chain], which follow `sweep_count` earlier sweeps."""

    @abstractmethod
    def save(self, sweep_count: int) -> Arrays: ...

    @abstractmethod
    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        """Copy from the result of `save`, which may be read-only."""


class MomentAccumulator(Accumulator):
    def __init__(self, chain_count: int, series_count: int = len(OBSERVABLES)) -> None:
        self._reference = np.zeros((series_count, chain_count))
        self._blocks = allocate_aligned(
            (compute_block_capacity(chain_count), 2 * series_count + 1, chain_count), np.float64
        )
        self._squares, self._pending = allocate_aligned(
            (2, _LEVEL_COUNT, series_count, chain_count), np.float64
        )

    def add_measurements(self, values: Measurements, sweep_count: int) -> None:
        if sweep_count == 0:
            self._reference[:] = values[0, :, :1]
        add_moments(
            values.reshape(len(values), -1),
            sweep_count,
            self._reference.ravel(),
            self._blocks.reshape(len(self._blocks), -1),
            self._squares.reshape(_LEVEL_COUNT, -1),
            self._pending.reshape(_LEVEL_COUNT, -1),
        )

    def get_moments(self, sweep_count: int) -> BinnedMoments:
        block_count = -(-sweep_count // compute_block_length(sweep_count, len(self._blocks)))
        level_count = sweep_count.bit_length()
        return BinnedMoments(
            sweep_count,
            self._reference[:, 0],
            self._blocks[:block_count],
            self._squares[:level_count],
            self._pending[:level_count],
        )

    def save(self, sweep_count: int) -> Arrays:
        sums = zip(BinnedMoments._fields[1:], self.get_moments(sweep_count)[1:], strict=True)
        return {name: array.copy() for name, array in sums}

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        for name, array in zip(
            BinnedMoments._fields[2:], self.get_moments(sweep_count)[2:], strict=True
        ):
            array[:] = arrays[name]
        self._reference[:] = arrays["reference"][:, None]


class TraceAccumulator(Accumulator):
    """Evenly spaced draws of a few chains. When the buffer is full, the stride doubles."""

    def __init__(self, chain_count: int, max_draws: int) -> None:
        self._values = np.empty((len(OBSERVABLES), chain_count, max_draws), np.float32)

    def _get_stride(self, sweep_count: int) -> int:
        return compute_block_length(sweep_count, self._values.shape[2])

    def _get_draws(self, sweep_count: int) -> NDArray[np.float32]:
        return self._values[..., : -(-sweep_count // self._get_stride(sweep_count))]

    def add_measurements(self, values: Measurements, sweep_count: int) -> None:
        stride = self._get_stride(sweep_count + len(values))
        earlier = self._get_draws(sweep_count)[..., :: stride // self._get_stride(sweep_count)]
        draws, count = self._get_draws(sweep_count + len(values)), earlier.shape[2]
        if stride != self._get_stride(sweep_count):
            draws[..., :count] = earlier
        draws[..., count:] = values[-sweep_count % stride :: stride, :, : draws.shape[1]].transpose(
            1, 2, 0
        )

    def save(self, sweep_count: int) -> Arrays:
        return {
            "values": self._get_draws(sweep_count).copy(),
            "stride": np.array(self._get_stride(sweep_count)),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        self._get_draws(sweep_count)[:] = arrays["values"]


#: By name; each takes the chain count.
AccumulatorFactories = Mapping[str, Callable[[int], Accumulator]]


class Recorder:
    """A set of accumulators for each temperature of a sampler.

    `temperature_count` is None without a ladder; stored arrays then have no temperature axis.
    """

    def __init__(
        self, sampler: Sampler, temperature_count: int | None, factories: AccumulatorFactories
    ) -> None:
        self._sampler, self._is_stacked = sampler, temperature_count is not None
        self._chain_count = chain_count = sampler.chain_count // (temperature_count or 1)
        self.moments = [MomentAccumulator(chain_count) for _ in range(temperature_count or 1)]
        self._accumulators = [
            {"moments": moments} | {name: create(chain_count) for name, create in factories.items()}
            for moments in self.moments
        ]
        self.sweep_count = 0

    def get_next_observation_sweep(self) -> int | None:
        sweep_counts = (
            accumulator.get_next_observation_sweep(self.sweep_count)
            for accumulator in self._accumulators[0].values()
        )
        return min(filter(None, sweep_counts), default=None)

    def _get_spins(self, first_chain: int, max_chains: int | None) -> Spins:
        count = min(max_chains or self._chain_count, self._chain_count)
        return self._sampler.get_spins(slice(first_chain, first_chain + count))

    def add_measurements(self, values: Measurements) -> None:
        """Add the sampler's latest sweeps, which must not pass `get_next_observation_sweep`."""
        previous_count, self.sweep_count = self.sweep_count, self.sweep_count + len(values)
        for index, accumulators in enumerate(self._accumulators):
            first = index * self._chain_count
            local_values = np.ascontiguousarray(values[..., first : first + self._chain_count])
            for accumulator in accumulators.values():
                accumulator.add_measurements(local_values, previous_count)
                if accumulator.get_next_observation_sweep(previous_count) == self.sweep_count:
                    accumulator.observe_state(partial(self._get_spins, first), self.sweep_count)

    def save(self) -> list[Arrays]:
        """Return the arrays of each temperature."""
        saved: list[Arrays] = [{} for _ in self._accumulators]
        for arrays, accumulators in zip(saved, self._accumulators, strict=True):
            for name, accumulator in accumulators.items():
                arrays |= add_prefix(f"{name}.", accumulator.save(self.sweep_count))
        return saved

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        self.sweep_count = sweep_count
        for index, accumulators in enumerate(self._accumulators):
            for name, accumulator in accumulators.items():
                saved = select_prefix(f"{name}.", arrays)
                if self._is_stacked:
                    saved = {key: array[index] for key, array in saved.items()}
                accumulator.restore(saved, sweep_count)
