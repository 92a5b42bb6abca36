import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import SeedSequence
from scipy import stats

from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.multispin.lattice import MultispinLatticeSampler
from pipeline.simd.bernoulli import WORDS_PER_CLASS, draw_bernoulli, write_probability
from pipeline.simd.generator import create_generator_state, fill_random, load_generator
from pipeline.simd.jit import jit
from pipeline.simd.vector import load, store

lattices = st.builds(
    lambda size, coupling, periodic: build_hypercubic("any", *size, coupling, periodic),
    st.tuples(st.just(1), st.integers(2, 300))
    | st.tuples(st.just(2), st.integers(2, 70))
    | st.tuples(st.just(3), st.integers(2, 13)),
    st.sampled_from([1.0, -1.0, 0.3]),
    st.booleans(),
)


def run_sweeps(sampler, sweep_count, temperature=2.5):
    out = np.empty((sweep_count, 3, sampler.chain_count))
    sampler.advance(temperature, out)
    return out


def test_all_up_on_four_by_four_has_the_textbook_energy():
    square, up = build_hypercubic("square", 2, 4), np.ones(16, np.int8)
    assert (square.compute_energy(up), square.compute_energy(up, 0.5)) == (-32, -40)


def test_a_periodic_axis_of_two_carries_a_double_bond():
    assert build_hypercubic("chain", 1, 2).compute_energy(np.ones(2, np.int8)) == -2


@given(lattices, st.sampled_from([0.0, 0.4, -3.0]))
def test_reported_values_equal_recomputed_ones(model, field):
    sampler = MultispinLatticeSampler(model, field, SeedSequence(1))
    sampler.randomize_chains(slice(2, None))
    energy, magnetization, order = run_sweeps(sampler, 40)[-1]
    spins = sampler.get_spins().astype(int)
    first, second, couplings = model.edges()
    recomputed = -(spins[:, first] * spins[:, second]) @ couplings - field * spins.sum(1)
    assert energy * model.site_count == pytest.approx(recomputed, abs=1e-8)
    assert magnetization == pytest.approx(spins.mean(1))
    lengths = np.linalg.norm(spins @ model.order_patterns().T, axis=1)
    assert order * model.site_count == pytest.approx(lengths)


@given(lattices, st.integers(1, 49))
def test_chains_do_not_depend_on_save_and_restore(model, split_sweep):
    uninterrupted, first, second = (
        MultispinLatticeSampler(model, 0.1, SeedSequence(seed)) for seed in (1, 1, 2)
    )
    before = run_sweeps(first, split_sweep)
    second.restore(first.save())
    assert np.array_equal(
        run_sweeps(uninterrupted, 50), np.vstack([before, run_sweeps(second, 50 - split_sweep)])
    )


def test_chains_are_uncorrelated():
    """Lanes that shared their random numbers would merge."""
    energy = run_sweeps(
        MultispinLatticeSampler(build_hypercubic("square", 2, 8), 0.0, SeedSequence(3)),
        40_000,
        2.27,
    )[:, 0]
    means = energy.reshape(-1, 100, 64).mean(1)
    z = np.corrcoef(means.T)[np.triu_indices(64, 1)] * np.sqrt(len(means))
    assert abs(z).max() < 5
    assert abs(z.mean()) < 4.5 / np.sqrt(len(z))


def test_the_generator_is_romu_duo_jr():
    state = create_generator_state(SeedSequence(0))
    x, y = int(state[0]), int(state[8])
    out = np.empty((20, 8), np.uint64)
    fill_random(state, out)

    def rotate_left(value, distance):
        value %= 2**64
        return (value << distance | value >> 64 - distance) % 2**64

    for drawn in out[::3, 0]:
        assert drawn == x
        x, y = 15241094284759029579 * y % 2**64, rotate_left(y - x, 27)


@jit
def draw_masks(state, table, probability, words, out):
    write_probability(table, 0, 0, 64, probability)
    generator = load_generator(state)
    for i in range(len(out)):
        generator, mask = draw_bernoulli(generator, table, 1, (load(words, 0),), load(words, 1))
        store(out, i, mask)


@pytest.mark.parametrize("probability", [0.0, 2e-6, 3e-4, 2**-8, 0.0276, 1 / 3, 0.9375])
def test_bernoulli_draws_have_their_probability_and_are_independent(probability):
    table, out = np.zeros((WORDS_PER_CLASS, 64), np.uint8), np.empty((2**18, 8), np.uint64)
    words = np.repeat(np.array([0, 2**64 - 1], np.uint64), 8)
    draw_masks(create_generator_state(SeedSequence(4)), table, probability, words, out)
    set_count, pair_count = (
        np.bitwise_count(out).sum(),
        np.bitwise_count(out & out >> 1 & 2**64 // 3).sum(),
    )
    assert stats.binomtest(int(set_count), out.size * 64, probability).pvalue > 1e-4
    assert stats.binomtest(int(pair_count), out.size * 32, probability**2).pvalue > 1e-4
    if probability > 1e-3:
        assert stats.binomtest(int(set_count), out.size * 64, probability * 1.01).pvalue < 1e-4


DIGEST = """
import hashlib, numpy as np
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.multispin.lattice import MultispinLatticeSampler
model = build_hypercubic("square", 2, 21, -1.0)
sampler = MultispinLatticeSampler(model, 0.3, np.random.SeedSequence(5))
out = np.empty((200, 3, sampler.chain_count))
sampler.advance(2.2, out)
print(hashlib.sha256(out.tobytes() + sampler.get_spins().tobytes()).hexdigest())
"""


def compute_digest(root, **environment):
    argv = [sys.executable, "-c", DIGEST]
    return subprocess.check_output(argv, cwd=root, env=os.environ | environment, text=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 targets")
def test_every_target_gives_the_same_chains(pytestconfig):
    root = pytestconfig.rootpath
    native = compute_digest(root)
    assert compute_digest(root, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma") == native
    assert compute_digest(root, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == native


def test_compiled_code_is_reused_and_a_truncated_cache_repairs_itself(pytestconfig, tmp_path):
    root, cache = pytestconfig.rootpath, {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = compute_digest(root, **cache)
    assert "data saved" not in compute_digest(root, **cache, NUMBA_DEBUG_CACHE="1")
    for file in tmp_path.rglob("*sweeps*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    recompiled = compute_digest(root, **cache, NUMBA_DEBUG_CACHE="1")
    assert "data saved" in recompiled
    assert recompiled.endswith(first)
