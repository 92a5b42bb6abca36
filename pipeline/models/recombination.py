"""Partition crossover of two spin states."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit


@jit
def recombine_pair(
    starts: NDArray[np.int32],
    neighbours: NDArray[np.int32],
    couplings: NDArray[np.float64],
    fields: NDArray[np.float64],
    state: NDArray[np.int8],
    donor: NDArray[np.int8],
) -> None:
    """Flip in `state` each component of the difference from `donor` that lowers the energy.

    No bond joins two components, so the result has at most the energy of either state.
    """
    differs = state != donor
    is_unvisited, component = differs.copy(), np.empty(len(state), np.uint32)
    for root in range(len(state)):
        if not is_unvisited[root]:
            continue
        component[0], is_unvisited[root], size, head, half_delta_energy = root, False, 1, 0, 0.0
        while head < size:
            site = component[head]
            head += 1
            local_field = fields[site]
            for edge in range(np.uintp(starts[site]), np.uintp(starts[site + 1])):
                neighbour = np.uintp(neighbours[edge])
                local_field += couplings[edge] * (state[neighbour] * (not differs[neighbour]))
                if is_unvisited[neighbour]:
                    component[size], is_unvisited[neighbour] = neighbour, False
                    size += 1
            half_delta_energy += state[site] * local_field
        if half_delta_energy < 0:
            for site in component[:size]:
                state[site] = -state[site]
