"""The savings from adaptive stopping, and the cost of the statistics and the exact results.

`target_error` is run once over the temperatures. One sweep count for all would have to be what the
hardest of them needs, which is its sweeps × (error / target)², plus the same burn-ins. τ is timed
from the raw series, accumulation included. Enumeration is of real couplings between all pairs.
"""

from collections.abc import Iterator

import dimod
import emcee
import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import BenchmarkRow, measure_seconds, run_command
from pipeline.exact.enumeration import enumerate_levels
from pipeline.models.couplings import Couplings
from pipeline.samplers.accumulators import MomentAccumulator
from pipeline.statistics.autocorrelation import estimate_integrated_times

TARGET = 2e-4


def _benchmark_target_error() -> BenchmarkRow:
    grid = "grid.L=64", "grid.field=0", "grid.temperature=1.5..3.5/41"
    with run_command(*grid, f"target_error.energy={TARGET}") as run:
        summary = run.summary
    if not summary.target_met.all():
        raise RuntimeError("the target was missed")
    required_sweeps = (summary.sweeps * (summary.energy_error / TARGET) ** 2).max()
    fixed_visits = ((required_sweeps + summary.burn_in) * summary.chains * 64**2).sum()
    rms_z = (summary.energy_z**2).mean() ** 0.5
    description = f"L=64, 41 temperatures to {TARGET} in energy; r.m.s. z {rms_z:.2f}"
    visits = float(summary.attempts.sum()) / 1e9, float(fixed_visits) / 1e9
    return BenchmarkRow(description, "10⁹ visits", visits[0], "one sweep count", visits[1], "5×")


def _benchmark_tau() -> BenchmarkRow:
    series = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2**15, 3, 64)), axis=0)
    series = np.ascontiguousarray(series)

    def estimate_tau() -> None:
        moments = MomentAccumulator(64)
        moments.add_measurements(series, 0)
        estimate_integrated_times([moments.get_moments(len(series))])

    peer_seconds = measure_seconds(
        lambda: emcee.autocorr.integrated_time(series.transpose(0, 2, 1))
    )
    return BenchmarkRow(
        "τ of 3 series, 64 chains of 32,768",
        "s",
        measure_seconds(estimate_tau),
        "emcee",
        peer_seconds,
    )


def _benchmark_enumeration(site_count: int, with_peer: bool) -> BenchmarkRow:
    random = np.random.default_rng(0)
    upper, fields = (
        np.triu(random.normal(size=(site_count, site_count)), 1),
        random.normal(size=site_count),
    )
    model, description = Couplings(upper + upper.T, fields), f"every state of {site_count} spins"
    if not with_peer:
        return BenchmarkRow(description, "s", measure_seconds(lambda: enumerate_levels(model), 1))
    problem = dimod.BinaryQuadraticModel(-fields, -upper, 0, "SPIN")
    peer_seconds = measure_seconds(lambda: dimod.ExactSolver().sample(problem), 1)
    return BenchmarkRow(
        description, "s", measure_seconds(lambda: enumerate_levels(model)), "dimod", peer_seconds
    )


def rows() -> Iterator[BenchmarkRow]:
    yield _benchmark_target_error()
    yield _benchmark_tau()
    yield _benchmark_enumeration(20, with_peer=True)
    yield _benchmark_enumeration(30, with_peer=False)
