"""512 independent Bernoulli trials at once, each with the probability of its lane's class.

A lane draws random bits until its first 1, which comes at plane k with probability 2^-(k+1), and
succeeds if binary digit k of its probability is set. After `PLANE_COUNT` planes few lanes are
undecided. Those are resolved one per byte, by comparing random bytes with the remaining digits. No
random bit is used by two lanes, and probabilities are exact to 2^-64.

A lane's class is an integer whose binary digits are in separate words, least significant first.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.generator import Generator, draw_word
from pipeline.simd.jit import inline
from pipeline.simd.vector import Memory, Scalar, Vector, has_set_bits, unrolled

PLANE_COUNT = 8
TAIL_BYTES = 7
WORDS_PER_CLASS = PLANE_COUNT + TAIL_BYTES
_PROPOSAL_PLANES = 4
#: The probability of lanes that are in no class: a 1 in any of the first planes.
PROPOSAL_PROBABILITY = 1 - 2.0**-_PROPOSAL_PLANES


@inline
def write_probability(
    table: NDArray[np.uint8], lane_class: int, start: int, stop: int, probability: float
) -> None:
    """Write a class's `probability` (< 1) into bytes `start:stop` of table[word, byte]."""
    digits = np.uint64(probability * 2.0**64)
    for word in range(WORDS_PER_CLASS):
        if word < PLANE_COUNT:
            value = np.uint64(255) * (digits >> np.uint64(63))
            digits <<= np.uint64(1)
        else:
            value = digits >> np.uint64(56)
            digits <<= np.uint64(8)
        for byte in range(start, stop):
            table[lane_class * WORDS_PER_CLASS + word, byte] = value


def select_by_class(
    digits: Sequence[Vector], load_entry: Callable[[int], Vector], class_count: int
) -> Vector:
    """Return load_entry(class) per lane; unspecified where class >= `class_count`."""
    entries = [load_entry(lane_class) for lane_class in range(class_count)]
    for digit in digits:
        pairs = zip(entries[::2], entries[1::2], strict=False)
        entries = [digit.select(odd, even) for even, odd in pairs] + entries[len(entries) & ~1 :]
    return entries[0]


@unrolled
def _draw_planes(
    generator: Generator,
    table: Memory,
    class_count: int,
    digits: Sequence[Vector],
    has_class: Vector,
) -> tuple[Generator, Vector, Vector]:
    # From the last plane to the first, so that an earlier 1 overrides a later one.
    successes, early, late = (has_class.like(0),) * 3
    for plane in reversed(range(PLANE_COUNT)):
        random, generator = draw_word(generator)
        successes = random.select(
            select_by_class(digits, _create_entry_loader(table, plane, 64), class_count), successes
        )
        if plane < _PROPOSAL_PLANES:
            early |= random
        else:
            late |= random
    return generator, has_class.select(successes, early), ~(early | late) & has_class


def _create_entry_loader(table: Memory, word: Scalar | int, bits: int) -> Callable[[int], Vector]:
    return lambda lane_class: table.load(word + lane_class * WORDS_PER_CLASS).view(bits)


@unrolled
def _pop_lowest_bits(undecided: Vector) -> tuple[Vector, Vector]:
    lowest = undecided & (-undecided.view(8)).view(64)
    return lowest, undecided ^ lowest


@unrolled
def _compare_bytes(
    generator: Generator,
    table: Memory,
    class_count: int,
    digits: Sequence[Vector],
    word: Scalar,
    lanes: Vector,
    successes: Vector,
) -> tuple[Generator, Vector, Vector]:
    """Resolve `lanes`, at most one per byte, and return those whose byte was a tie."""
    random, generator = draw_word(generator)
    random, lanes = random.view(8), lanes.view(8)
    byte_digits = [(digit.view(8) & lanes).compare("!=", 0) for digit in digits]
    threshold = select_by_class(byte_digits, _create_entry_loader(table, word, 8), class_count)
    new_successes = random.compare("<", threshold).select(lanes, lanes.like(0))
    tied = random.compare("==", threshold).select(lanes, lanes.like(0))
    return generator, tied.view(64), successes | new_successes.view(64)


@inline
def draw_bernoulli(
    generator: Generator,
    table: NDArray[np.uint8],
    class_count: int,
    digits: Sequence[Vector],
    has_class: Vector,
) -> tuple[Generator, Vector]:
    """Draw the success mask; lanes outside `has_class` have `PROPOSAL_PROBABILITY`."""
    generator, successes, undecided = _draw_planes(generator, table, class_count, digits, has_class)
    while True:
        lanes, undecided = _pop_lowest_bits(undecided)
        generator, lanes, successes = _compare_bytes(
            generator, table, class_count, digits, PLANE_COUNT, lanes, successes
        )
        word = PLANE_COUNT + 1
        while has_set_bits(lanes) and word < WORDS_PER_CLASS:
            generator, lanes, successes = _compare_bytes(
                generator, table, class_count, digits, word, lanes, successes
            )
            word += 1
        if not has_set_bits(undecided):
            return generator, successes
