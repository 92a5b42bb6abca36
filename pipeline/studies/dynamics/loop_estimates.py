"""What a hysteresis loop is described by."""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.variables import Variable
from pipeline.statistics.jackknife import compute_jackknife_means, estimate_variables

VARIABLES = {
    "coercive_field": Variable(
        "Coercive field", "Half the loop's width at m = 0; NaN if the ramp does not reverse m"
    ),
    "remanence": Variable("Remanence", "Half the loop's height at h = 0"),
    "loop_area": Variable("Loop area", "-∮ m dh: the work done on a site in a cycle"),
    "loop_magnetization": Variable("Magnetization per site", "Mean over a step", ("step",)),
    "loop_field": Variable("Field", "At each step of the cycle", ("step",)),
}


def analyse_loop(fields: Floats, sums: Floats, counts: Floats) -> dict[str, Floats]:
    """From the magnetization's sums[step, chain] over `counts` sweeps, falling and then rising."""
    means, half = compute_jackknife_means(sums, counts), len(fields) // 2
    falling = np.append(fields[-1], fields[:half])
    # The rising branch, mirrored, is a second falling one. Each starts where the other ended.
    branches = np.vstack([means[-1:], means[:half]]), -means[half - 1 :]
    height = (branches[0] + branches[1]) / 2
    results = {
        "coercive_field": -(
            _find_reversal_field(falling, branches[0]) + _find_reversal_field(falling, branches[1])
        )
        / 2,
        "remanence": (height[half // 2] + height[(half + 1) // 2]) / 2,
        "loop_area": -2 * np.trapezoid(height, falling, axis=0),
        "loop_magnetization": means,
    }
    return {"loop_field": fields} | estimate_variables(results, counts)


def _find_reversal_field(fields: Floats, branch: Floats) -> Floats:
    """The field at which the mean of branch[step, resampling] first falls through zero."""
    steps = np.flatnonzero((branch[:-1, 0] > 0) & (branch[1:, 0] <= 0))
    if not len(steps):
        return np.full(branch.shape[1], np.nan)
    step = steps[0]
    before, after = branch[step : step + 2]
    fraction = before[0] / (before[0] - after[0])
    level = before + fraction * (after - before)  # linear in each resampling's change
    fraction = fraction + level / (before[0] - after[0])
    return np.asarray(fields[step] + fraction * (fields[step + 1] - fields[step]))
