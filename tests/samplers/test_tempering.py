"""Tempering and the ±J kernel against sums over all states."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.exact.enumeration import enumerate_states
from pipeline.models.couplings import Couplings
from pipeline.samplers.base import METROPOLIS
from pipeline.samplers.multispin.graph import MultispinGraphSampler
from pipeline.samplers.selection import select_kernel
from pipeline.samplers.tempering import sampler as tempering
from pipeline.samplers.tempering.kernel import choose_swaps


def build_signed_graph(site_count, seed, real=False):
    """A ring with some chords: two to four bonds at a site, and loops of odd length."""
    generator = np.random.default_rng(seed)
    chords = np.flatnonzero(np.append([True] * 3, generator.random(site_count - 3) < 0.5))
    first = np.concatenate([np.arange(site_count), chords])
    second = np.concatenate([np.arange(site_count) + 1, chords + 2]) % site_count
    values = generator.normal(size=len(first))
    return Couplings.from_edges(
        site_count, first, second, values if real else 0.8 * np.sign(values)
    )


def create_sampler(model, ladder, field=0.0, seed=0, **options):
    defaults = registry.strip_metadata(registry.get_option("sampler", "tempering"))
    settings = registry.resolve_target("sampler", "tempering")(**defaults | options)
    return settings.plan_sampler(model, tuple(ladder)).create_sampler(
        field, np.random.SeedSequence(seed)
    )


def run_sweeps(sampler, temperature, sweep_count):
    out = np.empty((sweep_count, 3, sampler.chain_count))
    return out, sampler.advance(np.array(temperature), out)


def compute_distribution(model, temperature, field):
    energies = model.compute_energy(enumerate_states(model.site_count), field)
    weights = np.exp(-(energies - energies.min()) / temperature)
    return weights / weights.sum()


def compute_p_value(states, probabilities):
    """The p-value of states[draw, site], with the rare ones pooled."""
    state_indices = (states > 0) @ (1 << np.arange(states.shape[1]))
    observed, expected = (
        np.bincount(state_indices, minlength=len(probabilities)),
        probabilities * len(states),
    )
    rare = expected <= max(10, expected.min())
    pooled = [np.append(counts[~rare], counts[rare].sum()) for counts in (observed, expected)]
    return stats.chisquare(*pooled).pvalue


def draw_states(sampler, ladder, draw_count):
    states = []
    for _ in range(draw_count):
        run_sweeps(sampler, ladder, 40)
        states.append(
            sampler.get_spins().reshape(len(ladder), sampler.chain_count // len(ladder), -1)
        )
    return np.concatenate(states[5:], axis=1)


@pytest.mark.parametrize(
    ("real", "field", "options"),
    [
        (False, 0.0, {}),
        (False, 0.3, {"replicas": 40}),  # partners lie across the ends of words
        (False, -0.3, {"replicas": 70, "reversal": False, "swap_interval": 1}),
        (True, 0.3, {"replicas": 40}),
        (True, 0.0, {"moves": "heat_bath"}),
    ],
)
def test_every_temperature_follows_its_boltzmann_distribution(real, field, options):
    model, ladder = build_signed_graph(7, 1, real), [1.0, 1.6, 3.0]
    sampler = create_sampler(model, ladder, field, **options)
    states = draw_states(sampler, ladder, 400_000 // sampler.chain_count)
    for temperature_states, temperature in zip(states, ladder, strict=True):
        assert (
            compute_p_value(temperature_states, compute_distribution(model, temperature, field))
            > 1e-4
        )
        assert (
            compute_p_value(
                temperature_states, compute_distribution(model, 1.08 * temperature, field)
            )
            < 1e-4
        )


def test_a_swap_test_on_the_energy_per_site_is_caught(monkeypatch):
    def choose_swaps_per_site(ladder, temperatures, energies, site_count, round_number):
        choose_swaps(ladder, temperatures, energies, 1, round_number)

    monkeypatch.setattr(tempering, "choose_swaps", choose_swaps_per_site)
    model, ladder = build_signed_graph(7, 1, real=True), [1.0, 1.6, 3.0]
    states = draw_states(create_sampler(model, ladder), ladder, 300)
    assert compute_p_value(states[1], compute_distribution(model, 1.6, 0.0)) < 1e-6


@given(
    real=st.booleans(),
    site_count=st.sampled_from([5, 9, 40, 700]),
    temperature_count=st.integers(1, 11),
    replicas=st.sampled_from([1, 8, 33, 64]),
    field=st.sampled_from([0.0, 0.4]),
    split_sweep=st.integers(1, 36),
)
def test_a_ladder_reports_its_states_and_resumes_to_the_bit(
    real, site_count, temperature_count, replicas, field, split_sweep
):
    model, ladder = (
        build_signed_graph(site_count, split_sweep, real),
        np.linspace(1, 1.5, temperature_count),
    )
    uninterrupted, first, second = (
        create_sampler(model, ladder, field, split_sweep, replicas=replicas) for _ in range(3)
    )
    expected, flips = run_sweeps(uninterrupted, ladder, 37)
    head, head_flips = run_sweeps(first, ladder, split_sweep)
    spins = first.get_spins()
    order = abs(spins @ model.order_patterns()[0].astype(float))
    recomputed = np.array([model.compute_energy(spins, field), spins.sum(1), order]) / site_count
    np.testing.assert_allclose(head[-1], recomputed, atol=1e-12)
    second.restore(first.save())
    tail, tail_flips = run_sweeps(second, ladder, 37 - split_sweep)
    np.testing.assert_array_equal(np.concatenate([head, tail]), expected)
    np.testing.assert_array_equal(head_flips + tail_flips, flips)
    np.testing.assert_equal(second.save(), uninterrupted.save())


@pytest.mark.parametrize("real", [False, True])
def test_a_round_trip_takes_two_rounds_per_temperature_when_every_swap_is_accepted(real):
    ladder = [2.0] * 4
    sampler = create_sampler(build_signed_graph(7, 1, real), ladder, swap_interval=1)
    run_sweeps(sampler, ladder, 16)
    sampler.end_burn_in()
    run_sweeps(sampler, ladder, 5 * 2 * len(ladder))
    assert sampler.save()["ladder.round_trips"].sum() == 5 * sampler.chain_count


def test_chains_of_the_signed_kernel_are_independent():
    sampler = MultispinGraphSampler(build_signed_graph(40, 2), 0.0, np.random.SeedSequence(0))
    energies = run_sweeps(sampler, 2.0, 40_000)[0][100::4, 0]
    correlations = np.corrcoef(energies.T)[np.triu_indices(sampler.chain_count, 1)]
    assert abs(correlations).max() < 5 / np.sqrt(len(energies))


def test_the_signed_kernel_takes_couplings_of_one_strength_only():
    model = build_signed_graph(9, 0)
    assert select_kernel(model, METROPOLIS)[1] is MultispinGraphSampler
    for other in (build_signed_graph(9, 0, real=True), Couplings(model.matrix, np.arange(9.0))):
        assert select_kernel(other, METROPOLIS)[1] is not MultispinGraphSampler


SMALL = {"sampler": "tempering", "grid.L": [4], "grid.temperature": [2, 2.5, 3], "grid.field": [0]}


def test_tempering_gives_the_binder_cumulants_and_swap_rates_of_the_4x4_lattice(study):
    summary = study(SMALL | {"sweeps": 20_000}).squeeze()
    assert (abs(summary.binder - [0.644811, 0.581528, 0.480541]) < 4 * summary.binder_error).all()
    assert summary.binder_error.max() < 1e-3
    assert (summary.acceptance.diff("temperature") > 0.05).all()

    spins = enumerate_states(16).reshape(-1, 4, 4)
    energies = -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).sum((1, 2))
    levels, counts = np.unique(energies, return_counts=True)
    for cold, hot in ((2, 2.5), (2.5, 3)):
        weights = np.outer(counts * np.exp(-levels / cold), counts * np.exp(-levels / hot))
        odds = np.exp((1 / cold - 1 / hot) * (levels[:, None] - levels))
        exact = np.average(np.minimum(odds, 1), weights=weights)
        assert summary.swap_rate.sel(temperature=cold) == pytest.approx(exact, abs=0.012)
    assert summary.round_trips > 1000


@pytest.mark.parametrize("model", [{}, {"model.disorder": "bimodal", "grid.realization": [0, 1]}])
def test_an_extended_study_equals_an_uninterrupted_one(study, tmp_path, model):
    study(SMALL | model | {"sweeps": 301}, output=tmp_path / "longer")
    longer = study(SMALL | model | {"sweeps": 1100}, output=tmp_path / "longer")
    xr.testing.assert_equal(longer, study(SMALL | model | {"sweeps": 1100}))


def test_too_long_a_ladder_is_rejected(study):
    with pytest.raises(InputError, match="at most 1,024 temperatures"):
        study(SMALL | {"grid.temperature": "1..3/2000"})


def test_the_burn_in_of_a_glass_outlasts_a_round_trip_which_tau_alone_would_not(study, monkeypatch):
    def measure_burn_in_round_trips():
        summary = study({"grid.L": [6], "grid.realization": "0..4/5"}, "spin_glass")
        return summary.burn_in / summary.round_trip_time

    assert measure_burn_in_round_trips().min() > 1
    monkeypatch.setattr(tempering.LadderSampler, "is_equilibrated", lambda self: True)
    assert measure_burn_in_round_trips().min() < 0.5


def test_a_disconnected_ladder_does_not_wait_for_round_trips():
    ladder = [0.5, 50.0]
    sampler = create_sampler(build_signed_graph(700, 0), ladder)
    assert not sampler.is_equilibrated()
    run_sweeps(sampler, ladder, 256)
    assert sampler.is_equilibrated()
    assert not sampler.save()["ladder.round_trips"].any()
