"""Metropolis and heat bath on any couplings, with a chain in each of 64 vector lanes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import IsingModel, Model, Spins
from pipeline.samplers.base import (
    METROPOLIS,
    ChainSelection,
    KernelSampler,
    Measurements,
    Options,
    ScanRule,
)
from pipeline.samplers.multispin.lattice_kernel import REVERSAL_INTERVAL
from pipeline.samplers.single_flip.fixed_point import build_layout
from pipeline.samplers.single_flip.kernel import (
    FLIPS,
    LANE_COUNT,
    MAX_RUN_LENGTH,
    SPINS_ONLY,
    AcceptanceRule,
    ChainState,
    build_lane_kernel,
)
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.bernoulli import PROPOSAL_PROBABILITY
from pipeline.simd.generator import fill_random
from pipeline.simd.packing import write_chains

#: Building the layout takes about 400 bytes per site on a lattice.
MAX_SITES = 2**24


def _build_rule(options: Options) -> AcceptanceRule:
    """Fixed-order Metropolis rejects one flip in 16; otherwise ΔE = 0 flips make it cycle.

    In random order only the first visit of a sweep does: if every flip were accepted, a sweep
    would conserve the parity of the number of up spins.
    """
    random_order = options.get("order") == "random"
    interval = REVERSAL_INTERVAL if options["reversal"] else 0
    if options["name"] == "heat_bath":
        return AcceptanceRule(1.0, 1.0, 1.0, random_order, interval)
    return AcceptanceRule(
        0.0,
        1.0 if random_order else PROPOSAL_PROBABILITY,
        PROPOSAL_PROBABILITY,
        random_order,
        interval,
    )


class SimdSingleFlipSampler(KernelSampler[IsingModel]):
    """Frustrated couplings have no ordered states, and start from random ones."""

    def __init__(
        self,
        model: IsingModel,
        field: float,
        seed: np.random.SeedSequence,
        options: Options = METROPOLIS,
    ) -> None:
        super().__init__(model, field, seed, options)
        self._rule = _build_rule(options)
        self.reversal_interval = self._rule.reversal_interval
        self._network, self._word_indices, clamped_words = build_layout(model)
        lane_dtype = self._network.field_increments.dtype
        self._kernel = build_lane_kernel(8 * lane_dtype.itemsize)
        self._state = ChainState(
            spins=np.concatenate(
                [np.zeros(model.site_count - len(clamped_words), np.uint64), clamped_words]
            ),
            generator=self._generator,
            cache_status=np.zeros(2, np.int64),
            totals=allocate_aligned((5, LANE_COUNT), np.int64),
            local_fields=allocate_aligned(
                (LANE_COUNT, self._network.dense_increments.shape[1]), lane_dtype
            ),
            column=allocate_aligned((LANE_COUNT,), lane_dtype),
            factors=allocate_aligned((6, LANE_COUNT), np.float32),
            site_draws=allocate_aligned((MAX_RUN_LENGTH,), np.uint32),
            sums=allocate_aligned((LANE_COUNT,), np.float64),
            random_words=allocate_aligned((LANE_COUNT,), np.int64),
        )
        self._free_words = self._state.spins[: model.site_count - len(clamped_words)]
        if len(ordered_states := model.build_ordered_states(LANE_COUNT)):
            self.set_spins(ordered_states)
        else:
            self.randomize_chains(slice(None))

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        if not isinstance(model, IsingModel):
            return "it requires an Ising model"
        if model.site_count > MAX_SITES:
            return f"it supports at most {MAX_SITES:,} sites, got {model.site_count:,}"
        return None

    @classmethod
    def get_chain_count(cls, model: IsingModel) -> int:
        return LANE_COUNT

    @classmethod
    def estimate_sweep_seconds(cls, model: IsingModel) -> float:
        return float(15 * model.site_count + model.neighbour_count + 100) * 1e-9

    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        temperatures = self._validate_temperatures(temperature, out)
        field, first_sweep = float(self.field), self._count_sweeps(len(out))
        self._kernel(self._network, self._state, self._rule, field, temperatures, first_sweep, out)
        flips = self._state.totals[FLIPS]
        return flips.astype(np.float64) if len(temperatures) > 1 else float(flips.sum())

    def get_scan_rule(self) -> ScanRule:
        rule, order = self._rule, np.argsort(self._word_indices)[: len(self._free_words)]

        def compute_flip_probability(scaled_delta_energy: Floats) -> Floats:
            return rule.max_probability / np.maximum(
                1, rule.denominator_offset + np.exp(np.minimum(scaled_delta_energy, 700))
            )

        return ScanRule(None if rule.random_order else order, compute_flip_probability)

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        lanes, words = range(LANE_COUNT)[chains], self._state.spins[self._word_indices]
        octets = words.view(np.uint8).reshape(-1, 8).T
        spins = np.empty((len(lanes), len(words)), np.int8)
        for row, lane in zip(spins, lanes, strict=True):
            row[:] = octets[lane // 8] >> lane % 8 & 1
        spins += spins - 1
        return spins

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        lanes = np.arange(LANE_COUNT)[chains]
        write_chains(
            self._free_words[None], self._word_indices, np.ascontiguousarray(states), lanes
        )
        self._state.cache_status[0] = SPINS_ONLY

    def randomize_chains(self, chains: slice) -> None:
        random_words = np.empty(-(-len(self._free_words) // 8) * 8, np.uint64)
        fill_random(self._generator, random_words)
        mask = np.uint64(sum(1 << lane for lane in range(LANE_COUNT)[chains]))
        self._free_words ^= (self._free_words ^ random_words[: len(self._free_words)]) & mask
        self._state.cache_status[0] = SPINS_ONLY

    def _get_state_arrays(self) -> Arrays:
        return {
            "words": self._free_words,
            "generator": self._generator,
            "sweeps": self._sweep_count,
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._state.cache_status[0] = SPINS_ONLY
