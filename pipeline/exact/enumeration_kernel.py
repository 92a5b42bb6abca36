"""Enumeration of every state of a small model, as every pair of states of its two halves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.jit import inline, jit

#: Bins widen with the height above a category's minimum energy: 2^8 per octave, 14 octaves.
_MANTISSA_BITS, _OCTAVE_COUNT = 8, 14
BIN_COUNT = (_OCTAVE_COUNT + 1) << _MANTISSA_BITS


class HalfStates(NamedTuple):
    """A pair's energy is the sum of both energies and the dot product of both links."""

    energy: Floats
    links: Floats  #: [link, state]
    category: NDArray[np.intp]
    multiplicities: Floats  #: number of equivalent states


@inline
def _compute_pair_energies(first: HalfStates, state: int, second: HalfStates, out: Floats) -> None:
    for other in range(len(out)):
        out[other] = first.energy[state] + second.energy[other]
    for link in range(len(first.links)):
        local_field, spins = first.links[link, state], second.links[link]
        for other in range(len(out)):
            out[other] += local_field * spins[other]


@jit
def update_min_energies(
    first: HalfStates, second: HalfStates, category_table: NDArray[np.intp], min_energies: Floats
) -> None:
    """Update min_energies[category]. `category_table` maps the halves' categories to a pair's."""
    energies = np.empty(len(second.energy))
    for state in range(len(first.energy)):
        _compute_pair_energies(first, state, second, energies)
        categories = category_table[first.category[state]]
        for other in range(len(energies)):
            if energies[other] < min_energies[categories[second.category[other]]]:
                min_energies[categories[second.category[other]]] = energies[other]


@jit
def bin_energies(
    first: HalfStates,
    second: HalfStates,
    category_table: NDArray[np.intp],
    min_energies: Floats,
    span: float,
    bins: Floats,
) -> None:
    """Store in bins[category, bin] the first energy, and Σ 1, δ, δ², δ³ of differences from it."""
    energies, heights = np.empty(len(second.energy)), np.empty(len(second.energy))
    bits, scale = heights.view(np.int64), 2.0**_OCTAVE_COUNT / span
    for state in range(len(first.energy)):
        _compute_pair_energies(first, state, second, energies)
        categories = category_table[first.category[state]]
        for other in range(len(energies)):
            heights[other] = (
                1 + (energies[other] - min_energies[categories[second.category[other]]]) * scale
            )
        for other in range(len(energies)):
            row = categories[second.category[other]]
            column = (bits[other] >> 52 - _MANTISSA_BITS) - (1023 << _MANTISSA_BITS)
            if bins[row, column, 1] == 0:
                bins[row, column, 0] = energies[other]
            term = first.multiplicities[state] * second.multiplicities[other]
            difference = energies[other] - bins[row, column, 0]
            for power in range(1, 5):
                bins[row, column, power] += term
                term *= difference
