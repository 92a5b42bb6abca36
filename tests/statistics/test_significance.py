"""The false positive rate and the power of the significance tests."""

import numpy as np
import pytest
from scipy import stats

from pipeline.core.checks import FALSE_POSITIVE_RATE
from pipeline.statistics.goodness_of_fit import (
    compute_p_value,
    compute_total_variation,
    estimate_noise_floor,
)
from pipeline.statistics.significance import compute_chi_square_p, compute_z_score

PROBABILITIES = stats.binom.pmf(np.arange(21), 20, 0.3)


def draw_correlated_counts(
    seed, probabilities=PROBABILITIES, chain_count=32, visit_count=200, visit_length=10
):
    """Each visit draws an outcome from `probabilities`, and repeats it for a random time."""
    random = np.random.default_rng(seed)
    outcomes = random.choice(len(probabilities), (chain_count, visit_count), p=probabilities)
    times = random.geometric(1 / visit_length, outcomes.shape)
    return np.array(
        [np.bincount(*chain, len(probabilities)) for chain in zip(outcomes, times, strict=True)]
    )


@pytest.mark.parametrize("block_count", [4, 8, 64, 256])
def test_without_rare_events_the_deviate_is_just_below_students(block_count):
    t = np.array([1.0, 3.0, 6.0, 20.0])
    exact = stats.norm.isf(stats.t.sf(t, block_count - 1))
    assert (compute_z_score(t, 1, 0, block_count) <= exact).all()
    np.testing.assert_allclose(compute_z_score(t, 1, 0, block_count), exact, rtol=0.06)


@pytest.mark.parametrize("mean", [0.1, 5, 20, 100, 2000])
def test_a_poisson_count_raises_no_more_alarms_than_a_normal_deviate(mean):
    counts = np.arange(4000)
    z, probabilities = (
        compute_z_score(counts - mean, np.sqrt(counts), 1, 10**6),
        stats.poisson.pmf(counts, mean),
    )
    assert probabilities[abs(z) > 5].sum() < 2 * stats.norm.sf(5)
    assert probabilities[abs(counts - mean) > 5 * np.sqrt(counts)].sum() > 2 * stats.norm.sf(5)


def test_excess_spread_follows_chi_squared():
    assert compute_chi_square_p(1.5, 100) == pytest.approx(stats.chi2.sf(150, 100), rel=0.05)


def test_p_values_allow_for_autocorrelation_where_chi_squared_does_not():
    runs = [draw_correlated_counts(seed) for seed in range(300)]
    assert np.mean([compute_p_value(counts, PROBABILITIES, 10) < 0.05 for counts in runs]) <= 0.05
    naive = [
        stats.chisquare(chain.sum(0), chain.sum() * PROBABILITIES).pvalue for chain in runs[:20]
    ]
    assert max(naive) < 0.05


def test_a_shifted_distribution_is_rejected():
    assert (
        compute_p_value(
            draw_correlated_counts(0, stats.binom.pmf(np.arange(21), 20, 0.32)), PROBABILITIES, 10
        )
        < FALSE_POSITIVE_RATE / 10
    )


def test_the_noise_floor_is_the_mean_distance_of_a_correct_sampler():
    runs = [draw_correlated_counts(seed) for seed in range(100)]
    distance = np.mean([compute_total_variation(counts.sum(0), PROBABILITIES) for counts in runs])
    floor = np.mean(
        [estimate_noise_floor(counts, PROBABILITIES, np.array([counts.sum()])) for counts in runs]
    )
    assert floor == pytest.approx(distance, rel=0.1)
