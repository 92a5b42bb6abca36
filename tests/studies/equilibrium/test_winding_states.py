"""The cold triangular antiferromagnet, whose winding number single flips conserve."""

import numpy as np
import pytest

#: In a long box, the states that wind along it have much weight.
LENGTH, WIDTH = 12, 3
SETTINGS = {
    "model.lattice": "triangular",
    "model.coupling": -1,
    "grid.L": LENGTH,
    "model.Ly": WIDTH,
    "grid.field": 0,
    "grid.temperature": 0.15,
    "grid.seed": list(range(4)),
    "stages.exact": None,
}


@pytest.fixture(scope="module")
def ground_states():
    """[state, x, y]: every state without a triangle of equal spins, built row by row."""
    rows = 1 - 2 * (np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH) & 1).astype(np.int8)
    lower, upper = rows[:, None], rows[None]
    up_sums = lower + np.roll(lower, -1, -1) + upper
    down_sums = np.roll(lower, -1, -1) + upper + np.roll(upper, -1, -1)
    is_allowed = ((abs(up_sums) < 3) & (abs(down_sums) < 3)).all(-1)
    paths = np.arange(len(rows))[:, None]
    for _ in range(LENGTH - 1):
        indices, successors = np.nonzero(is_allowed[paths[:, -1]])
        paths = np.column_stack([paths[indices], successors])
    return rows[paths[is_allowed[paths[:, -1], paths[:, 0]]]]


def compute_orders(states):
    sublattices = np.subtract.outer(range(LENGTH), range(WIDTH)) % 3
    means = np.array([states[:, sublattices == index].mean(1) for index in range(3)])
    return np.linalg.norm(means - np.roll(means, 1, 0), axis=0) / 3


def test_the_fallback_reaches_the_winding_states(study, ground_states):
    summary, orders = study(SETTINGS), compute_orders(ground_states)
    assert summary.converged.all()
    assert (abs(summary.order - orders.mean()) < 4 * summary.order_error).all()

    # Control: in the states that do not wind, a third of the bonds of each direction are broken.
    broken_counts = [
        (ground_states == np.roll(ground_states, 1, axis)).sum((1, 2)) for axis in (1, 2)
    ]
    is_flat = (np.array(broken_counts) == LENGTH * WIDTH // 3).all(0)
    assert (abs(summary.order - orders[is_flat].mean()) > 4 * summary.order_error).all()


def test_without_a_fallback_the_errors_cover_the_winding_states(study, ground_states):
    summary = study(SETTINGS | {"sweeps": 4096})
    z_scores = (summary.order - compute_orders(ground_states).mean()) / summary.order_error
    assert (~summary.converged | (abs(z_scores) < 4)).all()
