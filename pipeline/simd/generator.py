"""Random words: 24 RomuDuoJr streams (Overton 2020), eight per vector.

RomuDuoJr takes three instructions per draw. Three vectors are interleaved to hide the latency
of one step. Every stream starts from 128 bits of a NumPy `SeedSequence`.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit
from pipeline.simd.vector import Memory, Scalar, Vector, unrolled

Generator = tuple[Vector, ...]

_STATE_WORDS = 6
_MULTIPLIER = 15241094284759029579


def create_generator_state(seed: np.random.SeedSequence) -> NDArray[np.uint64]:
    return np.asarray(seed.generate_state(_STATE_WORDS * 8, np.uint64), np.uint64)


def draw_word(generator: Generator) -> tuple[Vector, Generator]:
    """Return 512 random bits and the advanced generator, for use in unrolled code."""
    x, y, *other_states = generator
    return x, (*other_states, y * _MULTIPLIER, (y - x).rotate(27))


@unrolled
def load_generator(state: Memory) -> Generator:
    return tuple(state.load(word) for word in range(_STATE_WORDS))


@unrolled
def store_generator(state: Memory, generator: Generator) -> None:
    for word, value in enumerate(generator):
        state.store(word, value)


@unrolled
def draw_into(words: Memory, index: Scalar, generator: Generator) -> Generator:
    random, generator = draw_word(generator)
    words.store(index, random)
    return generator


@jit
def fill_random(state: NDArray[np.uint64], out: NDArray[np.uint64]) -> None:
    """Fill `out`, whose size must be a multiple of 8, with random integers."""
    generator = load_generator(state)
    for index in range(out.size // 8):
        generator = draw_into(out, index, generator)
    store_generator(state, generator)
