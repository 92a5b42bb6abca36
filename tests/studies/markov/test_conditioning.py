"""Drifting, non-normal and weakly linked chains against closed forms and mpmath."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from pipeline import MarkovChain

WEAK_LINKS = [1e-3, 1e-10, 1e-16, 1e-17, 1e-40, 1e-300]


def approx(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def build_walk(size, probabilities):
    """A walk on a line with these probabilities by step, which stops at both ends."""
    states = np.arange(size)
    return sum(
        sparse.csr_array(
            (np.full(size, p), (states, np.clip(states + step, 0, size - 1))), (size, size)
        )
        for step, p in probabilities.items()
    )


def build_streak(size, success=0.5):
    return build_walk(size, {1: success, -size: 1 - success}).toarray()


def to_generator(matrix):
    """I - P in mpmath. Each row's largest entry absorbs the rounding error of its sum."""
    generator = mpmath.eye(len(matrix)) - mpmath.matrix(matrix.tolist())
    for row, column in enumerate(matrix.argmax(1).tolist()):
        generator[row, column] -= mpmath.fsum(generator[row, :])
    return generator


def compute_reference_gap(matrix, digits):
    with mpmath.workdps(digits):
        rates = sorted(mpmath.eig(to_generator(matrix), right=False), key=abs)[1:]
        return float(min(1 - abs(1 - rate) for rate in rates))


def compute_reference_tau(matrix, values):
    with mpmath.workdps(1000):
        generator, ones = to_generator(matrix), mpmath.ones(len(matrix), 1)
        stationary = mpmath.lu_solve((generator + ones * ones.T).T, ones)
        deviations = mpmath.matrix(values) - ones * mpmath.fdot(stationary, values)
        sums = mpmath.lu_solve(generator + ones * stationary.T, deviations)
        weighted = [p * deviation for p, deviation in zip(stationary, deviations, strict=True)]
        return float(mpmath.fdot(weighted, sums) / mpmath.fdot(weighted, deviations) - 0.5)


@pytest.mark.parametrize("size", [400, 5000])
@pytest.mark.parametrize(("down", "up"), [(0.7, 0.1), (0.1, 0.7)])
def test_a_drifting_queue_has_its_closed_form_gap(size, down, up):
    matrix = build_walk(size, {-1: down, 0: 0.2, 1: up})
    expected = 0.8 - 2 * np.sqrt(0.07) * np.cos(np.pi / size)
    assert MarkovChain(matrix, "rows").spectral_gap == approx(expected)
    if size == 400:
        assert 1 - np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2] != approx(expected, 0.01)


@pytest.mark.parametrize("size", [400, 3000])
def test_gamblers_ruin_has_its_closed_form_gap(size):
    ruin = build_walk(size + 1, {-1: 0.9, 1: 0.1}).tolil()
    ruin[0, :2], ruin[size - 1, size], ruin[size - 1, 0] = [1, 0], 0, 0.1
    chain = MarkovChain(ruin.tocsr()[:size, :size], "rows")
    assert chain.spectral_gap == approx(1 - 0.6 * np.cos(np.pi / size))


@pytest.mark.parametrize("success", [0.5, 0.3, 0.9])
@pytest.mark.parametrize("size", [20, 300])
def test_defective_eigenvalues_of_a_streak_are_exact(size, success):
    streak = build_streak(size, success)
    assert MarkovChain(streak, "rows").spectral_gap == approx(1)
    assert MarkovChain(0.25 * streak + 0.75 * np.eye(size), "rows").spectral_gap == approx(0.25)


def test_a_shift_register_has_gap_one():
    matrix, states = np.zeros((256, 256)), np.arange(256)
    matrix[states, 2 * states % 256], matrix[states, (2 * states + 1) % 256] = 0.3, 0.7
    assert MarkovChain(matrix, "rows").spectral_gap == 1


def test_resets_scale_the_eigenvalues_of_a_queue():
    matrix = build_walk(400, {-1: 0.09, 1: 0.81, -400: 0.1})
    assert MarkovChain(matrix, "rows").spectral_gap == approx(1 - 0.54 * np.cos(np.pi / 400))


@pytest.mark.parametrize("drift", [0.05, 0.9])
def test_an_irreversible_walk_approaches_the_toeplitz_limit(drift):
    """|λ₂| tends to the minimum over r of the symbol (1 - p) / r + p r², with an error of 1/n²."""
    matrix = build_walk(300, {-1: 1 - drift, 2: drift})
    ratio = ((1 - drift) / (2 * drift)) ** (1 / 3)
    limit = (1 - drift) / ratio + drift * ratio**2
    assert MarkovChain(matrix, "rows").spectral_gap == pytest.approx(1 - limit, abs=2e-4)


