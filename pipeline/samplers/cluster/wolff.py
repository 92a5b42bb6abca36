"""Wolff's single clusters, in 16 chains.

A cluster grows from a random site along satisfied bonds, each with probability 1 - exp(-2|J|/T),
and is flipped. If it contains the ghost, the whole chain is then reversed to keep the ghost up.

A sweep that continued until enough spins had flipped would usually end after a large cluster,
and so favour ordered states. Its number of clusters is instead adapted during the burn-in.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.samplers.cluster.bonds import (
    CHAIN_COUNT,
    BondProbabilities,
    Bonds,
    Graph,
    count_changes,
    measure_observables,
    run_metropolis_sweeps,
)
from pipeline.samplers.cluster.percolation import allocate_joins, find_clusters, flatten_labels
from pipeline.simd.generator import fill_random
from pipeline.simd.jit import inline, jit
from pipeline.simd.vector import Memory, Scalar, Vector, load, unrolled

#: Entries of `adaptation`: sweeps so far, decaying sums of clusters and work, clusters per sweep.
ADAPTED_SWEEPS, _CLUSTERS, _WORK, CLUSTERS_PER_SWEEP = range(4)
#: Sweeps that are used for adaptation even if there is no burn-in.
_MIN_ADAPTED_SWEEPS = 16
_RANDOM_BUFFER_SIZE = 1024
#: Up to this many clusters per sweep, labelling all clusters is faster than growing one.
_MAX_SELECTED_CLUSTERS = 6


@inline
def _draw_site(random: np.uint64, site_count: int) -> int:
    """Draw any site but the ghost, unless it is the only one."""
    return site_count - 1 - int((random >> np.uint64(12)) * 2.0**-52 * (site_count - 1))


@jit
def _grow_chain_clusters(
    bonds: Bonds,
    thresholds: NDArray[np.int32],
    spins: NDArray[np.int8],
    queue: NDArray[np.uint32],
    member_spins: NDArray[np.int8],
    generator_state: NDArray[np.uint64],
    pool: NDArray[np.uint64],
    pool_position: int,
    cluster_count: int,
) -> tuple[int, int]:
    """Flip `cluster_count` or one more, so that neither parity nor the sign of m is periodic.

    Members of the growing cluster have spin 0, which binds to nothing. Returns the position in
    the pool of random numbers, and the work: the sites added plus the bonds tested.
    """
    starts, neighbours, coupling_indices = bonds
    random, one, work = pool.view(np.uint32), np.uintp(1), 0
    position, cluster = np.uintp(pool_position), 0
    while cluster < cluster_count:
        if position + np.uintp(4) > _RANDOM_BUFFER_SIZE:
            fill_random(generator_state, pool[: _RANDOM_BUFFER_SIZE // 2])
            position = np.uintp(0)
        if cluster == 0:
            cluster_count += random[position + np.uintp(3)] & 1
        seed = np.uintp(_draw_site(pool[(position + one) >> one], len(spins)))
        position, cluster = position + np.uintp(4), cluster + 1
        queue[0], member_spins[0], spins[seed] = seed, spins[seed], 0
        head, tail = np.uintp(0), one
        while head < tail:
            site, spin = queue[head], member_spins[head]
            first, last = np.uintp(starts[site]), np.uintp(starts[site + one])
            head += one
            degree = int(np.intp(last - first))
            work += degree + 1
            if position + last - first > _RANDOM_BUFFER_SIZE:
                fill_random(
                    generator_state, pool[: max(_RANDOM_BUFFER_SIZE, degree + 15) // 16 * 8]
                )
                position = np.uintp(0)
            for bond in range(first, last):
                other = neighbours[bond]
                other_spin = spins[other]
                threshold = (
                    thresholds[np.uintp(coupling_indices[bond] * CHAIN_COUNT)] * spin * other_spin
                )
                joins = np.int64(random[position] >> 1) < threshold
                queue[tail], member_spins[tail] = other, other_spin
                spins[other] = other_spin & (np.int8(joins) - 1)
                tail, position = tail + np.uintp(joins), position + one
        for member in range(tail):
            spins[queue[member]] = -member_spins[member]
    return int(np.intp(position)), work


@jit
def _grow_clusters(
    bonds: Bonds,
    thresholds: NDArray[np.int32],
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    cluster_count: int,
) -> int:
    """Returns the work done in all the chains."""
    site_count, pool_position, work = len(spins), _RANDOM_BUFFER_SIZE, 0
    chain_spins, member_spins = np.empty(site_count, np.int8), np.empty(site_count + 1, np.int8)
    queue = np.empty(site_count + 1, np.uint32)
    pool = np.empty(_RANDOM_BUFFER_SIZE + site_count // 2, np.uint64)
    for chain in range(CHAIN_COUNT):
        bit = np.uint16(1 << chain)
        for site in range(site_count):
            chain_spins[site] = 1 if spins[site] & bit else -1
        pool_position, chain_work = _grow_chain_clusters(
            bonds,
            thresholds.reshape(-1)[chain:],
            chain_spins,
            queue,
            member_spins,
            generator_state,
            pool,
            pool_position,
            cluster_count,
        )
        work, ghost = work + chain_work, chain_spins[0]
        for site in range(site_count):
            spins[site] = spins[site] | bit if chain_spins[site] == ghost else spins[site] & ~bit
    return work


@unrolled
def _flip_selected(spins: Memory, labels: Memory, site: Scalar, selected: Vector) -> Scalar:
    """Returns the number of chains in which the site is a member."""
    members = labels.load(site).compare("==", selected)
    flips = members ^ selected.compare("<", CHAIN_COUNT)
    spins.store(site, (spins.load_mask(site) ^ flips).view(CHAIN_COUNT))
    count = members.view(CHAIN_COUNT).popcount().widen(64)
    return Scalar(count.builder, count.builder.bitcast(count.value, site.value.type))


@jit
def _select_clusters(
    graph: Graph,
    thresholds: NDArray[np.int32],
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    labels: NDArray[np.uint32],
    cluster_count: int,
) -> int:
    """Equivalent in distribution to `_grow_clusters`: label every cluster and select one."""
    joins, starts, work = allocate_joins(graph), graph.bonds.starts, 0
    random, selected = np.empty(CHAIN_COUNT, np.uint64), np.empty(CHAIN_COUNT, np.uint32)
    for cluster in range(cluster_count + 1):
        find_clusters(graph, thresholds, spins, generator_state, labels, joins)
        flatten_labels(labels, 0, len(spins))
        fill_random(generator_state, random)
        for chain in range(CHAIN_COUNT):
            selected[chain] = labels[_draw_site(random[chain], len(spins)) * CHAIN_COUNT + chain]
            if cluster == cluster_count and random[chain] & np.uint64(1):
                selected[chain] = len(labels)
        roots = load(selected, 0)
        for site in range(len(spins)):
            degree = np.intp(starts[site + 1]) - np.intp(starts[site])
            work += _flip_selected(spins, labels, site, roots) * (degree + 1)
    return work


@jit
def run_wolff_sweeps(
    graph: Graph,
    probabilities: BondProbabilities,
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    metropolis_sweeps: int,
    labels: NDArray[np.uint32],
    adaptation: NDArray[np.float64],
    is_adapting: bool,
    out: NDArray[np.float64],
) -> int:
    """Run one sweep per row of out[sweep, observable, chain]; return the flip count."""
    before, change_count = spins.copy(), 0
    for sweep in range(len(out)):
        cluster_count = int(adaptation[CLUSTERS_PER_SWEEP])
        if cluster_count <= _MAX_SELECTED_CLUSTERS:
            work = _select_clusters(
                graph, probabilities.probabilities, spins, generator_state, labels, cluster_count
            )
        else:
            work = _grow_clusters(
                graph.bonds, probabilities.probabilities, spins, generator_state, cluster_count
            )
        if is_adapting or adaptation[ADAPTED_SWEEPS] < _MIN_ADAPTED_SWEEPS:
            decay = adaptation[ADAPTED_SWEEPS] / (adaptation[ADAPTED_SWEEPS] + 8)
            adaptation[_CLUSTERS] = decay * adaptation[_CLUSTERS] + CHAIN_COUNT * (
                cluster_count + 0.5
            )
            adaptation[_WORK] = decay * adaptation[_WORK] + work
            target_count = (
                (len(graph.bonds.coupling_indices) + len(spins))
                * adaptation[_CLUSTERS]
                / adaptation[_WORK]
            )
            adaptation[CLUSTERS_PER_SWEEP] = max(1, min(int(target_count), 4 * cluster_count))
            adaptation[ADAPTED_SWEEPS] += 1
        run_metropolis_sweeps(graph, probabilities, spins, generator_state, metropolis_sweeps)
        measure_observables(graph, spins, out[sweep])
        change_count += count_changes(before, spins)
    return change_count
