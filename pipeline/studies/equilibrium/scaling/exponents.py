"""The order of a transition and, if it is continuous, its critical exponents.

Each size is taken at the temperature where its own Binder cumulant U has the critical value. So
the exponents do not inherit the error of Tc, and much of the noise cancels:

    -dU/dT ∝ L^(1/ν),    T χ ∝ L^(γ/ν),    ⟨|m|⟩ ∝ L^(-β/ν).
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.statistics.jackknife import compute_replicate_error
from pipeline.studies.equilibrium.scaling.corrections import LatticeTraits, fit_with_corrections
from pipeline.studies.equilibrium.scaling.crossings import SIGNIFICANCE, PointTable
from pipeline.studies.equilibrium.scaling.curves import (
    NAN_ESTIMATE,
    NEWTON_TOLERANCES,
    ORDERED_BINDER,
    Curve,
    Estimate,
    subtract_estimates,
)

EXPONENTS = ("nu", "gamma_over_nu", "beta_over_nu")
#: Corrections change a power more than they do U. An open boundary also shifts the effective size.
_POWER_SCALE, _SURFACE_SCALE = 3.0, 10.0
_MIN_ERROR = 1e-9
#: The logarithm of a quantity with a larger relative error is not normally distributed.
_MAX_LOG_ERROR = 0.25
#: The heat capacity grows as N^x. At a first-order transition x tends to 1. It is at most 1/3 at
#: continuous ones, but for the marginal 4-state Potts model (1/2) and planar tricritical points.
_MAX_CONTINUOUS_GROWTH, _MIN_FIRST_ORDER_GROWTH = 1 / 3, 1 / 2
#: The same bound for -dU/dT, which also grows as N at a first-order transition.
_MAX_CONTINUOUS_SLOPE_GROWTH = 3 / 4
#: The 3- and 4-state Potts models have shallower minima of U.
_MIN_BINDER_DIP = 0.2


def estimate_exponents(
    table: PointTable, curves: Sequence[Curve], binder: float, guess: float, traits: LatticeTraits
) -> tuple[float, dict[str, Estimate]]:
    """The order (1, 2, or NaN if the data cannot tell), and the exponents if it is 2."""
    logarithms: dict[str, dict[float, Estimate]] = defaultdict(dict)
    for curve in curves:
        for name, logarithm in _evaluate_at_binder(curve, binder, guess).items():
            if logarithm.error < _MAX_LOG_ERROR:
                logarithms[name][curve.size] = logarithm
    min_growth, max_growth = _bound_growth(logarithms["heat_capacity"], traits.dimension)
    min_steepening, _ = _bound_growth(logarithms["nu"], traits.dimension)
    if max_growth < _MAX_CONTINUOUS_GROWTH and min_steepening < _MAX_CONTINUOUS_SLOPE_GROWTH:
        scale = traits.correction_scale * (_SURFACE_SCALE if traits.has_surface else _POWER_SCALE)
        exponents = {name: _fit_exponent(logarithms[name], scale) for name in EXPONENTS}
        return 2.0, exponents | {"nu": _invert_estimate(exponents["nu"])}
    first_order = min_growth > _MIN_FIRST_ORDER_GROWTH and _has_coexistence(table)
    return 1.0 if first_order else np.nan, dict.fromkeys(EXPONENTS, NAN_ESTIMATE)


def _invert_estimate(estimate: Estimate) -> Estimate:
    """1/x is skewed: its error is half of how far two errors of x move it on the longer side."""
    value, error = estimate
    return (
        Estimate(1 / value, error / value / (value - 2 * error))
        if value > 4 * error
        else NAN_ESTIMATE
    )


def _has_coexistence(table: PointTable) -> bool:
    """Where two phases coexist, U has a minimum below its value in the disordered phase."""
    values, errors = table.estimates["binder"]
    hotter_maxima = np.fmax.accumulate((values - SIGNIFICANCE * errors)[:, ::-1], 1)[:, ::-1]
    return bool(
        (values + SIGNIFICANCE * errors < np.fmax(hotter_maxima - _MIN_BINDER_DIP, 0)).any()
    )


def _bound_growth(logarithms: Mapping[float, Estimate], dimension: int) -> tuple[float, float]:
    """Bounds on x in y ∝ N^x, from the largest size and the nearest one that differs enough."""
    if len(logarithms) < 2:
        return np.nan, np.nan
    *smaller_sizes, largest = logarithms
    size = max((each for each in smaller_sizes if each <= largest / 1.5), default=smaller_sizes[0])
    change = subtract_estimates(logarithms[largest], logarithms[size])
    log_site_ratio = dimension * math.log(largest / size)
    growth, margin = change.value / log_site_ratio, 2 * change.error / log_site_ratio
    return growth - margin, growth + margin


def _evaluate_at_binder(curve: Curve, binder: float, guess: float) -> dict[str, Estimate]:
    """Logarithms of the quantities that scale, where U is `binder`; {} if that is unresolved."""
    if binder >= ORDERED_BINDER:
        return {}
    for tolerance in NEWTON_TOLERANCES:
        local = curve.expand_at(guess)
        if local is None or (slope := local.evaluate_log("binder", guess, 1)[0]) <= 0:
            break
        residual = math.log(ORDERED_BINDER - binder) - local.evaluate_log("binder", guess)
        temperature = guess + residual / slope
        if abs(temperature[0] - guess) < tolerance * compute_replicate_error(temperature):
            slopes = local.evaluate_log("binder", temperature, 1)
            rows = {
                "nu": math.log(slope) + slopes / slope - 1,
                "gamma_over_nu": math.log(guess)
                + temperature / guess
                - 1
                + local.evaluate_log("susceptibility", temperature),
                "beta_over_nu": -local.evaluate_log("order", temperature),
                "heat_capacity": local.evaluate_log("heat_capacity", temperature),
            }
            return {name: Estimate.from_replicates(each) for name, each in rows.items()}
        guess = float(temperature[0])
    return {}


def _fit_exponent(logarithms: Mapping[float, Estimate], scale: float) -> Estimate:
    if len(logarithms) < 2:
        return NAN_ESTIMATE
    sizes, (values, errors) = np.array(list(logarithms)), np.transpose(list(logarithms.values()))
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes)])
    return fit_with_corrections(sizes, values, errors + _MIN_ERROR, design, scale).parameters[1]
