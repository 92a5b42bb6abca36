"""Random points under default settings, against independent exact averages.

python -m benchmarks.calibration.points --seed 0 --points 1000
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pipeline
from benchmarks.calibration.references import SpinSystem, compute_averages
from benchmarks.calibration.studies import RandomStudy, draw_study
from pipeline.api.directory import StudyDirectory
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.models.potts import Potts

MAX_Z_SCORE, MIN_CONVERGED_FRACTION = 5, 0.95
#: Relative rounding error of the references and of the kernels' fixed-point couplings.
_ROUNDING = 1e-9


class PointResult(NamedTuple):
    description: str
    is_converged: bool
    is_fallback: bool
    z_scores: dict[str, float]

    @property
    def max_z_score(self) -> float:
        return max(map(abs, self.z_scores.values()))

    @property
    def is_wrong(self) -> bool:
        return self.is_converged and not self.max_z_score <= MAX_Z_SCORE


def read_system(directory: Path, field: float) -> SpinSystem:
    """The study supplies its bonds and fields, since it draws the disorder."""
    samples = StudyDirectory(directory).open_samples()
    model = samples.study.select_point(next(samples.iterate_points())).get_model()
    if isinstance(model, Potts):
        return SpinSystem(
            *model.lattice.edges(), np.full(model.site_count, field), None, model.states
        )
    fields = np.zeros(model.site_count) + model.fields + field
    return SpinSystem(*model.edges(), fields, model.order_patterns().astype(float))


def compare_study(
    study: RandomStudy, client: Any, temperature_factor: float = 1.0
) -> list[PointResult]:
    """`temperature_factor` other than 1 makes the references wrong, as a control."""
    overrides = study.overrides | {"report": False, "stages.exact": None}
    with tempfile.TemporaryDirectory() as parent:
        directory = Path(parent, "study")
        summary = pipeline.run(study.workflow, overrides, directory, study.input, client=client)
        system = read_system(directory, float(overrides["grid.field"]))
    temperatures = summary.temperature.values.tolist()
    references = compute_averages(
        system, [temperature_factor * temperature for temperature in temperatures]
    )
    settings = " ".join(f"{k}={v}" for k, v in study.overrides.items() if k != "grid.temperature")
    results = []
    for index, reference in enumerate(references):
        point = {
            name: summary[name].values.ravel()[index]
            for name in summary
            if summary[name].dims == summary.energy.dims
        }
        z_scores = {
            name: (point[name] - exact)
            / np.hypot(point[f"{name}_error"], _ROUNDING * (abs(exact) + 1))
            for name, exact in reference.items()
            if not np.isnan(exact)
        }
        description = f"{study.workflow} {settings} grid.temperature={temperatures[index]}"
        results.append(
            PointResult(description, bool(point["converged"]), bool(point["fallback"]), z_scores)
        )
    return results


def draw_indexed_study(seed: int, index: int) -> RandomStudy:
    return draw_study(np.random.default_rng([seed, index]))


def iterate_results(seed: int, point_count: int) -> Iterator[PointResult]:
    with LocalClusterSettings(name="local", workers=2).open_client() as client:
        for index in range(-(-point_count // 4)):
            for result in compare_study(draw_indexed_study(seed, index), client):
                yield result._replace(description=f"study {index}: {result.description}")


def summarize_results(results: Sequence[PointResult]) -> dict[str, float]:
    converged = [result for result in results if result.is_converged]
    return {
        "points": len(results),
        "converged": len(converged),
        "used the fallback": sum(result.is_fallback for result in results),
        f"converged and over {MAX_Z_SCORE} errors off": sum(result.is_wrong for result in results),
        "estimates compared": sum(len(result.z_scores) for result in converged),
        "largest |z|": max(result.max_z_score for result in converged),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--points", type=int, default=1000)
    arguments, results = parser.parse_args(), []
    for result in iterate_results(arguments.seed, arguments.points):
        results.append(result)
        if result.is_wrong or not result.is_converged:
            scores = " ".join(f"{name}={z:.1f}" for name, z in result.z_scores.items())
            label = "WRONG" if result.is_wrong else "not converged"
            print(f"{label}: {result.description}: {scores}", flush=True)
    statistics = summarize_results(results)
    for name, value in statistics.items():
        print(f"{name}: {value:.4g}")
    too_few = statistics["converged"] < MIN_CONVERGED_FRACTION * len(results)
    return int(too_few or any(result.is_wrong for result in results))


if __name__ == "__main__":
    raise SystemExit(main())
