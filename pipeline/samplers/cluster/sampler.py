"""Swendsen–Wang and Wolff on any couplings, in any field, with Metropolis sweeps in between.

Only satisfied bonds join sites, so the distribution is exact for couplings of either sign. Under
frustration one cluster covers nearly all sites and mixing is poor, so single flips are added.
"""

from abc import abstractmethod

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import IsingModel, Model, Spins
from pipeline.samplers.base import ChainSelection, KernelSampler, Measurements, Options
from pipeline.samplers.cluster.bonds import CHAIN_COUNT, PROBABILITY_BITS, BondProbabilities, Graph
from pipeline.samplers.cluster.ghost_graph import build_ghost_graph
from pipeline.samplers.cluster.swendsen_wang import run_swendsen_wang_sweeps
from pipeline.samplers.cluster.wolff import CLUSTERS_PER_SWEEP, run_wolff_sweeps
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import fill_random
from pipeline.simd.packing import write_chains

MAX_SITES = 2**24
MAX_BONDS = 2**27
_CHAIN_BITS = (1 << np.arange(CHAIN_COUNT)).astype(np.uint16)
_FRUSTRATED_METROPOLIS_SWEEPS = 4


def _compute_bond_probabilities(couplings: Floats, temperatures: Floats) -> BondProbabilities:
    """Probabilities stay below 1, so that every state is reachable."""
    with np.errstate(over="ignore"):
        probabilities = (
            -np.expm1(-2 * abs(couplings)[:, None] / temperatures) * 2.0**PROBABILITY_BITS
        )
        scaled_betas = np.minimum(2 / np.log(2) / temperatures, np.finfo(float).max)
    table = allocate_aligned((len(couplings), CHAIN_COUNT), np.int32)
    table[:] = np.sign(couplings)[:, None] * np.minimum(
        probabilities.round(), 2**PROBABILITY_BITS - 1
    )
    return BondProbabilities(table, np.resize(scaled_betas, CHAIN_COUNT))


class _ClusterSampler(KernelSampler[IsingModel]):
    reversal_interval = 1
    #: Estimated time per site or bond of one chain.
    _element_nanoseconds: float

    def __init__(
        self, model: IsingModel, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(model, field, seed, options)
        self._metropolis_sweeps = options.get("metropolis")
        self._clamped = build_ghost_graph(model, float(field)).clamped
        self._words = np.zeros(1 + np.count_nonzero(self._clamped == 0), np.uint16)
        self._labels = allocate_aligned((len(self._words) * CHAIN_COUNT,), np.uint32)
        self._conditions: tuple[float, bytes] | None = None
        self._words[0] = _build_chain_mask(slice(None))
        if len(states := model.build_ordered_states(CHAIN_COUNT)):
            self.set_spins(states)
        else:
            self.randomize_chains(slice(None))

    @classmethod
    def get_unsupported_reason(cls, model: Model, options: Options) -> str | None:
        if not isinstance(model, IsingModel):
            return "it requires an Ising model"
        if model.site_count > MAX_SITES or model.neighbour_count // 2 > MAX_BONDS:
            return f"it supports at most {MAX_SITES:,} sites and {MAX_BONDS:,} bonds"
        return None

    @classmethod
    def get_chain_count(cls, model: IsingModel) -> int:
        return CHAIN_COUNT

    @classmethod
    def estimate_sweep_seconds(cls, model: IsingModel) -> float:
        element_count = model.site_count + model.neighbour_count // 2 + 20
        return CHAIN_COUNT * element_count * cls._element_nanoseconds * 1e-9

    @abstractmethod
    def _run_sweeps(
        self,
        graph: Graph,
        probabilities: BondProbabilities,
        metropolis_sweeps: int,
        out: Measurements,
    ) -> int: ...

    def advance(self, temperature: float | Floats, out: Measurements) -> float:
        field, temperatures = float(self.field), self._validate_temperatures(temperature, out)
        if self._conditions != (conditions := (field, temperatures.tobytes())):
            self._conditions, self._ghost_graph = conditions, build_ghost_graph(self._model, field)
            self._bond_probabilities = _compute_bond_probabilities(
                self._ghost_graph.graph.couplings, temperatures
            )
        metropolis_sweeps = self._metropolis_sweeps
        if metropolis_sweeps is None:
            metropolis_sweeps = (
                _FRUSTRATED_METROPOLIS_SWEEPS if self._ghost_graph.is_frustrated else 0
            )
        return float(
            self._run_sweeps(
                self._ghost_graph.graph, self._bond_probabilities, metropolis_sweeps, out
            )
        )

    def get_spins(self, chains: slice = slice(None)) -> Spins:
        up = (self._words[1:] & _CHAIN_BITS[chains, None] > 0).view(np.int8)
        spins = np.tile(self._clamped.astype(np.int8), (len(up), 1))
        spins[:, self._clamped == 0] = 2 * up - 1
        return spins

    def set_spins(self, states: Spins, chains: ChainSelection = slice(None)) -> None:
        words = self._words[None, 1:].astype(np.uint64)
        free_spins = np.ascontiguousarray(states[:, self._clamped == 0])
        write_chains(words, np.arange(words.size), free_spins, np.arange(CHAIN_COUNT)[chains])
        self._words[1:] = words[0]

    def randomize_chains(self, chains: slice) -> None:
        random_words = np.empty(-(-len(self._words) // 32) * 8, np.uint64)
        fill_random(self._generator, random_words)
        self._words[1:] ^= random_words.view(np.uint16)[1 : len(self._words)] & _build_chain_mask(
            chains
        )

    def _get_state_arrays(self) -> Arrays:
        return {"words": self._words, "generator": self._generator}


def _build_chain_mask(chains: slice) -> np.uint16:
    return np.uint16(_CHAIN_BITS[chains].sum())


class SwendsenWang(_ClusterSampler):
    _element_nanoseconds = 0.4

    def _run_sweeps(
        self,
        graph: Graph,
        probabilities: BondProbabilities,
        metropolis_sweeps: int,
        out: Measurements,
    ) -> int:
        chains = self._words, self._generator
        return int(
            run_swendsen_wang_sweeps(
                graph, probabilities, *chains, metropolis_sweeps, self._labels, out
            )
        )


class Wolff(_ClusterSampler):
    _element_nanoseconds = 1.5

    def __init__(
        self, model: IsingModel, field: float, seed: np.random.SeedSequence, options: Options
    ) -> None:
        super().__init__(model, field, seed, options)
        self._adaptation, self._is_adapting = np.zeros(CLUSTERS_PER_SWEEP + 1), np.array(True)
        self._adaptation[CLUSTERS_PER_SWEEP] = 1

    def _run_sweeps(
        self,
        graph: Graph,
        probabilities: BondProbabilities,
        metropolis_sweeps: int,
        out: Measurements,
    ) -> int:
        chains = (self._words, self._generator)
        adaptation = (self._adaptation, bool(self._is_adapting))
        return int(
            run_wolff_sweeps(
                graph, probabilities, *chains, metropolis_sweeps, self._labels, *adaptation, out
            )
        )

    @property
    def clusters_per_sweep(self) -> float:
        """The mean number of clusters per sweep of one chain."""
        return float(self._adaptation[CLUSTERS_PER_SWEEP]) + 0.5

    def end_burn_in(self) -> None:
        self._is_adapting[()] = False

    def _get_state_arrays(self) -> Arrays:
        return super()._get_state_arrays() | {
            "pace": self._adaptation,
            "learning": self._is_adapting,
        }
