"""Writing spin configurations into words that hold one chain in each bit."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit


@jit
def write_chains(
    words: NDArray[np.uint64],
    word_indices: NDArray[np.intp],
    states: NDArray[np.int8],
    chains: NDArray[np.intp],
) -> None:
    """Set each of `chains` to the next of states[state, site], cycling through the states.

    Chain c is bit c % 64 of words[c // 64, word_indices[site]]. A site whose index lies beyond the
    words is clamped, and is skipped.
    """
    for position, chain in enumerate(chains):
        row, state = words[chain // 64], states[position % len(states)]
        bit = np.uint64(1) << np.uint64(chain % 64)
        for site, index in enumerate(word_indices):
            if index < len(row):
                row[index] = row[index] | bit if state[site] > 0 else row[index] & ~bit
