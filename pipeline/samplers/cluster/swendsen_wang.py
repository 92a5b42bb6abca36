"""Swendsen–Wang sweeps of 16 chains: every cluster but the ghost's flips with probability ½."""

import numpy as np
from numpy.typing import NDArray

from pipeline.samplers.cluster.bonds import (
    CHAIN_COUNT,
    BondProbabilities,
    Graph,
    count_changes,
    measure_observables,
    run_metropolis_sweeps,
)
from pipeline.samplers.cluster.percolation import (
    BLOCK_SIZE,
    allocate_joins,
    find_clusters,
    flatten_labels,
    get_ghost_label,
)
from pipeline.simd.generator import Generator, draw_word, load_generator, store_generator
from pipeline.simd.jit import jit
from pipeline.simd.vector import Memory, Scalar, unrolled


@unrolled
def _draw_cluster_flips(generator: Generator, labels: Memory, site: Scalar) -> Generator:
    """Half of the roots join the ghost, whose cluster is not flipped."""
    random, generator = draw_word(generator)
    label = labels.load(site)
    roots = label.compare("==", get_ghost_label(labels) + site * CHAIN_COUNT)
    stays = roots & random.view(32).compare("<", 2**31)
    labels.store(site, stays.select(get_ghost_label(labels), label))
    return generator


@unrolled
def _flip_site(spins: Memory, labels: Memory, site: Scalar) -> None:
    flips = labels.load(site).compare(">=", CHAIN_COUNT)
    spins.store(site, (spins.load_mask(site) ^ flips).view(CHAIN_COUNT))


@jit
def _reverse_clusters(
    spins: NDArray[np.uint16], generator_state: NDArray[np.uint64], labels: NDArray[np.uint32]
) -> None:
    generator = load_generator(generator_state)
    for block in range(0, len(spins), BLOCK_SIZE):
        end = min(block + BLOCK_SIZE, len(spins))
        for site in range(block, end):
            generator = _draw_cluster_flips(generator, labels, site)
        flatten_labels(labels, block, end)
        for site in range(block, end):
            _flip_site(spins, labels, site)
    store_generator(generator_state, generator)


@jit
def run_swendsen_wang_sweeps(
    graph: Graph,
    probabilities: BondProbabilities,
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    metropolis_sweeps: int,
    labels: NDArray[np.uint32],
    out: NDArray[np.float64],
) -> int:
    """Run one sweep per row of out[sweep, observable, chain]; return the flip count."""
    before, change_count = spins.copy(), 0
    joins = allocate_joins(graph)
    for sweep in range(len(out)):
        find_clusters(graph, probabilities.probabilities, spins, generator_state, labels, joins)
        _reverse_clusters(spins, generator_state, labels)
        run_metropolis_sweeps(graph, probabilities, spins, generator_state, metropolis_sweeps)
        measure_observables(graph, spins, out[sweep])
        change_count += count_changes(before, spins)
    return change_count
