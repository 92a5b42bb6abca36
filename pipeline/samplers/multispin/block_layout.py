"""The layout for lattices too small for strips to fill a word: sites are spread over 8 lanes.

Sites share a slot if they have the same colour and the same numbers of bonds of each sign. Lanes
that hold blocks of the same shape then find their neighbours in few other slots. A site at an open
edge is padded to full degree: two bonds, to spins clamped at -1 and at +1, cancel.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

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

_LANE_COUNT = 8
#: Of each site: its neighbours by a positive bond, and by a negative one.
_Neighbours = list[tuple[list[int], list[int]]]
#: (slot, rotation): the lanes that find a neighbour there.
_Sources = dict[tuple[int, int], int]
#: The clamped spins, as neighbours. Their words follow the slots.
_CLAMPED_DOWN, _CLAMPED_UP = -1, -2


def generate_block_layouts(lattice: Lattice) -> Iterator[BlockLayout]:
    neighbours: _Neighbours = [([], []) for _ in range(lattice.site_count)]
    for first, second, coupling in zip(*(array.tolist() for array in lattice.edges()), strict=True):
        neighbours[first][coupling < 0].append(second)
        neighbours[second][coupling < 0].append(first)
    starts = np.cumsum([0, *(len(plus + minus) for plus, minus in neighbours)])
    others = np.array([other for plus, minus in neighbours for other in plus + minus])
    colours = colour_graph(starts, others)
    yield from _generate_partitions(lattice, neighbours, colours)
    if (padded := _pad_neighbours(neighbours, lattice.degree)) != neighbours:
        yield from _generate_partitions(lattice, padded, colours)


def _pad_neighbours(neighbours: _Neighbours, degree: int) -> _Neighbours:
    padded = [(plus.copy(), minus.copy()) for plus, minus in neighbours]
    for negative in (0, 1):
        max_count = max(len(site[negative]) for site in neighbours)
        for site in padded:
            padding_count = min(max_count - len(site[negative]), degree - sum(map(len, site)))
            site[negative].extend([_CLAMPED_DOWN, _CLAMPED_UP] * (padding_count // 2))
    return padded


def _generate_partitions(
    lattice: Lattice, neighbours: _Neighbours, colours: Indices
) -> Iterator[BlockLayout]:
    """Yield one layout that fills the slots evenly, and one per partition into 8 blocks."""
    signatures = np.column_stack([colours, [list(map(len, site)) for site in neighbours]])
    site_class = np.unique(signatures, axis=0, return_inverse=True)[1].ravel()
    slot_counts = -(-np.bincount(site_class)[site_class] // _LANE_COUNT)
    yield BlockLayout(
        lattice, neighbours, signatures, _rank_within_groups(site_class) // slot_counts
    )
    cells = np.indices(lattice.shape).reshape(len(lattice.shape), -1).repeat(lattice.basis_size, 1)
    cells, lengths = cells[:3], np.array(lattice.shape[:3])
    for cuts in itertools.product((1, 2, 4, 8), repeat=len(cells)):
        if math.prod(cuts) == _LANE_COUNT:
            block = cells * np.array(cuts)[:, None] // lengths[:, None]
            yield BlockLayout(
                lattice, neighbours, signatures, np.ravel_multi_index(tuple(block), cuts)
            )


def _rank_within_groups(groups: Indices) -> Indices:
    """Count, for each element, the earlier elements of its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _assign_columns(sources: list[tuple[tuple[int, int], int]], count: int) -> list[_Sources]:
    """Assign `sources` to `count` neighbour words, largest first, splitting as few as possible."""
    columns: list[_Sources] = [{} for _ in range(count)]
    occupied = [0] * count
    for source, lanes in sorted(sources, key=lambda item: -item[1].bit_count()):
        while lanes:
            best = min(range(count), key=lambda column: (lanes & occupied[column]).bit_count())
            columns[best][source] = columns[best].get(source, 0) | lanes & ~occupied[best]
            lanes, occupied[best] = lanes & occupied[best], lanes | occupied[best]
    return columns


