"""The memory layout of a lattice in the multispin kernel, and the order of visits.

A word, or slot, holds 8 to 64 sites of every chain, one in each lane. Neighbours that sit in
other lanes are rotated and copied to ghost slots before they are needed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.models.base import Spins
from pipeline.models.lattice import Lattice
from pipeline.samplers.multispin.lattice_kernel import MAX_RUN_LENGTH, SweepProgram
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.vector import WORD_BITS

Indices = NDArray[np.int64]
MISSING = -1


class GhostTerm(NamedTuple):
    """Lanes of a ghost that come from one slot, or of a row of ghosts from one row."""

    source: Indices | int
    rotation: int
    lanes: int


def build_ghost_copies(
    ghost: Indices | int, terms: Sequence[GhostTerm]
) -> list[tuple[Indices | int, ...]]:
    """Return the kernel's instructions for filling a ghost. Each merges two words."""
    copies: list[tuple[Indices | int, ...]] = []
    rest = terms[0].source, terms[0].rotation
    for term in terms[1:] or terms:
        copies.append((ghost, term.lanes, term.source, term.rotation, *rest))
        rest = ghost, 0
    return copies


class Layout(ABC):
    lattice: Lattice
    width: int  #: lanes of one chain
    slot_count: int
    word_count: int  #: slots, ghosts, and one word that stays zero

    @property
    def chain_count(self) -> int:
        return WORD_BITS // self.width

    def allocate_words(self) -> NDArray[np.uint64]:
        """Allocate the kernel's words, without initializing the spins."""
        return allocate_aligned((self.word_count, 8), np.uint64)

    @abstractmethod
    def pack_spins(self, bits: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """bits[state, site] as [slot, state, byte of a chain]."""

    @abstractmethod
    def unpack_spins(self, packed: NDArray[np.uint8]) -> Spins:
        """[slot, state, byte of a chain] as spins[state, site]."""

    @abstractmethod
    def compute_site_order(self) -> Indices:
        """The sites in an order of single visits that has the same effect as one sweep."""

    @abstractmethod
    def _build_visits(self) -> tuple[Indices, Indices]:
        """Return rows of (slot, neighbours...) and of (colour, degree, lanes, signs...).

        Sites of one colour are not neighbours, so ghosts stay valid while they are visited.
        """

    @abstractmethod
    def _list_ghost_copies(self, neighbours: Indices) -> Indices:
        """Return the kernel's instructions for filling the ghosts among `neighbours`."""

    def _broadcast_lanes(self, lanes: int) -> int:
        """A chain's lanes repeated over 64 bits, as a signed integer."""
        repeated = sum(lanes << shift for shift in range(0, 64, self.width))
        return repeated - (repeated >> 63 << 64)

    @cached_property
    def programs(self) -> tuple[SweepProgram, SweepProgram]:
        """The sweep without a field and with one. They differ in how a missing bond counts 0."""
        visits, signatures = self._build_visits()
        order = np.lexsort((visits[:, 0], *signatures.T[::-1]))
        visits, signatures = visits[order], signatures[order]
        changes = np.flatnonzero((signatures[1:] != signatures[:-1]).any(1)) + 1
        runs, ghosts, copied = [], [], 0
        for start, stop in zip((0, *changes), (*changes, len(visits)), strict=True):
            if start == 0 or signatures[start, 0] != signatures[start - 1, 0]:
                ghosts.append(
                    self._list_ghost_copies(visits[signatures[:, 0] == signatures[start, 0], 1:])
                )
                copied += len(ghosts[-1])
            run_count = -(-(stop - start) // MAX_RUN_LENGTH)
            ends = start + (stop - start) * np.arange(1, run_count + 1) // run_count
            runs.append(np.column_stack(np.broadcast_arrays(copied, ends, *signatures[start, 1:])))

        def build_program(placeholder: Indices | int) -> SweepProgram:
            slots = np.where(visits == MISSING, placeholder, visits).astype(np.int32)
            return SweepProgram(
                all_runs, slots, all_ghosts, patterns, self.slot_count, self.lattice.site_count
            )

        all_runs, all_ghosts = np.concatenate(runs), np.concatenate(ghosts)
        patterns = self._pack_order_patterns()
        return build_program(visits[:, :1]), build_program(self.word_count - 1)

    def _pack_order_patterns(self) -> NDArray[np.uint64]:
        patterns = self.lattice.order_patterns()
        if (patterns == 1).all():  # the kernel has the magnetization already
            return np.empty((0, self.slot_count, 2), np.uint64)
        masks = np.stack([self.pack_spins(patterns > 0), self.pack_spins(patterns != 0)], axis=2)
        words = np.tile(masks, 64 // self.width).view(np.uint64)[..., 0]
        return np.ascontiguousarray(words.transpose(1, 0, 2))
