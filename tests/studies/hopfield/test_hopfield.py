import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pipeline import Hopfield, InputError
from pipeline.simd.generator import create_generator_state
from pipeline.studies.hopfield.kernel import Dynamics, run_dynamics
from pipeline.studies.hopfield.model import RULES, HopfieldWeights

seeds = st.integers(0, 2**32 - 1)
rules = st.sampled_from(list(RULES))


def draw_patterns(generator, count, units):
    return generator.choice(np.int8([-1, 1]), (count, units))


def compute_reference_weights(rule, patterns):
    x = patterns.astype(float)
    weights = x.T @ x / x.shape[1] if rule == "hebb" else np.linalg.pinv(x, 1e-9) @ x
    return weights - np.diag(np.diag(weights))


def compute_lyapunov(weights, biases, x, gain):
    energy = -x @ weights @ x / 2 - biases @ x
    if not gain:
        return energy
    return energy + (special.xlogy(1 + x, 1 + x) + special.xlogy(1 - x, 1 - x)).sum() / (2 * gain)


def update_unit(network_weights, state, unit, gain):
    factors, energies = network_weights.factors, np.empty(2)
    width = factors.rows.shape[1]
    overlaps = np.zeros(64 * width, np.int32) if network_weights.is_packed else np.zeros(width)
    generator = create_generator_state(np.random.SeedSequence(0))
    run_dynamics(
        factors, Dynamics(gain=gain), state, np.uint32([unit]), overlaps, generator, energies
    )
    return energies


@given(seeds, rules, st.integers(1, 70), st.integers(2, 30), st.sampled_from([0.0, 0.5, 2.0, 30.0]))
def test_no_asynchronous_update_raises_the_lyapunov_function(seed, rule, count, units, gain):
    generator = np.random.default_rng(seed)
    patterns, biases = draw_patterns(generator, count, units), generator.normal(0, 0.3, units)
    network_weights, weights = (
        RULES[rule](patterns, None, biases),
        compute_reference_weights(rule, patterns),
    )
    state = generator.uniform(-1, 1, units)
    network_weights, state = (
        (network_weights.unpack_factors(), state) if gain else (network_weights, np.sign(state))
    )
    for unit in generator.integers(units, size=4 * units):
        before = compute_lyapunov(weights, biases, state, gain)
        recorded = update_unit(network_weights, state, unit, gain)
        after = compute_lyapunov(weights, biases, state, gain)
        assert after <= before + 1e-9
        assert recorded == pytest.approx([before, after], abs=1e-8)


def test_the_bare_energy_of_continuous_units_can_rise():
    pattern = np.ones(8)
    network = Hopfield(gain=1.5).fit([pattern])
    result = network.recall(pattern)
    assert compute_lyapunov(network.weights_, np.zeros(8), result, 0) > -3.5
    assert network.energy(result) < network.energy(pattern)
    assert result == pytest.approx(np.tanh(1.5 * network.weights_ @ result), abs=1e-8)


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 130])
@pytest.mark.parametrize("synchronous", [False, True])
def test_packed_recall_equals_a_plain_loop_over_the_weight_matrix(count, synchronous):
    generator = np.random.default_rng(count)
    patterns, (cue,) = draw_patterns(generator, count, 50), draw_patterns(generator, 1, 50)
    weights = patterns.T.astype(int) @ patterns - count * np.eye(50, dtype=int)
    network = Hopfield(order="fixed", synchronous=synchronous, sweeps=2).fit(patterns)
    state = cue.copy()
    for units in ([slice(None)] if synchronous else list(range(50))) * 2:
        state[units] = np.where(weights[units] @ state >= 0, 1, -1)
    assert np.array_equal(network.recall(cue), state)
    assert network.weights_ == pytest.approx(weights / 50)


def test_a_tie_goes_to_plus_one():
    assert Hopfield().fit([[1, 1], [1, -1]]).recall([-1, -1]).tolist() == [1, 1]


def test_a_synchronous_cycle_is_detected():
    network = Hopfield(scale=1, synchronous=True).fit([[1, -1]])
    assert network.weights_.tolist() == [[0, -1], [-1, 0]]
    assert network.trace([-1, -1]).period == 2
    assert network.trace([1, -1]).period == 1
    assert network.set_params(gain=3).trace([-1, -1]).period == 2
    assert network.set_params(gain=0.5).trace([-1, -1]).period == 1
    assert network.set_params(gain=None, synchronous=False).trace([-1, -1]).period == 1


