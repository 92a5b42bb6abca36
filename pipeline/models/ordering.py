"""The ordered state of a lattice: its lowest state with a period of two, three or four cells.

A wave gives site b of the cell at r the phase k·r + c_b, modulo its period. The spins of its
ordered state, and the components of its order parameter, are functions of that phase. The order
parameter is the length of a state's projection on the waves that the couplings favour.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: By period: the spin at each phase. The uniform state is the wave of period 2 with k = c = 0.
_STATES = {2: (1, -1), 3: (1, 1, -1), 4: (1, 1, -1, -1)}
_COMPONENTS = {
    2: [(1, -1)],
    3: [(1, -1, 0), (0, 1, -1), (-1, 0, 1)],
    4: [(1, 1, -1, -1), (1, -1, -1, 1)],
}
_TIE_TOLERANCE = 1e-12


class Wave(NamedTuple):
    period: int
    wavevector: tuple[int, ...]  #: k
    phase_shifts: tuple[int, ...]  #: c

    def _compute_phases(self, shape: Sequence[int]) -> NDArray[np.uint8]:
        phases = np.zeros((), np.uint8)
        for step, length in zip(self.wavevector, shape, strict=True):
            axis_phases = step * np.arange(self.period, dtype=np.uint8) % self.period
            phases = np.add.outer(phases, np.resize(axis_phases, length))
        return np.add.outer(phases, np.array(self.phase_shifts, np.uint8)) % np.uint8(self.period)

    def build_state(self, shape: Sequence[int], phase: int = 0) -> NDArray[np.int8]:
        """Return spins[*cell, basis site]."""
        return np.roll(np.array(_STATES[self.period], np.int8), phase)[self._compute_phases(shape)]

    def build_components(self, shape: Sequence[int]) -> NDArray[np.int8]:
        """Return the patterns of the order parameter, [component, site]."""
        return np.array(_COMPONENTS[self.period], np.int8)[:, self._compute_phases(shape).ravel()]

    def is_commensurate(self, shape: Sequence[int]) -> bool:
        """Return whether the wave is periodic on a box of `shape`."""
        return not (np.multiply(self.wavevector, shape) % self.period).any()


class Ordering(NamedTuple):
    waves: tuple[Wave, ...]
    is_satisfied: bool  #: whether their states satisfy every bond of the unbounded lattice
    is_degenerate: bool  #: whether other states are as low, as in the triangular antiferromagnet


def _generate_waves(dimension_count: int, basis_size: int) -> Iterator[Wave]:
    """Yield each wave once, omitting mirror images and waves of a shorter period."""
    for period in _STATES:
        for numbers in itertools.product(range(period), repeat=dimension_count + basis_size - 1):
            if period == 2 or numbers < tuple(-number % period for number in numbers):
                yield Wave(period, numbers[:dimension_count], (0, *numbers[dimension_count:]))


def find_ordering(
    offsets: NDArray[np.int64],
    ends: NDArray[np.int64],
    couplings: NDArray[np.float64],
    basis_size: int,
) -> Ordering:
    """Find the lowest waves, from offsets[bond, axis] and ends[bond, (source, target)].

    Ties go to the waves with the lowest Fourier mode, which dominate at high temperature.
    """
    waves = list(_generate_waves(offsets.shape[1], basis_size))
    if (couplings >= 0).all():
        return Ordering((waves[0],), is_satisfied=True, is_degenerate=False)
    weights = couplings / abs(couplings).sum()

    def compute_energies(wave: Wave) -> tuple[float, float]:
        """Return the energy of the wave's state, averaged over phases, and of its Fourier mode."""
        source, target = np.array(wave.phase_shifts)[ends.T]
        lag = offsets @ wave.wavevector + target - source
        spins = np.array(_STATES[wave.period])
        products = spins[np.add.outer(lag, np.arange(wave.period)) % wave.period] @ spins
        return -weights @ products / wave.period, -weights @ np.cos(2 * np.pi * lag / wave.period)

    state_energies, mode_energies = np.transpose([compute_energies(wave) for wave in waves])
    is_lowest = state_energies <= state_energies.min() + _TIE_TOLERANCE
    best = np.flatnonzero(
        is_lowest & (mode_energies <= mode_energies[is_lowest].min() + _TIE_TOLERANCE)
    )
    candidates = [waves[i] for i in best if waves[i].period == waves[best[0]].period]
    selected = tuple(candidates[:1] if best[0] == 0 else candidates)
    is_satisfied = bool(state_energies.min() < _TIE_TOLERANCE - 1)
    return Ordering(
        selected, is_satisfied, not is_satisfied and int(is_lowest.sum()) > len(selected)
    )
