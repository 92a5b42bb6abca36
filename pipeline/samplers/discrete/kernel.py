"""Single moves of the Potts model, for 64 chains at once: a site is a word, and a chain a byte."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.acceptance import (
    RunningMinimum,
    create_minimum,
    draw_acceptance,
    draw_heat_bath,
    record_energy,
)
from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import Generator, draw_into, draw_word, load_generator, store_generator
from pipeline.simd.jit import Kernel, inline, jit
from pipeline.simd.vector import (
    Memory,
    Scalar,
    Vector,
    concatenate_vectors,
    create_zeros,
    load,
    store,
    unrolled,
)

LANE_COUNT = 64
#: Rows of `totals`: the bonds whose ends are equal, and the accepted moves.
EQUAL_BONDS, MOVES = range(2)
#: Rows of `factors`: J, h and 1/(T ln 2), in a unit that keeps them within a float32.
COUPLING, FIELD, BETA = range(3)
FLOATS_PER_WORD = 16  # lanes in a word of floats
_MAX_RUN_LENGTH = 16  # visits whose changes a byte can hold, with up to 7 neighbours


class Graph(NamedTuple):
    """Sites are numbered in the order of their visits."""

    starts: NDArray[np.uint32]
    neighbours: NDArray[np.uint32]
    state_count: int
    coupling: float


class ChainState(NamedTuple):
    spins: NDArray[np.uint8]  #: [site, lane]
    generator: NDArray[np.uint64]
    totals: NDArray[np.int64]  #: [row, lane]
    # Scratch
    factors: NDArray[np.float32]  #: [row, lane]
    counts: NDArray[np.int64]  #: [state, lane]
    energies: NDArray[np.float32]  #: [state, lane of one chunk]
    site_draws: NDArray[np.uint64]
    random_words: NDArray[np.uint64]
    column: NDArray[np.uint8]


def _subtract_modulo(states: Vector, shift: Vector, state_count: Scalar) -> Vector:
    return states.compare("<", shift).select(states - shift + state_count, states - shift)


def _compute_energy_decrease(
    equal_count: Vector, zero_count: Vector, factors: Memory
) -> FloatVector:
    """Return -ΔE = J × equal_count + h × zero_count, where zero_count counts state 0."""
    coupling, field = (
        FloatVector.from_bits(factors.load(row * LANE_COUNT // FLOATS_PER_WORD))
        for row in (COUPLING, FIELD)
    )
    return FloatVector.from_integers(equal_count).fma(
        coupling, FloatVector.from_integers(zero_count) * field
    )


@unrolled
def _propose_state(
    old: Vector, state_count: Scalar, generator: Generator
) -> tuple[Vector, Generator]:
    """Propose a different state. Steps up and down are equally likely, so it is symmetric."""
    random, generator = draw_word(generator)
    pairs, half = random.view(16), state_count >> 1
    size = ((pairs & 127) * half >> 7 | ((pairs >> 8 & 127) * half << 1) & -256).view(8) + 1
    step = random.view(8).compare("<", 128).select(size, size.like(state_count) - size)
    return _subtract_modulo(old, step, state_count), generator


def _count_neighbour(equal_change: Vector, other: Vector, old: Vector, new: Vector) -> Vector:
    equal_change = other.compare("==", new).select(equal_change + 1, equal_change)
    return other.compare("==", old).select(equal_change - 1, equal_change)


_add_bond_change = unrolled(_count_neighbour)


@inline
def _count_bond_changes(
    graph: Graph, spins: NDArray[np.uint8], site: int, old: Any, new: Any
) -> Any:
    equal_change = create_zeros(old)
    for edge in range(graph.starts[np.uintp(site)], graph.starts[np.uintp(site + 1)]):
        equal_change = _add_bond_change(equal_change, load(spins, graph.neighbours[edge]), old, new)
    return equal_change


@unrolled
def _accept_proposal(
    old: Vector, new: Vector, equal_change: Vector, factors: Memory, generator: Generator
) -> tuple[Vector, Generator]:
    # The field acts as one more neighbour, which is in state 0.
    is_zero_change, moves = _count_neighbour(equal_change.like(0), old.like(0), old, new), []
    for chunk in range(LANE_COUNT // FLOATS_PER_WORD):
        lanes = range(chunk * FLOATS_PER_WORD, (chunk + 1) * FLOATS_PER_WORD)
        bond_change, zero_change = (
            change.shuffle(lanes).widen(32, signed=True)
            for change in (equal_change, is_zero_change)
        )
        energy_decrease = _compute_energy_decrease(bond_change, zero_change, factors)
        move, generator = draw_acceptance(
            energy_decrease, factors.load(BETA * LANE_COUNT // FLOATS_PER_WORD + chunk), generator
        )
        moves.append(move)
    return concatenate_vectors(moves).select(new, old), generator


@unrolled
def _add_if_state(
    equal_count: Vector, spins: Memory, site: Scalar, chunk: Scalar, state: Scalar
) -> Any:
    other = spins.load(site * (LANE_COUNT // FLOATS_PER_WORD) + chunk, FLOATS_PER_WORD)
    return other.compare("==", other.like(state)).select(equal_count + 1, equal_count)


@unrolled
def _record_state_energy(
    out: Memory, state: Scalar, equal_count: Vector, factors: Memory, minimum: RunningMinimum
) -> RunningMinimum:
    zero_count = equal_count.like(state).compare("==", 0).widen(32)
    return record_energy(
        out, state, -_compute_energy_decrease(equal_count, zero_count, factors), minimum
    )


@unrolled
def _store_chunk(column: Memory, chunk: Scalar, states: Vector) -> None:
    column.store(chunk, states.view(8).shuffle(range(0, 4 * FLOATS_PER_WORD, 4)))


@inline
def _draw_site_state(graph: Graph, chains: ChainState, site: int, generator: Generator) -> Any:
    for chunk in range(LANE_COUNT // FLOATS_PER_WORD):
        scaled_betas = load(chains.factors, BETA * LANE_COUNT // FLOATS_PER_WORD + chunk)
        minimum = create_minimum(scaled_betas)
        for state in range(graph.state_count):
            equal_count = create_zeros(scaled_betas)
            for edge in range(graph.starts[np.uintp(site)], graph.starts[np.uintp(site + 1)]):
                equal_count = _add_if_state(
                    equal_count, chains.spins, graph.neighbours[edge], chunk, state
                )
            minimum = _record_state_energy(
                chains.energies, state, equal_count, chains.factors, minimum
            )
        selected, generator = draw_heat_bath(chains.energies, minimum, scaled_betas, generator)
        _store_chunk(chains.column, chunk, selected)
    return load(chains.column, np.int64(0)), generator


@unrolled
def _add_changes(
    changes: Any, old: Vector, new: Vector, equal_change: Vector
) -> tuple[Vector, Vector]:
    moved = old.compare("!=", new)
    return moved.select(changes[0] + equal_change, changes[0]), moved.select(
        changes[1] + 1, changes[1]
    )


@unrolled
def _add_to_row(totals: Memory, row: Scalar, amounts: Vector) -> None:
    totals.store(row, totals.load(row, LANE_COUNT) + amounts.widen(64, signed=True))


@unrolled
def _add_if_equal(count: Vector, spins: Vector, state: Scalar) -> Vector:
    return spins.compare("==", spins.like(state)).select(count + 1, count)


@unrolled
def _shift_states(spins: Vector, shift: Vector, state_count: Scalar) -> Vector:
    return _subtract_modulo(spins, shift, state_count)


@inline
def _count_states(spins: NDArray[np.uint8], counts: NDArray[np.int64]) -> None:
    counts[:] = 0
    for first in range(0, len(spins), 127):
        for state in range(1, len(counts)):
            count = create_zeros(load(spins, first))
            for site in range(first, min(first + 127, len(spins))):
                count = _add_if_equal(count, load(spins, site), state)
            _add_to_row(counts, state, count)
    counts[0] = len(spins)
    for state in range(1, len(counts)):
        for lane in range(LANE_COUNT):
            counts[0, lane] -= counts[state, lane]


@inline
def _relabel_states(
    chains: ChainState, state_count: int, field: float, temperatures: NDArray[np.float64]
) -> None:
    """Shift each chain's states cyclically, choosing by heat bath which becomes state 0."""
    counts, weights = chains.counts, chains.energies[:, 0]
    for lane in range(LANE_COUNT):
        max_term, total = -np.inf, 0.0
        for state in range(state_count):
            max_term = max(max_term, field * counts[state, lane])
        for state in range(state_count):
            log_weight = field * counts[state, lane] - max_term
            weights[state] = np.exp(log_weight / temperatures[lane]) if log_weight else 1.0
            total += weights[state]
        remainder, selected = (
            ((chains.random_words[lane] >> np.uint64(12)) + 0.5) * 2.0**-52 * total,
            0,
        )
        while selected < state_count - 1 and remainder > weights[selected]:
            remainder, selected = remainder - weights[selected], selected + 1
        chains.column[lane] = selected
        counts[0, lane], counts[selected, lane] = counts[selected, lane], counts[0, lane]
    shifts = load(chains.column, np.int64(0))
    for site in range(len(chains.spins)):
        store(chains.spins, site, _shift_states(load(chains.spins, site), shifts, state_count))


