"""Both sides anneal over the same temperatures on one core, timed by the thread's processor time,
without reading or compiling. The time to a cut is the standard time to solution: that of enough
repeats to find it with probability 0.99, and at least one, at the best of several lengths. A repeat
is one run of 64 chains here, recombination included, and one read for dwave-samplers, which
tries its own temperatures and ours with a colder end. The large graphs go through the command."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from scipy import sparse

from benchmarks.harness import REFERENCE_DIRECTORY, BenchmarkRow, run_command
from pipeline.api.running import plan_run
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.annealing import AnnealExperiment

PEER = "dwave-samplers"
CUTS = {"G1": (11624, (128, 192, 256)), "G11": (564, (64, 256))}
_PEER_LENGTHS = (1000, 4000)


def _time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.thread_time()
    result = function(*arguments, **options)
    return time.thread_time() - start, result


def _build_experiment(source: Any, problem: str) -> tuple[Couplings, AnnealExperiment]:
    with tempfile.TemporaryDirectory() as directory:
        study = plan_run("anneal", {"problem": problem}, directory, source, None).samples.study
    experiment = study.build_experiment()
    _run_spinsweep(experiment, 2)  # compiles
    return study.get_model(), experiment


def _run_spinsweep(
    experiment: AnnealExperiment, sweep_count: int, seed: int = 0
) -> tuple[float, Any]:
    run = replace(experiment, lengths=(sweep_count,)).run
    seconds, record = _time_call(run, np.random.SeedSequence(seed), None, lambda: False)
    return seconds, record.arrays


def _run_peer(
    model: Couplings, beta_range: Any, sweep_count: int, read_count: int
) -> tuple[float, Any]:
    first, second, couplings = model.edges()
    problem = dimod.BQM.from_numpy_vectors(-model.fields, (first, second, -couplings), 0, "SPIN")
    sample = SimulatedAnnealingSampler().sample
    seconds, result = _time_call(sample, problem, beta_range, read_count, sweep_count, seed=1)
    timing = result.info["timing"]
    return seconds * timing["sampling_ns"] / sum(timing.values()), result.record.energy


def _build_gaussian_matrix(first: Any, second: Any) -> sparse.csr_array:
    values = np.random.default_rng(0).normal(size=len(first))
    return Couplings.from_edges(max(first.max(), second.max()) + 1, first, second, values).matrix


def _build_hub_edges(site_count: int) -> tuple[Any, Any]:
    """Each site joins three earlier ones, mostly among the first few."""
    later = np.tile(np.arange(1, site_count), 3)
    return later, (later * np.random.default_rng(0).random(len(later)) ** 4).astype(int)


def _measure_visit_rate(label: str, matrix: sparse.csr_array, read_count: int) -> BenchmarkRow:
    model, experiment = _build_experiment(matrix, "ising")
    seconds, arrays = _run_spinsweep(experiment, 1000)
    ours = 1000 * arrays["energies"].size * model.site_count / seconds / 1e9
    beta_range = 1 / experiment.build_schedule().hot, 1 / experiment.build_schedule().cold
    theirs = (
        1000
        * read_count
        * model.site_count
        / _run_peer(model, beta_range, 1000, read_count)[0]
        / 1e9
    )
    return BenchmarkRow(f"Annealing, Gaussian {label}", "visits/ns", ours, PEER, theirs, "15×")


def _compute_time_to_solution(seconds: float, successes: Any) -> float:
    """From the time of one repeat. A sample without failures counts as half a failure."""
    failure_rate = max(len(successes) - np.sum(successes), 0.5) / len(successes)
    return (
        math.inf
        if failure_rate == 1
        else seconds * max(1.0, math.log(0.01) / math.log(failure_rate))
    )


def _measure_time_to_cut(name: str) -> Iterator[BenchmarkRow]:
    cut, lengths = CUTS[name]
    model, experiment = _build_experiment(REFERENCE_DIRECTORY / "graphs" / f"{name}.txt", "maxcut")
    energy_threshold = -model.edges()[2].sum() - 2 * cut + 1
    ours = []
    for sweep_count in lengths:
        times, records = zip(
            *(_run_spinsweep(experiment, sweep_count, seed) for seed in range(50)), strict=True
        )
        successes = [
            arrays["best_energy"] * model.site_count < energy_threshold for arrays in records
        ]
        ours.append(_compute_time_to_solution(float(np.mean(times)), successes))
    tuned = 1 / experiment.build_schedule().hot, 3 / experiment.build_schedule().cold
    for peer, beta_range, target in (
        (PEER, None, "10×"),
        (f"{PEER} given our temperatures", tuned, ""),
    ):
        theirs = []
        for sweep_count in _PEER_LENGTHS:
            read_count = 100_000 // sweep_count
            seconds, energies = _run_peer(model, beta_range, sweep_count, read_count)
            theirs.append(
                _compute_time_to_solution(seconds / read_count, energies < energy_threshold)
            )
        yield BenchmarkRow(
            f"Time to the best known cut of {name}", "s", min(ours), peer, min(theirs), target
        )


def _measure_large_graph(site_count: int) -> Iterator[BenchmarkRow]:
    rng, site_indices = np.random.default_rng(0), np.arange(site_count)
    upper = sparse.triu(
        _build_gaussian_matrix(
            np.tile(site_indices, 2), rng.integers(site_count, size=2 * site_count)
        ),
        1,
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.txt")
        np.savetxt(path, np.transpose([upper.row, upper.col, upper.data]), "%d %d %.17g")
        with run_command("anneal", f"--input={path}", "sweeps=64", "chains=64") as run:
            label = f"Reading and annealing {site_count:,} sites, 64 sweeps"
            yield BenchmarkRow(label, "s", run.seconds)
            yield BenchmarkRow(label, "MB", run.peak_megabytes, target="linear")


def rows() -> Iterator[BenchmarkRow]:
    yield _measure_visit_rate(
        "square lattice", _build_gaussian_matrix(*build_hypercubic("square", 2, 64).edges()[:2]), 8
    )
    yield _measure_visit_rate("graph with hubs", _build_gaussian_matrix(*_build_hub_edges(4096)), 8)
    yield _measure_visit_rate(
        "complete graph of 500", _build_gaussian_matrix(*np.triu_indices(500, 1)), 8
    )
    for name in CUTS if REFERENCE_DIRECTORY.is_dir() else ():
        yield from _measure_time_to_cut(name)
    yield from _measure_large_graph(250_000)
    yield from _measure_large_graph(1_000_000)
