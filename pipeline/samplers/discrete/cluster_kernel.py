"""Swendsen-Wang sweeps of the Potts model, one chain after another."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.generator import fill_random
from pipeline.simd.jit import inline, jit

_BLOCK_LENGTH = 1024


@inline
def _find_root(parents: NDArray[np.uint32], site: np.uint32) -> np.uint32:
    while parents[site] != site:
        parents[site] = parents[parents[site]]
        site = parents[site]
    return site


@jit
def _label_clusters(
    bonds: NDArray[np.uint32],
    spins: NDArray[np.uint8],
    threshold: int,
    generator: NDArray[np.uint64],
    parents: NDArray[np.uint32],
) -> None:
    """Join equal neighbours with probability threshold / 2^32; a root is its first site."""
    random, active = np.empty(_BLOCK_LENGTH // 2, np.uint64), np.empty(_BLOCK_LENGTH, np.uint32)
    uniform = random.view(np.uint32)
    for site in range(len(parents)):
        parents[site] = site
    for first in range(0, len(bonds), _BLOCK_LENGTH):
        block, active_count = bonds[first : first + _BLOCK_LENGTH], 0
        fill_random(generator, random[: (len(block) + 15) // 16 * 8])
        for bond in range(len(block)):  # no branch, since it would be mispredicted
            active[active_count] = bond
            is_equal = spins[block[bond, 0]] == spins[block[bond, 1]]
            active_count += is_equal & (uniform[bond] < threshold)
        for bond in active[:active_count]:
            left, right = _find_root(parents, block[bond, 0]), _find_root(parents, block[bond, 1])
            parents[max(left, right)] = min(left, right)
    for site in range(len(parents)):
        parents[site] = parents[parents[site]]


@inline
def _draw_state(uniform: float, state_count: int, log_odds: float) -> int:
    """State 0 has the weight exp(log_odds), and each other state the weight 1."""
    zero_weight = np.exp(min(log_odds, 700.0)) if log_odds else 1.0
    position = uniform * (zero_weight + state_count - 1)
    return int(position) + 1 if position < state_count - 1 else 0


@jit
def run_potts_cluster_sweeps(
    bonds: NDArray[np.uint32],
    state_count: int,
    coupling: float,
    field: float,
    temperatures: NDArray[np.float64],
    chains: NDArray[np.uint8],
    generator: NDArray[np.uint64],
    out: NDArray[np.float64],
) -> int:
    """Sweep chains[chain, site] once for each row of out[sweep, observable, chain].

    Returns the number of spins that changed.
    """
    site_count, change_count = chains.shape[1], 0
    parents, sizes = np.empty(site_count, np.uint32), np.empty(site_count, np.int32)
    random, populations = np.empty((site_count + 7) // 8 * 8, np.uint64), np.empty(state_count)
    for sweep in range(len(out)):
        for chain, spins in enumerate(chains):
            temperature = temperatures[chain]
            threshold = min(int(-np.expm1(-coupling / temperature) * 2.0**32), 2**32 - 1)
            _label_clusters(bonds, spins, threshold, generator, parents)
            sizes[:], populations[:] = 0, 0
            for root in parents:
                sizes[root] += 1
            fill_random(generator, random)
            for site in range(site_count):
                state = spins[parents[site]]
                if sizes[site]:
                    uniform = np.int64(random[site] >> np.uint64(11)) * 2.0**-53
                    log_odds = field * sizes[site] / temperature
                    state = _draw_state(uniform, state_count, log_odds)
                    populations[state] += sizes[site]
                change_count += state != spins[site]
                spins[site] = state
            equal_count = 0
            for bond in range(len(bonds)):
                equal_count += spins[bonds[bond, 0]] == spins[bonds[bond, 1]]
            squares = 0.0
            for population in populations:
                squares += (state_count * population / site_count - 1) ** 2
            zero_fraction = populations[0] / site_count
            out[sweep, 0, chain] = -coupling * equal_count / site_count - field * zero_fraction
            out[sweep, 1, chain] = (state_count * zero_fraction - 1) / (state_count - 1)
            out[sweep, 2, chain] = np.sqrt(squares / (state_count * (state_count - 1)))
    return change_count
