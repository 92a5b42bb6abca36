"""A transfer matrix, applied one site at a time."""

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.jit import jit

Indices = NDArray[np.intp]


@jit
def apply_transfer_matrix(
    starts: Indices,
    lower_sites: Indices,
    couplings: Floats,
    last_use: Indices,
    fields: Floats,
    temperature: float,
    table: Floats,
) -> float:
    """Return ln Z, and leave ⟨E⟩, the variance of E and ⟨Σs⟩ in table[1:, 0].

    Site i has bonds to lower_sites[starts[i]:starts[i + 1]] and none beyond site last_use[i].
    `table` holds the weight and the three averages for each state of the frontier sites.
    """
    weight, energy, variance, magnetization = table[0], table[1], table[2], table[3]
    weight[0], energy[0], variance[0], magnetization[0] = 1.0, 0.0, 0.0, 0.0
    frontier, width, log_z = np.empty(64, np.intp), 0, 0.0
    for site in range(len(fields)):
        size, max_weight = 1 << width, 0.0
        for state in range(size):
            max_weight = max(max_weight, weight[state])
        log_z += np.log(max_weight) + abs(fields[site]) / temperature
        up = np.exp((fields[site] - abs(fields[site])) / temperature) / max_weight
        down = np.exp((-fields[site] - abs(fields[site])) / temperature) / max_weight
        for state in range(size):  # the new site is the highest bit, and is up where that is set
            weight[size + state], weight[state] = weight[state] * up, weight[state] * down
            energy[size + state] = energy[state] - fields[site]
            energy[state] += fields[site]
            variance[size + state] = variance[state]
            magnetization[size + state], magnetization[state] = (
                magnetization[state] + 1,
                magnetization[state] - 1,
            )
        frontier[width] = site

        for bond in range(starts[site], starts[site + 1]):
            bit, strength = 0, abs(couplings[bond])
            while frontier[bit] != lower_sites[bond]:
                bit += 1
            penalty, is_negative = np.exp(-2 * strength / temperature), int(couplings[bond] < 0)
            log_z += strength / temperature
            for state in range(2 * size):
                is_broken = ((state >> bit) ^ (state >> width) ^ is_negative) & 1
                weight[state] *= penalty if is_broken else 1.0
                energy[state] += strength if is_broken else -strength
        width += 1

        for bit in range(width - 1, -1, -1):
            if last_use[frontier[bit]] > site:
                continue
            width -= 1
            for later in range(bit, width):
                frontier[later] = frontier[later + 1]
            for state in range(1 << width):
                a = np.uintp(state + (state >> bit << bit))
                b = a + np.uintp(1 << bit)
                total, difference = weight[a] + weight[b], energy[b] - energy[a]
                p, q = (weight[a] / total, weight[b] / total) if total > 0 else (1.0, 0.0)
                variance[state] = (
                    p * variance[a] + q * variance[b] + p * q * difference * difference
                )
                magnetization[state] = p * magnetization[a] + q * magnetization[b]
                weight[state], energy[state] = total, energy[a] + q * difference
    return log_z + np.log(weight[0])
