"""Binned sums, which summarize the measurements of a group of chains in bounded space."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from pipeline.core.arrays import Floats


def compute_block_length(sweep_count: int, capacity: int) -> int:
    """Return the smallest power of two at which `capacity` blocks hold `sweep_count` sweeps."""
    return 1 << (max(sweep_count - 1, 0) // capacity).bit_length()


def compute_block_capacity(chain_count: int) -> int:
    """Return the blocks per chain: after a merge, at least 2 per chain and 64 in total."""
    return max(4, 2 * -(-64 // chain_count))


class BinnedMoments(NamedTuple):
    """Deviations are taken from `reference`, so that a small variance is not lost to rounding.

    The moments are the deviation of each series, then the square of each, then the fourth power
    of the last series itself.
    """

    sweeps: int
    reference: Floats  #: [series]
    blocks: Floats  #: [block, moment, chain]: sums over equal segments; the last may be short
    squares: Floats  #: [level, series, chain]: Σ (sum of 2^level deviations)²
    pending: Floats  #: [level, series, chain]: the sum of 2^level deviations that has no pair yet

    @classmethod
    def from_arrays(
        cls, sweep_count: int, arrays: Mapping[str, Floats], prefix: str = "moments."
    ) -> Self:
        return cls(sweep_count, *(arrays[prefix + name] for name in cls._fields[1:]))

    @property
    def chain_count(self) -> int:
        return int(self.blocks.shape[2])

    @property
    def block_length(self) -> int:
        return compute_block_length(self.sweeps, compute_block_capacity(self.chain_count))

    def sum_segments(self, starts: Sequence[int], reference: Floats) -> tuple[Floats, Floats]:
        """Return sums[segment, moment, chain] about `reference`, and the segments' lengths.

        `starts` has the first block of each segment.
        """
        sums = np.add.reduceat(self.blocks, starts)
        length = self.block_length
        edges = np.array([start * length for start in starts] + [self.sweeps], np.float64)
        lengths = edges[1:] - edges[:-1]
        if reference is not self.reference:
            series_count, shift = len(reference), (self.reference - reference)[:, None]
            offsets = shift * lengths[:, None, None]
            sums[:, series_count:-1] += shift * (2 * sums[:, :series_count] + offsets)
            sums[:, :series_count] += offsets
        return sums, lengths


def sum_jackknife_blocks(
    groups: Sequence[BinnedMoments], starts: Sequence[Sequence[int]]
) -> tuple[Floats, Floats]:
    """Return sums[moment, block] about the first group's reference, and each block's sweep count.

    A jackknife block is a segment of one chain. `starts` is as in `sum_segments`, for each group.
    """
    all_sums, counts = [], []
    for group, group_starts in zip(groups, starts, strict=True):
        sums, lengths = group.sum_segments(group_starts, groups[0].reference)
        all_sums.append(sums.transpose(1, 0, 2).reshape(sums.shape[1], -1))
        counts.append(lengths.repeat(group.chain_count))
    return np.concatenate(all_sums, axis=1), np.concatenate(counts)


def sum_independent_blocks(groups: Sequence[BinnedMoments], tau: float) -> tuple[Floats, Floats]:
    """Sum over jackknife blocks of at least 20 τ, or over whole chains if those are shorter."""
    starts = []
    for group in groups:
        step = max(1, int(np.ceil(min(20 * tau, group.sweeps) / group.block_length)))
        starts.append(range(0, max(1, group.sweeps // group.block_length - step + 1), step))
    return sum_jackknife_blocks(groups, starts)
