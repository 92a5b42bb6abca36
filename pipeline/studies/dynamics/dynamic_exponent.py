"""The dynamic exponent z, from τ ∝ L^z at the critical temperature."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats

#: The Binder cumulant is 0 at every size far above Tc and 2/3 far below, which marks nothing.
_CRITICAL_BINDER_RANGE = 0.25, 0.645
#: How far corrections to scaling may part the cumulants of two sizes at Tc.
_BINDER_TOLERANCE = 0.02
MIN_SIZE_COUNT = 3
#: The integrated times also hold fast modes, and reach their power law only at far larger sizes.
_TAU_VARIABLE = "tau_exponential"


class DynamicExponent(NamedTuple):
    value: float = np.nan
    error: float = np.nan
    temperature: float = np.nan


def fit_dynamic_exponent(plane: xr.Dataset) -> DynamicExponent:
    """From a summary over L and temperature, at the temperature where Binder curves meet.

    The error adds the change on leaving out the smallest size, for corrections to scaling.
    """
    candidates = []
    for temperature in plane.temperature.values:
        series = plane.sel(temperature=temperature)
        series = series.isel(L=(series.converged & series[_TAU_VARIABLE].notnull()).values)
        if series.sizes["L"] >= MIN_SIZE_COUNT:
            binder, errors = series.binder.values[-MIN_SIZE_COUNT:], series.binder_error.values
            gap, noise = np.ptp(binder), np.hypot(errors[-1], errors[-MIN_SIZE_COUNT])
            if (
                _CRITICAL_BINDER_RANGE[0] < binder[-1] < _CRITICAL_BINDER_RANGE[1]
                and gap < _BINDER_TOLERANCE + 3 * noise
            ):
                candidates.append((gap, temperature, series))
    if not candidates:
        return DynamicExponent()
    _, temperature, series = min(candidates, key=lambda candidate: candidate[0])
    sizes, taus, errors = (
        series[name].values for name in ("L", _TAU_VARIABLE, f"{_TAU_VARIABLE}_error")
    )
    (value, error), (reduced_value, reduced_error) = (
        _fit_log_slope(sizes[k:], taus[k:], errors[k:]) for k in (0, 1)
    )
    drift = max(
        (reduced_value - value) ** 2 - max(reduced_error**2 - error**2, 0), 0
    )  # beyond the noise
    return DynamicExponent(value, float(np.sqrt(error**2 + drift)), float(temperature))


def _fit_log_slope(sizes: Floats, taus: Floats, errors: Floats) -> tuple[float, float]:
    """Of ln τ against ln L. The error grows with the misfit."""
    weights = (taus / errors) ** 2
    x, y = (logs - np.average(logs, weights=weights) for logs in (np.log(sizes), np.log(taus)))
    slope = (weights * x * y).sum() / (weights * x * x).sum()
    misfit = (weights * (y - slope * x) ** 2).sum() / max(len(x) - 2, 1)
    return float(slope), float(np.sqrt(max(misfit, 1) / (weights * x * x).sum()))
