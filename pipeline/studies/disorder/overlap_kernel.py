"""Overlaps q = Σ s s'/N between the states of independent chains."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit


@jit
def add_overlaps(
    spins: NDArray[np.int8],
    weight: int,
    sums: NDArray[np.float64],
    histogram: NDArray[np.int64],
    bin_width: int,
    window: NDArray[np.float64],
) -> None:
    """Accumulate the overlap of every pair of chains in spins[chain, site], with `weight`.

    Both chains of a pair get 1, |q|, q² and q⁴ in sums[moment, chain], and `window` gets 1 and q².
    `histogram` counts the number of sites with equal spins.
    """
    chain_count, site_count = spins.shape
    for first in range(chain_count):
        for second in range(first):
            first_spins, second_spins, equal_count = spins[first], spins[second], np.int32(0)
            for site in range(site_count):
                equal_count = np.int32(
                    equal_count + np.int32(first_spins[site] == second_spins[site])
                )
            histogram[equal_count // bin_width] += weight
            overlap = abs(2 * equal_count - site_count) / site_count
            for moment, value in enumerate((1.0, overlap, overlap**2, overlap**4)):
                sums[moment, first] += weight * value
                sums[moment, second] += weight * value
            window[0] += weight
            window[1] += weight * overlap**2
