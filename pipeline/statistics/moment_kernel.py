"""Accumulation of measurements into sums whose size does not grow with the run."""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.simd.jit import jit


def _add_moments(
    values: Floats,
    sweep_count: int,
    reference: Floats,
    blocks: Floats,
    squares: Floats,
    pending: Floats,
) -> None:
    """Add values[sweep, series], which follow `sweep_count` earlier sweeps.

    A row of `blocks` sums the deviations from `reference`, their squares, and in its remaining
    columns the fourth powers of the last series. When all rows are full, adjacent rows merge.
    Level k of `squares` sums the squares of sums of 2^k deviations; `pending` holds the sum that
    has not been paired yet.
    """
    capacity, series_count = len(blocks), np.uintp(values.shape[1])
    first_quartic = np.uintp(3) * series_count - np.uintp(blocks.shape[1])
    shift = 0
    while capacity << shift < sweep_count:
        shift += 1
    for sweep in range(len(values)):
        count = sweep_count + sweep
        if count == capacity << shift:
            shift += 1
            for row in range(capacity):
                for column in range(blocks.shape[1]):
                    blocks[row, column] = (
                        blocks[2 * row, column] + blocks[2 * row + 1, column]
                        if 2 * row < capacity
                        else 0.0
                    )
        value, block = values[sweep], blocks[count >> shift]
        carry_level = 0
        while count >> carry_level & 1:
            carry_level += 1
        carry, base_squares = pending[carry_level], squares[0]  # that row of `pending` is unused
        for i in range(series_count):
            deviation = value[i] - reference[i]
            carry[i] = deviation
            block[i] += deviation
            block[series_count + i] += deviation * deviation
            base_squares[i] += deviation * deviation
        for i in range(first_quartic, series_count):
            square = value[i] * value[i]
            block[series_count + series_count + i - first_quartic] += square * square
        for level in range(carry_level):
            unpaired, next_squares = pending[level], squares[level + 1]
            for i in range(series_count):
                total = carry[i] + unpaired[i]
                carry[i], unpaired[i] = total, 0.0
                next_squares[i] += total * total


add_moments = jit(_add_moments, refcount=False)
