"""Estimates against temperature that carry their own errors and correlations.

An uncertain quantity is an array of scaled replicates; see `statistics.jackknife`.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval, polyvander
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.statistics.jackknife import compute_replicate_error

#: The Binder cumulant of an ordered phase, and its upper bound.
ORDERED_BINDER = 2 / 3
#: The distance in z between two temperatures sums the changes in these logarithms. The order
#: parameter takes part because U is constant in the disordered phase.
Z_WEIGHTS = {"binder": 1.0, "order": 4.0}
#: The last step of Newton's method on a curve, in errors, at each iteration. It widens since an
#: expansion jumps by part of an error where its window changes, and the iteration can cycle there.
NEWTON_TOLERANCES = (0.1,) * 6 + (1.0,) * 4
_DEGREE = 5
#: The prior standard deviation of the coefficient of z^k is _AMPLITUDE / _RADIUS^k for k ≥ 2.
_AMPLITUDE, _RADIUS = 1.5, 3.0
_PRIOR_WIDTHS = _AMPLITUDE / _RADIUS ** np.arange(_DEGREE + 2)
#: A longer step in z may span the whole critical region, so its ends do not bound its shape.
_MAX_STEP = 4.5
#: The fraction of a reweighted curve's error that is taken to vary between its neighbouring points.
_SMOOTH_NOISE = 0.02
_SMOOTH_HALF_WIDTH = 3
_MIN_VALUE, _MIN_ERROR = 1e-300, 1e-7
#: Nearer to 0, U has saturated, and its change over a step says nothing about the scale of z.
_MIN_BINDER = 0.1


class Estimate(NamedTuple):
    value: float
    error: float

    @classmethod
    def from_replicates(cls, replicates: Floats) -> Self:
        return cls(float(replicates[0]), float(compute_replicate_error(replicates)))


NAN_ESTIMATE = Estimate(np.nan, np.nan)


def subtract_estimates(minuend: Estimate, subtrahend: Estimate) -> Estimate:
    """Of two that are independent."""
    return Estimate(minuend.value - subtrahend.value, math.hypot(minuend.error, subtrahend.error))


class Curve(NamedTuple):
    """For one size. Temperatures ascend; NaN marks those about which nothing is known."""

    size: float
    temperatures: Floats
    replicates: Mapping[str, Floats]  #: [row, temperature]
    is_smooth: bool = False  #: free of noise from one temperature to the next

    @classmethod
    def from_points(
        cls,
        size: float,
        temperatures: Floats,
        points: Mapping[str, tuple[Floats, Floats]],
        correlated: bool = False,
    ) -> Self:
        """From values and errors. If `correlated`, as on a ladder, all may also shift together."""
        replicates, count = {}, len(temperatures) + correlated
        for index, (name, (values, errors)) in enumerate(points.items()):
            shifts = np.eye(1 + len(points) * count, len(temperatures), -1 - index * count)
            if correlated:
                shifts[(index + 1) * count] = 1
            replicates[name] = values + shifts * errors
        return cls(size, temperatures, replicates)

    def expand_at(self, temperature: float) -> LocalExpansion | None:
        """The curves around `temperature`; None unless known points enclose it closely enough.

        Logarithms are expanded in a scaled temperature z, in which they vary by about 1 per unit
        at any size. The higher coefficients have priors, so the error grows with the distance in z
        from the known points, on any grid.
        """
        known = np.flatnonzero(np.isfinite(self.replicates["binder"][0]))
        offsets = self.temperatures[known] - temperature
        if len(known) < 2 or not offsets[0] <= 0 <= offsets[-1]:
            return None
        above = max(1, int(np.searchsorted(offsets, 0)))
        if (abs(self.replicates["binder"][0, known[above - 1 : above + 1]]) < _MIN_BINDER).all():
            return None
        z_per_degree = self._estimate_scale(known, above)
        z = offsets * z_per_degree
        if z[above] - z[above - 1] > _MAX_STEP:
            return None
        window = np.flatnonzero(abs(z) <= _MAX_STEP)
        if self.is_smooth:
            window = window[abs(window - above + 0.5) < _SMOOTH_HALF_WIDTH]
        return LocalExpansion(self, temperature, z_per_degree, known[window])

    def _estimate_scale(self, known: NDArray[np.intp], above: int) -> float:
        """dz/dT, by the shortest secant that is clear of the noise."""
        reach = 1
        while True:
            ends = known[[max(above - reach, 0), min(above + reach, len(known)) - 1]]
            distance = error = 0.0
            for name in self.replicates.keys() & Z_WEIGHTS:
                replicates = Z_WEIGHTS[name] * compute_log_replicates(
                    name, self.replicates[name][:, ends]
                )
                change = Estimate.from_replicates(replicates[:, 1] - replicates[:, 0])
                distance, error = distance + abs(change.value), error + change.error
            if distance > 5 * error or reach >= len(known):
                return (distance + error) / float(np.ptp(self.temperatures[ends]))
            reach *= 2


def compute_log_replicates(name: str, replicates: Floats) -> Floats:
    """Rows of ln x, or of ln(2/3 - U) for `binder`, to first order in the errors."""
    replicates = ORDERED_BINDER - replicates if name == "binder" else replicates
    values = np.maximum(replicates[0], compute_replicate_error(replicates) + _MIN_VALUE)
    return np.asarray(np.log(values) + (replicates - replicates[0]) / values)


def _fit_polynomial(z: Floats, replicates: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Coefficients [power, row], and a square root of their covariance from interpolating."""
    remainders = _PRIOR_WIDTHS[-1] * abs(z) ** (_DEGREE + 1)
    weights = 1 / (np.hypot(noise, remainders) + _MIN_ERROR)
    priors = np.diag(1 / _PRIOR_WIDTHS[:-1])[2:]
    orthogonal, triangle = np.linalg.qr(
        np.vstack([polyvander(z, _DEGREE) * weights[:, None], priors])
    )
    gains = np.linalg.solve(triangle, orthogonal.T)
    gains[:, : len(z)] *= weights
    coefficients = gains[:, : len(z)] @ replicates.T
    gains[:, : len(z)] *= remainders
    return coefficients, np.asarray(np.linalg.qr(gains.T, mode="r")).T


