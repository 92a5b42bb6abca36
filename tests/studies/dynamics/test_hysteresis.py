import numpy as np
import pytest

import pipeline
from pipeline.core.errors import InputError

LOOP = {"grid.L": 8, "grid.dwell": 20, "steps": 40, "cycles": 2}


def test_a_frozen_ferromagnet_reverses_when_the_field_beats_its_four_bonds(study):
    summary = study(LOOP | {"grid.temperature": 1e-3, "amplitude": 5.1}, "hysteresis").squeeze()
    assert abs(summary.coercive_field - 4) < 2 * 5.1 / 40
    assert summary.remanence == 1
    assert summary.loop_area == pytest.approx(4 * summary.coercive_field.item(), abs=2 * 5.1 / 40)


def test_a_ramp_too_weak_to_reverse_has_no_coercive_field(study):
    summary = study(LOOP | {"grid.temperature": 1e-3, "amplitude": 3}, "hysteresis").squeeze()
    assert summary.coercive_field.isnull()
    assert (summary.loop_magnetization == 1).all()


def test_free_spins_follow_the_field_without_a_loop(study):
    free = {"grid.temperature": 1.5, "model.coupling": 0, "sampler": "heat_bath"}
    summary = study(LOOP | free, "hysteresis").squeeze()
    z = (
        summary.loop_magnetization - np.tanh(summary.loop_field / 1.5)
    ) / summary.loop_magnetization_error
    assert z.std() == pytest.approx(1, abs=0.3)
    assert abs(summary.coercive_field) < 4 * summary.coercive_field_error < 0.02


def test_more_cycles_continue_a_ramp_and_a_slower_one_is_narrower(study, tmp_path):
    settings = LOOP | {"grid.temperature": 1.5, "grid.dwell": [1, 20]}
    study(settings | {"cycles": 1}, "hysteresis", tmp_path / "twice")
    twice = study(settings, "hysteresis", tmp_path / "twice")
    assert twice.loop_magnetization.equals(study(settings, "hysteresis").loop_magnetization)
    fast, slow = twice.coercive_field.values.ravel()
    assert fast > 1.5 * slow > 0


def test_a_ramp_refuses_cluster_moves(tmp_path):
    with pytest.raises(InputError, match="single flips"):
        pipeline.run("hysteresis", {"sampler": "wolff"}, tmp_path / "study")
