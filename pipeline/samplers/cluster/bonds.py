"""Common parts of the cluster kernels: 16 chains on a graph, measurement, and single flips.

A site is a 16-bit word and a chain is one of its bits, set for spin +1. Site 0 is a ghost that
is up between moves. Fields and clamped neighbours are bonds to it, so they need no special case.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from pipeline.simd.bernoulli import PROPOSAL_PROBABILITY
from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import Generator, draw_word, load_generator, store_generator
from pipeline.simd.jit import jit
from pipeline.simd.vector import Memory, Scalar, Vector, create_zeros, load_lanes, store, unrolled

CHAIN_COUNT = 16
#: A bond's activation probability is a multiple of 2^-31.
PROBABILITY_BITS = 31


class Bonds(NamedTuple):
    """Rows of a sparse matrix. `coupling_indices` index the distinct couplings."""

    starts: NDArray[np.uint32]
    neighbours: NDArray[np.uint32]
    coupling_indices: NDArray[np.uint32]


class Graph(NamedTuple):
    bonds: Bonds  #: of each site
    lower_bonds: Bonds  #: to sites of lower index, so each bond once
    source_sites: NDArray[np.uint32]  #: the site whose row holds each of `lower_bonds`
    couplings: NDArray[np.float64]  #: the distinct values
    patterns: NDArray[np.float64]  #: [the magnetization and then any order components, site]
    all_up_energy: float  #: the energy with all spins up
    site_count: int  #: of the model, clamped ones included


class BondProbabilities(NamedTuple):
    probabilities: NDArray[np.int32]  #: [coupling, chain]: 1 - exp(-2|J|/T), with the sign of J
    scaled_betas: NDArray[np.float64]  #: [chain]: 2 / (T ln 2)


def _broadcast_float(values: Memory, index: Scalar) -> FloatVector:
    return FloatVector.from_bits(values.broadcast(index, CHAIN_COUNT))


@unrolled
def _add_if_unequal(
    total: Vector, spins: Memory, site: Scalar, other: Scalar, values: Memory, index: Scalar
) -> Vector:
    before = FloatVector.from_bits(total)
    is_unequal = spins.load_mask(site) ^ spins.load_mask(other)
    return (before + _broadcast_float(values, index)).where(is_unequal, before).to_bits()


@unrolled
def _add_signed(
    total: Vector, spins: Memory, site: Scalar, values: Memory, index: Scalar
) -> Vector:
    value = _broadcast_float(values, index)
    return (FloatVector.from_bits(total) + value.where(spins.load_mask(site), -value)).to_bits()


@jit
def measure_observables(graph: Graph, spins: NDArray[np.uint16], out: NDArray[np.float64]) -> None:
    """Energy, magnetization and order per site, into out[observable, chain]."""
    bits, couplings = out.view(np.int64), graph.couplings.view(np.int64)
    _, neighbours, coupling_indices = graph.lower_bonds
    total = create_zeros(load_lanes(bits, 0, CHAIN_COUNT))
    for bond in range(len(coupling_indices)):
        site, other = graph.source_sites[bond], neighbours[bond]
        total = _add_if_unequal(total, spins, site, other, couplings, coupling_indices[bond])
    store(bits[0], 0, total)
    for chain in range(CHAIN_COUNT):
        out[0, chain] = (graph.all_up_energy + 2 * out[0, chain]) / graph.site_count
        out[2, chain] = 0.0
    patterns = graph.patterns.view(np.int64)
    for row in range(len(patterns) - 1, -1, -1):
        total, pattern = create_zeros(load_lanes(bits, 0, CHAIN_COUNT)), patterns[row]
        for site in range(len(spins)):
            total = _add_signed(total, spins, site, pattern, site)
        store(bits[1], 0, total)
        if row or len(patterns) == 1:
            for chain in range(CHAIN_COUNT):
                out[2, chain] += out[1, chain] ** 2
    for chain in range(CHAIN_COUNT):
        out[1, chain] /= graph.site_count
        out[2, chain] = np.sqrt(out[2, chain]) / graph.site_count


@unrolled
def _try_flip(
    generator: Generator, spins: Memory, site: Scalar, local_field: Vector, scaled_betas: Memory
) -> Generator:
    up, builder = spins.load_mask(site), local_field.builder
    scaled_field = FloatVector.from_bits(local_field) * FloatVector.from_bits(
        scaled_betas.load(0, CHAIN_COUNT)
    )
    exponent = (-scaled_field).where(up, scaled_field).maximum(-64.0).minimum(0.0)
    exponent32 = FloatVector(
        builder, builder.fptrunc(exponent.value, ir.VectorType(ir.FloatType(), 16)), 32
    )
    random, generator = draw_word(generator)
    uniform = FloatVector.from_integers(random.view(32) | 1, signed=False)
    flips = uniform.compare("<", exponent32.exp2() * (PROPOSAL_PROBABILITY * 2.0**32))
    spins.store(site, (up ^ flips).view(CHAIN_COUNT))
    return generator


@jit
def run_metropolis_sweeps(
    graph: Graph,
    probabilities: BondProbabilities,
    spins: NDArray[np.uint16],
    generator_state: NDArray[np.uint64],
    sweep_count: int,
) -> None:
    """Metropolis sweeps in a fixed order, which reject one flip in 16 to avoid cycles."""
    starts, neighbours, coupling_indices = graph.bonds
    couplings, scaled_betas = (
        graph.couplings.view(np.int64),
        probabilities.scaled_betas.view(np.int64),
    )
    generator = load_generator(generator_state)
    for _ in range(sweep_count):
        for site in range(1, len(spins)):
            local_field = create_zeros(load_lanes(scaled_betas, 0, CHAIN_COUNT))
            for bond in range(starts[site], starts[site + 1]):
                local_field = _add_signed(
                    local_field, spins, neighbours[bond], couplings, coupling_indices[bond]
                )
            generator = _try_flip(generator, spins, site, local_field, scaled_betas)
    store_generator(generator_state, generator)


@jit
def count_changes(before: NDArray[np.uint16], after: NDArray[np.uint16]) -> int:
    """Count the spins that differ, and copy `after` into `before`."""
    change_count = 0
    for site in range(len(after)):
        change_count += _count_bits(before[site] ^ after[site])
        before[site] = after[site]
    return change_count


@unrolled
def _count_bits(word: Scalar) -> Scalar:
    return Scalar(word.builder, word.builder.ctpop(word.value))
