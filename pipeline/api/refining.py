"""`refine=true`: rounds that add the coordinates that the study chooses.

Each round is chosen from the finished grid before it, so a rerun repeats the same rounds on the
stored samples.
"""

from collections.abc import Iterator

from pipeline.core.axes import normalize_coordinates
from pipeline.core.samples import Samples
from pipeline.core.study import Study

_MAX_ROUNDS = 4


def iterate_refinements(samples: Samples[Study]) -> Iterator[Samples[Study]]:
    """Yield ever finer grids. The caller must sample each one before it requests the next."""
    for _ in range(_MAX_ROUNDS if samples.study.refine else 0):
        study = samples.study
        axes = {
            axis: normalize_coordinates([*study.axes[axis], *coordinates])
            for axis, coordinates in study.choose_refinement(samples.reduce_grid()).items()
        }
        if study.axes | axes == study.axes:
            return
        # Listed in full, so that config.yaml gives this grid and no finer one.
        grid = study.grid | {axis: list(coordinates) for axis, coordinates in axes.items()}
        changes = {"axes": study.axes | axes, "grid": grid, "refine": False}
        samples = Samples(study.model_copy(update=changes), samples.store)
        yield samples
