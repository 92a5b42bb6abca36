"""Sums of a group's measurements by energy, in cells that are independent of one another."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from pipeline.core.arrays import Floats

#: Sums of 1; of d, d² and d³; of the order m, m² and m⁴; and of the signed magnetization.
COUNT, D, D2, D3, M, M2, M4, SIGNED_M = range(8)


class Histogram(NamedTuple):
    """Row i holds the energies per site e with first + i ≤ e/width < first + i + 1."""

    first_bin: int
    width: float  #: a power of two
    reference: float  #: d = e - reference
    sums: Floats  #: [bin, cell, column]; the last bins may be empty

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self | None:
        if "histogram.span" not in arrays:
            return None
        reference, _, _, scale = arrays["histogram.span"].tolist()
        if not scale:  # nothing has been measured yet
            return None
        return cls(int(arrays["histogram.first"]), 1 / scale, reference, arrays["histogram.sums"])

    @property
    def edges(self) -> Floats:
        return (self.first_bin + np.arange(len(self.sums) + 1.0)) * self.width
