"""Metropolis on a lattice whose couplings all have one strength, 512 spins at a time."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.models.lattice import Lattice
from pipeline.samplers.base import (
    METROPOLIS,
    ChainSelection,
    KernelSampler,
    Measurements,
    Options,
    ScanRule,
)
from pipeline.samplers.multispin.lattice_kernel import (
    BOND_SUM,
    MAX_DEGREE,
    REVERSAL_INTERVAL,
    SPIN_SUM,
    build_sweep_kernel,
    count_threshold_words,
    write_thresholds,
)
from pipeline.samplers.multispin.layout import Layout
from pipeline.samplers.multispin.layout_selection import select_layout
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.bernoulli import PROPOSAL_PROBABILITY
from pipeline.simd.generator import fill_random
from pipeline.simd.vector import WORD_BYTES

_MAX_CHUNK_SPINS = 2**22  # bounds the memory that unpacked spins take


class MultispinLatticeSampler(KernelSampler[Lattice]):
    def __init__(
        self,
        model: Lattice,
        field: float,
        seed: np.random.SeedSequence,
        options: Options = METROPOLIS,
    ) -> None:
        super().__init__(model, field, seed, options)
        self.reversal_interval = REVERSAL_INTERVAL if options["reversal"] else 0
        self._layout = layout = select_layout(model)
        self._words = layout.allocate_words()
        self._packed = (
            self._words[: layout.slot_count]
            .view(np.uint8)
            .reshape(-1, self.chain_count, layout.width // 8)
        )
        self._totals = allocate_aligned((4, WORD_BYTES), np.int32)
        self._scratch = np.empty((9, 8), np.uint64), np.empty((2, 2 * WORD_BYTES), np.int32)
        self._degrees = _list_degrees(layout)
        self._conditions: tuple[float, bytes] | None = None
        self._packed[:], self._totals[:] = _build_ordered_start(layout)

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        if not isinstance(model, Lattice) or any(abs(bond.weight) != 1 for bond in model.bonds):
            return "it requires a lattice whose couplings have equal magnitude"
        if model.degree > MAX_DEGREE:
            return f"it supports at most {MAX_DEGREE} bonds per site, got {model.degree}"
        if options.get("order") == "random":
            return "it does not support sampler.order=random"
        return None

    @classmethod
    def get_chain_count(cls, model: Lattice) -> int:
        return select_layout(model).chain_count

    @classmethod
    def estimate_sweep_seconds(cls, model: Lattice) -> float:
        return cls.get_chain_count(model) * (model.site_count * (2 + model.degree) / 320 + 5) * 1e-9

    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        model, field = self._layout.lattice, float(self.field)
        degree, strength, in_field = model.degree, abs(float(model.coupling)), field != 0
        temperatures = np.array(temperature, np.float64, ndmin=1)
        if self._conditions != (conditions := (field, temperatures.tobytes())):
            shape = degree + 1, count_threshold_words(degree, in_field), WORD_BYTES
            self._conditions, self._tables = conditions, allocate_aligned(shape, np.uint8)
            write_thresholds(self._tables, in_field, strength, field, temperatures, self._degrees)
        interval, flips = self.reversal_interval, np.zeros(WORD_BYTES, np.int64)
        first_sweep = self._count_sweeps(len(out))
        build_sweep_kernel(degree, int(in_field))(
            self._layout.programs[in_field],
            self._words,
            self._totals,
            self._generator,
            self._tables,
            *self._scratch,
            strength,
            field,
            temperatures,
            -first_sweep % interval if interval else -1,
            out,
            flips,
        )
        return (
            flips.reshape(self.chain_count, -1).sum(1) if np.ndim(temperature) else int(flips.sum())
        )

    def get_scan_rule(self) -> ScanRule:
        order = self._layout.compute_site_order()
        return ScanRule(order, lambda cost: PROPOSAL_PROBABILITY * np.exp(-np.maximum(cost, 0)))

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        return self._layout.unpack_spins(self._packed[:, chains])

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        indices = np.arange(self.chain_count)[chains]
        packed = self._layout.pack_spins(states[: len(indices)] > 0)
        sources = np.arange(len(indices)) % packed.shape[1]
        self._packed[:, indices] = packed[:, sources]
        totals = self._totals.reshape(4, self.chain_count, -1)
        totals[:, indices] = _compute_totals(self._layout, packed)[:, sources]

    def randomize_chains(self, chains: slice) -> None:
        random_words = np.empty((self._layout.slot_count, 8), np.uint64)
        fill_random(self._generator, random_words)
        self._packed[:, chains] = random_words.view(np.uint8).reshape(self._packed.shape)[:, chains]
        totals = self._totals.reshape(4, self.chain_count, -1)
        totals[:, chains] = _compute_totals(self._layout, self._packed[:, chains])

    def _get_state_arrays(self) -> Arrays:
        return {
            "spins": self._packed,
            "totals": self._totals[: SPIN_SUM + 1],
            "generator": self._generator,
            "sweeps": self._sweep_count,
        }


def _compute_totals(layout: Layout, packed: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Return the running totals[row, state, byte] of `packed`, accumulated in byte 0."""
    model = layout.lattice
    totals = np.zeros((4, *packed.shape[1:]), np.int32)
    chunk_size = max(1, _MAX_CHUNK_SPINS // model.site_count)
    for first in range(0, packed.shape[1], chunk_size):
        chunk = slice(first, first + chunk_size)
        spins = np.ascontiguousarray(layout.unpack_spins(packed[:, chunk]))
        totals[BOND_SUM, chunk, 0] = model.sum_bonds(spins) * (-1 if model.coupling < 0 else 1)
        totals[SPIN_SUM, chunk, 0] = spins.sum(-1)
    return totals


@lru_cache(maxsize=4)
def _list_degrees(layout: Layout) -> NDArray[np.int64]:
    return np.unique(layout.programs[0].runs[:, 2])


@lru_cache(maxsize=4)
def _build_ordered_start(layout: Layout) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    states = layout.pack_spins(layout.lattice.build_ordered_states(layout.chain_count) > 0)
    sources = np.arange(layout.chain_count) % states.shape[1]
    totals = _compute_totals(layout, states)
    return states[:, sources], totals[:, sources].reshape(4, -1)
