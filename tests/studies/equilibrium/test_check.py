"""`check` passes correct studies and fails biased ones."""

import numpy as np
import pytest

import pipeline
from pipeline.samplers.base import Sampler
from pipeline.samplers.multispin.lattice import MultispinLatticeSampler
from pipeline.samplers.settings import SamplerPlan, SingleFlipSettings
from pipeline.statistics.basins import NO_BASINS
from pipeline.studies.equilibrium.sampling import experiment

SMALL = {"grid.L": [3, 8], "grid.temperature": [2.0, 3.0], "sweeps": 2000}


@pytest.fixture
def failures(study, tmp_path):
    """failures(overrides, workflow) runs a study, and gives the names of the checks that fail."""

    def run(overrides, workflow="phase_diagram"):
        run.summary = study(overrides, workflow, output=tmp_path / "checked")
        checks = pipeline.check(tmp_path / "checked")
        assert bool(checks) == checks.passed == all(check.passed for check in checks)
        return {check.name for check in checks if not check.passed}

    return run


def scale_temperature(monkeypatch, factor):
    advance = MultispinLatticeSampler.advance
    monkeypatch.setattr(
        MultispinLatticeSampler, "advance", lambda s, t, out: advance(s, factor * t, out)
    )


class AlwaysFlippingTies(Sampler):
    """Textbook Metropolis in a fixed order on a ring. It is stationary, but not ergodic."""

    chain_count, reversal_interval = 64, 0

    def __init__(self, sites, seed):
        self._random = np.random.default_rng(seed)
        self._spins = np.ones((self.chain_count, sites), np.int8)

    def advance(self, temperature, out):
        spins = self._spins
        for row in out:
            for site in range(spins.shape[1]):
                cost = (
                    2 * spins[:, site] * (spins[:, site - 1] + spins[:, site + 1 - spins.shape[1]])
                )
                spins[
                    self._random.random(self.chain_count) < np.exp(-cost / temperature), site
                ] *= -1
            row[:] = -(spins * np.roll(spins, 1, 1)).mean(1), spins.mean(1), abs(spins.mean(1))
        return 0

    def get_spins(self, chains=slice(None)):
        return self._spins[chains]

    def set_spins(self, states, chains=slice(None)):
        self._spins[chains] = np.resize(states, self._spins[chains].shape)

    def randomize_chains(self, chains):
        self._spins[chains] = self._random.choice([-1, 1], self._spins[chains].shape)

    def _get_state_arrays(self):
        return {"spins": self._spins}


def test_a_correct_grid_of_a_thousand_points_passes(failures):
    grid = {"grid.L": [3, 4], "grid.field": [0, 0.1, 0.5, 1, 2], "grid.temperature": "0.2..4/100"}
    assert failures(grid | {"sweeps": 2000}) == set()
    assert failures.summary.energy_z.count() == 1000


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"sampler": "heat_bath"},
        {"sampler": "tempering", "grid.temperature": [2.0, 3.0], "grid.field": 0.3},
        {"sampler": "swendsen_wang", "grid.field": 0},
        {"model.lattice": "triangular", "model.coupling": -1, "grid.L": 3},
        {"model.lattice": "chain", "model.boundary": "open", "grid.L": [8, 40]},
    ],
    ids=str,
)
def test_correct_samplers_follow_the_exact_distributions(failures, variant):
    assert failures(SMALL | {"grid.temperature": [2.5]} | variant, "exact_check") == set()
    summary = failures.summary
    assert summary.distribution_p.isel(L=0).notnull().all()
    assert summary.total_variation.max() < 0.05
    assert summary.p_value.min() > 1e-3


def test_the_distance_falls_with_the_noise_floor(study):
    point = {"grid.L": 3, "grid.field": 0.3, "grid.temperature": 3, "sweeps": 2048}
    states = study(point, "exact_check").squeeze().sel(distribution="states")
    assert states.distance[-1] < states.distance[0] / 10
    np.testing.assert_allclose(states.distance[4:], states.noise_floor[4:], rtol=0.5)


def test_a_temperature_one_percent_off_fails_means_and_distributions(failures, monkeypatch):
    scale_temperature(monkeypatch, 1.01)
    failed = failures(SMALL | {"sweeps": 4000}, "exact_check")
    assert {"energy", "distribution of energy", "all points together"} <= failed
    assert failures.summary.p_value.min() < 1e-6


def test_a_bias_too_small_for_any_one_point_shows_when_they_are_pooled(failures, monkeypatch):
    scale_temperature(monkeypatch, 1.0007)
    grid = {"grid.L": 4, "grid.field": 0, "grid.temperature": "2..3/200", "sweeps": 2000}
    assert failures(grid) == {"all points together"}


def test_a_sampler_that_is_not_ergodic_fails_though_its_chains_agree(failures, monkeypatch):
    def plan(settings, model, temperature):
        return SamplerPlan(
            "ties", 64, 1e-4, lambda _, seed: AlwaysFlippingTies(model.site_count, seed)
        )

    monkeypatch.setattr(SingleFlipSettings, "plan_sampler", plan)
    ring = {"model.lattice": "chain", "grid.L": 8, "grid.field": 0, "grid.temperature": 2.5}
    failed = failures(ring | {"burn_in": 200, "sweeps": 1000}, "exact_check")
    assert {"energy", "distribution of states"} <= failed
    assert "converged" not in failed


@pytest.mark.parametrize("burn_in", [0, "auto"])
def test_a_run_cut_short_at_the_critical_point_fails(failures, burn_in):
    point = {"grid.L": 64, "grid.field": 0, "grid.temperature": 2.269, "sweeps": 1000}
    assert failures(point | {"burn_in": burn_in}) == {"converged"}


def test_the_command_prints_a_table_and_exits_with_the_result(command, study, tmp_path):
    point = {"grid.L": 16, "grid.field": 0, "grid.temperature": 2.269}
    study(point | {"sweeps": 100}, output=tmp_path / "study")
    code, stdout, _ = command("check", "study")
    assert code == 1
    assert "FAILED  converged" in stdout
    assert "not at L=16 field=0.0 temperature=2.269" in stdout
    study(point, output=tmp_path / "study")
    code, stdout, _ = command("check", "study")
    assert code == 0
    assert "passed  heat_capacity" in stdout
    assert command("check", "nowhere")[0] == 2


def test_a_short_run_that_saw_no_loss_of_order_raises_no_alarm(failures, monkeypatch):
    """The probes would widen the errors. Without them, only the allowance for tails is left."""
    monkeypatch.setattr(experiment, "probe_basins", lambda *_: NO_BASINS)
    point = {"grid.L": 4, "grid.field": 0.4, "grid.temperature": 1.9, "sweeps": 100}
    assert failures(point | {"grid.seed": list(range(1000)), "tallies.trace": None}) <= {
        "converged"
    }
    converged = failures.summary.where(failures.summary.converged)
    raw_z = (
        converged.susceptibility - converged.susceptibility_exact
    ) / converged.susceptibility_error
    assert raw_z.min() < -4 < converged.susceptibility_z.min()
