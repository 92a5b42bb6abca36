"""The swaps of parallel tempering.

A position is temperature_index × replica_count + replica. Each replica is an independent ladder
with one state per temperature. Rounds alternate between the even and the odd pairs of adjacent
temperatures, so that a state keeps its direction for as long as its swaps are accepted.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.generator import create_generator_state, fill_random
from pipeline.simd.jit import jit

Integers = NDArray[np.int64]

#: A state's direction: before it first reaches the lowest temperature, after it, after the highest.
_UNLABELLED, _MOVING_UP, _MOVING_DOWN = range(3)


class Ladder(NamedTuple):
    generator: NDArray[np.uint64]
    directions: NDArray[np.int8]  #: [position]
    proposed: Integers  #: [temperature]: swaps with the next temperature
    accepted: Integers
    round_trips: Integers  #: [replica]: from the lowest temperature to the highest and back
    random_words: NDArray[np.uint64]  #: buffer for one round
    swap_flags: NDArray[np.uint8]  #: [position]: 1 if the last round swapped it upwards


def create_ladder(
    seed: np.random.SeedSequence, temperature_count: int, replica_count: int
) -> Ladder:
    position_count = temperature_count * replica_count
    return Ladder(
        generator=create_generator_state(seed),
        directions=np.zeros(position_count, np.int8),
        proposed=np.zeros(temperature_count, np.int64),
        accepted=np.zeros(temperature_count, np.int64),
        round_trips=np.zeros(replica_count, np.int64),
        random_words=np.empty(-(-(temperature_count // 2 * replica_count) // 8) * 8, np.uint64),
        swap_flags=np.zeros(position_count, np.uint8),
    )


@jit
def choose_swaps(
    ladder: Ladder, temperatures: Floats, energies: Floats, site_count: int, round_number: int
) -> None:
    """Accept each swap with probability exp(Δ(1/T) ΔE), given energies[position] per site."""
    replica_count, directions = len(ladder.round_trips), ladder.directions
    fill_random(ladder.generator, ladder.random_words)
    ladder.swap_flags[:] = 0
    for index in range(round_number % 2, len(temperatures) - 1, 2):
        beta_step = site_count * (1 / temperatures[index] - 1 / temperatures[index + 1])
        accepted = 0
        for replica in range(replica_count):
            cold = index * replica_count + replica
            hot = cold + replica_count
            mantissa = np.int64(
                ladder.random_words[index // 2 * replica_count + replica] >> np.uint64(11)
            )
            probability = np.exp(min(beta_step * (energies[cold] - energies[hot]), 0.0))
            swap = int(mantissa * 2.0**-53 < probability)
            change = swap * (directions[hot] - directions[cold])
            directions[cold] += change
            directions[hot] -= change
            ladder.swap_flags[cold] = swap
            accepted += swap
        ladder.proposed[index] += replica_count
        ladder.accepted[index] += accepted
    for replica in range(replica_count):
        ladder.round_trips[replica] += directions[replica] == _MOVING_DOWN
        directions[replica] = _MOVING_UP
        hottest = len(directions) - replica_count + replica
        if directions[hottest] != _UNLABELLED and hottest != replica:
            directions[hottest] = _MOVING_DOWN


@jit
def apply_swaps(
    ladder: Ladder, chain_indices: Integers, temperatures: Floats, latest: Floats
) -> None:
    """Swap chain_indices[position], their temperatures[chain], and latest[observable, position]."""
    for cold in range(len(chain_indices)):
        if ladder.swap_flags[cold]:
            hot = cold + len(ladder.round_trips)
            first, second = chain_indices[cold], chain_indices[hot]
            chain_indices[cold], chain_indices[hot] = second, first
            temperatures[first], temperatures[second] = temperatures[second], temperatures[first]
            for row in latest:
                row[cold], row[hot] = row[hot], row[cold]


@jit
def gather_measurements(values: Floats, chain_indices: Integers, out: Floats) -> None:
    """From values[batch, sweep, observable, chain] to out[sweep, observable, position]."""
    for position, chain_index in enumerate(chain_indices):
        batch, chain = divmod(chain_index, values.shape[3])
        for sweep in range(out.shape[0]):
            for observable in range(out.shape[1]):
                out[sweep, observable, position] = values[batch, sweep, observable, chain]
