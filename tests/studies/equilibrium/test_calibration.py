"""A seeded part of the calibration suite; `python -m benchmarks calibration` runs all of it."""

import numpy as np
import pytest

from benchmarks.calibration import references
from benchmarks.calibration.points import compare_study, draw_indexed_study
from benchmarks.calibration.references import SpinSystem, compute_averages

SEED = 0


@pytest.mark.parametrize("index", range(30))
def test_a_random_study_converges_to_its_reference(client, index):
    results = compare_study(draw_indexed_study(SEED, index), client)
    assert [result for result in results if result.is_wrong or not result.is_converged] == []


def test_a_temperature_that_is_two_percent_off_is_found(client):
    study = draw_indexed_study(SEED, 0)
    study = study._replace(overrides=study.overrides | {"grid.temperature": [1.5, 3]})
    assert any(result.is_wrong for result in compare_study(study, client, temperature_factor=1.02))


@pytest.mark.parametrize("state_count", [2, 3])
def test_elimination_agrees_with_enumeration(monkeypatch, state_count):
    random = np.random.default_rng(state_count)
    first, second = np.nonzero(np.triu(random.random((8, 8)) < 0.5, 1))
    patterns = random.choice([-1.0, 1.0], (1, 8)) if state_count == 2 else None
    couplings, fields = random.normal(size=len(first)), random.normal(size=8)
    system = SpinSystem(first, second, couplings, fields, patterns, state_count)
    enumerated = compute_averages(system, [0.2, 1.5])
    monkeypatch.setattr(references, "MAX_ENUMERATED_STATES", 0)
    for result, expected in zip(compute_averages(system, [0.2, 1.5]), enumerated, strict=True):
        assert len(result) == (6 if state_count == 2 else 3)
        assert result == pytest.approx({name: expected[name] for name in result}, abs=1e-9)
