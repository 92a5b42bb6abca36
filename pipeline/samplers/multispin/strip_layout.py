"""The layout for large lattices: the longest axis is cut into strips, one for each lane.

A slot holds the same position in every strip. Strips may differ in height by a row, so any length
works, and only the rows beside a cut need ghosts.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.models.base import Spins
from pipeline.models.colouring import colour_graph
from pipeline.models.lattice import Lattice
from pipeline.samplers.multispin.layout import (
    MISSING,
    GhostTerm,
    Indices,
    Layout,
    build_ghost_copies,
)


def _move_axis_first(lattice: Lattice, axis: int) -> Lattice:
    def move_axis(values: tuple[int, ...]) -> tuple[int, ...]:
        return values[axis], *values[:axis], *values[axis + 1 :]

    bonds = tuple(bond._replace(offset=move_axis(bond.offset)) for bond in lattice.bonds)
    return replace(lattice, shape=move_axis(lattice.shape), bonds=bonds)


def _compute_bond_range(lattice: Lattice) -> int:
    return max(abs(bond.offset[0]) for bond in lattice.bonds)


def _count_strips(lattice: Lattice, width: int) -> int:
    """Strips are taller than the bond range, so that lanes of one word are never neighbours."""
    return max(1, min(width, lattice.shape[0] // (_compute_bond_range(lattice) + 1)))


def select_lane_count(lattice: Lattice) -> int:
    """Select the largest width that wastes few lanes: fewer chains need less total burn-in."""

    def estimate_cost(width: int) -> int:
        rows = -(-lattice.shape[0] // _count_strips(lattice, width))
        return width * (rows + (0 if lattice.periodic else 2 * _compute_bond_range(lattice)))

    widths = (8, 16, 32, 64)
    max_cost = 1.1 * min(map(estimate_cost, widths))
    return max(width for width in widths if estimate_cost(width) <= max_cost)


class StripLayout(Layout):
    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self._axis = lattice, int(np.argmax(lattice.shape))
        self._transposed = _move_axis_first(lattice, self._axis)
        self.width = select_lane_count(self._transposed)
        self.row_size = lattice.site_count // self._transposed.shape[0]  #: sites in a row
        self.row_count = int(self._coordinates[0].max()) + 1
        self.slot_count = self.row_count * self.row_size
        self.word_count = (self.row_count + len(self._row_visits[1])) * self.row_size + 1

    def _reorder_by_site(self, values: NDArray) -> NDArray:
        """values[position along the cut axis, site of a row, ...] as [site, ...]."""
        cells = values.reshape(*self._transposed.shape, -1)
        return np.moveaxis(cells, 0, self._axis).reshape(-1, *values.shape[2:])

    @cached_property
    def _coordinates(self) -> tuple[Indices, Indices]:
        """Row and lane of each position along the first axis."""
        length, strips = self._transposed.shape[0], _count_strips(self._transposed, self.width)
        heights = length // strips + (np.arange(strips) < length % strips)
        lane = np.repeat(np.arange(strips), heights)
        return np.arange(length) - (heights.cumsum() - heights)[lane], lane

    def pack_spins(self, bits: NDArray[np.bool_]) -> NDArray[np.uint8]:
        row, lane = self._coordinates
        packed = np.zeros((self.row_count, self.row_size, len(bits), self.width // 8), np.uint8)
        cells = bits.view(np.uint8).reshape(len(bits), *self.lattice.shape, -1)
        layers = np.moveaxis(cells, 1 + self._axis, 1).reshape(len(bits), -1, self.row_size)
        layers = layers.transpose(1, 2, 0)
        for strip, first in enumerate(np.flatnonzero(row == 0)):
            height = np.count_nonzero(lane == strip)
            packed[:height, ..., strip // 8] |= layers[first : first + height] << strip % 8
        return packed.reshape(self.slot_count, len(bits), -1)

    def unpack_spins(self, packed: NDArray[np.uint8]) -> Spins:
        row, lane = self._coordinates
        rows = packed.reshape(self.row_count, self.row_size, *packed.shape[1:])
        layers = rows[row, :, :, lane // 8]
        bits = (layers >> (lane % 8).astype(np.uint8)[:, None, None] & 1).view(np.int8)
        return self._reorder_by_site(2 * bits - 1).T

    @cached_property
    def _row_visits(self) -> tuple[Indices, list[tuple[GhostTerm, ...]]]:
        """Rows of (row, lanes, the row at each step within the bond range), and the ghost rows."""
        row_indices, lane_indices = self._coordinates
        length, bond_range = len(row_indices), _compute_bond_range(self._transposed)
        steps = np.arange(-bond_range, bond_range + 1)
        inner = np.arange(bond_range, length // (lane_indices[-1] + 1) - bond_range)
        all_lanes = np.full_like(inner, self._broadcast_lanes((2 << int(lane_indices[-1])) - 1))
        row_visits = [np.column_stack([inner, all_lanes, inner[:, None] + steps])]
        ghost_rows: list[tuple[GhostTerm, ...]] = []

        def locate_row(positions: Indices, step: int) -> int:
            lanes: dict[tuple[int, int], int] = {}
            for position, neighbour in zip(positions, (positions + step) % length, strict=True):
                rotation = int(lane_indices[position] - lane_indices[neighbour]) % 64
                source = int(row_indices[neighbour]), rotation
                lanes[source] = lanes.get(source, 0) | 1 << int(lane_indices[position])
            terms = tuple(
                GhostTerm(*source, self._broadcast_lanes(bits)) for source, bits in lanes.items()
            )
            if len(terms) == 1 and terms[0].rotation == 0:
                return int(terms[0].source)
            ghost_rows.append(terms)
            return self.row_count + len(ghost_rows) - 1

        for row in np.setdiff1d(np.arange(self.row_count), inner):
            positions = np.flatnonzero(row_indices == row)
            reached = positions[:, None] + steps
            present = self._transposed.periodic | ((reached >= 0) & (reached < length))
            for pattern in np.unique(present, axis=0):
                matching = positions[(present == pattern).all(1)]
                lanes = self._broadcast_lanes(
                    sum(1 << int(lane) for lane in lane_indices[matching])
                )
                neighbours = [
                    locate_row(matching, int(step)) if pattern[step + bond_range] else MISSING
                    for step in steps
                ]
                row_visits.append(np.array([[row, lanes, *neighbours]]))
        return np.concatenate(row_visits), ghost_rows

    def _build_row_bonds(self) -> tuple[Indices, Indices, Indices]:
        """[site of a row, bond]: the step along the first axis, the site reached, the sign word."""
        lattice = self._transposed
        step, site, sign = np.zeros((3, self.row_size, lattice.degree), np.int64)
        site[:] = MISSING
        row_shape = np.array((1, *lattice.shape[1:]))[:, None]
        cells = np.indices(row_shape.ravel().tolist()).reshape(len(row_shape), -1)
        filled = [0] * lattice.basis_size
        for bond in (*lattice.bonds, *(bond.reverse_direction() for bond in lattice.bonds)):
            reached = cells + np.array((0, *bond.offset[1:]))[:, None]
            present = lattice.periodic | ((reached >= 0) & (reached < row_shape)).all(0)
            cell = np.ravel_multi_index(tuple(reached % row_shape), row_shape.ravel())
            column = np.s_[bond.source :: lattice.basis_size, filled[bond.source]]
            site[column] = np.where(present, cell * lattice.basis_size + bond.target, MISSING)
            step[column], sign[column] = bond.offset[0], -(lattice.coupling * bond.weight < 0)
            filled[bond.source] += 1
        return step, site, sign

    def _build_visits(self) -> tuple[Indices, Indices]:
        row_visits, _ = self._row_visits
        step, site, sign = self._build_row_bonds()
        neighbour_rows = row_visits[:, 2:][:, step + _compute_bond_range(self._transposed)]
        present = ((neighbour_rows != MISSING) & (site != MISSING)).reshape(-1, site.shape[1])
        neighbours = np.where(
            present, (neighbour_rows * self.row_size + site).reshape(present.shape), MISSING
        )
        slot = (row_visits[:, :1] * self.row_size + np.arange(self.row_size)).ravel()
        lanes = np.repeat(row_visits[:, 1], self.row_size)
        signs = np.tile(sign, (len(row_visits), 1)) * present
        colours = self._colour_slots(slot, neighbours)[slot]
        signatures = np.column_stack([colours, present.sum(1), lanes, signs])
        return np.column_stack([slot, neighbours]), signatures

    def _colour_slots(self, slot: Indices, neighbours: Indices) -> Indices:
        sources, targets = np.repeat(slot, neighbours.shape[1]), neighbours.ravel()
        row, site = np.divmod(targets, self.row_size)
        is_slot = (row >= 0) & (row < self.row_count)
        edges = [(sources[is_slot], targets[is_slot])]
        for ghost_row, terms in enumerate(self._row_visits[1], self.row_count):
            uses_ghost = row == ghost_row
            edges += [
                (sources[uses_ghost], term.source * self.row_size + site[uses_ghost])
                for term in terms
            ]
        sources, targets = map(np.concatenate, zip(*edges, strict=True))
        starts = np.append(0, np.bincount(sources, minlength=self.slot_count).cumsum())
        return np.asarray(colour_graph(starts, targets[np.argsort(sources, kind="stable")]))

    def _list_ghost_copies(self, neighbours: Indices) -> Indices:
        needed = np.unique(neighbours[neighbours >= self.slot_count])
        copies = [np.empty((0, 6), np.int64)]
        for ghost_row, terms in enumerate(self._row_visits[1], self.row_count):
            ghost = needed[needed // self.row_size == ghost_row]
            site = ghost % self.row_size
            sources = [term._replace(source=term.source * self.row_size + site) for term in terms]
            for columns in build_ghost_copies(ghost, sources):
                copies.append(np.column_stack(np.broadcast_arrays(*columns)))
        return np.concatenate(copies)

    def compute_site_order(self) -> Indices:
        visits, signatures = self._build_visits()
        colour = np.empty(self.slot_count, np.int64)
        colour[visits[:, 0]] = signatures[:, 0]
        row_colours = colour.reshape(self.row_count, -1)[self._coordinates[0]]
        return np.argsort(self._reorder_by_site(row_colours), kind="stable")
