"""The exact matrix of one sweep of the study's sampler, on models of a few sites."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.samples import DatasetBuilder, Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable
from pipeline.exact.enumeration import compute_boltzmann_weights, enumerate_states
from pipeline.models.base import IsingModel
from pipeline.reporting.content import SummaryItem
from pipeline.studies.equilibrium.study import EquilibriumStudy
from pipeline.studies.markov.builders import MAX_SWEEP_SITES, build_sweep_matrix
from pipeline.studies.markov.mixing import compute_autocorrelation_times

_VARIABLES = {
    "sweep_residual": Variable(
        "Sweep residual", "Change in the Boltzmann distribution over one sweep"
    )
}
_TOLERANCE = 1e-12


def build_point_matrix(study: EquilibriumStudy) -> Floats:
    """Return matrix[from, to]; site i is up where bit i of the state index is set."""
    model = study.get_model()
    if (
        model.site_count > MAX_SWEEP_SITES
        or not isinstance(model, IsingModel)
        or model.get_clamped_spins().any()
    ):
        raise InputError(f"a sweep matrix requires at most {MAX_SWEEP_SITES} unclamped Ising spins")
    if study.sampler.has_ladder:
        raise InputError(f"sampler={study.sampler.name} has no matrix at one temperature")
    plan = study.sampler.plan_sampler(model, study.temperature)
    sampler = plan.create_sampler(study.field, np.random.SeedSequence(0))
    if (scan := sampler.get_scan_rule()) is None:
        raise InputError(f"the kernel {plan.kernel} does not describe its sweep as single flips")
    # Without any field, a reversal changes neither the energy nor the order, now or later.
    if sampler.reversal_interval and (study.field or np.any(model.fields)):
        raise InputError("in a field, a sweep matrix requires sampler.reversal=false")
    energies = model.compute_energy(enumerate_states(model.site_count), study.field)
    return build_sweep_matrix(energies, study.temperature, scan.sites, scan.flip_probability)


class SweepMatrixStage(Stage):
    variables = _VARIABLES

    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        builder = DatasetBuilder(samples.study.axes)
        for point in samples.iterate_points():
            study = samples.study.select_point(point)
            try:
                matrix = build_point_matrix(study)
            except InputError:
                continue
            model = study.get_model()
            assert isinstance(model, IsingModel)
            states = enumerate_states(model.site_count)
            energies = model.compute_energy(states, study.field)
            order = np.linalg.norm(states @ model.order_patterns().T.astype(float), axis=1)
            weights = compute_boltzmann_weights(energies, study.temperature)
            energy_tau, order_tau = compute_autocorrelation_times(
                matrix, weights, np.stack([energies, order], 1)
            )
            taus = {"tau_energy_exact": energy_tau, "tau_order_exact": order_tau}
            builder.set_values(
                point, taus | {"sweep_residual": abs(weights @ matrix - weights).sum() / 2}
            )
        added = builder.build_dataset({**samples.study.variables, **_VARIABLES})
        return summary.assign({name: array.variable for name, array in added.items()})

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        if "sweep_residual" in summary:
            residual = float(summary.sweep_residual.max())
            yield SummaryItem(
                "Residual of one exact sweep", f"{residual:.1g}", residual < _TOLERANCE
            )
        else:
            yield SummaryItem("Matrix of one sweep", "none for these models and this sampler")

    def run_checks(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Check]:
        if "sweep_residual" in summary:
            residual = float(summary.sweep_residual.max())
            yield Check(
                "the Boltzmann distribution is stationary",
                residual < _TOLERANCE,
                f"a sweep moves it by {residual:.1g}",
            )
