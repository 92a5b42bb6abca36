"""Every estimate against its exact value: point by point, and pooled over the grid."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from pipeline.core.checks import (
    FALSE_POSITIVE_RATE,
    check_p_value,
    run_all_checks,
    summarize_checks,
)
from pipeline.core.points import format_point_at, get_point_at
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.reporting.content import Plot, Section, SummaryItem, Table
from pipeline.statistics.significance import (
    compute_chi_square_p,
    compute_two_sided_p,
    compute_z_score,
)
from pipeline.statistics.thermodynamics import ESTIMATES
from pipeline.studies.equilibrium.study import EquilibriumStudy
lazy from pipeline.studies.equilibrium.validation.plots import plot_z_scores

_VARIABLES = {
    f"{name}_z": Variable(
        f"{variable.long_name}, z-score",
        "(estimate - exact)/error if converged; beyond 3.5, the equally rare normal deviate",
    )
    for name, variable in ESTIMATES.items()
}
#: Nothing below this can fail, so records are read only for larger z-scores.
_OUTLIER_Z_SCORE = 3.5
#: Relative; of the exact methods, and of couplings that a kernel holds in fixed point.
_TOLERANCE = 1e-7
#: Tolerances of the pooled tests, in errors: z-scores of correct runs are not exactly normal.
_MAX_BIAS, _MAX_Z_STD = 0.1, 1.15


class MeansStage(Stage):
    def extend_summary(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> xr.Dataset:
        scores, errors = {}, {}
        for name in ESTIMATES:
            if f"{name}_exact" in summary:
                exact = summary[f"{name}_exact"].values
                errors[name] = np.hypot(
                    summary[f"{name}_error"].values, _TOLERANCE * (abs(exact) + 1e-3)
                )
                z = (summary[name].values - exact) / errors[name]
                scores[name] = np.where(summary.converged.values, z, np.nan)
        for index in np.flatnonzero(sum(abs(z) > _OUTLIER_Z_SCORE for z in scores.values())):
            point = get_point_at(summary.converged, index)
            records = samples.read_records(point)
            jumps, block_count = samples.study.select_point(point).estimate_tails(records)
            for name, z in scores.items():
                if abs(z.flat[index]) > _OUTLIER_Z_SCORE:
                    jump = jumps[name] / errors[name].flat[index]
                    corrected = float(compute_z_score(z.flat[index], 1, jump, block_count))
                    z.flat[index] = math.copysign(max(abs(corrected), _OUTLIER_Z_SCORE), corrected)
        dims = summary.converged.dims
        attributes = {"dependent_along": list(samples.grid.joint_axes)}
        added = {f"{name}_z": (dims, z, attributes) for name, z in scores.items()}
        return assign_attributes(summary.assign(added), _VARIABLES)

    def run_checks(self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]) -> list[Check]:
        return list(_check_means(summary))

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        checks = list(_check_means(summary))
        # A magnetization of 0 by symmetry is too weak a test to be reported alone.
        point_count = int(summary.energy_z.count()) if "energy_z" in summary else 0
        if point_count or not all(check.passed for check in checks):
            message = f"agree at all {point_count:,} converged points that have them"
            yield summarize_checks("Exact values", checks, message)

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[EquilibriumStudy]
    ) -> Iterator[Section]:
        plots = []
        if scores := _get_z_scores(summary):
            caption = "Each converged estimate's distance from its exact value, in standard errors."
            plots = [Plot("z_scores", caption, plot_z_scores(scores))]
        checks = run_all_checks(summary, samples)
        rows = [(name, "passed" if passed else "FAILED", detail) for name, passed, detail in checks]
        text = (
            "The same table as `spinsweep check` prints. Each p allows for the number of tests: "
            f"a correct study fails one with a probability of {FALSE_POSITIVE_RATE:.1%} at most."
        )
        yield Section("Checks", text, plots, [Table(("Check", "Result", "Detail"), rows)])


def _get_z_scores(summary: xr.Dataset) -> dict[str, xr.DataArray]:
    scores = {name: summary[f"{name}_z"] for name in ESTIMATES if f"{name}_z" in summary}
    return {name: z for name, z in scores.items() if z.count()}


def _check_means(summary: xr.Dataset) -> Iterator[Check]:
    scores = _get_z_scores(summary)
    test_count = sum(int(z.count()) for z in scores.values())
    for name, z in scores.items():
        worst_index = np.nanargmax(abs(z.values))
        worst_z, point = float(z.values.flat[worst_index]), format_point_at(z, worst_index)
        detail = f"{int(z.count()):,} points; worst z = {worst_z:+.1f} at {point}"
        yield check_p_value(name, test_count * compute_two_sided_p(worst_z), detail)
    if "energy" in scores and "heat_capacity_exact" in summary:
        yield from _check_pooled_means(summary)


def _check_pooled_means(summary: xr.Dataset) -> Iterator[Check]:
    """Test for a bias too small to show at one point. The energy's z-scores are the least skewed.

    Points with few events are excluded by their exact values: selecting by the estimates would
    bias the rest.
    """
    site_count = summary.attempts / (summary.sweeps + summary.burn_in) / summary.chains
    has_many_events = (site_count * summary.heat_capacity_exact > 2) & (summary.chains >= 8)
    z, dependent_dims = (
        summary.energy_z.where(has_many_events),
        summary.energy_z.attrs["dependent_along"],
    )
    shifts, squares = (values.mean(dependent_dims) for values in (z, z**2))
    if (count := int(shifts.count())) > 1:
        shift, square = float(shifts.mean()), float(squares.mean())
        shift_p = compute_two_sided_p(max(abs(shift) - _MAX_BIAS, 0) * math.sqrt(count))
        p = 2 * min(shift_p, compute_chi_square_p(square / _MAX_Z_STD**2, count))
        detail = f"the energy's z has mean {shift:+.2f} and r.m.s. {square**0.5:.2f}"
        yield check_p_value("all points together", p, f"{int(z.count()):,} points; {detail}")
