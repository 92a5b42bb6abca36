"""Tests specific to the lane kernel; test_every_sampler checks its distribution."""

import math
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.single_flip.fixed_point import build_layout, find_common_unit
from pipeline.samplers.single_flip.kernel import FIELDS_CACHED, TOTALS_VALID
from pipeline.samplers.single_flip.sampler import SimdSingleFlipSampler


def create_sampler(model, field=0.0, **options):
    options = {"name": "metropolis", "reversal": True} | options
    return SimdSingleFlipSampler(model, field, np.random.SeedSequence(0), options)


def run_sweeps(sampler, temperature, sweep_count):
    out = np.empty((sweep_count, 3, sampler.chain_count))
    sampler.advance(temperature, out)
    return out


def build_complete_model(site_count, draw):
    upper = np.triu(draw((site_count, site_count)), 1).astype(float)
    return Couplings(upper + upper.T, draw(site_count).astype(float))


def build_gaussian_model(site_count):
    return build_complete_model(site_count, np.random.default_rng(0).standard_normal)


@pytest.mark.parametrize(("strength", "bits"), [(127, 8), (128, 16), (2**15, 32), (2**31, 64)])
def test_the_largest_local_field_fits_its_lanes(strength, bits):
    model = Couplings.from_edges(301, [0, 0, *range(3, 300)], [1, 2, *range(4, 301)], [1] * 299)
    model.fields[0], model.fields[4:300] = strength - 2, 2 - strength
    assert build_layout(model).network.field_increments.itemsize * 8 == bits
    sampler = create_sampler(model, reversal=False)
    for temperature in (1e-3, 1e12, strength):
        energies = run_sweeps(sampler, temperature, 3)[-1, 0] * model.site_count
        assert energies == pytest.approx(
            model.compute_energy(sampler.get_spins()), rel=1e-15, abs=1e-9
        )


def test_energies_do_not_drift():
    model = build_gaussian_model(12)
    sampler = create_sampler(model, 0.3)
    run_sweeps(sampler, 5.0, 20_000)
    energies = run_sweeps(sampler, 0.01, 200)[-1, 0]
    assert energies * 12 == pytest.approx(model.compute_energy(sampler.get_spins(), 0.3), rel=1e-14)
    assert len(set(energies)) == len(np.unique(sampler.get_spins(), axis=0)) < 20


@pytest.mark.parametrize("order", [None, "random"])
def test_cached_local_fields_give_the_same_chains_as_recomputed_ones(order):
    model = build_gaussian_model(150)
    adaptive, uncached = (
        create_sampler(model, 0.2, order=order),
        create_sampler(model, 0.2, order=order),
    )
    empty = uncached._network.dense_increments[:0, :0].copy()
    uncached._network = uncached._network._replace(dense_increments=empty)
    cache_modes = []
    for temperature in (100.0, 2.0, 100.0, 3.0):
        assert np.array_equal(
            run_sweeps(adaptive, temperature, 40), run_sweeps(uncached, temperature, 40)
        )
        cache_modes.append(adaptive._state.cache_status[0])
    assert cache_modes == [TOTALS_VALID, FIELDS_CACHED, TOTALS_VALID, FIELDS_CACHED]


@pytest.mark.parametrize("name", ["metropolis", "heat_bath"])
def test_each_chain_flips_with_the_stated_probability_at_its_own_temperature(name):
    site_count, temperatures = 2**16, np.geomspace(0.25, 20, 64)
    model = Couplings.from_edges(site_count, [], [], [])
    model.fields[:] = 0.75
    sampler = create_sampler(model, 0.25, name=name, reversal=False)
    sampler.set_spins(np.ones((1, site_count), np.int8))
    flips = sampler.advance(temperatures, np.empty((1, 3, 64)))
    assert np.array_equal(flips, (sampler.get_spins() < 0).sum(1))

    def compute_p_value(scaled_delta_energy):
        probability = (
            15 / 16 * np.exp(-scaled_delta_energy)
            if name == "metropolis"
            else 1 / (1 + np.exp(scaled_delta_energy))
        )
        assert sampler.get_scan_rule().flip_probability(scaled_delta_energy) == pytest.approx(
            probability
        )
        squares = (flips - site_count * probability) ** 2 / (
            site_count * probability * (1 - probability)
        )
        return stats.chi2.sf(squares.sum(), 64)

    assert compute_p_value(2 / temperatures) > 1e-4 > compute_p_value(2.02 / temperatures)


def test_random_order_reaches_both_parities_when_every_flip_is_accepted():
    sampler = create_sampler(Couplings.from_edges(4, [], [], []), order="random", reversal=False)
    sampler.set_spins(np.ones((1, 4), np.int8))
    assert run_sweeps(sampler, 1.0, 4000)[100:, 2].mean() == pytest.approx(3 / 8, abs=0.005)


def test_chains_that_share_their_random_sites_are_uncorrelated():
    energy = run_sweeps(
        create_sampler(build_hypercubic("square", 2, 4), order="random"), 3.0, 20_000
    )[100:, 0]
    between = np.corrcoef(energy.T)[np.triu_indices(64, 1)]
    assert abs(between.mean()) < 0.002


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_the_scale_of_the_couplings_does_not_matter(scale):
    model = build_gaussian_model(8)
    scaled = Couplings(model.matrix * scale, model.fields * scale)
    rescaled = run_sweeps(create_sampler(scaled, 0.5 * scale), 2 * scale, 20) / [[scale], [1], [1]]
    assert rescaled == pytest.approx(run_sweeps(create_sampler(model, 0.5), 2.0, 20))


@given(st.lists(st.integers(-999, 999), min_size=1).filter(any), st.sampled_from([1, 10, 3, 1000]))
def test_multiples_of_one_strength_get_their_greatest_common_divisor(numerators, denominator):
    unit = find_common_unit(np.array(numerators) / denominator)
    assert unit == pytest.approx(math.gcd(*numerators) / denominator, rel=1e-14)


def test_an_unfrustrated_graph_starts_ordered_with_random_component_signs():
    model = Couplings.from_edges(5, [0, 1, 3], [1, 2, 4], [1.0, -2.0, -0.5])
    states = model.build_ordered_states(64)
    assert model.order_patterns().tolist() == [[1, 1, -1, 1, -1]]
    assert set(model.compute_energy(states)) == {-3.5}
    assert len(np.unique(states, axis=0)) == 4
    assert not len(
        Couplings.from_edges(3, [0, 1, 2], [1, 2, 0], [1, 1, -1]).build_ordered_states(64)
    )


DIGEST = """
import hashlib, numpy as np
from pipeline.models.couplings import Couplings
from pipeline.samplers.single_flip.sampler import SimdSingleFlipSampler
upper = np.triu(np.random.default_rng(0).normal(size=(150, 150)), 1)
model = Couplings(upper + upper.T, upper[0])
sampler = SimdSingleFlipSampler(model, 0.3, np.random.SeedSequence(5))
out = np.empty((200, 3, 64))
sampler.advance(np.linspace(1, 9, 64), out)
print(hashlib.sha256(out.tobytes() + sampler.get_spins().tobytes()).hexdigest())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 target")
def test_avx2_gives_the_same_chains(pytestconfig, capsys):
    exec(DIGEST, {})
    target = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    argv = [sys.executable, "-c", DIGEST]
    other = subprocess.check_output(argv, cwd=pytestconfig.rootpath, env=target, text=True)
    assert other == capsys.readouterr().out
