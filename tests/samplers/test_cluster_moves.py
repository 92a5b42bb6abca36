"""Cluster moves on models that are too large for the common harness."""

import numpy as np
import pytest
from scipy import stats

from pipeline.exact.dispatch import compute_exact_values
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.cluster.sampler import SwendsenWang, Wolff

parametrize_samplers = pytest.mark.parametrize("sampler_class", [SwendsenWang, Wolff])


def run_sampler(sampler_class, model, temperature, field=0.0, sweep_count=2000, **options):
    sampler = sampler_class(model, field, np.random.SeedSequence(0), options)
    out = np.empty((sweep_count, 3, sampler.chain_count))
    sampler.advance(temperature, out[:100])
    sampler.end_burn_in()
    sampler.advance(temperature, out)
    return sampler, out


def compute_p_value(values, expected):
    return stats.ttest_1samp(values.mean(0), expected).pvalue


@parametrize_samplers
@pytest.mark.parametrize(
    ("model", "temperature", "field"),
    [
        (build_hypercubic("square", 2, 23), 2.0, 0.0),
        (build_hypercubic("square", 2, 23), 2.27, 0.0),
        (build_hypercubic("square", 2, 24, -1.0), 2.8, 0.0),
        (build_hypercubic("chain", 1, 1500), 1.5, 0.02),
        (build_hypercubic("chain", 1, 1500), 1.5, -0.5),
        (build_hypercubic("chain", 1, 301, -1.0), 1.0, 1.0),
    ],
)
def test_energies_are_exact_and_distinguish_temperatures(sampler_class, model, temperature, field):
    exact, warmer = compute_exact_values(model, temperature * np.array([1, 1.01]), field)["energy"]
    energies = run_sampler(sampler_class, model, temperature, field)[1][:, 0]
    assert compute_p_value(energies, exact) > 1e-4 > compute_p_value(energies, warmer)


@parametrize_samplers
def test_each_chain_can_have_its_own_temperature(sampler_class):
    model, temperatures = build_hypercubic("square", 2, 12), np.repeat([2.0, 3.5], 8)
    energies = run_sampler(sampler_class, model, temperatures)[1][:, 0]
    cold, hot = compute_exact_values(model, temperatures[[0, -1]], 0.0)["energy"]
    assert min(compute_p_value(energies[:, :8], cold), compute_p_value(energies[:, 8:], hot)) > 1e-4


@parametrize_samplers
def test_a_weak_field_biases_the_sign_of_a_cold_magnet(sampler_class):
    values = run_sampler(sampler_class, build_hypercubic("square", 2, 10), 0.5, 0.002)[1][:, 1]
    assert compute_p_value(values, np.tanh(100 * 0.002 / 0.5)) > 1e-4 > compute_p_value(values, 0)


@parametrize_samplers
def test_a_cold_antiferromagnet_in_a_strong_field_gets_single_flips(sampler_class):
    """Its clusters cover every site, so they alone would never leave the ordered state."""
    model = build_hypercubic("square", 2, 4, -1.0)
    exact = compute_exact_values(model, np.array([0.3]), 3.9)["magnetization"][0]
    assert compute_p_value(run_sampler(sampler_class, model, 0.3, 3.9)[1][:, 1], exact) > 1e-4
    assert run_sampler(sampler_class, model, 0.3, 3.9, metropolis=0)[1][:, 1].mean() < exact / 2


@parametrize_samplers
def test_a_model_with_every_site_clamped_does_not_change(sampler_class):
    clamped = np.array([1, -1], np.int8)
    model = Couplings(np.array([[0, 2.0], [2.0, 0]]), np.zeros(2), clamped=clamped)
    sampler, out = run_sampler(sampler_class, model, 1.0)
    assert (sampler.get_spins() == clamped).all()
    assert (out[:, 0] == 1).all()


def test_a_wolff_sweep_flips_about_every_site_once_and_is_fixed_after_the_burn_in():
    model = build_hypercubic("square", 2, 24)
    sampler, out = run_sampler(Wolff, model, 3.5)
    clusters = sampler.clusters_per_sweep
    assert clusters * (out[:, 2] ** 2).mean() == pytest.approx(1, abs=0.15)
    sampler.advance(2.0, out[:20])
    assert sampler.clusters_per_sweep == clusters


@parametrize_samplers
def test_an_oversized_model_is_unsupported(sampler_class):
    assert "at most" in sampler_class.get_unsupported_reason(
        build_hypercubic("square", 2, 5000), {}
    )
