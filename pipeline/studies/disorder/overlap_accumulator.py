"""The accumulator of overlaps between the chains of one temperature."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Arrays
from pipeline.models.base import Spins
from pipeline.samplers.accumulators import Accumulator
from pipeline.studies.disorder.overlap_kernel import add_overlaps

_FIRST_OBSERVATION_SWEEP = 8
_MAX_BINS = 129
_WINDOW_COUNT = 48


class OverlapAccumulator(Accumulator):
    """An observation is weighted by the sweeps since the last. Window k ends at 2^k sweeps."""

    def __init__(self, site_count: int, chain_count: int, interval: int) -> None:
        self._interval, self._bin_width = interval, -(-(site_count + 1) // _MAX_BINS)
        self._arrays: Arrays = {
            "sums": np.zeros((4, chain_count)),
            "histogram": np.zeros(site_count // self._bin_width + 1, np.int64),
            "windows": np.zeros((_WINDOW_COUNT, 2)),
            "binning": np.array([site_count, self._bin_width]),
            "last_look": np.array(0),
        }

    def get_next_observation_sweep(self, sweep_count: int) -> int:
        window_end = max(_FIRST_OBSERVATION_SWEEP, 1 << sweep_count.bit_length())
        return min(window_end, (sweep_count // self._interval + 1) * self._interval)

    def observe_state(self, get_spins: Callable[[int | None], Spins], sweep_count: int) -> None:
        arrays = self._arrays
        add_overlaps(
            np.ascontiguousarray(get_spins(arrays["sums"].shape[1])),
            sweep_count - int(arrays["last_look"]),
            arrays["sums"],
            arrays["histogram"],
            self._bin_width,
            arrays["windows"][(sweep_count - 1).bit_length()],
        )
        arrays["last_look"][...] = sweep_count

    def save(self, sweep_count: int) -> Arrays:
        return {name: array.copy() for name, array in self._arrays.items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        for name, array in self._arrays.items():
            array[...] = arrays[name]