class LocalExpansion:
    """A curve around one temperature. Methods take a temperature, or one a row, and give rows.

    These are the curve's rows, then a block for each quantity's error of interpolating.
    """

    def __init__(
        self, curve: Curve, centre: float, z_per_degree: float, window: NDArray[np.intp]
    ) -> None:
        self._curve, self._centre, self._z_scale = curve, centre, z_per_degree
        self._window = window
        self._polynomials: dict[str, Floats] = {}

    def _get_polynomial(self, name: str) -> Floats:
        if name not in self._polynomials:
            curve = self._curve
            z = (curve.temperatures[self._window] - self._centre) * self._z_scale
            replicates = compute_log_replicates(name, curve.replicates[name][:, self._window])
            noise = compute_replicate_error(replicates) * (_SMOOTH_NOISE if curve.is_smooth else 1)
            coefficients, root = _fit_polynomial(z, replicates, noise)
            blocks = [coefficients[:, :1] + root * (other == name) for other in curve.replicates]
            self._polynomials[name] = np.hstack([coefficients, *blocks])
        return self._polynomials[name]

    def evaluate_log(self, name: str, temperature: float | Floats, derivative: int = 0) -> Floats:
        """ln x, or ln(2/3 - U) for `binder`, or its derivative by the temperature."""
        z = (temperature - self._centre) * self._z_scale
        polynomial = polyder(self._get_polynomial(name), derivative, self._z_scale)
        return np.asarray(polyval(z, polynomial, tensor=False))
