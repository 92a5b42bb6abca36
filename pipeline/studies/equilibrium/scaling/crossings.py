"""Whether, and between which temperatures, the Binder curves of different sizes cross."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, pairwise
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.studies.equilibrium.scaling.curves import ORDERED_BINDER, Z_WEIGHTS, Curve, Estimate

SIGNIFICANCE = 4.0
SCALED_ESTIMATES = ("binder", "order", "susceptibility", "heat_capacity")
#: Refinement ends when every size's cumulant changes by less than this between neighbours.
_MAX_BINDER_STEP = 0.04
#: Within this of 2/3, a cumulant shows order even if its errors hide any dependence on the size.
_SATURATION = 0.003
#: Corrections to scaling displace a crossing by about this / L in the scaled temperature.
_CORRECTION_AMPLITUDE = 4.0
_MAX_POINTS_PER_SIDE = 100


class PointTable(NamedTuple):
    """The estimates of one temperature series at several sizes. NaN marks those not to be used."""

    sizes: Floats  #: ascending
    temperatures: Floats  #: ascending
    estimates: Mapping[str, Floats]  #: [value or error, size, temperature]; has at least `binder`

    def select_sizes(self, selected: NDArray[np.bool_]) -> Self:
        estimates = {name: each[:, selected] for name, each in self.estimates.items()}
        return self._replace(sizes=self.sizes[selected], estimates=estimates)

    def build_curve(self, size_index: int, centre: float, correlated: bool = False) -> Curve:
        """Of the points around `centre` only, since a curve's rows grow as their square."""
        middle = int(np.searchsorted(self.temperatures, centre))
        window = slice(max(middle - _MAX_POINTS_PER_SIDE, 0), middle + _MAX_POINTS_PER_SIDE)
        points = {
            name: (each[0, size_index, window], each[1, size_index, window])
            for name, each in self.estimates.items()
        }
        return Curve.from_points(
            self.sizes[size_index], self.temperatures[window], points, correlated
        )


def extract_tables(summary: xr.Dataset, axes: list[str]) -> Iterator[PointTable]:
    """The converged points at each combination of `axes`, which are all but L and temperature."""
    dims, shape = (*axes, "L", "temperature"), (-1, summary.L.size, summary.temperature.size)
    names = [name for name in SCALED_ESTIMATES if name in summary]
    stacked = np.array(
        [
            [summary[name + suffix].transpose(*dims).values.reshape(shape) for name in names]
            for suffix in ("", "_error")
        ]
    )
    usable = summary.converged.transpose(*dims).values.reshape(shape) == 1
    stacked[:, :, ~(usable & np.isfinite(stacked).all((0, 1)))] = np.nan
    for series in stacked.transpose(2, 1, 0, 3, 4):
        estimates = dict(zip(names, series, strict=True))
        yield PointTable(summary.L.values, summary.temperature.values, estimates)


class Bracket(NamedTuple):
    """Two sizes are clearly in the ordered phase at one temperature, and not at a higher one."""

    lower_index: int  #: index of the first temperature
    upper_index: int
    crossing: Estimate  #: two errors reach both ends, whatever the curves do between them
    displacement: float  #: the standard deviation of Tc about the crossing
    sizes: list[float]

    @property
    def critical_temperature(self) -> Estimate:
        return Estimate(self.crossing.value, math.hypot(self.crossing.error, self.displacement))


