"""The mean-field theory of a Hebbian network (Amit, Gutfreund and Sompolinsky 1985).

With replica symmetry, the field on a unit is the overlap m plus Gaussian noise of variance αr:
m = ⟨tanh βa⟩, q = ⟨tanh² βa⟩ and r = q / (1 - β(1 - q))².
"""

import math
from functools import cache

import numpy as np
lazy from scipy.optimize import brentq, minimize_scalar

_NOISE = np.linspace(-8, 8, 4001)
_WEIGHTS = np.exp(-(_NOISE**2) / 2) / np.exp(-(_NOISE**2) / 2).sum()
#: Below this the grid cannot resolve tanh, and the line is within 1e-3 of its value at 0.
_MIN_TEMPERATURE = 0.005


def compute_single_pattern_overlap(temperature: float) -> float:
    """The overlap with the only pattern of a network: the largest root of m = tanh(m / T)."""
    return 1.0 if temperature < _MIN_TEMPERATURE else _solve_overlap(temperature, 0.0)


@cache
def compute_critical_load(temperature: float) -> float:
    """The largest load α at which a state near a pattern exists."""
    if temperature >= 1:
        return 0.0
    best = minimize_scalar(lambda ratio: -_compute_load(temperature, ratio), bounds=(0.05, 0.9))
    return float(-best.fun)


def _compute_load(temperature: float, ratio: float) -> float:
    """The load at which the noise is `ratio` times the overlap."""
    if temperature < _MIN_TEMPERATURE:
        y = 1 / (ratio * math.sqrt(2))
        return (ratio * math.erf(y) - math.sqrt(2 / math.pi) * math.exp(-y * y)) ** 2
    m = _solve_overlap(temperature, ratio)
    q = float((_WEIGHTS * np.tanh(m * (1 + ratio * _NOISE) / temperature) ** 2).sum())
    return (ratio * m * (1 - (1 - q) / temperature)) ** 2 / q


def _solve_overlap(temperature: float, ratio: float) -> float:
    def excess(m: float) -> float:
        return float((_WEIGHTS * np.tanh(m * (1 + ratio * _NOISE) / temperature)).sum()) / m - 1

    return float(brentq(excess, 1e-9, 1.001)) if excess(1e-9) > 0 else 1e-9
