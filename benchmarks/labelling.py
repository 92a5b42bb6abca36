"""Image labelling, on one core, against dwave-samplers' annealer and SciPy's maximum flow.

The binary image is 512×512 smoothed noise with a fifth of its pixels flipped; all costs are
non-negative. Each annealer doubles its sweeps until it comes within 0.2% of the minimum cut, and
the last run is timed. The peer gets the range of temperatures that suits this image, and its model
is built beforehand. The rows for the command time a whole process with the default settings, the
marginals and the baseline included.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import maximum_flow

from benchmarks.harness import REFERENCE_DIRECTORY, BenchmarkRow, measure_seconds, run_command
from pipeline.io.images import encode_png, read_image
from pipeline.models.lattice import build_hypercubic
from pipeline.models.potts import Potts
from pipeline.samplers.discrete.sampler import SimdPottsSampler
from pipeline.studies.labelling import image_costs
from pipeline.studies.labelling.estimator import Labelling

SIDE, FLIPPED = 512, 0.2
_COST, _SMOOTHNESS = 14, 10  # about ln 4 to 1, in the integers that SciPy needs
_MAX_SWEEPS = 2**12


def _measure_time_to_target(target_energy: float, anneal: Callable[[int], float]) -> float:
    sweeps = 4
    while anneal(sweeps) > target_energy:
        if (sweeps := 2 * sweeps) > _MAX_SWEEPS:
            return np.nan
    return measure_seconds(partial(anneal, sweeps), 1)


def _list_edges() -> tuple[np.ndarray, ...]:
    return build_hypercubic("square", 2, SIDE, periodic=False).edges()[:2]


def _build_dwave_annealer(costs: np.ndarray) -> Callable[[int], float]:
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    first, second = _list_edges()
    model = dimod.BinaryQuadraticModel.from_numpy_vectors(
        np.diff(costs).ravel() / 2,
        (first, second, np.full(len(first), -_SMOOTHNESS / 2)),
        (costs.sum() + _SMOOTHNESS * len(first)) / 2,
        "SPIN",
    )
    betas = 1 / _SMOOTHNESS, 6 / _SMOOTHNESS
    sample = partial(SimulatedAnnealingSampler().sample, model, beta_range=betas, seed=0)
    return lambda sweeps: float(sample(num_sweeps=sweeps).record.energy[0])


def _build_scipy_solver(costs: np.ndarray) -> Callable[[], object]:
    (first, second), source = _list_edges(), SIDE**2
    nodes, ends = np.arange(source), np.full(source, source)
    capacities = np.concatenate([np.full(2 * len(first), _SMOOTHNESS), *costs.reshape(-1, 2).T])
    arcs = np.r_[first, second, ends, nodes], np.r_[second, first, nodes, ends + 1]
    graph = sparse.csr_array((capacities, np.array(arcs, np.int32)), (source + 2,) * 2, np.int32)
    graph.eliminate_zeros()
    return partial(maximum_flow, graph, source, source + 1)


def _measure_denoising() -> Iterator[BenchmarkRow]:
    random = np.random.default_rng(0)
    clean = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 8) > 0
    noisy = clean ^ (random.random(clean.shape) < FLIPPED)
    costs = _COST * np.stack([noisy, ~noisy], -1)
    problem = partial(Labelling, costs, _SMOOTHNESS)
    target_energy = 1.002 * problem().minimum().energy
    ours = _measure_time_to_target(target_energy, lambda sweeps: problem().anneal(sweeps).energy)
    theirs = _measure_time_to_target(target_energy, _build_dwave_annealer(costs))
    yield BenchmarkRow(
        "Anneal 512×512 to 0.2% above the minimum", "s", ours, "dwave-samplers", theirs, "≤ 5"
    )
    cut = measure_seconds(lambda: problem().minimum())
    yield BenchmarkRow(
        "Minimum cut, 512×512", "s", cut, "SciPy", measure_seconds(_build_scipy_solver(costs), 1)
    )
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "noisy.png")).write_bytes(encode_png(noisy * np.uint8(255)))
        with run_command("denoise", f"--input={path}") as run:
            excess = 100 * float(run.summary.best_energy / run.summary.best_energy_exact - 1)
            yield BenchmarkRow("denoise, 512×512: the command", "s", run.seconds, target="≤ 5")
            yield BenchmarkRow(
                "denoise, 512×512: above the minimum cut", "%", excess, target="≤ 0.2"
            )


def _measure_stereo() -> Iterator[BenchmarkRow]:
    paths = [REFERENCE_DIRECTORY / "images" / f"tsukuba-im{side}.png" for side in "LR"]
    if not paths[0].exists():
        return
    left, right = map(read_image, paths)
    costs, weights = (
        image_costs.compute_matching_costs(left, right, 16),
        image_costs.compute_contrast_weights(left),
    )
    problem = partial(Labelling, costs, 20, "linear", 2, weights)
    target_energy = 1.03 * problem().expansion().energy
    ours = _measure_time_to_target(target_energy, lambda sweeps: problem().anneal(sweeps).energy)
    yield BenchmarkRow("Anneal Tsukuba to 3% above α-expansion", "s", ours, target="≤ 60")
    with run_command("stereo", *(f"--input={path}" for path in paths)) as run:
        excess = 100 * float(run.summary.best_energy / run.summary.expansion_energy - 1)
        yield BenchmarkRow("stereo, Tsukuba: the command", "s", run.seconds, target="≤ 60")
        yield BenchmarkRow("stereo, Tsukuba: above α-expansion", "%", excess, target="≤ 3")


def rows() -> Iterator[BenchmarkRow]:
    yield from _measure_denoising()
    yield from _measure_stereo()
    model, out = Potts(build_hypercubic("square", 2, 64), 3), np.empty((1000, 3, 64))
    sampler = SimdPottsSampler(model, 0.0, np.random.SeedSequence(0))
    seconds = measure_seconds(partial(sampler.advance, model.estimated_tc, out))
    yield BenchmarkRow(
        "Three-state Potts at Tc, L=64", "attempts/ns", 1000 * 64 * model.site_count / seconds / 1e9
    )
