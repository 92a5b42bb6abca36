"""The critical temperature from the curves of several sizes.

Tc is where the Binder cumulant U is the same for all sizes, but for corrections. It is fitted only
where the grid resolves the curves. Elsewhere the bracket alone gives the estimate.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipeline.studies.equilibrium.scaling.corrections import LatticeTraits, fit_with_corrections
from pipeline.studies.equilibrium.scaling.crossings import SIGNIFICANCE, PointTable, find_bracket
from pipeline.studies.equilibrium.scaling.curves import (
    NAN_ESTIMATE,
    NEWTON_TOLERANCES,
    ORDERED_BINDER,
    Curve,
    Estimate,
    subtract_estimates,
)
from pipeline.studies.equilibrium.scaling.exponents import EXPONENTS, estimate_exponents

_MIN_ERROR = 1e-9
#: The interval reaches this many errors to each side. A bracket cuts it short, but not to fewer
#: displacements than this.
_INTERVAL_ERRORS = 4.0
#: The missing bonds of an open boundary shift a first-order transition by about this × Tc/L,
#: which falls more slowly than any correction in the fit.
_SURFACE_SHIFT = 0.3


class Transition(NamedTuple):
    temperature: Estimate
    interval: tuple[float, float] = (np.nan, np.nan)  #: holds Tc
    binder: Estimate = NAN_ESTIMATE
    order: float = np.nan  #: 1 or 2; NaN where the data cannot tell
    exponents: Mapping[str, Estimate] = frozendict.fromkeys(EXPONENTS, NAN_ESTIMATE)
    crossings: Mapping[float, Estimate] = frozendict()  #: of each size with the next smaller one
    p_value: float = np.nan  #: of the fit for Tc; NaN with two sizes
    sizes: Sequence[float] = ()  #: those that gave Tc
    is_fitted: bool = True  #: otherwise Tc comes from the bracket
    is_resolved: bool = False  #: the grid is fine enough for the largest size


def find_transition(
    table: PointTable, build_curves: Callable[[float], Sequence[Curve]], traits: LatticeTraits
) -> Transition | None:
    """`build_curves` gives a curve for each size around a temperature. It runs at most once."""
    bracket = find_bracket(table, correction_scale=traits.correction_scale)
    guess = bracket.crossing.value if bracket else _find_edge_crossing(table)
    if math.isnan(guess):
        return None
    curves = build_curves(guess)
    result = _analyse_resolved_curves(table, curves, guess, traits)
    if bracket and not _is_improvement(result.temperature, bracket.critical_temperature):
        result = result._replace(
            temperature=bracket.critical_temperature,
            sizes=bracket.sizes,
            is_fitted=False,
            p_value=np.nan,
        )
    value, error = result.temperature
    if math.isnan(value):
        return None
    surface_shift = 0.0
    if traits.has_surface and result.order != 2:
        surface_shift = _SURFACE_SHIFT * value / math.sqrt(math.prod(result.sizes[-2:]))
    error = math.hypot(error, surface_shift)
    lower, upper = value - _INTERVAL_ERRORS * error, value + _INTERVAL_ERRORS * error
    if bracket:
        cold, hot = table.temperatures[[bracket.lower_index, bracket.upper_index]].tolist()
        margin = _INTERVAL_ERRORS * math.hypot(bracket.displacement, surface_shift)
        lower, upper = max(lower, min(cold, value - margin)), min(upper, max(hot, value + margin))
    return result._replace(
        temperature=Estimate(value, error),
        interval=(max(lower, 0), upper),
        is_resolved=curves[-1].expand_at(value) is not None,
    )


def _is_improvement(fitted: Estimate, bracketed: Estimate) -> bool:
    """A bracket from larger sizes can be far narrower than a fit to those that are resolved."""
    difference = subtract_estimates(fitted, bracketed)
    return fitted.error < bracketed.error and abs(difference.value) < 3 * difference.error


def _find_edge_crossing(table: PointTable) -> float:
    """A crossing too close to an end of the grid for the sizes to differ clearly beyond it."""
    known = np.isfinite(table.estimates["binder"][0])
    small, *_, large = np.flatnonzero(known.sum(1) > 1).tolist()
    shared_temperatures = table.temperatures[known[small] & known[large]].tolist()
    for edge in shared_temperatures[:1] + shared_temperatures[1:][-1:]:
        curves = table.build_curve(small, edge), table.build_curve(large, edge)
        if math.isfinite(crossing := find_crossing(*curves, edge, SIGNIFICANCE).value):
            return crossing
    return np.nan


def _analyse_resolved_curves(
    table: PointTable, curves: Sequence[Curve], guess: float, traits: LatticeTraits
) -> Transition:
    """What the sizes that the grid resolves give; NaN for the rest.

    They must cross: in the ordered phase U is 2/3 at every size, which would also satisfy the fit.
    """
    resolved = [curve for curve in curves if curve.expand_at(guess)]
    candidates = (find_crossing(small, resolved[-1], guess).value for small in resolved[:-1])
    guess = next(filter(math.isfinite, candidates), math.nan)
    if math.isnan(guess) or not (local := resolved[-1].expand_at(guess)):
        return Transition(NAN_ESTIMATE)
    binder = ORDERED_BINDER - math.exp(local.evaluate_log("binder", guess)[0])
    if result := _fit_critical_point(curves, guess, traits.correction_scale):
        guess, binder = result.temperature.value, result.binder.value
    order, exponents = estimate_exponents(table, curves, binder, guess, traits)
    pairs = pairwise(curve for curve in curves if curve.expand_at(guess))
    crossings = {large.size: find_crossing(small, large, guess) for small, large in pairs}
    return (result or Transition(NAN_ESTIMATE))._replace(
        order=order, exponents=exponents, crossings=crossings
    )


def _fit_critical_point(curves: Sequence[Curve], guess: float, scale: float) -> Transition | None:
    """None if the fit leaves the resolved temperatures, or the curves do not steepen with L."""
    for tolerance in NEWTON_TOLERANCES:
        resolved = [(curve, local) for curve in curves if (local := curve.expand_at(guess))]
        if len(resolved) < 2:
            return None
        sizes = np.array([curve.size for curve, _ in resolved])
        logarithms = [
            Estimate.from_replicates(at.evaluate_log("binder", guess)) for _, at in resolved
        ]
        log_values, log_errors = np.transpose(logarithms)
        deficits = np.exp(log_values)
        slopes = deficits * [at.evaluate_log("binder", guess, 1)[0] for _, at in resolved]
        if not slopes[-1] > max(slopes[0], 0):
            return None
        design = np.column_stack([np.ones(len(resolved)), slopes])
        errors = deficits * log_errors + _MIN_ERROR
        fit = fit_with_corrections(sizes, ORDERED_BINDER - deficits, errors, design, scale)
        binder, shift = fit.parameters
        guess += shift.value
        if abs(shift.value) < tolerance * shift.error:
            critical, used_sizes = Estimate(guess, shift.error), sizes[sizes >= fit.min_size]
            return Transition(
                critical, binder=binder, p_value=fit.p_value, sizes=used_sizes.tolist()
            )
    return None


def find_crossing(small: Curve, large: Curve, guess: float, significance: float = 2.0) -> Estimate:
    """Return NaN unless the larger size is steeper there by `significance` errors."""
    for tolerance in NEWTON_TOLERANCES:
        first, second = small.expand_at(guess), large.expand_at(guess)
        if first is None or second is None:
            break
        excess, slope = (
            subtract_estimates(
                *(
                    Estimate.from_replicates(at.evaluate_log("binder", guess, k))
                    for at in (second, first)
                )
            )
            for k in (0, 1)
        )
        if slope.value <= 0:
            break
        step, error = -excess.value / slope.value, excess.error / slope.value
        guess += step
        if abs(step) < tolerance * error:
            return (
                Estimate(guess, error) if slope.value > significance * slope.error else NAN_ESTIMATE
            )
    return NAN_ESTIMATE
