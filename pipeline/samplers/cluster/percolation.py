"""Cluster labelling of 16 chains: a satisfied bond is active with probability 1 - exp(-2|J|/T).

The clusters are trees in labels[site, chain]. A label is the flat index of an earlier site of the
same cluster, or of the site itself at a root, so the ghost is always a root.

As in Hoshen and Kopelman's method, a site takes the label of the first earlier neighbour that it
is bound to, in all lanes at once. Only where a further bond meets another label do two trees have
to be joined, one lane at a time.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.samplers.cluster.bonds import CHAIN_COUNT, Graph
from pipeline.simd.generator import Generator, draw_word, load_generator, store_generator
from pipeline.simd.jit import inline, jit
from pipeline.simd.numba_internals import trailing_zeros
from pipeline.simd.vector import Memory, Scalar, Vector, load, store, unrolled

#: Sites that are processed together in all steps, so that their labels stay in the cache.
BLOCK_SIZE = 128


def get_ghost_label(labels: Memory) -> Vector:
    vector = labels.load(0)
    return Vector(vector.builder, vector.value.type(list(range(CHAIN_COUNT))))


@unrolled
def _get_site_label(labels: Memory, site: Scalar) -> Vector:
    return get_ghost_label(labels) + site * CHAIN_COUNT


@unrolled
def _try_bond(
    generator: Generator, spins: Memory, site: Scalar, other: Scalar, threshold: Vector
) -> tuple[Generator, Vector]:
    """Return the lanes in which the bond is active. A broken bond has a negative threshold."""
    random, generator = draw_word(generator)
    is_unequal = spins.load_mask(site) ^ spins.load_mask(other)
    threshold = is_unequal.select(-threshold, threshold)
    is_active = threshold.builder.icmp_signed("<", (random.view(32) >> 1).value, threshold.value)
    return generator, Vector(threshold.builder, is_active).view(CHAIN_COUNT)


@unrolled
def _adopt_label(
    label: Vector,
    site_label: Vector,
    neighbour_label: Vector,
    is_active: Vector,
    joins: Memory,
    bond: Scalar,
) -> Vector:
    """Adopt the neighbour's label if the site has none, and record lanes where they differ."""
    label = (is_active.view(1) & label.compare("==", site_label)).select(neighbour_label, label)
    joins.store(bond, (is_active.view(1) & label.compare("!=", neighbour_label)).view(CHAIN_COUNT))
    return label


@inline
def _merge_trees(labels: NDArray[np.uint32], first: int, second: int) -> None:
    """The first steps are branch-free: most trees are shallow, and a misprediction costs more."""
    first, second = labels[first], labels[second]
    left, right = labels[labels[labels[first]]], labels[labels[labels[second]]]
    while (labels[left] ^ left) | (labels[right] ^ right):
        labels[left], labels[right] = labels[labels[left]], labels[labels[right]]
        left, right = labels[left], labels[right]
    root = min(left, right)
    labels[max(left, right)] = labels[first] = labels[second] = root


@jit
def find_clusters(
    graph: Graph,
    thresholds: NDArray[np.int32],
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    labels: NDArray[np.uint32],
    joins: NDArray[np.uint16],
) -> None:
    starts, neighbours, coupling_indices = graph.lower_bonds
    generator, join_words, merged_count = load_generator(generator_state), joins.view(np.uint64), 0
    for block in range(0, len(spins), BLOCK_SIZE):
        end = min(block + BLOCK_SIZE, len(spins))
        for site in range(np.uintp(block), np.uintp(end)):
            label = site_label = _get_site_label(labels, site)
            for bond in range(starts[site], starts[site + np.uintp(1)]):
                other, threshold = neighbours[bond], load(thresholds, coupling_indices[bond])
                generator, is_active = _try_bond(generator, spins, site, other, threshold)
                label = _adopt_label(label, site_label, load(labels, other), is_active, joins, bond)
            store(labels, site, label)
        complete_count = len(join_words) if end == len(spins) else starts[end] // 4
        for index in range(np.uintp(merged_count), np.uintp(complete_count)):
            word = join_words[index]
            while word:
                bit = np.uint32(trailing_zeros(word))
                word &= word - np.uint64(1)
                join_bond, lane = (
                    np.uintp(4 * np.intp(index) + bit // CHAIN_COUNT),
                    bit % CHAIN_COUNT,
                )
                first, second = (
                    graph.source_sites[join_bond] * CHAIN_COUNT,
                    neighbours[join_bond] * CHAIN_COUNT,
                )
                _merge_trees(labels, np.uintp(first + lane), np.uintp(second + lane))
        merged_count = complete_count
    store_generator(generator_state, generator)


@inline
def allocate_joins(graph: Graph) -> NDArray[np.uint16]:
    return np.zeros((len(graph.source_sites) + 3) // 4 * 4, np.uint16)


@inline
def flatten_labels(labels: NDArray[np.uint32], first: int, end: int) -> None:
    """Label these sites by their roots. All earlier sites must already be flattened."""
    for site in range(first, end):
        for lane in range(CHAIN_COUNT):
            index = np.uintp(site * CHAIN_COUNT + lane)
            labels[index] = labels[labels[index]]
