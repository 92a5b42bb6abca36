"""Significance tests that stay valid far into the tails, as a study of many points requires."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Floats


def compute_two_sided_p(z: float) -> float:
    """Return the probability that a normal deviate exceeds |z| in magnitude."""
    return math.erfc(abs(z) / math.sqrt(2))


def compute_z_score(
    difference: ArrayLike, error: ArrayLike, jump: ArrayLike, block_count: int
) -> Floats:
    """Return the normal deviate as rare as `difference`, between a mean and its true value.

    The tails of difference/error are heavy for two reasons. The error is estimated from
    `block_count` blocks, which gives Student's t distribution. And if each rare event moves the
    mean by `jump`, a run with too few events also underestimates its error: the missing ones
    would have added difference × jump to the variance.
    """
    variance = np.square(error) + np.abs(difference) * jump
    with np.errstate(invalid="ignore", divide="ignore"):
        squared = np.where(np.equal(difference, 0), 0.0, np.square(difference) / variance)
    degrees_of_freedom = max(block_count - 1, 1)
    # Wallace's (1959) lower bound for the normal deviate that matches Student's t.
    return np.asarray(
        np.sign(difference)
        * np.sqrt((degrees_of_freedom - 0.5) * np.log1p(squared / degrees_of_freedom))
    )


def compute_chi_square_p(mean_square: float, count: int) -> float:
    """Return P(mean square of `count` normal deviates ≥ `mean_square`), after Wilson-Hilferty."""
    variance = 2 / (9 * count)
    return math.erfc((mean_square ** (1 / 3) - 1 + variance) / math.sqrt(2 * variance)) / 2
