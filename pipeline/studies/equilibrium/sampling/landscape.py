"""A survey of an Ising model's local minima: the lowest state, and its metastable droplets.

The minima come from the states that the couplings and the field favour, from periodic states,
and from annealed and quenched random states. A droplet is a set of sites whose reversal leads from
the lowest state to another minimum. The survey depends on the model and the field alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee

from pipeline.core.arrays import Floats
from pipeline.models.base import IsingModel, Model, Spins
from pipeline.models.couplings import as_couplings
from pipeline.models.lattice import Lattice
from pipeline.models.recombination import recombine_pair
from pipeline.samplers.base import METROPOLIS
from pipeline.samplers.ensemble import Ensemble
from pipeline.studies.equilibrium.sampling.droplet_kernel import (
    Graph,
    descend_states,
    find_droplets,
    measure_rigidity,
)

_ANNEALING_STEPS, _QUENCH_SWEEPS = 20, 24
#: Independent runs that must end at the lowest energy for it to count as the ground state's.
_CONFIRMING_HITS = 3
#: Sites whose relative orientation is this stable over all minima form a block.
_RIGIDITY_THRESHOLDS = (0.99, 0.8, 0.55)
_MAX_CELL_SITES = 64
_SMALL_MODEL_SITES = 64


def cache_by_model[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache many results for small models, whose points are too quick to repeat the work."""
    large_cache, small_cache = (lru_cache(size)(function) for size in (4, 4096))

    @wraps(function)
    def get_cached(model: Model, *arguments: Any) -> Result:
        cached = small_cache if model.site_count <= _SMALL_MODEL_SITES else large_cache
        return cached(model, *arguments)

    return get_cached


@dataclass(frozen=True, eq=False)
class Landscape:
    graph: Graph
    order_patterns: Floats
    ground_state: Spins  #: the lowest state found
    is_confirmed: bool  #: it is a structured state, or several random starts reached its energy
    beats_ordered_states: bool  #: no ordered state of the model descends to as low an energy
    droplet_sites: NDArray[np.int32]
    droplet_ends: NDArray[np.int64]
    sizes: Floats
    costs: Floats  #: the energy above `ground_state`
    barriers: Floats  #: against the droplet's decay by single flips; an upper bound

    @property
    def is_symmetric(self) -> bool:
        return not self.graph.fields.any()

    def build_droplet_mask(self, droplet: int) -> NDArray[np.bool_]:
        mask, end = np.zeros(len(self.ground_state), bool), self.droplet_ends[droplet]
        mask[self.droplet_sites[end - int(self.sizes[droplet]) : end]] = True
        return mask


@cache_by_model
def survey_landscape(model: IsingModel, field: float) -> Landscape:
    graph, patterns = _build_graph(model)
    graph = graph._replace(fields=graph.fields + field)
    ordered = model.build_ordered_states(8)
    structured = [*ordered, *_list_field_states(graph), *_find_periodic_states(model, field)]
    annealed = _anneal_states(model, field, graph)
    minima = np.vstack([*structured, annealed], dtype=np.int8)
    energies = descend_states(graph, minima, math.inf)[:, 0]
    is_lowest = energies <= energies.min() + graph.tolerance
    ground_state = minima[is_lowest.argmax()].copy()

    donors = minima[[*range(len(structured)), *_select_distinct(energies, len(structured), model)]]
    for donor in donors:
        donor = _align_states(graph, donor[None], ground_state)[0]
        recombine_pair(
            graph.starts, graph.neighbours, graph.couplings, graph.fields, ground_state, donor
        )
    lowest_energy = descend_states(graph, ground_state[None], math.inf)[0, 0]
    sites, table = _collect_droplets(
        graph, ground_state, donors, annealed=minima[len(structured) :]
    )
    return Landscape(
        graph,
        patterns,
        ground_state,
        bool(is_lowest[: len(structured)].any() or is_lowest.sum() >= _CONFIRMING_HITS),
        bool((energies[: len(ordered)] > lowest_energy + graph.tolerance).all()),
        sites,
        table[:, 0].cumsum().astype(np.int64),
        *table.T,
    )


@lru_cache(maxsize=8)
def _build_graph(model: IsingModel) -> tuple[Graph, Floats]:
    couplings = as_couplings(model)
    matrix = couplings.graph
    tolerance = 1e-12 * float(abs(matrix.data).sum() + abs(couplings.fields).sum())
    indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    graph = Graph(*indices, matrix.data, couplings.fields.astype(np.float64), tolerance)
    return graph, np.asarray(couplings.order_patterns(), np.float64)


def _list_field_states(graph: Graph) -> list[Spins]:
    """Return the states with all spins along their local fields, all up, and all down."""
    if not graph.fields.any():
        return []
    uniform = np.ones(len(graph.fields), np.int8)
    return [np.where(graph.fields < 0, -uniform, uniform), uniform, -uniform]


def tile_state(state: Spins, cell: Lattice, lattice: Lattice) -> Spins:
    """Repeat a state of `cell` over the larger box of `lattice`."""
    tiled = state.reshape(*cell.shape, cell.basis_size)
    for axis, length in enumerate(lattice.shape):
        tiled = np.take(tiled, np.arange(length), axis, mode="wrap")
    return tiled.ravel()