def test_an_ill_conditioned_gap_is_nan_with_the_reason(study):
    """A dense change of basis hides a Jordan block of order 11, so rounding decides λ₂."""
    basis = np.linalg.qr(np.c_[np.ones(12), np.random.default_rng(0).normal(size=(12, 11))])[0]
    shift = basis[:, 1:] @ np.eye(11, k=1) @ basis[:, 1:].T
    summary = study({"orientation": "rows", "steps": 10}, "markov_chain", input=1 / 12 + shift / 20)
    assert np.isnan(summary.spectral_gap)
    assert "ill-conditioned" in summary.spectral_gap_not_computed


@pytest.mark.parametrize("link", WEAK_LINKS)
def test_two_states_keep_their_digits_across_a_weak_link(link):
    chain = MarkovChain([[1 - link, link], [link, 1 - link]])
    assert chain.autocorrelation_time([0, 1]) == approx(1 / (2 * link) - 0.5)
    assert chain.spectral_gap == approx(2 * link)
    assert chain.mixing_time() == approx(np.ceil(np.log(0.5) / np.log1p(-2 * link)))
    assert MarkovChain([[link, 1 - link], [1 - link, link]]).spectral_gap == approx(2 * link)
    leaking = MarkovChain([[1 - link, link], [0, 1]], "rows")
    assert (leaking.spectral_gap, leaking.absorption_times[0]) == approx((link, 1 / link))
    rare = MarkovChain([[1 - link, link], [0.1, 0.9]], "rows")
    assert rare.autocorrelation_time([0, 1]) == approx(1 / (0.1 + link) - 0.5)


@pytest.mark.parametrize("link", [1e-18, 1e-250])
@pytest.mark.parametrize("size", [100, 900])
def test_many_states_keep_their_digits_across_a_weak_link(size, link):
    """Two doubly stochastic blocks exchange probability at the rate link / size."""
    random, identity = np.random.default_rng(0), sparse.eye_array(size, format="csr")
    block = sum(identity[random.permutation(size)] for _ in range(4)) / 4
    matrix = sparse.block_diag([block, block], "lil")
    matrix[0, size] = matrix[size, 0] = link
    chain = MarkovChain(matrix.tocsr(), "rows")
    assert chain.autocorrelation_time(np.arange(2 * size) < size) == approx(size / (2 * link))
    assert chain.spectral_gap == approx(2 * link / size, 1e-6)


def test_a_tau_that_depends_on_rounding_is_nan_with_the_reason():
    """Both blocks have the same mean; a difference of 1e-16 would add 1e-32 / link to τ."""
    matrix = np.kron(np.eye(2), [[0.9, 0.1], [0.3, 0.7]])
    matrix[0, 2] = matrix[2, 0] = 1e-15
    assert MarkovChain(matrix, "rows").autocorrelation_time([0, 1, 0, 1]) == approx(2)
    matrix[0, 2] = matrix[2, 0] = 1e-100
    chain = MarkovChain(matrix, "rows")
    assert np.isnan(chain.autocorrelation_time([0, 1, 0, 1]))
    assert "ill-conditioned" in chain.not_computed["autocorrelation_time"]


def test_absorption_beyond_the_floating_point_range_is_nan_with_the_reason():
    well = sparse.vstack([build_walk(999, {-1: 1 - p, 1: p})[rows] for p, rows in
                          ((0.9, slice(500)), (0.1, slice(500, None)))]).tolil()  # fmt: skip
    well[0, :2], well[-1, -2:] = [1, 0], [0, 1]
    chain = MarkovChain(well.tocsr(), "rows")
    assert np.isinf(chain.absorption_times[500])
    assert np.isnan(chain.absorption_probabilities[500]).all()
    assert "1e308" in chain.not_computed["absorption_probabilities"]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([8, 20, 100, 300]), st.booleans())
def test_random_weakly_linked_chains_agree_with_mpmath(seed, exponent, is_nearly_periodic):
    random = np.random.default_rng(seed)
    strong = np.kron(np.roll(np.eye(3), int(is_nearly_periodic), 1), np.ones((2, 2)))
    weak = 10 ** (-exponent * random.uniform(0.7, 1, (6, 6)))
    matrix = np.where(strong, random.random((6, 6)), weak)
    matrix /= matrix.sum(1, keepdims=True)
    chain, values = MarkovChain(matrix, "rows"), random.permutation(6).tolist()
    assert chain.spectral_gap == approx(compute_reference_gap(matrix, exponent + 30), 1e-8)
    assert chain.autocorrelation_time(values) == approx(compute_reference_tau(matrix, values), 1e-8)


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1e6]))
def test_random_drifting_chains_agree_with_mpmath(seed, drift):
    random = np.random.default_rng(seed)
    matrix = build_walk(14, {-2: 1, -1: 1, 1: drift}).toarray() * random.uniform(1, 2, (14, 14))
    matrix /= matrix.sum(1, keepdims=True)
    chain, values = MarkovChain(matrix, "rows"), list(range(14))
    assert chain.spectral_gap == approx(compute_reference_gap(matrix, 80), 1e-8)
    assert chain.autocorrelation_time(values) == approx(compute_reference_tau(matrix, values), 1e-8)
