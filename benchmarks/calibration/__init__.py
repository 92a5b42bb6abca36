"""Random studies under default settings, against independent references.

The points cover the samplers and their errors, and the grids cover finite-size scaling.
`python -m benchmarks.calibration.points` and `.grids` take another seed and list each failure.
"""

from collections.abc import Iterator

lazy from benchmarks.calibration import grids, points

HEADER = "Statistic", "Value"
_POINT_SEED, _POINT_COUNT = 2029, 1000
_GRID_SEED, _GRID_COUNT = 2027, 200


def rows() -> Iterator[tuple[str, float]]:
    yield from points.summarize_results(
        list(points.iterate_results(_POINT_SEED, _POINT_COUNT))
    ).items()
    yield from grids.summarize_results(grids.run_grid_calibration(_GRID_SEED, _GRID_COUNT)).items()
