"""An Ising model on a lattice: E = -J Σ_bonds weight s s' - h Σ s.

A lattice is a box of cells, each with the same sites and bonds. Sites are numbered by cell, in C
order, and then within the cell. A periodic axis of length 2 carries a double bond.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from pipeline.core.arrays import Floats
from pipeline.models.base import SNAPSHOT_SIDE, Edges, Excitation, IsingModel, Spins
from pipeline.models.ordering import Ordering, find_ordering

#: A common period of all ordered states, in cells.
_COMMON_PERIOD = 12


class Bond(NamedTuple):
    """From site `source` of every cell to site `target` of the cell `offset` away."""

    offset: tuple[int, ...]
    source: int = 0
    target: int = 0
    weight: float = 1.0

    def reverse_direction(self) -> Bond:
        return Bond(tuple(-step for step in self.offset), self.target, self.source, self.weight)


@dataclass(frozen=True)
class Lattice(IsingModel):
    name: str
    shape: tuple[int, ...]
    bonds: tuple[Bond, ...]
    coupling: float = 1.0
    periodic: bool = True
    basis_size: int = 1  #: sites in a cell

    @cached_property
    def site_count(self) -> int:
        return math.prod(self.shape) * self.basis_size

    @cached_property
    def degree(self) -> int:
        """The maximum number of bonds at one site."""
        ends = [site for bond in self.bonds for site in (bond.source, bond.target)]
        return max(ends.count(site) for site in ends)

    @property
    def neighbour_count(self) -> int:
        return self.site_count * self.degree

    def get_lattice(self) -> Lattice:
        return self

    @cached_property
    def _max_coupling_sum(self) -> float:
        """The largest sum of |J| over the bonds of one site."""
        sums = np.zeros(self.basis_size)
        for bond in self.bonds:
            np.add.at(sums, [bond.source, bond.target], abs(self.coupling * bond.weight))
        return float(sums.max())

    @cached_property
    def ordering(self) -> Ordering:
        return find_ordering(
            np.array([bond.offset for bond in self.bonds]),
            np.array([(bond.source, bond.target) for bond in self.bonds]),
            np.array([self.coupling * bond.weight for bond in self.bonds]),
            self.basis_size,
        )

    @property
    def ferromagnetic(self) -> bool:
        """Whether the order parameter is the magnetization."""
        wave = self.ordering.waves[0]
        return not any(wave.wavevector + wave.phase_shifts)

    @cached_property
    def _is_incommensurate(self) -> bool:
        return self.periodic and not any(
            wave.is_commensurate(self.shape) for wave in self.ordering.waves
        )

    @property
    def is_frustrated(self) -> bool:
        """Whether no ordered state satisfies every bond."""
        return self._is_incommensurate or not self.ordering.is_satisfied

    def is_frustrated_in(self, field: float) -> bool:
        return self.is_frustrated or (field != 0 and not self.ferromagnetic)

    def has_only_costly_walls(self, field: float) -> bool:
        """Whether the only metastable states are the ordered ones and negligible stripes."""
        return self._is_uniform_bulk and not self.is_frustrated_in(field)

    @cached_property
    def _is_uniform_bulk(self) -> bool:
        """Whether |J| is uniform, the graph connected, and the box too wide for a domain wall."""
        min_length = min(self.shape) if self.periodic else min(self.shape) / 2
        if (
            len(self.shape) == 1
            or min_length ** (len(self.shape) - 1) < 16
            or max(self.shape) > 2 * min(self.shape)
            or any(abs(bond.weight) != 1 or max(map(abs, bond.offset)) > 1 for bond in self.bonds)
        ):
            return False
        cell = replace(self, shape=(4,) * len(self.shape), periodic=True)
        first, second, couplings = cell.edges()
        graph = sparse.coo_array(
            (abs(couplings), (first, second)), (cell.site_count, cell.site_count)
        )
        return bool(self.coupling and connected_components(graph, directed=False)[0] == 1)

    def shrink_to(self, max_sites: int) -> Lattice:
        """Return a box of at most about `max_sites` sites with the same commensurate states."""
        shape, bond_range = list(self.shape), max(max(map(abs, bond.offset)) for bond in self.bonds)
        while (
            math.prod(shape) * self.basis_size > max_sites
            and max(shape) > _COMMON_PERIOD + bond_range + 3
        ):
            steps = max(1, (max(shape) - bond_range) // (4 * _COMMON_PERIOD))
            shape[shape.index(max(shape))] -= steps * _COMMON_PERIOD
        return self if tuple(shape) == self.shape else replace(self, shape=tuple(shape))

    def _get_bond_ends(self, values: NDArray, bond: Bond) -> tuple[NDArray, NDArray]:
        """Return values[..., site] at the two ends of every copy of `bond`."""
        cells = values.reshape(*values.shape[:-1], *self.shape, self.basis_size)
        source, target = cells[..., bond.source], cells[..., bond.target]
        if self.periodic:
            axes = tuple(range(-len(self.shape), 0))
            return source, np.roll(target, bond.reverse_direction().offset, axes)

        def get_interior_slices(offset: tuple[int, ...]) -> Any:
            return ..., *(slice(-step, None) if step <= 0 else slice(-step) for step in offset)

        return source[get_interior_slices(bond.offset)], target[
            get_interior_slices(bond.reverse_direction().offset)
        ]

    def edges(self) -> Edges:
        """Return the bonds; a double bond is listed twice."""
        ends = [self._get_bond_ends(np.arange(self.site_count), bond) for bond in self.bonds]
        couplings = [self.coupling * bond.weight for bond in self.bonds]
        return (
            np.concatenate([source.ravel() for source, _ in ends]),
            np.concatenate([target.ravel() for _, target in ends]),
            np.repeat(couplings, [source.size for source, _ in ends]),
        )

    def sum_bonds(self, spins: Spins) -> Floats:
        """Return Σ weight s s' of spins[..., site]."""
        total = np.zeros(spins.shape[:-1])
        for bond in self.bonds:
            products = np.multiply(*self._get_bond_ends(spins, bond))
            total += bond.weight * products.reshape(*total.shape, -1).sum(-1)
        return total

    def compute_energy(self, spins: Spins, field: float = 0.0) -> Floats:
        return -self.coupling * self.sum_bonds(spins) - field * spins.sum(-1)

    def order_patterns(self) -> Spins:
        return np.concatenate([wave.build_components(self.shape) for wave in self.ordering.waves])

    def build_ordered_states(self, max_count: int) -> Spins:
        """Return up to `max_count` distinct initial states, [state, site], in opposite pairs.

        A frustrated lattice can trap cold chains, and trapped chains must disagree. So an
        incommensurate order has its domain wall at a different position in each pair, and with
        degenerate ground states every other pair is random.
        """
        waves, _, is_degenerate = self.ordering
        if self.periodic and not self._is_incommensurate:
            waves = tuple(wave for wave in waves if wave.is_commensurate(self.shape))
        period = waves[0].period
        phase_count = (
            period if period % 2 else period // 2
        )  # a shift by period/2 reverses all spins
        variants = [(wave, phase) for phase in range(phase_count) for wave in waves]
        cell_count, rng = math.prod(self.shape), np.random.default_rng(0)
        pair_count = min(
            max(1, max_count // 2),
            cell_count,
            cell_count if self._is_incommensurate or is_degenerate else len(variants),
        )
        states = []
        for pair, cell in enumerate(rng.choice(cell_count, pair_count, replace=False)):
            wave, phase = variants[pair % len(variants)]
            state = wave.build_state(self.shape, phase)
            if is_degenerate and pair % 2:
                state = 2 * rng.integers(2, size=state.shape, dtype=np.int8) - 1
            elif self._is_incommensurate:
                state = np.roll(state, np.unravel_index(cell, self.shape), range(len(self.shape)))
            states += [state.ravel(), -state.ravel()]
        return np.array(states[:max_count], np.int8)

    def estimate_excitation(self, temperature: float, field: float) -> Excitation:
        """In one dimension the two domain walls of a flip diffuse for about ξ² sweeps.

        Some degenerate ground states wind round a periodic box, and are reachable only through a
        pair of defects.
        """
        energy = 2 * (self._max_coupling_sum + abs(field))
        if len(self.shape) > 1:
            has_winding_states = self.periodic and self.ordering.is_degenerate
            trapping_time = math.exp(min(2 * self._max_coupling_sum / 3 / temperature, 50.0)) / 8
            return Excitation(energy, trapping_time=trapping_time if has_winding_states else 0.0)
        correlation_length = min(
            math.exp(min(self._max_coupling_sum / temperature, 50.0)) / 2, self.site_count
        )
        return Excitation(energy, 2 + correlation_length**2 / 8, max(1.0, correlation_length / 2))

    def estimate_relaxation_time(self, temperature: float, field: float) -> float:
        """τ grows as ξ², and ξ is cut off by the size, the distance from Tc, or the field."""
        if len(self.shape) == 1:
            return self.estimate_excitation(temperature, field).lifetime
        # Tc over its mean-field value.
        tc_ratio = 0.705 - 0.55 / self.degree if len(self.shape) == 2 else 0.75
        distance = abs(1 - tc_ratio * self._max_coupling_sum / temperature)
        rounding = math.sqrt(abs(field) / temperature) if self.ferromagnetic else 0.0
        return 1 + 0.1 / math.hypot(1 / max(self.shape), distance / 2, rounding / 3) ** 2

    def get_snapshot(self, spins: Spins) -> NDArray[np.int8]:
        width = math.prod(self.shape[1:][-1:]) * self.basis_size
        plane = spins.reshape(self.shape[0], -1)[:, :width]
        return plane.T[:SNAPSHOT_SIDE, :SNAPSHOT_SIDE]


def list_unit_offsets(dimension_count: int) -> list[tuple[int, ...]]:
    return [
        tuple(int(axis == direction) for axis in range(dimension_count))
        for direction in range(dimension_count)
    ]


def build_hypercubic(
    name: str, dimension_count: int, length: int, coupling: float = 1.0, periodic: bool = True
) -> Lattice:
    bonds = tuple(map(Bond, list_unit_offsets(dimension_count)))
    return Lattice(name, (length,) * dimension_count, bonds, coupling, periodic)