def _find_periodic_states(model: Model, field: float) -> Iterator[Spins]:
    """The lowest state of each small cell that tiles the lattice.

    A field or frustration can favour a crystal that annealing a large box never completes.
    """
    if not isinstance(model, Lattice) or not model.is_frustrated_in(field):
        return
    shapes = {
        tuple(math.gcd(length, period) if model.periodic else period for length in model.shape)
        for period in range(2, 9)
    }
    for shape in sorted(shapes):
        cell = replace(model, shape=shape, periodic=True)
        if 1 < cell.site_count <= min(_MAX_CELL_SITES, model.site_count // 2):
            graph = _build_graph(cell)[0]
            bits = np.random.SeedSequence(0).generate_state(256 * cell.site_count) & 1
            states = (2 * bits.astype(np.int8) - 1).reshape(-1, cell.site_count)
            results = descend_states(graph._replace(fields=graph.fields + field), states, math.inf)
            yield tile_state(states[results[:, 0].argmin()], cell, model)


def compute_coupling_sums(graph: Graph) -> Floats:
    """Σ|J| of each site. Above its maximum, single flips are proven to mix quickly."""
    return np.diff(np.append(0.0, abs(graph.couplings).cumsum())[graph.starts])


def _anneal_states(model: Model, field: float, graph: Graph) -> Spins:
    """Anneal for low-energy minima, and quench every other chain for high-energy ones."""
    state_count = min(64, max(16, 2**20 // model.site_count))
    ensemble = Ensemble(model, field, state_count, METROPOLIS)
    ensemble.randomize_chains()
    if (strengths := abs(graph.couplings)).any():
        max_temperature = 0.75 * compute_coupling_sums(graph).max()
        min_temperature = max(
            0.3 * np.median(strengths[:: 1 + len(strengths) // 4096]), 1e-4 * max_temperature
        )
        for temperature in np.geomspace(
            max_temperature, min_temperature, _ANNEALING_STEPS
        ).tolist():
            ensemble.run_sweeps(temperature, min(8, max(4, 1024 // model.site_count)))
        ensemble.randomize_chains(step=2)
        ensemble.run_sweeps(min_temperature / 2, _QUENCH_SWEEPS)
    return ensemble.get_spins(state_count)


def _select_distinct(energies: Floats, first: int, model: Model) -> list[int]:
    """Indices from `first` on: the lowest states of distinct energy, and some from the rest."""
    indices = first + np.unique(energies[first:], return_index=True)[1]
    count = max(3, 2048 // model.site_count)
    rest = indices[count:]
    return [*indices[:count], *rest[:: 1 + len(rest) // count]]


def _align_states(graph: Graph, states: Spins, reference: Spins) -> Spins:
    """Without a field, replace each state by its reverse where that is nearer to `reference`."""
    if graph.fields.any():
        return states
    return np.where(2 * (states != reference).sum(1)[:, None] > len(reference), -states, states)


def _collect_droplets(
    graph: Graph, ground_state: Spins, donors: Spins, annealed: Spins
) -> tuple[NDArray[np.int32], Floats]:
    """Search where each donor differs, in pieces and as a whole, and in every rigid block.

    The blocks matter where many cheap droplets touch, so that a donor shows only their union.
    """
    differences = _align_states(graph, donors, ground_state) != ground_state
    differences = np.array(list({row.tobytes(): row for row in differences}.values()))
    all_edges, all_sites = np.ones(len(graph.neighbours), bool), np.ones_like(differences[:1])
    rigidity = measure_rigidity(graph, annealed)
    searches = [(differences, all_edges, True), (differences, all_edges, False)]
    searches += [(all_sites, rigidity >= threshold, True) for threshold in _RIGIDITY_THRESHOLDS]
    results = [find_droplets(graph, ground_state, *search) for search in searches]
    results += _find_cheapest_cuts(graph, ground_state)
    sites, table = map(np.concatenate, zip(*results, strict=True))
    return sites, table


def _find_cheapest_cuts(
    graph: Graph, ground_state: Spins
) -> Iterator[tuple[NDArray[np.int32], Floats]]:
    """Yield the droplet on each side of the cheapest wall across the middle of the graph.

    A wall that moves freely is no minimum, so no quench ends in it, but it diffuses only slowly.
    """
    site_count, degrees = len(ground_state), np.diff(graph.starts)
    if site_count < 8:
        return
    matrix = sparse.csr_array((graph.couplings, graph.neighbours, graph.starts), (site_count,) * 2)
    order, sources = reverse_cuthill_mckee(matrix, True), np.arange(site_count).repeat(degrees)
    bond_costs = 2 * graph.couplings * ground_state[sources] * ground_state[graph.neighbours]
    for sites in (order, order[::-1]):
        ranks = np.argsort(sites)
        signed_costs = bond_costs * np.sign(ranks[graph.neighbours] - ranks[sources])
        steps = np.bincount(sources, signed_costs, site_count) + 2 * graph.fields * ground_state
        costs, min_size = steps[sites].cumsum(), site_count // 3
        size = min_size + 1 + int(costs[min_size:-min_size].argmin())
        yield sites[:size].astype(np.int32), np.array([[size, costs[size - 1], 0.0]])
