"""τ, ρ(t) and R-hat on series whose answers are known."""

import emcee
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from pipeline.samplers.accumulators import MomentAccumulator
from pipeline.statistics import thermodynamics as thermo
from pipeline.statistics.autocorrelation import (
    compute_autocorrelation,
    estimate_exponential_time,
    estimate_integrated_times,
)
from pipeline.statistics.r_hat import compute_split_r_hat


def simulate_ar1(rho, sweep_count, chain_count, seed=0):
    """[sweep, chain], stationary, with variance 1 and ρ(t) = rho^t."""
    noise = np.random.default_rng(seed).normal(size=(sweep_count, chain_count))
    noise[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, axis=0)


def accumulate_moments(series):
    moments = MomentAccumulator(series.shape[1])
    moments.add_measurements(np.ascontiguousarray(np.repeat(series[:, None], 3, axis=1)), 0)
    return moments.get_moments(len(series))


def diagnose_series(series, burn_in=10**6):
    groups = [accumulate_moments(series)]
    return thermo.compute_diagnostics(groups, thermo.estimate_taus(groups), burn_in)


@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.5, 0.9, 0.99])
def test_tau_of_ar1_is_a_half_plus_the_sum_of_rho(rho):
    tau = estimate_integrated_times([accumulate_moments(simulate_ar1(rho, 2**15, 32))])[0]
    assert abs(tau.value - (0.5 + rho / (1 - rho))) < 4 * tau.error < 0.4 * max(tau.value, 0.5)


def test_tau_is_half_of_emcees():
    series = simulate_ar1(0.9, 2**15, 16)
    tau = estimate_integrated_times([accumulate_moments(series)])[0]
    assert abs(tau.value - emcee.autocorr.integrated_time(series[..., None])[0] / 2) < 3 * tau.error


def test_rho_equals_emcees_and_the_power_of_ar1():
    series = simulate_ar1(0.9, 2**15, 16).T
    unbiased = emcee.autocorr.function_1d(series[0])[:50] / (1 - np.arange(50) / 2**15)
    np.testing.assert_allclose(compute_autocorrelation(series[:1])[:50], unbiased, atol=1e-12)
    np.testing.assert_allclose(
        compute_autocorrelation(series)[:50], 0.9 ** np.arange(50), atol=0.02
    )


@pytest.mark.parametrize("rho", [0.8, 0.93])
def test_the_errors_of_both_times_are_calibrated(rho):
    scores = []
    for seed in range(150):
        groups = [accumulate_moments(simulate_ar1(rho, 4096, 16, seed))]
        tau = estimate_integrated_times(groups)[0]
        time, error = estimate_exponential_time(groups, 0, tau)
        scores.append(
            [(tau.value - 0.5 - rho / (1 - rho)) / tau.error, (time + 1 / np.log(rho)) / error]
        )
    assert abs(np.mean(scores, 0)).max() < 0.4
    np.testing.assert_allclose(np.std(scores, 0), 1, atol=0.25)


def test_the_exponential_time_is_that_of_a_faint_slow_mode():
    groups = [
        accumulate_moments(
            simulate_ar1(0.5, 2**16, 64) + 0.3 * simulate_ar1(np.exp(-1 / 60), 2**16, 64, seed=1)
        )
    ]
    tau = estimate_integrated_times(groups)[0]
    time, error = estimate_exponential_time(groups, 0, tau)
    assert tau.value < 8
    assert abs(time - 60) < 4 * error < 20


def test_independent_draws_have_no_exponential_time():
    assert np.isnan(diagnose_series(simulate_ar1(0.0, 4096, 16))["tau_exponential"])


@given(st.integers(0, 99), st.integers(64, 3000), st.floats(-1e3, 1e3))
def test_groups_pool_as_if_they_were_one(seed, sweep_count, shift):
    series = simulate_ar1(0.7, sweep_count, 64, seed) + shift
    joint, split = (
        [accumulate_moments(series)],
        [accumulate_moments(series[:, :32]), accumulate_moments(series[:, 32:])],
    )
    assert estimate_integrated_times(split)[0] == pytest.approx(estimate_integrated_times(joint)[0])


def test_r_hat_is_that_of_the_half_chains():
    series = simulate_ar1(0.9, 256, 8) + np.linspace(0, 1, 8)
    halves = np.hstack([series[:128], series[128:]])
    within, between = halves.var(0, ddof=1).mean(), halves.mean(0).var(ddof=1)
    textbook = np.sqrt(127 / 128 + between / within)
    assert compute_split_r_hat([accumulate_moments(series)])[0] == pytest.approx(
        textbook, rel=1 / 128
    )
    assert textbook > 1.05


def test_ess_is_the_measurements_over_two_tau():
    assert diagnose_series(simulate_ar1(0.9, 2**15, 32))["ess"] == pytest.approx(
        2**20 / 19, rel=0.1
    )


def test_one_constant_in_all_chains_is_a_converged_ground_state():
    diagnostics = diagnose_series(np.full((256, 8), -2.0))
    assert (diagnostics["tau_energy"], diagnostics["r_hat"], diagnostics["converged"]) == (
        0.5,
        1.0,
        True,
    )
    assert compute_autocorrelation(np.full((2, 3), -2.0)).tolist() == [1, 0, 0]


def test_different_constants_are_stuck_chains():
    diagnostics = diagnose_series(np.tile([-2.0, -1.9], (256, 4)))
    assert diagnostics["r_hat"] == np.inf
    assert diagnostics["tau_energy"] >= 128
    assert not diagnostics["converged"]


def test_chains_of_a_few_tau_have_not_converged():
    assert not diagnose_series(simulate_ar1(0.99, 2000, 64))["converged"]
    assert diagnose_series(simulate_ar1(0.9, 2000, 64))["converged"]


def test_a_transient_after_no_burn_in_is_noticed():
    series = simulate_ar1(0.5, 512, 64)
    assert diagnose_series(series, burn_in=0)["converged"]
    series[:20] += 1.5
    assert not diagnose_series(series, burn_in=0)["converged"]
