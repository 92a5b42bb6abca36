"""Metropolis on a sparse graph whose couplings are ±J, alone or with tempering."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import Model, Spins
from pipeline.models.colouring import colour_graph
from pipeline.models.couplings import Couplings
from pipeline.samplers.base import (
    METROPOLIS,
    ChainSelection,
    KernelSampler,
    Measurements,
    Options,
    ScanRule,
)
from pipeline.samplers.multispin.graph_kernel import (
    CHAIN_COUNT,
    SITES_PER_VISIT,
    ChainState,
    Graph,
    build_graph_kernel,
    recompute_totals,
    unpack_spins,
)
from pipeline.samplers.multispin.lattice_kernel import (
    MAX_RUN_LENGTH,
    REVERSAL_INTERVAL,
    count_threshold_words,
    write_thresholds,
)
from pipeline.samplers.tempering.kernel import Ladder, create_ladder
from pipeline.samplers.tempering.sampler import LadderSampler, derive_seeds
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.bernoulli import PROPOSAL_PROBABILITY
from pipeline.simd.generator import fill_random
from pipeline.simd.packing import write_chains

MAX_DEGREE = 12
MAX_SITES = 2**25
_BYTE_BROADCAST = np.uint64(0x0101010101010101)
_NO_LADDER = create_ladder(np.random.SeedSequence(0), 0, 0), np.empty(0), 0


class _Layout(NamedTuple):
    graphs: tuple[Graph, Graph]  #: for field == 0 and for field != 0
    slots: NDArray[np.intp]  #: of each site


@lru_cache(maxsize=2)
def _build_layout(model: Couplings) -> _Layout:
    """The sites of a visit have the same colour and degree."""
    graph, degrees = model.graph, np.diff(model.graph.indptr)
    colours = colour_graph(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    site_classes = colours * (MAX_DEGREE + 1) + degrees
    class_sizes, slots = np.bincount(site_classes), np.empty(model.site_count, np.intp)
    runs, visit_count = [], 0
    for site_class in np.flatnonzero(class_sizes).tolist():
        first, size = visit_count, class_sizes[site_class]
        slots[site_classes == site_class] = SITES_PER_VISIT * first + np.arange(size)
        visit_count += -(-size // SITES_PER_VISIT)
        stops = [*range(first + MAX_RUN_LENGTH, visit_count, MAX_RUN_LENGTH), visit_count]
        runs += [(stop, site_class % (MAX_DEGREE + 1)) for stop in stops]

    degree, empty_slot = degrees.max(), SITES_PER_VISIT * visit_count
    visit, bit = np.divmod(slots.repeat(degrees), SITES_PER_VISIT)
    bond = np.arange(graph.nnz) - graph.indptr[:-1].repeat(degrees)
    neighbours = np.full((visit_count, degree, SITES_PER_VISIT), empty_slot, np.int32)
    neighbours[visit, bond, bit] = slots[graph.indices]
    mask_bits = np.zeros((visit_count, 1 + degree, SITES_PER_VISIT), bool)
    mask_bits[slots // SITES_PER_VISIT, 0, slots % SITES_PER_VISIT] = True
    mask_bits[visit, 1 + bond, bit] = graph.data < 0
    masks = np.packbits(mask_bits, -1, "little")[..., 0] * _BYTE_BROADCAST

    order_patterns = model.order_patterns()
    is_uniform = len(order_patterns) == 1 and (order_patterns == 1).all()
    patterns = np.zeros((0 if is_uniform else len(order_patterns), empty_slot), np.int8)
    patterns[:, slots] = order_patterns[: len(patterns)]
    strength, offset = abs(float(graph.data[0])), float(model.offset)
    in_field = Graph(
        np.array(runs), neighbours, masks, patterns, model.site_count, strength, offset
    )
    # A missing bond must count neither as an up neighbour in a field, nor as broken without one.
    self_slots = np.arange(empty_slot, dtype=np.int32).reshape(visit_count, 1, SITES_PER_VISIT)
    zero_field = in_field._replace(
        neighbours=np.where(neighbours == empty_slot, self_slots, neighbours)
    )
    return _Layout((zero_field, in_field), slots)


class MultispinGraphSampler(KernelSampler[Couplings]):
    def __init__(
        self,
        model: Couplings,
        field: float,
        seed: np.random.SeedSequence,
        options: Options = METROPOLIS,
        batch_count: int = 1,
    ) -> None:
        super().__init__(model, field, seed, options)
        self.chain_count *= batch_count
        self.reversal_interval = REVERSAL_INTERVAL if options["reversal"] else 0
        self._graphs, self._slots = _build_layout(model)
        self._conditions: tuple[float, bytes] | None = None
        visit_count = len(self._graphs[0].masks) + 1
        self._state = ChainState(
            spins=allocate_aligned((batch_count, visit_count * SITES_PER_VISIT), np.uint64),
            totals=allocate_aligned((batch_count, 4, CHAIN_COUNT), np.int32),
            generator=self._generator,
            temperatures=np.zeros((batch_count, CHAIN_COUNT)),
            tables=np.empty((0, 0, 0, 0), np.uint8),
            flips=allocate_aligned((batch_count, CHAIN_COUNT), np.int64),
            scratch=np.empty((9, 8), np.uint64),
        )
        if len(ordered_states := model.build_ordered_states(CHAIN_COUNT)):
            self.set_spins(ordered_states)
        else:
            self.randomize_chains(slice(None))

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        if options.get("order") == "random":
            return "it does not support sampler.order=random"
        if not isinstance(model, Couplings) or model.clamped is not None or model.fields.any():
            return "it does not support clamped sites or per-site fields"
        if model.patterns is not None and not np.isin(model.patterns, (-1, 0, 1)).all():
            return "it requires an order parameter with weights of ±1"
        is_dense = model.matrix.size > 1024 and model.matrix.size > MAX_DEGREE * model.site_count
        if (
            is_dense
            or model.site_count > MAX_SITES
            or np.diff(model.graph.indptr).max() > MAX_DEGREE
        ):
            return f"it supports at most {MAX_SITES:,} sites and {MAX_DEGREE} bonds per site"
        strengths = abs(model.graph.data)
        if not len(strengths) or strengths.min() != strengths.max():
            return "it requires couplings of equal magnitude"
        return None

    @classmethod
    def get_chain_count(cls, model: Couplings) -> int:
        return CHAIN_COUNT

    @classmethod
    def estimate_sweep_seconds(cls, model: Couplings) -> float:
        return float(2 * model.site_count + model.graph.nnz / 4 + 500) * 1e-9

    def advance(self, temperature: float | Floats, out: Measurements) -> Any:
        flips = self.run_sweeps(temperature, out, *_NO_LADDER)
        return flips if np.ndim(temperature) else int(flips.sum())

    def run_sweeps(
        self,
        temperature: float | Floats,
        out: Measurements,
        ladder: Ladder,
        ladder_temperatures: Floats,
        swap_interval: int,
    ) -> NDArray[np.int64]:
        """Sweep, with swaps unless `swap_interval` is 0, and return each chain's flip count."""
        field = float(self.field)
        graph, temperatures = self._graphs[field != 0], np.array(temperature, np.float64, ndmin=1)
        if self._conditions != (conditions := (field, temperatures.tobytes())):
            self._conditions = conditions
            self._set_thresholds(graph, field, temperatures)
        self._state.flips[:] = 0
        build_graph_kernel(graph.neighbours.shape[1], int(field != 0))(
            graph,
            self._state,
            field,
            bool(self.reversal_interval),
            ladder,
            ladder_temperatures,
            swap_interval,
            self._count_sweeps(len(out)),
            out,
        )
        return self._state.flips.flatten()

    def _set_thresholds(self, graph: Graph, field: float, temperatures: NDArray[Any]) -> None:
        batch_count, degree = len(self._state.spins), graph.neighbours.shape[1]
        shape = batch_count, degree + 1, count_threshold_words(degree, field != 0), CHAIN_COUNT
        if self._state.tables.shape != shape:
            self._state = self._state._replace(tables=allocate_aligned(shape, np.uint8))
        self._state.temperatures.ravel()[:] = temperatures
        degrees = np.flatnonzero(np.bincount(graph.runs[:, 1]))
        for tables, batch_temperatures in zip(
            self._state.tables, temperatures.reshape(batch_count, -1), strict=True
        ):
            write_thresholds(tables, field != 0, graph.strength, field, batch_temperatures, degrees)

    def get_scan_rule(self) -> ScanRule:
        order = np.argsort(self._slots)
        return ScanRule(order, lambda cost: PROPOSAL_PROBABILITY * np.exp(-np.maximum(cost, 0)))

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        indices = np.arange(self.chain_count)[chains]
        return np.asarray(unpack_spins(self._state.spins, self._slots, indices))

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        indices = np.arange(self.chain_count)[chains]
        write_chains(self._state.spins, self._slots, np.ascontiguousarray(states), indices)
        recompute_totals(self._graphs[0], self._state)

    def randomize_chains(self, chains: slice) -> None:
        random_words = np.empty_like(self._state.spins)
        fill_random(self._generator, random_words)
        is_selected, spins = np.zeros(self.chain_count, bool), self._state.spins
        is_selected[chains] = True
        masks = np.packbits(is_selected, bitorder="little").view(np.uint64)[:, None]
        spins[:, self._slots] ^= (
            spins[:, self._slots] ^ random_words[:, : len(self._slots)]
        ) & masks
        recompute_totals(self._graphs[0], self._state)

    def _get_state_arrays(self) -> Arrays:
        return {"generator": self._generator, "sweeps": self._sweep_count}

    def save(self) -> Arrays:
        """The words are stored in site order, so they are not a view of the kernel's array."""
        return {"words": self._state.spins[:, self._slots], **super().save()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._state.spins[:, self._slots] = state["words"]
        recompute_totals(self._graphs[0], self._state)


class MultispinTempering(LadderSampler):
    """Tempering with compiled swaps, because a sweep takes less time than a call from Python."""

    def __init__(
        self, model: Couplings, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(model, field, seed, options)
        (kernel_seed,) = derive_seeds(seed, 1)
        self._kernel = MultispinGraphSampler(model, field, kernel_seed, options, self._batch_count)
        self.reversal_interval = self._kernel.reversal_interval

    @classmethod
    def estimate_ladder_seconds(cls, model: Model, options: Options) -> float:
        batch_count = cls.plan_batches(model, options)[0]
        return float(batch_count * options["kernel"].estimate_sweep_seconds(model))

    def advance(self, temperature: Any, out: Measurements) -> NDArray[np.int64]:
        self._kernel.field, ladder_temperatures = self.field, np.array(temperature, np.float64)
        temperatures = self._expand_temperatures(ladder_temperatures, self._kernel.chain_count)
        flips = self._kernel.run_sweeps(
            temperatures, out, self._ladder, ladder_temperatures, self._swap_interval
        )
        return np.asarray(flips[: self.chain_count].reshape(self._temperature_count, -1).sum(1))

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        return self._kernel.get_spins(slice(*chains.indices(self.chain_count)))

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        self._kernel.set_spins(states, np.arange(self.chain_count)[chains])

    def randomize_chains(self, chains: slice) -> None:
        self._kernel.randomize_chains(slice(*chains.indices(self.chain_count)))

    def save(self) -> Arrays:
        return super().save() | self._kernel.save()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._kernel.restore(state)