def find_bracket(
    table: PointTable, significance: float = SIGNIFICANCE, correction_scale: float = 1.0
) -> Bracket | None:
    """Of the pair of sizes that locates Tc best."""
    pairs = combinations(range(len(table.sizes)), 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        brackets = [
            _bracket_pair(table, list(pair), significance, correction_scale) for pair in pairs
        ]
    return min(filter(None, brackets), key=lambda at: at.critical_temperature.error, default=None)


def _bracket_pair(
    table: PointTable, pair: list[int], significance: float, correction_scale: float
) -> Bracket | None:
    binder, errors = table.estimates["binder"][:, pair]
    ordered, disordered = _classify_phases(table, pair, significance)
    hot_indices = np.flatnonzero(disordered & np.logical_or.accumulate(ordered))
    if not len(hot_indices):
        return None
    hot = int(hot_indices[0])
    cold = int(np.flatnonzero(ordered[:hot])[-1])
    known = cold + np.flatnonzero(np.isfinite(binder[:, cold : hot + 1]).all(0))
    temperatures = table.temperatures[known]
    logarithms = np.log(np.maximum(ORDERED_BINDER - binder, errors)[:, known] + 1e-300)
    rising = np.maximum.accumulate(logarithms[1] - logarithms[0])
    lower, width = temperatures[0], np.ptp(temperatures)
    fraction = np.clip((np.interp(0, rising, temperatures) - lower) / width, 0.25, 0.75)
    crossing = Estimate(
        float(lower + fraction * width), float(max(fraction, 1 - fraction) * width / 2)
    )
    z_width = Z_WEIGHTS["binder"] * np.ptp(logarithms[1])
    if "order" in table.estimates:
        z_width += Z_WEIGHTS["order"] * np.ptp(np.log(table.estimates["order"][0, pair[1], known]))
    sizes = table.sizes[pair].tolist()
    displacement = correction_scale * _CORRECTION_AMPLITUDE / sizes[0] * width / z_width
    return Bracket(cold, hot, crossing, float(displacement), sizes)


def _classify_phases(
    table: PointTable, pair: list[int], significance: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The temperatures at which two sizes are clearly ordered, and clearly disordered."""

    def bound_exponent(name: str) -> Floats:
        values, errors = table.estimates[name][:, pair]
        growth = np.log(values[1] / values[0]) + 3 * np.hypot(*errors / values)
        return np.asarray(growth / math.log(table.sizes[pair[1]] / table.sizes[pair[0]]))

    binder, errors = table.estimates["binder"][:, pair]
    excess, margin = binder[1] - binder[0], significance * np.hypot(*errors)
    ordered, disordered = excess > margin, excess < -margin
    if "susceptibility" in table.estimates:
        # Far from Tc all sizes have one U. Above it, ⟨|m|⟩ ∝ L^(-d/2) and χ does not grow.
        ordered |= (binder[1] - errors[1] > ORDERED_BINDER - _SATURATION) & np.isfinite(excess)
        disordered |= (bound_exponent("order") < -0.6) & (bound_exponent("susceptibility") < 0.6)
    return ordered & ~disordered, disordered


def choose_new_temperatures(summary: xr.Dataset) -> list[float]:
    """Temperatures that divide the steps around each crossing; none once those are fine enough."""
    if "binder" not in summary or not {"L", "temperature"} <= set(summary.binder.dims):
        return []
    axes = [str(axis) for axis in summary.binder.dims if axis not in ("L", "temperature")]
    return sorted(
        {each for table in extract_tables(summary, axes) for each in subdivide_steps(table)}
    )


def subdivide_steps(table: PointTable) -> Iterator[float]:
    """New temperatures within the coarse steps in and beside the bracket."""
    if not (at := find_bracket(table)):
        return
    temperatures, (binder, errors) = table.temperatures, table.estimates["binder"]
    for cold, hot in pairwise(
        range(max(at.lower_index - 1, 0), min(at.upper_index + 2, len(temperatures)))
    ):
        falls = abs(binder[:, cold] - binder[:, hot])
        margins = SIGNIFICANCE * np.hypot(errors[:, cold], errors[:, hot])
        if fall := falls.max(initial=0, where=falls > np.maximum(_MAX_BINDER_STEP, margins)):
            parts = (
                4 if at.lower_index <= cold < at.upper_index and fall > 4 * _MAX_BINDER_STEP else 2
            )
            step = (temperatures[hot] - temperatures[cold]) / parts
            digits = 1 - math.floor(math.log10(step))
            yield from (
                round(float(temperatures[cold] + k * step), digits) for k in range(1, parts)
            )
