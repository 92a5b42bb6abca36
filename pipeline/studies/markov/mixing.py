"""How quickly a chain converges: distance to the limit, mixing time, autocorrelation time."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pipeline.core.arrays import Floats
from pipeline.studies.markov.stationary import (
    MAX_DENSE_STATES,
    FundamentalMatrix,
    NotComputableError,
)

_MIN_DOUBLINGS, _MAX_DOUBLINGS, _MAX_SQUARING_WORK = 62, 1020, 2**37
_MIXING_TIME_BITS = 53
_PERTURBATION, _TOLERANCE = 1e-14, 1e-6


def _multiply_stochastic(first: Floats, second: Floats) -> Floats:
    product = first @ second
    return np.asarray(product / product.sum(-1, keepdims=True))  # squaring doubles row-sum errors


def _compute_max_distance(power: Floats, limits: Floats) -> float:
    return float(abs(power - limits).sum(-1).max() / 2)


def _count_doublings(state_count: int) -> int:
    return min(max(_MAX_SQUARING_WORK // state_count**3, _MIN_DOUBLINGS), _MAX_DOUBLINGS)


def _generate_squares(matrix: sparse.csr_array) -> Iterator[Floats]:
    power = matrix.toarray()
    for _ in range(_count_doublings(len(power))):
        yield power
        power = _multiply_stochastic(power, power)


def evolve_distribution(matrix: sparse.csr_array, distribution: Floats, step_count: int) -> Floats:
    if (
        len(distribution) > MAX_DENSE_STATES
        or step_count * (matrix.nnz + 10**4) < len(distribution) ** 3 // 4
    ):
        for _ in range(step_count):
            distribution = distribution @ matrix
        return distribution
    for bit, power in zip(range(step_count.bit_length()), _generate_squares(matrix), strict=False):
        distribution = (
            _multiply_stochastic(distribution, power) if step_count >> bit & 1 else distribution
        )
    return distribution


def compute_mixing_time(matrix: sparse.csr_array, distribution: Floats, distance: float) -> float:
    """Return the first step at which every start is within `distance` of `distribution`."""
    if len(distribution) > MAX_DENSE_STATES:
        raise NotComputableError(f"the chain has over {MAX_DENSE_STATES:,} states")
    reached, step_count = np.eye(len(distribution)), 0
    if _compute_max_distance(reached, distribution) <= distance:
        return 0.0
    unmixed_powers: deque[tuple[int, Floats]] = deque(maxlen=_MIXING_TIME_BITS)
    for bit, power in enumerate(_generate_squares(matrix)):
        if _compute_max_distance(power, distribution) <= distance:
            break
        unmixed_powers.append((bit, power))
    else:
        raise NotComputableError(f"the distance exceeds {distance:g} after {2.0**bit:.1e} steps")
    for bit, power in reversed(unmixed_powers):
        candidate = _multiply_stochastic(reached, power)
        if _compute_max_distance(candidate, distribution) > distance:
            reached, step_count = candidate, step_count + 2**bit
    return float(step_count + 1)


def compute_distance_curve(
    matrix: sparse.csr_array, limits: Floats, is_aperiodic: bool
) -> tuple[Floats, Floats]:
    """Return steps 0, 1, 2, 3, 4, 6, ... and the maximum total variation from limits[start]."""
    curve, previous_power = {0: _compute_max_distance(np.eye(matrix.shape[0]), limits)}, None
    for bit, power in enumerate(_generate_squares(matrix)):
        curve[2**bit] = _compute_max_distance(power, limits)
        if previous_power is not None:
            curve[3 * 2**bit // 2] = _compute_max_distance(
                _multiply_stochastic(power, previous_power), limits
            )
        if (bit > 2 and curve[2**bit] < 1e-6) or (bit > 9 and not is_aperiodic):
            break
        previous_power = power
    return np.array(list(curve), float), np.array(list(curve.values()))


def compute_distance_from(
    matrix: sparse.csr_array, distribution: Floats, limit: Floats
) -> tuple[Floats, Floats]:
    """Return the steps and the total variation from `limit`, within a fixed work budget."""
    distances = [_compute_max_distance(distribution, limit)]
    while distances[-1] > 1e-6 and len(distances) < min(10**4, 2**29 // matrix.nnz):
        distribution = distribution @ matrix
        distances.append(_compute_max_distance(distribution, limit))
    return np.arange(len(distances), dtype=float), np.array(distances)


def compute_autocorrelation_times(
    matrix: Floats | sparse.csr_array, distribution: Floats, values: Floats
) -> Floats:
    """½ + Σρ(t) of each of values[state, series] in a stationary irreducible chain.

    It is ½ for a constant, and NaN where rounding errors or the floating-point range prevent an
    answer. The sum over t is a mean reward until the most probable state is reached, which
    elimination gives without a subtraction of transition probabilities.
    """
    deviations = (
        values - values[distribution.argmax()]
    )  # first, so that a rare state's term is not lost
    ranges = abs(deviations).max(0)
    varies, times = ranges > 1e-14 * abs(values).max(0), np.full(values.shape[1], 0.5)
    if not varies.any():
        return times
    inverse = FundamentalMatrix.from_irreducible(sparse.csr_array(matrix), distribution)
    factors = 1 + _PERTURBATION * np.random.default_rng(0).normal(size=(len(distribution), 4))
    factors[:, 0] = 1
    for series in np.flatnonzero(varies):
        shifted = deviations[:, series] / ranges[series]
        # The other columns show how far rounding errors in the weights can move the result.
        weights = distribution[:, None] * factors
        centred = shifted[:, None] - shifted @ weights / weights.sum(0)
        variances = (weights * centred**2).sum(0)
        with np.errstate(all="ignore"):
            totals = inverse.multiply(centred * factors)
            sums = np.where(weights > 0, weights * centred / variances * totals, 0).sum(0)
            is_accurate = variances[0] > 1e-300 and np.ptp(sums) < _TOLERANCE * sums[0]
        times[series] = sums[0] - 0.5 if is_accurate else np.nan
    return times
