"""Metropolis and heat bath on a Potts lattice, with a chain in each of 64 vector lanes."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.models.colouring import colour_graph
from pipeline.models.potts import Potts
from pipeline.samplers.base import (
    METROPOLIS,
    ChainSelection,
    KernelSampler,
    Measurements,
    Options,
)
from pipeline.samplers.discrete.kernel import (
    BETA,
    COUPLING,
    EQUAL_BONDS,
    FIELD,
    FLOATS_PER_WORD,
    LANE_COUNT,
    MOVES,
    ChainState,
    Graph,
    build_potts_kernel,
)
from pipeline.samplers.multispin.lattice_kernel import REVERSAL_INTERVAL
from pipeline.simd.acceptance import compute_scaled_betas
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import fill_random


def draw_random_state(model: Potts, generator: NDArray[np.uint64]) -> NDArray[np.uint8]:
    random_words = np.empty(-(-model.site_count // 16) * 8, np.uint64)
    fill_random(generator, random_words)
    return (random_words.view(np.uint32)[: model.site_count] % model.states).astype(np.uint8)


def select_disordered_starts(model: Potts, temperatures: Floats) -> NDArray[np.intp]:
    """Return every second chain at temperatures where the disordered phase may have weight.

    Above a first-order transition an ordered chain can stay metastable for any run length.
    Starting in both phases exposes that.
    """
    may_be_disordered = temperatures > model.min_coexistence_temperature
    return np.flatnonzero(may_be_disordered & (np.arange(len(temperatures)) % 2 == 1))


def _build_adjacency(
    site_count: int, first: NDArray[Any], second: NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    sources, targets = np.concatenate([first, second]), np.concatenate([second, first])
    starts = np.cumsum(np.bincount(sources + 1, minlength=site_count + 1))
    return starts, targets[np.argsort(sources, kind="stable")]


@lru_cache(maxsize=4)
def _build_layout(model: Potts) -> tuple[Graph, NDArray[np.intp]]:
    """Return the graph and each site's word index. Colour order makes visits independent."""
    first, second, _ = model.lattice.edges()
    colours = colour_graph(*_build_adjacency(model.site_count, first, second))
    word_indices = np.argsort(np.argsort(colours, kind="stable"))
    starts, neighbours = _build_adjacency(
        model.site_count, word_indices[first], word_indices[second]
    )
    coupling = float(model.lattice.coupling)
    return Graph(
        starts.astype(np.uint32), neighbours.astype(np.uint32), model.states, coupling
    ), word_indices


class SimdPottsSampler(KernelSampler[Potts]):
    def __init__(
        self,
        model: Potts,
        field: float,
        seed: np.random.SeedSequence,
        options: Options = METROPOLIS,
    ) -> None:
        super().__init__(model, field, seed, options)
        self.reversal_interval = REVERSAL_INTERVAL if options["reversal"] else 0
        self._graph, self._word_indices = _build_layout(model)
        self._kernel = build_potts_kernel(options["name"] == "metropolis")
        self._random_order = options.get("order") == "random"
        self._state = ChainState(
            spins=allocate_aligned((model.site_count, LANE_COUNT), np.uint8),
            generator=self._generator,
            totals=allocate_aligned((2, LANE_COUNT), np.int64),
            factors=allocate_aligned((3, LANE_COUNT), np.float32),
            counts=allocate_aligned((model.states, LANE_COUNT), np.int64),
            energies=allocate_aligned((model.states, FLOATS_PER_WORD), np.float32),
            site_draws=allocate_aligned((FLOATS_PER_WORD // 2,), np.uint64),
            random_words=allocate_aligned((LANE_COUNT,), np.uint64),
            column=allocate_aligned((LANE_COUNT,), np.uint8),
        )
        self._state.spins[:] = np.arange(LANE_COUNT) % model.states
        self._state.totals[EQUAL_BONDS] = len(self._graph.neighbours) // 2

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        return None if isinstance(model, Potts) else "it requires a Potts model"

    @classmethod
    def get_chain_count(cls, model: Potts) -> int:
        return LANE_COUNT

    @classmethod
    def estimate_sweep_seconds(cls, model: Potts) -> float:
        return (model.site_count + 10) * (12 + model.lattice.degree + model.states / 3) * 1e-9

    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        state, field, coupling = self._state, float(self.field), self._graph.coupling
        temperatures = np.full(LANE_COUNT, self._validate_temperatures(temperature, out))
        first_sweep = self._count_sweeps(len(out))
        if len(out) and not first_sweep:
            self._randomize_lanes(select_disordered_starts(self._model, temperatures))
        unit = max(coupling, abs(field)) or 1.0
        state.factors[COUPLING], state.factors[FIELD] = coupling / unit, field / unit
        state.factors[BETA] = compute_scaled_betas(temperatures / unit)
        state.totals[MOVES] = 0
        order, interval = self._random_order, self.reversal_interval
        self._kernel(self._graph, state, order, interval, field, temperatures, first_sweep, out)
        moves = state.totals[MOVES].astype(np.float64)
        return moves if np.size(temperature) > 1 else float(moves.sum())

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        return np.ascontiguousarray(self._state.spins[self._word_indices, chains].T).view(np.int8)

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        for position, lane in enumerate(np.arange(LANE_COUNT)[chains]):
            spins = np.empty(self._model.site_count, np.uint8)
            spins[self._word_indices] = states[position % len(states)].view(np.uint8)
            self._set_lane(lane, spins)

    def randomize_chains(self, chains: slice) -> None:
        self._randomize_lanes(np.arange(LANE_COUNT)[chains])

    def _randomize_lanes(self, lanes: NDArray[np.intp]) -> None:
        for lane in lanes:
            self._set_lane(lane, draw_random_state(self._model, self._generator))

    def _set_lane(self, lane: int, spins: NDArray[np.uint8]) -> None:
        is_equal = spins.repeat(np.diff(self._graph.starts)) == spins[self._graph.neighbours]
        self._state.spins[:, lane] = spins
        self._state.totals[EQUAL_BONDS, lane] = is_equal.sum() // 2

    def _get_state_arrays(self) -> Arrays:
        return {
            "spins": self._state.spins,
            "alike": self._state.totals[EQUAL_BONDS],
            "generator": self._generator,
            "sweeps": self._sweep_count,
        }