@pytest.mark.parametrize("rule", RULES)
def test_stochastic_units_follow_the_boltzmann_distribution(rule):
    patterns, biases = np.int8([[1, 1, -1, 1], [1, -1, -1, 1]]), np.array([0.2, -0.1, 0, 0.3])
    network = Hopfield(rule=rule, temperature=0.9, biases=biases, sweeps=30).fit(patterns)
    ends = network.recall(np.ones((20_000, 4)))
    counts = np.bincount((ends > 0) @ [8, 4, 2, 1], minlength=16)
    states, weights = (
        np.array(list(itertools.product((-1, 1), repeat=4))),
        compute_reference_weights(rule, patterns),
    )
    energies = np.array([compute_lyapunov(weights, biases, x, 0) for x in states])

    def compute_p_value(temperature):
        return stats.chisquare(counts, len(ends) * special.softmax(-energies / temperature)).pvalue

    assert compute_p_value(0.9) > 1e-3
    assert compute_p_value(0.99) < 1e-6


def test_the_pseudo_inverse_keeps_correlated_patterns_that_hebb_loses():
    generator = np.random.default_rng(1)
    patterns = np.where(generator.random((30, 200)) < 0.2, -1, 1) * draw_patterns(generator, 1, 200)
    patterns = np.concatenate([patterns, patterns[:3], -patterns[3:5]])
    network = Hopfield(rule="pseudo_inverse").fit(patterns)
    assert network.weights_ == pytest.approx(
        compute_reference_weights("pseudo_inverse", patterns), abs=1e-10
    )
    assert np.array_equal(network.recall(patterns), patterns)
    assert not (Hopfield().fit(patterns).recall(patterns) == patterns).all(1).any()


@pytest.mark.parametrize("off", [0, -1])
def test_results_have_the_shape_and_encoding_of_the_patterns(off):
    images = np.where(np.random.default_rng(2).random((4, 10, 12)) < 0.5, 1, off)
    network, cues = Hopfield().fit(images), images.astype(float)
    cues[:, 5:] = np.nan
    assert np.array_equal(network.recall(cues), images)
    assert np.array_equal(network.recall(cues[1].ravel()), images[1].ravel())


def test_clamped_units_keep_their_cue_even_where_it_is_wrong():
    (pattern,) = draw_patterns(np.random.default_rng(3), 1, 40)
    cue = pattern * np.repeat([-1, 1, 0], [2, 18, 20])
    network = Hopfield().fit([pattern])
    assert np.array_equal(network.recall(cue, clamp=True), np.where(cue, cue, pattern))
    assert np.array_equal(network.recall(cue), pattern)


def test_fifty_thousand_units_recall_from_a_bit_a_pattern_and_unit():
    patterns = draw_patterns(np.random.default_rng(4), 100, 50_000)
    network = Hopfield().fit(patterns)
    cue = patterns[7] * np.repeat([-1, 1], [15_000, 35_000])
    assert np.array_equal(network.recall(cue), patterns[7])
    assert network._weights.factors.rows.nbytes == 16 * 50_000


def test_random_weights_hold_the_patterns_that_they_report():
    network_weights = HopfieldWeights.from_random_patterns(30, 70, np.random.default_rng(5))
    patterns = np.array([network_weights.get_pattern(number) for number in range(70)])
    assert np.array_equal(
        HopfieldWeights.from_hebb_rule(patterns).factors.rows, network_weights.factors.rows
    )


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Hopfield().recall([1, 1]), "call fit first"),
        (lambda: Hopfield(rule="oja").fit([[1, 0]]), "rule=oja"),
        (lambda: Hopfield(temperature=-1).fit([[1, 0]]), "temperature=-1"),
        (lambda: Hopfield(gain=2, temperature=1).fit([[1, 0]]), "gain .* or temperature"),
        (lambda: Hopfield(biases=[1, 2, 3]).fit([[1, 0]]), "biases"),
        (lambda: Hopfield().fit([[1, 0]]).recall([1, 0, 1]), "a pattern has 2 values"),
        (lambda: Hopfield().fit([[1, 0]]).recall([1, -1]), "column 2: -1 is not 0 or 1"),
        (lambda: Hopfield().fit([[1, 0]]).recall([1, 0.5]), "column 2: 0.5 is not 0 or 1"),
    ],
)
def test_misuse_gets_a_message_that_names_the_cause(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
