"""When a group of chains stops measuring, decided at fixed sweep counts."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.statistics.basins import Basins
from pipeline.statistics.binned import BinnedMoments

_CAP_SECONDS = 256


class RunConditions(NamedTuple):
    """What the errors of a run depend on, beside its measurements."""

    method_name: str
    reversal_interval: int
    basins: Basins


class StoppingCriterion(NamedTuple):
    """A reason to stop before the sweep limit."""

    #: Stored when it is met, and when it is unreachable. They differ between criteria.
    outcomes: tuple[str, str]
    #: From each temperature's sums: the outcome or "", and the expected final sweep count.
    evaluate: Callable[[Sequence[BinnedMoments], RunConditions], tuple[str, float]]
    first_check: int
    taus_per_chain: float


def compute_sweep_cap(sweep_seconds: float) -> int:
    """Return the limit of `auto`: 2^23 sweeps, or a few minutes as estimated from the model."""
    return 1 << min(23, max(10, math.floor(math.log2(_CAP_SECONDS / sweep_seconds))))


def get_next_check(sweep_count: int, first_check: int) -> int:
    """Return the sweep count of the next check: 4, 5, 6, 7, 8, 10, ... times a power of two."""
    step = 1 << max(sweep_count.bit_length() - 3, 0)
    return max(first_check, (sweep_count // step + 1) * step)
