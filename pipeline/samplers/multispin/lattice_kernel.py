"""Metropolis sweeps on 512 spins at once, one spin a bit; a set bit is spin +1.

A visit counts each lane's broken bonds, draws the acceptance mask and flips. Without a field, the
cost of a flip depends on that count alone. In a field, the count is instead of the neighbours
that favour spin +1: that fixes the magnitude of the cost, and the spin gives its sign.

Energy and magnetization follow from the flips, counted by the byte. A chain owns whole bytes.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.bernoulli import (
    PROPOSAL_PROBABILITY,
    WORDS_PER_CLASS,
    draw_bernoulli,
    select_by_class,
    write_probability,
)
from pipeline.simd.generator import Generator, draw_into, load_generator, store_generator
from pipeline.simd.jit import Kernel, inline, jit
from pipeline.simd.vector import WORD_BYTES, Memory, Scalar, Vector, unrolled

#: Visits that a byte can count the flips of without overflowing.
MAX_RUN_LENGTH = 31
#: Bonds at a site whose changes in a run still fit in 16 bits.
MAX_DEGREE = 48
#: Sweeps between attempts to reverse a whole chain.
REVERSAL_INTERVAL = 16
#: Rows of `totals`: Σ sign(J) s s', Σ s, flips, and a buffer for one order pattern's sum.
BOND_SUM, SPIN_SUM, FLIPS, PATTERN_SUM = range(4)


class SweepProgram(NamedTuple):
    """One sweep, as runs of visits that treat the same lanes in the same way."""

    runs: NDArray[np.int64]  #: end of its ghosts, end of its visits, degree, lanes, bond signs...
    visits: NDArray[np.int32]  #: slot, neighbours' slots...
    ghosts: NDArray[np.int64]  #: slot, lanes from the first source, then slot and rotation of both
    patterns: NDArray[np.uint64]  #: [order component, slot, (lanes of +1, non-zero lanes)]
    slot_count: int  #: words that hold spins; ghosts follow them
    site_count: int


def count_threshold_classes(degree: int, in_field: bool) -> int:
    return degree + 1 if in_field else (degree + 1) // 2


def count_threshold_words(degree: int, in_field: bool) -> int:
    return count_threshold_classes(degree, in_field) * WORDS_PER_CLASS + degree + 1


@jit
def write_thresholds(
    tables: NDArray[np.uint8],
    in_field: bool,
    strength: float,
    field: float,
    temperatures: NDArray[np.float64],
    degrees: NDArray[np.int64],
) -> None:
    """Fill tables[bonds at the site, word, byte] for these `degrees`, the numbers of bonds.

    The temperatures share the bytes equally.

    Every flip is proposed with probability 15/16. If ΔE = 0 always flipped, a fixed order of
    visits would not be ergodic, and at high temperature it would be nearly periodic.
    """
    degree = len(tables) - 1
    signs_offset = tables.shape[1] - degree - 1
    bytes_per_chain = WORD_BYTES // len(temperatures)
    for site_degree in degrees:
        for count in range(degree + 1):
            local_field = (
                strength * (2 * count - site_degree) + field
                if in_field
                else strength * (site_degree - 2 * count)
            )
            tables[site_degree, signs_offset + count] = 255 if local_field > 0 else 0
            if count * WORDS_PER_CLASS < signs_offset:
                for chain, temperature in enumerate(temperatures):
                    probability = PROPOSAL_PROBABILITY * (
                        np.exp(-2 * abs(local_field) / temperature) if local_field else 1.0
                    )
                    write_probability(
                        tables[site_degree],
                        count,
                        chain * bytes_per_chain,
                        (chain + 1) * bytes_per_chain,
                        probability,
                    )


def _add_bits(words: Sequence[Vector]) -> list[Vector]:
    """Binary digits, lowest first, of the number of words that have each lane set."""
    digits, column = [], list(words)
    while column:
        carries = []
        while len(column) > 1:
            a, b = column.pop(), column.pop()
            c = column.pop() if column else a.like(0)
            carries.append((a ^ b).select(c, a))
            column.insert(0, a ^ b ^ c)
        digits.append(column[0])
        column = carries
    return digits


@unrolled
def count_bonds(
    spins: Memory, visit: Memory, signs: Sequence[Vector], table: Memory, in_field: int
) -> tuple[Vector, list[Vector], Vector]:
    """The visited spins, the digits of their counts, and the lanes whose flip costs energy."""
    degree = len(signs)
    spin = spins.load(visit[0])
    signed_neighbours = [spins.load(visit[1 + bond]) ^ sign for bond, sign in enumerate(signs)]
    digits = _add_bits(
        signed_neighbours if in_field else [neighbour ^ spin for neighbour in signed_neighbours]
    )
    signs_offset = count_threshold_classes(degree, bool(in_field)) * WORDS_PER_CLASS
    positive = select_by_class(
        digits, lambda count: table.load(signs_offset + count).view(64), degree + 1
    )
    return spin, digits, ~(positive ^ spin) if in_field else positive


@unrolled
def _begin_run(
    spins: Memory, run: Memory, degree: int
) -> tuple[Vector, list[Vector], list[Vector]]:
    word = spins.load(0)
    signs = [word.like(run[4 + bond]) for bond in range(degree)]
    return word.like(run[3]), signs, [word.like(0).view(8)] * (2 + degree.bit_length())


@unrolled
def flip_spins(
    spins: Memory,
    visit: Memory,
    spin: Vector,
    accepted: Vector,
    lanes: Vector,
    digits: Sequence[Vector],
    counters: Sequence[Vector],
    in_field: int,
) -> list[Vector]:
    """Flip, and count the flips: all, those from +1, and those with each digit set."""
    flips = accepted & lanes
    spins.store(visit[0], spin ^ flips)
    marked = [spin, *(digit ^ spin if in_field else digit for digit in digits)]
    counted = [flips, *(flips & mark for mark in marked)]
    return [
        counter + word.view(8).popcount() for counter, word in zip(counters, counted, strict=True)
    ]


@unrolled
def end_run(totals: Memory, counters: Sequence[Vector], site_degree: Scalar, in_field: int) -> None:
    flips, from_up, *digits = (counter.widen(16) for counter in counters)
    broken = sum((digit << exponent for exponent, digit in enumerate(digits[1:], 1)), digits[0])
    if in_field:  # a spin +1 was counted with the complement of its digits
        broken -= from_up * (flips.like(2 ** len(digits) - 1) - site_degree)
    changes = {
        BOND_SUM: (broken << 2) - (flips * site_degree << 1),
        SPIN_SUM: (flips << 1) - (from_up << 2),
        FLIPS: flips,
    }
    for row, change in changes.items():
        totals.store(row, totals.load(row, WORD_BYTES) + change.widen(32, signed=True))


@unrolled
def _refresh_ghost(spins: Memory, ghost: Memory) -> None:
    first, second = (spins.load(ghost[column]).rotate(ghost[column + 1]) for column in (2, 4))
    spins.store(ghost[0], first.like(ghost[1]).select(first, second))


@unrolled
def _sum_bytes(totals: Memory, row: int, sums: Memory) -> None:
    """Sums of 1, 2, 4 and 8 neighbouring bytes; those for n chains start at 128 - 2n."""
    level = totals.load(row, WORD_BYTES)
    for _ in range(4):
        sums.store(2 * WORD_BYTES // len(level) - 2, level)
        level = level.shuffle(range(0, len(level), 2)) + level.shuffle(range(1, len(level), 2))


@unrolled
def _create_match_counter(spins: Memory) -> Vector:
    return spins.load(0).like(0).view(8)


@unrolled
def _match_pattern(spins: Memory, slot: Scalar, pattern: Memory, balance: Vector) -> Vector:
    spin = spins.load(slot)
    counted = spin.like(pattern[slot * 2 + 1])
    mismatches = (spin ^ pattern[slot * 2]) & counted
    return balance + (counted ^ mismatches).view(8).popcount() - mismatches.view(8).popcount()


@unrolled
def _add_matches(totals: Memory, balance: Vector) -> None:
    totals.store(PATTERN_SUM, totals.load(PATTERN_SUM, WORD_BYTES) + balance.widen(32, signed=True))


@inline
def _measure_observables(
    program: SweepProgram,
    spins: NDArray[np.uint64],
    totals: NDArray[np.int32],
    sums: NDArray[np.int32],
    strength: float,
    field: float,
    out: NDArray[np.float64],
) -> None:
    """Energy, magnetization and order per site, into out[observable, chain]."""
    chain_count = out.shape[1]
    per_site, first = 1 / program.site_count, 2 * (WORD_BYTES - chain_count)
    bond_sums, spin_sums = sums[0, first:], sums[1, first:]
    _sum_bytes(totals, BOND_SUM, sums[0])
    _sum_bytes(totals, SPIN_SUM, sums[1])
    for chain in range(chain_count):
        out[0, chain] = -(strength * bond_sums[chain] + field * spin_sums[chain]) * per_site
    for chain in range(
        chain_count
    ):  # with one row per loop, LLVM can rule out overlaps and vectorise
        out[1, chain] = spin_sums[chain] * per_site
    for chain in range(chain_count):
        out[2, chain] = abs(out[1, chain])
    for component in range(len(program.patterns)):
        totals[PATTERN_SUM] = 0
        for start in range(0, program.slot_count, 15):  # a signed byte holds 15 words' balance
            balance = _create_match_counter(spins)
            for slot in range(start, min(start + 15, program.slot_count)):
                balance = _match_pattern(spins, slot, program.patterns[component], balance)
            _add_matches(totals, balance)
        _sum_bytes(totals, PATTERN_SUM, sums[0])
        for chain in range(chain_count):
            previous_norm = out[2, chain] if component else 0.0
            out[2, chain] = np.sqrt(previous_norm**2 + (bond_sums[chain] * per_site) ** 2)


@unrolled
def _reverse_chains(spins: Memory, slot: Scalar, reversal_mask: Memory) -> None:
    spins.store(slot, spins.load(slot) ^ reversal_mask.load(0))


@unrolled
def _negate_spin_sum(totals: Memory, reversal_mask: Memory) -> None:
    spin_sum = totals.load(SPIN_SUM, WORD_BYTES)
    totals.store(SPIN_SUM, reversal_mask.load(0).compare("!=", 0).select(-spin_sum, spin_sum))


@inline
def choose_reversals(
    generator: Generator,
    totals: NDArray[np.int32],
    scratch: NDArray[np.uint64],
    field: float,
    temperatures: NDArray[np.float64],
    chain_count: int,
) -> Generator:
    """Mark in scratch[0] the chains to reverse, by the heat-bath rule, and update `totals`.

    Single flips cannot cross between ±m.
    """
    for word in range(chain_count // 8):
        generator = draw_into(scratch[1:], word, generator)
    bytes_per_chain, reversal_mask = WORD_BYTES // chain_count, scratch[0].view(np.uint8)
    for chain in range(chain_count):
        odds = 1.0
        if field:
            spin_sum = 0
            for byte in range(chain * bytes_per_chain, (chain + 1) * bytes_per_chain):
                spin_sum += totals[SPIN_SUM, byte]
            temperature = temperatures[chain if len(temperatures) > 1 else 0]
            odds = np.exp(2 * field * spin_sum / temperature) if spin_sum else 1.0
        uniform = (np.int64(scratch[1 + chain // 8, chain % 8] >> np.uint64(11)) + 0.5) * 2.0**-53
        reversal_mask[chain] = 255 * np.uint8(uniform * (1 + odds) < 1)
    if bytes_per_chain > 1:
        for byte in range(WORD_BYTES - 1, 0, -1):
            reversal_mask[byte] = reversal_mask[np.uint8(byte) // np.uint8(bytes_per_chain)]
    _negate_spin_sum(totals, reversal_mask)
    return generator


@cache
def build_sweep_kernel(degree: int, in_field: int) -> Kernel:
    """Build the kernel for sites of at most `degree` bonds; `in_field` is 0 or 1."""
    class_count = count_threshold_classes(degree, bool(in_field))

    def run_sweeps(
        program: SweepProgram,
        spins: NDArray[np.uint64],
        totals: NDArray[np.int32],
        generator_state: NDArray[np.uint64],
        tables: NDArray[np.uint8],
        scratch: NDArray[np.uint64],
        sums: NDArray[np.int32],
        strength: float,
        field: float,
        temperatures: NDArray[np.float64],
        next_reversal: int,
        out: NDArray[np.float64],
        flips: NDArray[np.int64],
    ) -> None:
        """Run one sweep per row of out[sweep, observable, chain]; count flips[byte]."""
        generator = load_generator(generator_state)
        for sweep in range(len(out)):
            ghost = visited = 0
            for index in range(len(program.runs)):
                run = program.runs[index]
                for stale in range(ghost, run[0]):
                    _refresh_ghost(spins, program.ghosts[np.uintp(stale)])
                table = tables[run[2]]
                lanes, signs, counters = _begin_run(spins, run, degree)
                for position in range(visited, run[1]):
                    visit = program.visits[np.uintp(position)]
                    spin, digits, uphill = count_bonds(spins, visit, signs, table, in_field)
                    generator, accepted = draw_bernoulli(
                        generator, table, class_count, digits, uphill
                    )
                    counters = flip_spins(
                        spins, visit, spin, accepted, lanes, digits, counters, in_field
                    )
                end_run(totals, counters, run[2], in_field)
                ghost, visited = run[0], run[1]
            if sweep == next_reversal:
                generator = choose_reversals(
                    generator, totals, scratch, field, temperatures, out.shape[2]
                )
                for slot in range(program.slot_count):
                    _reverse_chains(spins, slot, scratch)
                next_reversal += REVERSAL_INTERVAL
            _measure_observables(program, spins, totals, sums, strength, field, out[sweep])
            if sweep % 16 == 15 or sweep + 1 == len(out):  # before 32 bits can overflow
                for byte in range(WORD_BYTES):
                    flips[byte] += totals[FLIPS, byte]
                    totals[FLIPS, byte] = 0
        store_generator(generator_state, generator)

    # Nothing is allocated, and counting references to the row views would cost more than a visit.
    return jit(run_sweeps, variant=f"{degree}_{in_field}", refcount=False)
