"""Adds `x_exact` wherever an exact value is within budget, and the infinite lattice's curves."""

import math
from functools import lru_cache

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.samples import Samples
from pipeline.core.settings import PositiveFloat
from pipeline.core.stage import Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.exact.dispatch import (
    compute_exact_values,
    compute_infinite_values,
    get_levels_within_budget,
)
from pipeline.models.base import Model
from pipeline.studies.equilibrium.study import EquilibriumStudy

_DEFINITION_SUFFIX = "; NaN where none is known"
_INFINITE_VARIABLES = {
    "energy_infinite": Variable("Energy per site, L = ∞", f"Onsager's{_DEFINITION_SUFFIX}"),
    "heat_capacity_infinite": Variable("Heat capacity, L = ∞", f"Onsager's{_DEFINITION_SUFFIX}"),
    "order_infinite": Variable("Order parameter, L = ∞", f"Yang's{_DEFINITION_SUFFIX}"),
}
#: The minimum budget per point, in any grid: about the cost of the shortest sampling run.
_MIN_SECONDS_PER_POINT = 5e-4


class ExactStage(Stage):
    seconds: PositiveFloat

    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        study, axes = samples.study, samples.study.axes
        temperatures = np.array(axes.get("temperature", [study.temperature]), np.float64)
        fields = [{"field": field} for field in axes["field"]] if "field" in axes else [{}]
        shape, arrays = tuple(map(len, axes.values())), {}
        seconds = max(self.seconds / math.prod(shape), _MIN_SECONDS_PER_POINT) * len(temperatures)

        @lru_cache(maxsize=64)
        def compute_known_values(model: Model, field: float) -> dict[str, Floats]:
            # One enumeration serves every field.
            if levels := get_levels_within_budget(model, seconds * len(fields)):
                exact = levels.compute_averages(temperatures, field)
            else:
                exact = compute_exact_values(model, temperatures, field, seconds)
            by_suffix = {
                "exact": exact,
                "infinite": compute_infinite_values(model, temperatures, field),
            }
            return {
                f"{name}_{suffix}": values.squeeze()
                for suffix, estimates in by_suffix.items()
                for name, values in estimates.items()
                if name in summary
            }

        indices = {
            axis: {value: i for i, value in enumerate(values)} for axis, values in axes.items()
        }
        for other_coordinates in samples.iterate_points("temperature", "field"):
            for point in ({**other_coordinates, **field} for field in fields):
                point_study = study.select_point(point)
                index = [indices[a][point[a]] if a in point else slice(None) for a in axes]
                for name, values in compute_known_values(
                    point_study.get_model(), point_study.field
                ).items():
                    if name not in arrays:
                        arrays[name] = np.full(shape, np.nan)
                    arrays[name][*index, ...] = values
        added = {name: (tuple(axes), values) for name, values in arrays.items()}
        return assign_attributes(summary.assign(added), {**study.variables, **_INFINITE_VARIABLES})
