"""Do the errors of finite-size scaling hold on random grids that bracket a known Tc?

    python -m benchmarks.calibration.grids --seed 0 --grids 200

Each grid runs with default settings and without the exact stage. It has two to four sizes and 3 to
15 temperatures, evenly spaced or not, which span 6% to 100% of Tc with Tc anywhere but in the outer
twentieths.
"""

import argparse
import math
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Client

import pipeline
from benchmarks.calibration.critical_points import KnownTransition, draw_transition
from pipeline.execution.clusters import LocalClusterSettings

MAX_Z, MIN_ESTIMATED_FRACTION = 4.0, 0.9


class GridResult(NamedTuple):
    command: str  #: reproduces the study
    z: float  #: of Tc; NaN without an estimate
    relative_error: float
    interval_misses: bool
    exponent_z_scores: list[float]  #: of those given; infinite for a first-order transition's
    order: float
    expected_order: int

    @property
    def failed(self) -> bool:
        z_too_large = any(abs(z) > MAX_Z for z in (self.z, *self.exponent_z_scores))
        return z_too_large or self.order == 3 - self.expected_order


def draw_grid(seed: int, index: int) -> tuple[dict[str, Any], KnownTransition]:
    """The overrides of a study, which do not depend on how many grids are drawn."""
    rng = np.random.default_rng([seed, index])
    transition = draw_transition(rng)
    sizes = np.sort(rng.choice(transition.sizes, rng.integers(2, 5), replace=False))
    fractions = np.linspace(0, 1, rng.integers(3, 16))
    if rng.random() < 0.4:
        fractions[1:-1] = np.sort(rng.random(len(fractions) - 2))
    span = 10 ** rng.uniform(math.log10(0.06), 0)
    coldest = 1 / (1 + span * rng.uniform(0.05, 0.95))
    temperatures = transition.temperature * coldest * (1 + span * fractions)
    overrides = {
        "grid.L": sizes.tolist(),
        "grid.field": 0,
        "grid.temperature": [float(f"{each:.5g}") for each in temperatures],
        "seed": int(rng.integers(2**31)),
    }
    return transition.overrides | overrides, transition


def run_grid(overrides: dict[str, Any], expected: KnownTransition, client: Client) -> GridResult:
    with tempfile.TemporaryDirectory() as output_directory:
        unchecked = overrides | {"stages.exact": None, "report": False}
        summary = pipeline.run("phase_diagram", unchecked, output_directory, client=client)

    def compute_z(name: str, reference: float) -> float:
        return (summary[name].item() - reference) / summary[f"{name}_error"].item()

    lower, upper = (summary[f"critical_temperature_{end}"].item() for end in ("lower", "upper"))
    argv = [f"{key}={value}".replace(" ", "") for key, value in overrides.items()]
    return GridResult(
        shlex.join(["spinsweep", "run", *argv]),
        compute_z("critical_temperature", expected.temperature),
        summary.critical_temperature_error.item() / expected.temperature,
        expected.temperature < lower or upper < expected.temperature,
        [
            compute_z(name, expected.exponents.get(name, math.inf))
            for name in ("nu", "gamma_over_nu", "beta_over_nu")
            if summary[name].count()
        ],
        summary.transition_order.item(),
        expected.order,
    )


def iterate_grid_results(seed: int, grid_count: int, worker_count: int = 2) -> Iterator[GridResult]:
    with LocalClusterSettings(name="local", workers=worker_count).open_client() as client:
        for index in range(grid_count):
            yield run_grid(*draw_grid(seed, index), client)


def run_grid_calibration(seed: int, grid_count: int) -> list[GridResult]:
    return list(iterate_grid_results(seed, grid_count))


def summarize_results(results: Sequence[GridResult]) -> dict[str, float]:
    estimated = [result for result in results if math.isfinite(result.z)]
    statistics: dict[str, float] = {
        "grids": len(results),
        "failed": sum(result.failed for result in results),
        "estimates of Tc": len(estimated),
        "intervals that miss Tc": sum(result.interval_misses for result in results),
        "first-order transitions": sum(result.expected_order == 1 for result in results),
        "called first order": sum(result.order == 1 for result in results),
        "called continuous": sum(result.order == 2 for result in results),
    }
    if estimated:
        errors = [result.relative_error for result in estimated]
        statistics["median error of Tc, %"] = 100 * float(np.median(errors))
    exponent_z_scores = [z for result in results for z in result.exponent_z_scores]
    statistics["estimates of exponents"] = len(exponent_z_scores)
    for name, z in {
        "Tc": [result.z for result in estimated],
        "exponents": exponent_z_scores,
    }.items():
        if z:
            statistics[f"largest |z| of {name}"] = float(np.abs(z).max())
            statistics[f"r.m.s. z of {name}"] = float(np.sqrt(np.square(z).mean()))
    return statistics


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--grids", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    results = []
    for result in iterate_grid_results(arguments.seed, arguments.grids, arguments.workers):
        results.append(result)
        exponents = " ".join(f"{z:+.1f}" for z in result.exponent_z_scores)
        print(
            f"{'FAILED' if result.failed else 'ok':6} z={result.z:+.1f} order={result.order:g} "
            f"exponent z=[{exponents}] {result.command}",
            flush=True,
        )
    statistics = summarize_results(results)
    for name, value in statistics.items():
        print(f"{name}: {value:.4g}")
    too_few = statistics["estimates of Tc"] < MIN_ESTIMATED_FRACTION * len(results)
    return int(statistics["failed"] > 0 or too_few)


if __name__ == "__main__":
    raise SystemExit(main())
