"""The accumulator of the structure factor and the spin correlations, from periodic observations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.records import Arrays
from pipeline.models.base import Spins
from pipeline.models.lattice import Lattice
from pipeline.samplers.accumulators import Accumulator

_MAX_CHAINS, _MAX_LINES = 32, 8
_OBSERVATIONS_PER_OCTAVE = 32
_SEGMENT_COUNT = 2


class CorrelationAccumulator(Accumulator):
    """Along the first axis. Observations are weighted by their spacing, at most `interval`.

    Sums are kept by [segment, chain], where segments alternate twice to a doubling of the run.
    `modes` has the weight, |m|² at wavevector 0 and at the lowest one, and each component of m.
    `power` has the squared Fourier amplitudes of the spins on a few lines of sites.
    """

    def __init__(self, lattice: Lattice, chains: int, interval: int) -> None:
        length, self._interval = lattice.shape[0], interval
        patterns = lattice.order_patterns()
        self._patterns = patterns.reshape(len(patterns), length, -1)
        self._fourier_factors = (
            np.exp(2j * np.pi * np.arange(length) / length)[:, None] / lattice.site_count
        )
        self._site_count, across = lattice.site_count, lattice.site_count // length
        self._lines = np.linspace(0, across, min(across, _MAX_LINES), endpoint=False).astype(int)
        block_shape = _SEGMENT_COUNT, min(chains, _MAX_CHAINS)
        self._sums = {
            "modes": np.zeros((*block_shape, 3 + len(patterns))),
            "power": np.zeros((*block_shape, length // 2 + 1)),
        }

    def _get_spacing(self, sweep_count: int) -> int:
        return min(
            self._interval,
            max(8, (1 << sweep_count.bit_length()) // (2 * _OBSERVATIONS_PER_OCTAVE)),
        )

    def get_next_observation_sweep(self, sweep_count: int) -> int:
        spacing = self._get_spacing(sweep_count)
        return (sweep_count // spacing + 1) * spacing

    def observe_state(self, get_spins: Callable[[int | None], Spins], sweep_count: int) -> None:
        modes, power = self._sums["modes"], self._sums["power"]
        rows = get_spins(modes.shape[1]).T.reshape(len(self._fourier_factors), -1, modes.shape[1])
        planes = np.einsum("kxy,xyc->kxc", self._patterns, rows, dtype=np.float64)
        uniform, lowest = planes.sum(1) / self._site_count, (planes * self._fourier_factors).sum(1)
        squares = (uniform**2).sum(0), (lowest.real**2 + lowest.imag**2).sum(0)
        amplitudes = np.fft.rfft(rows[:, self._lines], axis=0)
        weight, segment = (
            self._get_spacing(sweep_count - 1),
            (2 * sweep_count) >> sweep_count.bit_length() - 1 & 1,
        )
        modes[segment] += weight * np.vstack([np.ones(rows.shape[2]), *squares, uniform]).T
        power[segment] += weight * (amplitudes.real**2 + amplitudes.imag**2).mean(1).T

    def save(self, sweep_count: int) -> Arrays:
        return {name: sums.copy() for name, sums in self._sums.items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        for name, sums in self._sums.items():
            sums[:] = arrays[name]
