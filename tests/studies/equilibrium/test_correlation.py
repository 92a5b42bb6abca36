import itertools

import numpy as np
import pytest


@pytest.mark.parametrize("coupling", [1.0, -1.0])
def test_correlations_match_a_sum_over_all_states(study, coupling):
    states = np.array(list(itertools.product((-1, 1), repeat=16))).reshape(-1, 4, 4)
    bonds = sum(states * np.roll(states, 1, axis) for axis in (1, 2)).sum((1, 2))
    ordered = states * coupling ** np.add.outer(range(4), range(4))
    modes = abs(np.fft.fft(ordered.sum(2))) ** 2 / 16
    pairs = np.array([(states * np.roll(states, r, 1)).mean((1, 2)) for r in range(3)])
    settings = {"grid.L": 4, "grid.field": 0, "grid.temperature": 3, "model.coupling": coupling}
    summary = study(settings | {"sweeps": 4e4, "tallies.correlation.interval": 32}).squeeze()

    def worst(temperature):
        weights = np.exp(coupling * bonds / temperature)
        weights /= weights.sum()
        s0, s1 = weights @ modes[:, :2]
        exact = {
            "structure_factor": s1,
            "correlation_length": np.sqrt((s0 / s1 - 1) / 2),
            "spin_correlation": pairs @ weights,
        }
        z = (
            abs(summary[name] - y) / (summary[f"{name}_error"] + 1e-12) for name, y in exact.items()
        )
        return max(each.values.max() for each in z)

    assert worst(3.0) < 4 < worst(3.15)


def test_a_lengthened_run_has_the_correlations_of_an_unbroken_one(study, tmp_path):
    settings = {"grid.L": 12, "grid.field": 0, "grid.temperature": 2.4}
    settings["tallies.correlation.interval"] = 16
    study(settings | {"sweeps": 333}, output=tmp_path / "twice")
    twice = study(settings | {"sweeps": 1500}, output=tmp_path / "twice")
    once = study(settings | {"sweeps": 1500})
    assert twice.spin_correlation.equals(once.spin_correlation)
    assert twice.correlation_length.equals(once.correlation_length)