class BlockLayout(Layout):
    width = _LANE_COUNT

    def __init__(
        self, lattice: Lattice, neighbours: _Neighbours, signatures: Indices, lane: Indices
    ) -> None:
        """signatures[site] is its colour and its numbers of bonds of each sign."""
        self.lattice, self._lane, self._colour = lattice, lane, signatures[:, 0]
        site_class = np.ravel_multi_index(tuple(signatures.T), signatures.max(0) + 1)
        rank = _rank_within_groups(site_class * _LANE_COUNT + lane)
        slot_key = site_class * lattice.site_count + rank
        self._slot = np.unique(slot_key, return_inverse=True)[1]
        self.slot_count = int(self._slot.max()) + 1
        self._ghosts: dict[tuple[GhostTerm, ...], int] = {}
        members = np.split(np.argsort(self._slot), np.bincount(self._slot).cumsum()[:-1])
        self._visit_rows = [self._build_visit(sites, neighbours) for sites in members]
        self.word_count = self.slot_count + 2 + len(self._ghosts) + 1

    def allocate_words(self) -> NDArray[np.uint64]:
        words = super().allocate_words()
        words[self.slot_count + ~_CLAMPED_UP] = ~np.uint64(0)
        return words

    def _locate_neighbour(self, other: int, lane: int) -> tuple[int, int]:
        """The word that holds a neighbour, and the rotation that brings it to this lane."""
        if other < 0:
            return self.slot_count + ~other, 0
        return int(self._slot[other]), (lane - int(self._lane[other])) % 64

    def _build_visit(self, sites: Indices, neighbours: _Neighbours) -> tuple[list[int], list[int]]:
        words: list[int] = []
        signs = []
        for negative in (0, 1):
            sources: defaultdict[tuple[int, int, int], int] = defaultdict(int)
            for site in sites:
                lane, others = int(self._lane[site]), neighbours[site][negative]
                for index, other in enumerate(others):
                    source = self._locate_neighbour(other, lane)
                    sources[*source, others[:index].count(other)] |= 1 << lane
            columns = _assign_columns(
                [(source[:2], lanes) for source, lanes in sources.items()], len(others)
            )
            words += map(self._allocate_word, columns)
            signs += [-negative] * len(columns)
        lanes = self._broadcast_lanes(int((1 << self._lane[sites]).sum()))
        missing_count = self.lattice.degree - len(words)
        return (
            [self._slot[sites[0]], *words, *[MISSING] * missing_count],
            [self._colour[sites[0]], len(words), lanes, *signs, *[0] * missing_count],
        )

    def _allocate_word(self, sources: _Sources) -> int:
        terms = tuple(
            GhostTerm(*source, self._broadcast_lanes(lanes)) for source, lanes in sources.items()
        )
        if len(terms) == 1 and terms[0].rotation == 0:
            return int(terms[0].source)
        return self._ghosts.setdefault(terms, self.slot_count + 2 + len(self._ghosts))

    def _build_visits(self) -> tuple[Indices, Indices]:
        visits, signatures = zip(*self._visit_rows, strict=True)
        return np.array(visits), np.array(signatures)

    def _list_ghost_copies(self, neighbours: Indices) -> Indices:
        """Interleave the ghosts, so that consecutive copies are independent."""
        needed = set(neighbours.ravel().tolist())
        copies = [
            build_ghost_copies(ghost, terms)
            for terms, ghost in self._ghosts.items()
            if ghost in needed
        ]
        rows = itertools.chain(*itertools.zip_longest(*copies))
        return np.array(list(filter(None, rows)), np.int64).reshape(-1, 6)

    def pack_spins(self, bits: NDArray[np.bool_]) -> NDArray[np.uint8]:
        lanes = np.zeros((self.slot_count, len(bits), _LANE_COUNT), np.bool_)
        lanes[self._slot, :, self._lane] = bits.T
        return np.packbits(lanes, axis=2, bitorder="little")

    def unpack_spins(self, packed: NDArray[np.uint8]) -> Spins:
        bits = packed[self._slot, :, 0] >> self._lane.astype(np.uint8)[:, None] & 1
        return (2 * bits.view(np.int8) - 1).T

    def compute_site_order(self) -> Indices:
        return np.argsort(self._colour, kind="stable")
