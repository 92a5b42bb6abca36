"""From the stored points of one temperature series to its transition, and how to narrow that."""

import numpy as np
import xarray as xr

from pipeline.core.grid import Point
from pipeline.core.samples import Samples
from pipeline.models.lattice import Lattice
from pipeline.models.settings import LatticeSettings
from pipeline.reporting.commands import format_run_command
from pipeline.studies.equilibrium.reweighting.temperature_series import (
    join_segments,
    reweight_series,
    subdivide_temperatures,
)
from pipeline.studies.equilibrium.scaling.corrections import LatticeTraits
from pipeline.studies.equilibrium.scaling.critical_temperature import Transition, find_transition
from pipeline.studies.equilibrium.scaling.crossings import SCALED_ESTIMATES, PointTable
from pipeline.studies.equilibrium.scaling.curves import Curve
from pipeline.studies.equilibrium.study import EquilibriumStudy

_NEW_LADDER_LENGTH = 9


def analyse_series(
    summary: xr.Dataset, samples: Samples[EquilibriumStudy], coordinates: Point, table: PointTable
) -> Transition | str:
    """`coordinates` has every axis but L and temperature. Text says why there is no result."""
    study = samples.study.select_point(coordinates)
    if study.field and study.get_model().ferromagnetic:
        return "a field rounds a ferromagnet's transition away"
    has_points = np.isfinite(table.estimates["binder"][0]).sum(1) > 1
    if has_points.sum() < 2:
        return "it takes two sizes with two converged temperatures each"
    models = [study.select_point({"L": size}).get_model() for size in table.sizes.tolist()]
    lattices = [lattice for model in models if (lattice := model.get_lattice())]
    if not lattices or not isinstance(study.model, LatticeSettings):
        return "finite-size scaling requires a lattice model"
    fixed_lengths = [
        a for a, b in zip(lattices[0].shape, lattices[-1].shape, strict=True) if a == b
    ]
    dimension = len(lattices[0].shape) - len(fixed_lengths)
    if dimension < 2:
        return "only one axis grows with L, and one dimension has no transition"
    usable = has_points & (table.sizes >= max(fixed_lengths, default=0))
    if usable.sum() < 2:
        return f"it takes two sizes of at least the film's thickness, {max(fixed_lengths)}"
    usable &= np.array([_is_commensurate(lattice) for lattice in lattices])
    if usable.sum() < 2:
        return "it takes two sizes that are multiples of the ordered state's period"
    table = table.select_sizes(usable)

    def build_curves(centre: float) -> list[Curve]:
        return [
            _build_reweighted_curve(summary, samples, {**coordinates, "L": size})
            or table.build_curve(index, centre, correlated=study.sampler.has_ladder)
            for index, size in enumerate(table.sizes.tolist())
        ]

    traits = LatticeTraits(dimension, not lattices[0].periodic, _get_anisotropy(study.model))
    transition = find_transition(table, build_curves, traits)
    return transition or "the Binder curves do not clearly cross at these temperatures"


def _is_commensurate(lattice: Lattice) -> bool:
    """Otherwise the box forces a domain wall, and U has another limit than at the other sizes."""
    return not lattice.periodic or any(
        wave.is_commensurate(lattice.shape) for wave in lattice.ordering.waves
    )


def _get_anisotropy(settings: LatticeSettings) -> float:
    couplings = settings.weights or (settings.coupling, settings.coupling_y, settings.coupling_z)
    strengths = [abs(coupling) for coupling in couplings if coupling] or [1.0]
    return float(max(strengths) / min(strengths))


def _build_reweighted_curve(
    summary: xr.Dataset, samples: Samples[EquilibriumStudy], series: Point
) -> Curve | None:
    """None unless some histograms overlap."""
    parts = reweight_series(summary, samples, series)
    if not any(part.min_temperature < part.max_temperature for part in parts):
        return None
    temperatures = subdivide_temperatures(summary)
    rows = join_segments(parts, temperatures)
    return Curve(series["L"], temperatures, {name: rows[name] for name in SCALED_ESTIMATES}, True)


def format_narrowing_command(
    series: xr.Dataset, study: EquilibriumStudy, transition: Transition
) -> str:
    """Removes what limits the estimate: unconverged points, coarse steps, or else small sizes."""
    lower, upper = transition.interval
    temperatures, sizes = series.temperature.values, series.L.values.tolist()
    inside = series.isel(temperature=(lower <= temperatures) & (temperatures <= upper))
    overrides = []
    if not inside.converged.values.all():
        sweep_count = int(np.nanmax(series.sweeps.values))
        overrides = ["sweeps=auto" if study.sweeps != "auto" else f"max_sweeps={4 * sweep_count}"]
    elif transition.is_resolved:
        # This keeps the sizes' parity, and their remainder by any other period.
        sizes.append(2 * sizes[-1] - min(transition.sizes))
        overrides = [f"grid.L=[{','.join(map(str, sizes))}]"]
    if not study.sampler.has_ladder:
        return format_run_command([*overrides, "refine=true"])
    ladder = f"{max(lower, temperatures[0]):.6g}..{upper:.6g}/{_NEW_LADDER_LENGTH}"
    overrides.append(f"grid.temperature=[{ladder},{temperatures[-1]:.6g}]")
    return format_run_command(overrides, "narrowed")
