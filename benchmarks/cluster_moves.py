"""Cluster moves at Tc, on one core. The rates are of the samplers alone; ours measure after every
sweep, and mcising's do not. The time to an error on the Binder cumulant is that of a whole
`spinsweep run`, start-up and burn-in included. mcising's is scaled, as 1/error², from a shorter
run that starts in equilibrium, with whichever of its algorithms does best."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import (
    CRITICAL_TEMPERATURES,
    BenchmarkRow,
    measure_seconds,
    run_command,
    run_peer,
)
from pipeline.models.geometries import GEOMETRIES
from pipeline.samplers.cluster.sampler import SwendsenWang, Wolff

VISITS = 2**22


def _measure_rate(lattice: str, size: int, algorithm: str) -> BenchmarkRow:
    geometry, temperature = GEOMETRIES[lattice], CRITICAL_TEMPERATURES[lattice]
    model = geometry.build_lattice(
        lattice, (size,) * geometry.dimension_count, [1.0] * len(geometry.nearest)
    )
    sampler_class = {"wolff": Wolff, "swendsen_wang": SwendsenWang}[algorithm]
    sampler = sampler_class(model, 0.0, np.random.SeedSequence(0), {})
    out = np.empty((max(32, VISITS // 8 // model.site_count), 3, sampler.chain_count))
    sampler.advance(temperature, out)
    sampler.end_burn_in()
    elapsed = measure_seconds(lambda: sampler.advance(temperature, out), 2)
    visits = out[:, 0].size * model.site_count
    if isinstance(sampler, Wolff):  # a cluster holds N⟨m²⟩ sites on average
        visits *= sampler.clusters_per_sweep * (out[:, 2] ** 2).mean()

    sweep_count = VISITS // model.site_count * (1 + 3 * (sampler_class is Wolff))
    peer_cost = run_peer("cluster_cost", lattice, size, temperature, algorithm, sweep_count)
    unit = "ns a flip" if sampler_class is Wolff else "ns a site"
    label = f"{algorithm}, {lattice} L={size}"
    return BenchmarkRow(
        label, unit, elapsed / visits * 1e9, "mcising", peer_cost, "2×, aiming for 4×"
    )


def _measure_binder_time(
    size: int, sampler: str, error: float, peer_algorithms: list[str], target: str
) -> BenchmarkRow:
    point = f"grid.L={size}", f"grid.temperature={CRITICAL_TEMPERATURES['square']}", "grid.field=0"
    with run_command(*point, f"sampler={sampler}", "sweeps=1", "burn_in=0"):
        pass  # compiles
    with run_command(*point, f"sampler={sampler}", f"target_error.binder={error}") as run:
        achieved_error = run.summary.binder_error.item()
    costs = {
        algorithm: run_peer("binder_cost", size, CRITICAL_TEMPERATURES["square"], algorithm)
        for algorithm in peer_algorithms
    }
    best = min(costs, key=costs.__getitem__)
    label = f"Binder cumulant to ±{achieved_error:.1e}, L={size}, {sampler}"
    return BenchmarkRow(
        label, "s", run.seconds, f"mcising {best}", costs[best] / achieved_error**2, target
    )


def rows() -> Iterator[BenchmarkRow]:
    for algorithm in ("swendsen_wang", "wolff"):
        for lattice, size in ("square", 16), ("square", 64), ("square", 256):
            yield _measure_rate(lattice, size, algorithm)
        yield _measure_rate("cubic", 16, algorithm)
        yield _measure_rate("triangular", 64, algorithm)
    yield _measure_binder_time(
        16, "metropolis", 5e-5, ["wolff", "swendsen_wang", "metropolis"], "4×"
    )
    yield _measure_binder_time(64, "swendsen_wang", 2.5e-4, ["wolff", "swendsen_wang"], "4×")
    yield _measure_binder_time(256, "swendsen_wang", 1.3e-3, ["wolff"], "2×")
