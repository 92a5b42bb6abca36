"""The accumulator that reweighting reads: every measurement, summed by energy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Arrays
from pipeline.samplers.accumulators import Accumulator
from pipeline.samplers.base import Measurements
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.studies.equilibrium.reweighting.kernel import (
    COLUMN_COUNT,
    add_histogram,
    get_first_bin,
)


class EnergyHistogram(Accumulator):
    """`histogram.Histogram` reads what it saves."""

    def __init__(self, chains: int, bins: int, block_count: int) -> None:
        self._segment_count = max(1, block_count >> chains.bit_length() - 1)
        self._span = np.zeros(4)
        self._sums = allocate_aligned((bins, block_count, COLUMN_COUNT), np.float64)

    def add_measurements(self, values: Measurements, sweep_count: int) -> None:
        add_histogram(values, sweep_count, self._segment_count, self._span, self._sums)

    def save(self, sweep_count: int) -> Arrays:
        """All bins, from the lowest in use: the temperatures of a ladder must have one shape."""
        first, bins = get_first_bin(self._span), len(self._sums)
        sums = self._sums[np.arange(first, first + bins) % bins]
        return {"span": self._span.copy(), "first": np.array(first), "sums": sums}

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        self._span[:] = arrays["span"]
        self._sums[:] = np.roll(arrays["sums"], int(arrays["first"]), axis=0)