@inline
def _measure_observables(
    graph: Graph, chains: ChainState, field: float, out: NDArray[np.float64]
) -> None:
    counts, state_count, site_count = chains.counts, graph.state_count, len(chains.spins)
    out[2] = 0.0
    for state in range(state_count):
        for lane in range(LANE_COUNT):
            out[2, lane] += (state_count * counts[state, lane] - site_count) ** 2
    for lane in range(LANE_COUNT):
        energy = graph.coupling * chains.totals[EQUAL_BONDS, lane] + field * counts[0, lane]
        out[0, lane] = -energy / site_count
        out[1, lane] = (state_count * counts[0, lane] - site_count) / (
            (state_count - 1) * site_count
        )
        out[2, lane] = np.sqrt(out[2, lane] / (state_count * (state_count - 1))) / site_count


@cache
def build_potts_kernel(metropolis: bool) -> Kernel:
    def run_sweeps(
        graph: Graph,
        chains: ChainState,
        random_order: bool,
        reversal_interval: int,
        field: float,
        temperatures: NDArray[np.float64],
        first_sweep: int,
        out: NDArray[np.float64],
    ) -> None:
        """Run one sweep per row of out[sweep, observable, chain]."""
        spins, site_count, site_draws = (
            chains.spins,
            len(chains.spins),
            chains.site_draws.view(np.uint32),
        )
        generator = load_generator(chains.generator)
        for sweep in range(len(out)):
            for first in range(0, site_count, _MAX_RUN_LENGTH):
                if random_order:
                    generator = draw_into(chains.site_draws, 0, generator)
                changes = create_zeros(load(spins, first)), create_zeros(load(spins, first))
                for visit in range(min(_MAX_RUN_LENGTH, site_count - first)):
                    site = (
                        np.int64(site_draws[visit]) * site_count >> 32
                        if random_order
                        else first + visit
                    )
                    old = load(spins, site)
                    if metropolis:
                        new, generator = _propose_state(old, graph.state_count, generator)
                        equal_change = _count_bond_changes(graph, spins, site, old, new)
                        new, generator = _accept_proposal(
                            old, new, equal_change, chains.factors, generator
                        )
                    else:
                        new, generator = _draw_site_state(graph, chains, site, generator)
                        equal_change = _count_bond_changes(graph, spins, site, old, new)
                    store(spins, site, new)
                    changes = _add_changes(changes, old, new, equal_change)
                _add_to_row(chains.totals, EQUAL_BONDS, changes[0])
                _add_to_row(chains.totals, MOVES, changes[1])
            _count_states(spins, chains.counts)
            if reversal_interval and (first_sweep + sweep) % reversal_interval == 0:
                for word in range(LANE_COUNT // 8):
                    generator = draw_into(chains.random_words, word, generator)
                _relabel_states(chains, graph.state_count, field, temperatures)
            _measure_observables(graph, chains, field, out[sweep])
        store_generator(chains.generator, generator)

    return jit(run_sweeps, variant=str(metropolis), refcount=False)
