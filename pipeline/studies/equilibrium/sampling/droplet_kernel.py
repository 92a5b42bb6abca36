"""Local minima of an Ising model, and the sets of sites (droplets) by which they differ."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import inline, jit


class Graph(NamedTuple):
    """The couplings in CSR form, and the total field on each site."""

    starts: NDArray[np.int64]
    neighbours: NDArray[np.int32]
    couplings: NDArray[np.float64]
    fields: NDArray[np.float64]
    tolerance: float  #: energy differences below this are rounding errors


@inline
def _compute_flip_cost(graph: Graph, state: NDArray[np.int8], site: int) -> float:
    local_field = graph.fields[site]
    for edge in range(graph.starts[site], graph.starts[site + 1]):
        local_field += graph.couplings[edge] * state[graph.neighbours[edge]]
    return float(2 * state[site] * local_field)


@jit
def descend_states(graph: Graph, states: NDArray[np.int8], beta: float) -> NDArray[np.float64]:
    """Flip single spins of states[state, site] until none lowers the energy.

    Returns [state, (energy, ln Z + beta × energy)], with Z from independent single flips.
    """
    results = np.zeros((len(states), 2))
    for index, state in enumerate(states):
        changed = True
        while changed:
            changed, energy, log_partition = False, 0.0, 0.0
            for site in range(len(state)):
                cost = _compute_flip_cost(graph, state, site)
                if cost < -graph.tolerance:
                    state[site], changed = -state[site], True
                energy -= cost / 4 + graph.fields[site] * state[site] / 2
                if beta * cost < 20:
                    log_partition += np.log1p(np.exp(-beta * max(cost, 0.0)))
        results[index] = energy, log_partition
    return results


@jit
def measure_rigidity(graph: Graph, states: NDArray[np.int8]) -> NDArray[np.float64]:
    """Return |mean of s s'| over states[state, site], for each edge."""
    sums = np.zeros(len(graph.neighbours))
    for state in states:
        for site in range(len(state)):
            for edge in range(graph.starts[site], graph.starts[site + 1]):
                sums[edge] += state[site] * state[graph.neighbours[edge]]
    return np.abs(sums) / len(states)


@inline
def _append_component(
    graph: Graph,
    active_edges: NDArray[np.bool_],
    unvisited: NDArray[np.bool_],
    root: int,
    sites: NDArray[np.int32],
) -> int:
    sites[0], unvisited[root], size, head = root, False, 1, 0
    while head < size:
        for edge in range(graph.starts[sites[head]], graph.starts[sites[head] + 1]):
            other = graph.neighbours[edge]
            if active_edges[edge] and unvisited[other]:
                sites[size], unvisited[other] = other, False
                size += 1
        head += 1
    return size


@jit
def _find_deepest_trap(
    graph: Graph, state: NDArray[np.int8], sites: NDArray[np.int32], costs: NDArray[np.float64]
) -> tuple[int, float, float]:
    """Reverse `sites`, then restore them cheapest first, and find the highest barrier on the way.

    Reorders `sites` as they are restored. Returns how many precede that barrier, the energy there
    relative to `state`, and the barrier's height. `costs` is scratch space, all NaN.
    """
    energy = 0.0
    for site in sites:
        energy += _compute_flip_cost(graph, state, site)
        state[site] = -state[site]
    for site in sites:
        costs[site] = _compute_flip_cost(graph, state, site)
    heap = [(costs[site], site) for site in sites]
    heapq.heapify(heap)
    trap, minimum, restored = (0, energy, -np.inf), (0, energy), 0
    while heap:
        cost, site = heapq.heappop(heap)
        if cost != costs[site]:
            continue
        sites[restored], state[site], costs[site] = site, -state[site], np.nan
        energy, restored = energy + cost, restored + 1
        if energy - minimum[1] > trap[2] + graph.tolerance:
            trap = minimum[0], minimum[1], energy - minimum[1]
        if energy < minimum[1] - graph.tolerance:
            minimum = restored, energy
        for edge in range(graph.starts[site], graph.starts[site + 1]):
            other = graph.neighbours[edge]
            if not np.isnan(costs[other]):
                costs[other] += 4 * graph.couplings[edge] * state[site] * state[other]
                heapq.heappush(heap, (costs[other], other))
    return trap


@jit
def find_droplets(
    graph: Graph,
    state: NDArray[np.int8],
    regions: NDArray[np.bool_],
    active_edges: NDArray[np.bool_],
    split: bool,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Find the metastable droplet of `state` in each of regions[region, site].

    With `split`, find one in each component that `active_edges` form within a region. Returns the
    droplets' sites one after another, and [droplet, (site count, energy cost, barrier)].
    """
    all_sites, end = np.empty(regions.sum(), np.int32), 0
    table, count = np.empty((len(all_sites) // 2, 3)), 0
    costs = np.full(len(state), np.nan)
    for region in regions:
        unvisited = region.copy()
        for root in range(len(state)):
            if not unvisited[root]:
                continue
            sites = all_sites[end:]
            if split:
                size = _append_component(graph, active_edges, unvisited, root, sites)
            else:
                size, unvisited[:] = region.sum(), False
                sites[:size] = np.flatnonzero(region)
            first, cost, barrier = _find_deepest_trap(graph, state, sites[:size], costs)
            if size - first > 1 and barrier > -graph.tolerance:
                for index in range(first, size):
                    sites[index - first] = sites[index]
                table[count] = float(size - first), cost, barrier
                end, count = end + size - first, count + 1
    return all_sites[:end].copy(), table[:count].copy()
