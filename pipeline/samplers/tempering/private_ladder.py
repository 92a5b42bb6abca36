"""Parallel tempering that reports only some of its temperatures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.samplers.base import ChainSelection, Measurements, Options, Sampler
from pipeline.samplers.selection import select_ladder_kernel
from pipeline.statistics.observables import OBSERVABLES

_BUFFER_SIZE = 2**16


class PrivateLadder(Sampler):
    """`options` also hold the ladder as `temperatures`, and the `reported` ones among them."""

    def __init__(
        self, model: Model, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        self._temperatures = np.array(options["temperatures"], np.float64)
        self._reported_indices = self._temperatures.searchsorted(np.array(options["reported"]))
        self.kernel_name, ladder_class, options = select_ladder_kernel(
            model, {**options, "temperature_count": len(self._temperatures)}
        )
        self._ladder = ladder_class(model, field, seed, options)
        self.ladder_seconds = ladder_class.estimate_ladder_seconds(model, options)
        self.reversal_interval = self._ladder.reversal_interval
        self.replica_count = self._ladder.chain_count // len(self._temperatures)
        replicas = np.arange(self.replica_count)
        self._indices = np.add.outer(self._reported_indices * self.replica_count, replicas).ravel()
        super().__init__(field, len(self._indices))
        buffer_length = max(options["swap_interval"], _BUFFER_SIZE // self._ladder.chain_count)
        self._values = np.empty((buffer_length, len(OBSERVABLES), self._ladder.chain_count))

    def advance(self, temperature: Any, out: Measurements) -> NDArray[np.float64]:
        flips = np.zeros(len(self._temperatures))
        for first in range(0, len(out), len(self._values)):
            values = self._values[: len(out) - first]
            flips += self._ladder.advance(self._temperatures, values)
            out[first : first + len(values)] = values[..., self._indices]
        return flips[self._reported_indices]

    def is_equilibrated(self) -> bool:
        """Require one round trip per state on average, even on a disconnected ladder."""
        return self._ladder.round_trip_mean >= 1

    def can_settle(self, elapsed_fraction: float) -> bool:
        """The first round trips come late, so their rate is tested leniently, after 1/8."""
        return elapsed_fraction < 1 / 8 or self._ladder.round_trip_mean > elapsed_fraction / 4

    def end_burn_in(self) -> None:
        self._ladder.end_burn_in()

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        indices = self._indices[chains]
        return self._ladder.get_spins(slice(indices[0], indices[-1] + 1))[indices - indices[0]]

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        """Set the replicas of these chains at every temperature."""
        replicas = np.unique(self._indices[chains] % self.replica_count)
        for first in range(0, self._ladder.chain_count, self.replica_count):
            self._ladder.set_spins(states, first + replicas)

    def randomize_chains(self, chains: slice) -> None:
        for index in self._indices[chains]:
            self._ladder.randomize_chains(slice(index, index + 1))

    def save(self) -> Arrays:
        ladder: Arrays = {
            "temperatures": self._temperatures,
            "reported_rungs": self._reported_indices,
        }
        return self._ladder.save() | ladder

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._ladder.restore(state)
