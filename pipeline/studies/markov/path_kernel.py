"""Paths of a finite Markov chain by Walker's alias method: one table look-up a step.

A state has 2^k slots and is identified by its code: 32 times its first slot, plus k. The only
dependent load of a step is then the slot that it draws.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.generator import draw_into, load_generator
from pipeline.simd.jit import inline, jit
from pipeline.studies.markov.csr_kernel import find_last_at_most

#: A slot selects `primary` with probability `threshold`, and otherwise `alias`.
SLOT_DTYPE = np.dtype([("threshold", np.float64), ("primary", np.uint32), ("alias", np.uint32)])
_BUFFER_LENGTH = 64
#: `search_rows` keeps a cumulative probability for each block of this many entries.
SEARCH_BLOCK = 16


@jit
def fill_slots(
    starts: NDArray[np.int64],
    targets: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    codes: NDArray[np.int64],
    labels: NDArray[np.int64],
    slots: NDArray[np.void],
) -> None:
    """Build the alias tables of a CSR matrix in zeroed `slots`, which store the states' `labels`.

    A slot whose threshold is below 1 takes its alias from one whose threshold is above 1.
    """
    for state, code in enumerate(codes):
        row = slots[code >> 5 :][: 1 << (code & 31)]
        for i in range(starts[state + 1] - starts[state]):
            row[i].threshold = probabilities[starts[state] + i] * len(row)
            row[i].primary = row[i].alias = labels[targets[starts[state] + i]]
        large = 0
        for candidate in range(len(row)):
            small = candidate  # a donor that falls below 1 is filled at once if already visited
            while small <= candidate and row[small].threshold < 1:
                while large < len(row) and row[large].threshold < 1:
                    large += 1
                if large == len(row):  # the remainder is rounding error
                    break
                row[small].alias = row[large].primary
                row[large].threshold -= 1 - row[small].threshold
                small = large


@inline
def _draw_successor(slots: NDArray[np.void], code: np.uint64, random: np.uint64) -> np.uint64:
    """The low bits of a random number choose the slot, and the high bits primary or alias."""
    one, uniform = np.uint64(1), np.int64(random >> np.uint64(11)) * 2.0**-53
    slot = slots[(code >> np.uint64(5)) + (random & (one << (code & np.uint64(31))) - one)]
    primary, alias = np.uint64(slot.primary), np.uint64(slot.alias)
    return alias ^ (primary ^ alias) * np.uint64(uniform < slot.threshold)  # no branch


@jit
def sample_path(
    slots: NDArray[np.void],
    slot_states: NDArray[np.int32],
    start: int,
    randoms: NDArray[np.uint64],
    path: NDArray[np.int32],
) -> None:
    """Fill `path` from the code `start`, using slots that store codes."""
    code = np.uint64(start)
    for step in range(len(path)):
        code = _draw_successor(slots, code, randoms[step])
        path[step] = slot_states[code >> np.uint64(5)]


@jit
def sample_path_buffered(
    slots: NDArray[np.void],
    codes: NDArray[np.int64],
    streams: NDArray[np.uint64],
    path: NDArray[np.int32],
) -> None:
    """Fill `path` from path[0], using slots that store states.

    Each state has a buffer of successors, each of which is used once. A buffer is refilled in one
    batch, so that its table look-ups are independent loads.
    """
    buffers, remaining = (
        np.empty((len(codes), _BUFFER_LENGTH), np.uint16),
        np.zeros(len(codes), np.uint32),
    )
    generator, randoms = load_generator(streams), np.empty(_BUFFER_LENGTH, np.uint64)
    state = np.uintp(path[0])
    for step in range(1, len(path)):
        count = np.intp(remaining[state])
        if not count:
            for word in range(_BUFFER_LENGTH // 8):
                generator = draw_into(randoms, word, generator)
            count, code = np.intp(_BUFFER_LENGTH), np.uint64(codes[state])
            for index in range(_BUFFER_LENGTH):
                buffers[state, index] = _draw_successor(slots, code, randoms[index])
        remaining[state] = count - 1
        path[np.uintp(step)] = state = np.uintp(buffers[state, np.uintp(count - 1)])


@jit
def accumulate_blocks(
    probabilities: NDArray[np.float64], starts: NDArray[np.int64], sums: NDArray[np.float64]
) -> None:
    """sums[k] is the sum of a row's entries before the entry k × SEARCH_BLOCK of the matrix."""
    for state in range(len(starts) - 1):
        total = 0.0
        for entry in range(starts[state], starts[state + 1]):
            if entry % SEARCH_BLOCK == 0:
                sums[entry // SEARCH_BLOCK] = total
            total += probabilities[entry]


@jit
def search_rows(
    starts: NDArray[np.int64],
    targets: NDArray[np.int32],
    probabilities: NDArray[np.float64],
    sums: NDArray[np.float64],
    uniforms: NDArray[np.float64],
    path: NDArray[np.int32],
) -> None:
    """Fill `path` from path[0] by inverting each row's cumulative distribution function."""
    for step, uniform in enumerate(uniforms):
        entry, end = starts[path[step]], starts[path[step] + 1]
        first, last = -(-entry // SEARCH_BLOCK), -(-end // SEARCH_BLOCK)
        block, total = find_last_at_most(sums, first, last, uniform), 0.0
        if block >= first:
            entry, total = block * SEARCH_BLOCK, float(sums[block])
        total += probabilities[entry]
        while total <= uniform and entry + 1 < end:
            entry += 1
            total += probabilities[entry]
        path[step + 1] = targets[entry]
