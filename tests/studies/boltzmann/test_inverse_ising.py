"""Machines without hidden units recover the couplings of an Ising model from its samples."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special

from pipeline import BoltzmannMachine
from pipeline.api.running import plan_run

SPINS = np.array(list(itertools.product((-1.0, 1.0), repeat=12)))
PAIRS = np.triu_indices(12, 1)
FEATURES = np.c_[SPINS[:, PAIRS[0]] * SPINS[:, PAIRS[1]], SPINS]


def draw_indices(seed, field_spread):
    random = np.random.default_rng(seed)
    parameters = np.r_[random.normal(0, 0.4, 66), random.normal(0, field_spread, 12)]
    return random.choice(len(SPINS), 20_000, p=special.softmax(FEATURES @ parameters))


def maximize_likelihood(moments):
    """The couplings and the mean log-likelihood."""

    def compute_loss(parameters):
        logits = FEATURES @ parameters
        loss = special.logsumexp(logits) - moments @ parameters
        return loss, special.softmax(logits) @ FEATURES - moments

    result = optimize.minimize(compute_loss, np.zeros(78), jac=True, tol=1e-8)
    return result.x[:66], -result.fun


@pytest.mark.parametrize(("seed", "field_spread"), [(0, 0), (1, 0.3)])
def test_the_exact_learner_reaches_the_moments_of_the_data(seed, field_spread):
    indices = draw_indices(seed, field_spread)
    moments = FEATURES[indices].mean(0)
    machine = BoltzmannMachine(hidden=0, connections="full", learning="exact").fit(SPINS[indices])
    assert np.exp(machine.score_samples(SPINS)) @ FEATURES == pytest.approx(moments, abs=1e-5)
    assert machine.score(SPINS[indices]) == pytest.approx(maximize_likelihood(moments)[1], abs=1e-8)


@pytest.mark.parametrize("hidden", [0, 2])
@pytest.mark.parametrize("learning_rate", [0.5, 50])
def test_the_exact_learner_never_lowers_the_likelihood(hidden, learning_rate):
    settings = {"hidden": hidden, "connections": "full", "learning_rate": learning_rate}
    machine = BoltzmannMachine(learning="exact", cycles=200, track=True, **settings)
    divergences = machine.fit(SPINS[draw_indices(0, 0)[:300], :9]).history_["divergence"]
    assert (np.diff(divergences) <= 1e-12).all()
    assert divergences[-1] < divergences[0] / 2


@pytest.mark.parametrize(("seed", "field_spread"), [(0, 0), (1, 0.3)])
def test_the_default_learner_does_not_shrink_the_couplings(seed, field_spread):
    indices = draw_indices(seed, field_spread)
    expected, log_likelihood = maximize_likelihood(FEATURES[indices].mean(0))

    def fit_slope(**settings):
        machine = BoltzmannMachine(hidden=0, connections="full", **settings).fit(SPINS[indices])
        couplings = machine.weights_[PAIRS] / 4
        return couplings @ expected / (expected @ expected), machine.score(SPINS[indices])

    slope, score = fit_slope()
    assert slope == pytest.approx(1, abs=0.03)
    assert score == pytest.approx(log_likelihood, abs=0.002)
    assert fit_slope(learning_rate=0.01)[0] < 0.9


@pytest.mark.parametrize("learning", ["exact", "persistent"])
def test_a_resumed_run_gives_the_same_bits(tmp_path, learning):
    settings = {"grid.hidden": 0, "connections": "full", "learning": learning}
    data, seed = SPINS[draw_indices(0, 0)[:500], :8], np.random.SeedSequence(0)

    def train(cycles, saved=None):
        planned = plan_run(
            "boltzmann_train", settings | {"learning.cycles": cycles}, tmp_path, data, None
        )
        study = planned.samples.study.select_point(next(iter(planned.samples.iterate_points())))
        return study.build_experiment().run(seed, saved, lambda: False)

    resumed, unbroken = train(50, train(21)), train(50)
    assert all(np.array_equal(resumed.arrays[k], v, True) for k, v in unbroken.arrays.items())
    assert not np.array_equal(train(21).arrays["state.weights"], resumed.arrays["state.weights"])
