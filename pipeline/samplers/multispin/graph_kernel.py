"""Metropolis sweeps on any sparse graph whose couplings are ±J, and tempering among them.

A site's 64 chains are the bits of one integer. A visit spreads eight sites that share no bond
over a word, a chain to a byte and a site to a bit, and does the same for each of their
neighbours. From there on it is the lattice kernel's visit, with independent draws per lane.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.samplers.multispin.lattice_kernel import (
    BOND_SUM,
    FLIPS,
    PATTERN_SUM,
    REVERSAL_INTERVAL,
    SPIN_SUM,
    choose_reversals,
    count_bonds,
    count_threshold_classes,
    end_run,
    flip_spins,
)
from pipeline.samplers.tempering.kernel import Ladder, choose_swaps
from pipeline.simd.bernoulli import draw_bernoulli
from pipeline.simd.generator import load_generator, store_generator
from pipeline.simd.jit import Kernel, inline, jit
from pipeline.simd.vector import WORD_BYTES, Memory, Scalar, Vector, unrolled

CHAIN_COUNT = WORD_BYTES
SITES_PER_VISIT = 8
Integers = NDArray[np.int64]


class Graph(NamedTuple):
    """Visit v treats slots 8v to 8v + 7. Empty slots, such as the last eight, always read -1."""

    runs: Integers  #: [run, (end of its visits, bonds at each of its sites)]
    neighbours: NDArray[np.int32]  #: [visit, bond, bit]: slots
    masks: NDArray[np.uint64]  #: [visit, (bits that hold a site, negative bonds...)], in each byte
    patterns: NDArray[np.int8]  #: [order component, slot]; none for the magnetization
    site_count: int
    strength: float
    offset: float


class ChainState(NamedTuple):
    spins: NDArray[np.uint64]  #: [batch, slot]
    totals: NDArray[np.int32]  #: [batch, row, chain], with the lattice kernel's rows
    generator: NDArray[np.uint64]
    temperatures: Floats  #: [batch, chain]
    tables: NDArray[np.uint8]  #: [batch, bonds at the site, word, chain]
    flips: Integers  #: [batch, chain]
    scratch: NDArray[np.uint64]


def _transpose_bytes(word: Vector) -> Vector:
    return word.view(8).shuffle([byte % 8 * 8 + byte // 8 for byte in range(WORD_BYTES)]).view(64)


def _transpose_bits(word: Vector) -> Vector:
    """Transpose each element as an 8 × 8 bit matrix, by swapping blocks of 1, 2 and 4."""
    for distance, corner in ((7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0xF0F0F0F0)):
        change = (word ^ word >> distance) & corner
        word ^= change ^ change << distance
    return word


class _TransposedSpins:
    """Presents eight slots, or those of a visit, as one word of the lattice kernel."""

    def __init__(self, spins: Memory) -> None:
        self._spins = spins

    def load(self, slots: Sequence[Scalar] | Scalar) -> Vector:
        if isinstance(slots, Scalar):
            word = self._spins.load(slots)
        else:
            word = self._spins.load(0).like(0)
            for bit, slot in enumerate(slots):
                is_slot = word.like(1 << bit).view(1).shuffle(range(SITES_PER_VISIT))
                word = is_slot.select(word.like(self._spins[slot]), word)
        return _transpose_bits(_transpose_bytes(word))

    def store(self, visit: Scalar, word: Vector) -> None:
        self._spins.store(visit, _transpose_bytes(_transpose_bits(word)))


def _list_visit_slots(visit: Scalar) -> list[Scalar]:
    return [visit * SITES_PER_VISIT + bit for bit in range(SITES_PER_VISIT)]


@unrolled
def _count_bonds(
    spins: Memory,
    visit: Scalar,
    neighbours: Memory,
    masks: Memory,
    table: Memory,
    degree: int,
    in_field: int,
) -> Any:
    slots: list[Any] = [visit] + [
        [neighbours[index] for index in _list_visit_slots(visit * degree + bond)]
        for bond in range(degree)
    ]
    signs = [spins.load(0).like(masks[visit * (degree + 1) + 1 + bond]) for bond in range(degree)]
    return count_bonds.traced(_TransposedSpins(spins), slots, signs, table, in_field)


@unrolled
def _flip_spins(
    spins: Memory,
    visit: Scalar,
    spin: Vector,
    accepted: Vector,
    present: Scalar,
    digits: Sequence[Vector],
    counters: Sequence[Vector],
    in_field: int,
) -> Any:
    slots, lanes = [visit], spin.like(present)
    return flip_spins.traced(
        _TransposedSpins(spins), slots, spin, accepted, lanes, digits, counters, in_field
    )


@unrolled
def _create_flip_counters(spins: Memory, degree: int) -> list[Vector]:
    return [spins.load(0).like(0).view(8)] * (2 + degree.bit_length())


@unrolled
def _add_pattern(totals: Memory, spins: Memory, pattern: Memory, visit: Scalar) -> None:
    balance = spins.load(0).like(0).view(8)
    for slot in _list_visit_slots(visit):
        weight = balance.like(pattern[slot])
        balance += spins.load(slot, 1).view(1).select(weight, -weight)
    totals.store(
        PATTERN_SUM, totals.load(PATTERN_SUM, CHAIN_COUNT) + balance.widen(32, signed=True)
    )


@jit
def unpack_spins(spins: NDArray[np.uint64], slots: Integers, chains: Integers) -> NDArray[np.int8]:
    """[chain, site], as ±1."""
    unpacked = np.empty((len(chains), len(slots)), np.int8)
    words, loaded = np.empty(len(slots), np.int64), -1
    for row, chain in enumerate(chains):
        batch, bit = divmod(chain, CHAIN_COUNT)
        if batch != loaded:
            for site, slot in enumerate(slots):
                words[site] = spins[batch, slot]
            loaded = batch
        for site in range(len(slots)):
            unpacked[row, site] = 2 * (words[site] >> bit & 1) - 1
    return unpacked


@jit
def recompute_totals(graph: Graph, chains: ChainState) -> None:
    """Recompute the running totals from the spins."""
    for batch in range(len(chains.spins)):
        spins, totals, visited = chains.spins[batch], chains.totals[batch], 0
        totals[:] = 0
        for run in range(len(graph.runs)):
            for slot in range(SITES_PER_VISIT * visited, SITES_PER_VISIT * graph.runs[run, 0]):
                visit, bit = divmod(slot, SITES_PER_VISIT)
                spin = np.int64(spins[slot])
                if np.int64(graph.masks[visit, 0]) >> bit & 1:
                    _add_signs(totals[SPIN_SUM], spin)
                    for bond in range(graph.runs[run, 1]):
                        other = graph.neighbours[visit, bond, bit]
                        negative = -(np.int64(graph.masks[visit, 1 + bond]) >> bit & 1)
                        if other < slot:
                            _add_signs(totals[BOND_SUM], ~spin ^ np.int64(spins[other]) ^ negative)
            visited = graph.runs[run, 0]


@inline
def _add_signs(totals: NDArray[np.int32], bits: int) -> None:
    for chain in range(CHAIN_COUNT):
        totals[chain] += 2 * (bits >> chain & 1) - 1


def _measure_observables(graph: Graph, chains: ChainState, field: float, out: Floats) -> None:
    """Energy, magnetization and order per site, into out[observable, chain of any batch]."""
    per_site = 1 / graph.site_count
    for batch in range(len(chains.spins)):
        totals, first = chains.totals[batch], batch * CHAIN_COUNT
        energy, magnetization, order = out[0, first:], out[1, first:], out[2, first:]
        count = min(CHAIN_COUNT, len(energy))
        for chain in range(count):
            bond_sum, spin_sum = totals[BOND_SUM, chain], totals[SPIN_SUM, chain]
            energy[chain] = (graph.offset - graph.strength * bond_sum - field * spin_sum) * per_site
            magnetization[chain] = spin_sum * per_site
            order[chain] = abs(spin_sum) * per_site
        for component in range(len(graph.patterns)):
            totals[PATTERN_SUM] = 0
            for visit in range(len(graph.masks)):
                _add_pattern(totals, chains.spins[batch], graph.patterns[component], visit)
            for chain in range(count):
                previous_norm = order[chain] if component else 0.0
                order[chain] = np.sqrt(
                    previous_norm**2 + (totals[PATTERN_SUM, chain] * per_site) ** 2
                )


@unrolled
def _reverse_chains(spins: Memory, visit: Scalar, present: Scalar, reversal_mask: Memory) -> None:
    """Reverse only the slots that hold a site."""
    word = spins.load(visit)
    chains = reversal_mask.load(0).view(8).compare("!=", 0).view(64).shuffle([0] * SITES_PER_VISIT)
    slots = word.like(present).view(1).shuffle(range(SITES_PER_VISIT))
    spins.store(visit, slots.select(word ^ chains, word))


@unrolled
def _swap_bits(cold: Memory, hot: Memory, visit: Scalar, chains: Scalar, distance: Scalar) -> None:
    """Swap the bits `chains` of `cold` with those of `hot` at a cyclic offset of `distance`."""
    partners = cold.load(0).like(chains).rotate(distance)
    change = (cold.load(visit).rotate(distance) ^ hot.load(visit)) & partners
    hot.store(visit, hot.load(visit) ^ change)
    cold.store(visit, cold.load(visit) ^ change.rotate(distance * -1))


def _swap_states(chains: ChainState, ladder: Ladder) -> None:
    """Chains keep their temperatures, and with them their tables; the states move."""
    spins, totals, distance = chains.spins, chains.totals, len(ladder.round_trips)
    for batch in range(len(spins)):
        same_batch_mask = next_batch_mask = 0  # partners lie in two batches at most
        target = batch + distance // CHAIN_COUNT
        for chain in range(
            min(CHAIN_COUNT, len(ladder.swap_flags) - batch * CHAIN_COUNT - distance)
        ):
            swap = int(ladder.swap_flags[batch * CHAIN_COUNT + chain] != 0)
            carry, partner = divmod(chain + distance % CHAIN_COUNT, CHAIN_COUNT)
            same_batch_mask |= (swap & ~carry) << chain
            next_batch_mask |= (swap & carry) << chain
            for row in (BOND_SUM, SPIN_SUM):
                change = swap * (totals[target + carry, row, partner] - totals[batch, row, chain])
                totals[batch, row, chain] += change
                totals[target + carry, row, partner] -= change
        for other_batch, swap_mask in ((target, same_batch_mask), (target + 1, next_batch_mask)):
            for visit in range(spins.shape[1] // SITES_PER_VISIT if swap_mask else 0):
                _swap_bits(spins[batch], spins[other_batch], visit, swap_mask, distance)


measure_observables = jit(_measure_observables, refcount=False)
swap_states = jit(_swap_states, refcount=False)


@cache
def build_graph_kernel(degree: int, in_field: int) -> Kernel:
    """Build the kernel for sites of at most `degree` bonds; `in_field` is 0 or 1."""
    class_count = count_threshold_classes(degree, bool(in_field))

    def run_sweeps(
        graph: Graph,
        chains: ChainState,
        field: float,
        reversal: bool,
        ladder: Ladder,
        ladder_temperatures: Floats,
        swap_interval: int,
        first_sweep: int,
        out: Floats,
    ) -> None:
        """Run one sweep per row of out[sweep, observable, chain]."""
        neighbours, masks = graph.neighbours, graph.masks
        for sweep in range(len(out)):
            generator = load_generator(chains.generator)
            for batch in range(len(chains.spins)):
                spins, totals, visited = chains.spins[batch], chains.totals[batch], 0
                for run in range(len(graph.runs)):
                    stop, site_degree = graph.runs[run, 0], graph.runs[run, 1]
                    table = chains.tables[batch, site_degree]
                    counters = _create_flip_counters(spins, degree)
                    for visit in range(visited, stop):
                        spin, digits, uphill = _count_bonds(
                            spins, visit, neighbours, masks, table, degree, in_field
                        )
                        generator, accepted = draw_bernoulli(
                            generator, table, class_count, digits, uphill
                        )
                        present = masks[np.uintp(visit), 0]
                        counters = _flip_spins(
                            spins, visit, spin, accepted, present, digits, counters, in_field
                        )
                    end_run(totals, counters, site_degree, in_field)
                    visited = stop
                if reversal and (first_sweep + sweep) % REVERSAL_INTERVAL == 0:
                    generator = choose_reversals(
                        generator,
                        totals,
                        chains.scratch,
                        field,
                        chains.temperatures[batch],
                        CHAIN_COUNT,
                    )
                    for visit in range(len(masks)):
                        _reverse_chains(spins, visit, masks[visit, 0], chains.scratch)
                for chain in range(CHAIN_COUNT):
                    chains.flips[batch, chain] += totals[FLIPS, chain]
                    totals[FLIPS, chain] = 0
            store_generator(chains.generator, generator)
            measure_observables(graph, chains, field, out[sweep])
            if swap_interval and (first_sweep + sweep + 1) % swap_interval == 0:
                round_number = (first_sweep + sweep + 1) // swap_interval
                choose_swaps(
                    ladder, ladder_temperatures, out[sweep, 0], graph.site_count, round_number
                )
                swap_states(chains, ladder)
                measure_observables(graph, chains, field, out[sweep])

    return jit(run_sweeps, variant=f"{degree}_{in_field}", refcount=False)
