"""The load at which half the recalls succeed, and its limit in large networks."""

import math

import numpy as np

from pipeline.core.arrays import Floats


def fit_half_load(loads: Floats, retrieved: Floats, recalls: Floats) -> tuple[float, float]:
    """Fit a logistic curve to the fractions retrieved; return its midpoint and standard error.

    NaN unless the fractions cross ½. Firth's penalty keeps the fit finite at a jump from 1 to 0.
    """
    known = np.isfinite(retrieved)
    loads, retrieved, recalls = loads[known], retrieved[known], recalls[known]
    if len(loads) < 2 or not retrieved[0] > 0.5 > retrieved[-1] or loads[0] == loads[-1]:
        return math.nan, math.nan
    centre, span = loads.mean(), np.ptp(loads)
    design, coefficients = np.stack([np.ones(len(loads)), (loads - centre) / span], 1), np.zeros(2)
    for _ in range(200):
        fitted = (1 + np.tanh(design @ coefficients / 2)) / 2
        weights = recalls * fitted * (1 - fitted)
        covariance = np.linalg.pinv(design.T @ (weights[:, None] * design))
        leverage = weights * (design @ covariance * design).sum(1)
        step = covariance @ design.T @ (recalls * (retrieved - fitted) + leverage * (0.5 - fitted))
        coefficients += step / 2  # full steps can oscillate about the optimum
        if abs(step).max() < 1e-10:
            break
    middle = -coefficients[0] / coefficients[1] if coefficients[1] < 0 else math.nan
    slopes = np.array([1, middle]) / min(coefficients[1], -1e-300)
    return centre + span * middle, span * math.sqrt(slopes @ covariance @ slopes)


def extrapolate_capacity(
    neurons: Floats, values: Floats, errors: Floats
) -> tuple[float, float, float]:
    """A straight line in 1/√N: its intercept, the error of that, and its slope.

    Where the points scatter about the line by more than their errors, the error grows to match.
    """
    known = np.isfinite(values)
    if known.sum() < 2:
        return math.nan, math.nan, math.nan
    x, y, errors = neurons[known] ** -0.5, values[known], errors[known]
    (slope, limit), covariance = np.polyfit(x, y, 1, w=1 / errors, cov="unscaled")
    scatter = (((y - limit - slope * x) / errors) ** 2).sum() / max(len(x) - 2, 1)
    return limit, math.sqrt(covariance[1, 1] * max(scatter, 1)), slope
