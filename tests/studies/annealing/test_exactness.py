"""`hits` and `confirmed` on penalty problems and wide ranges, against exact arithmetic."""

import itertools
from fractions import Fraction

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.api.running import plan_run
from pipeline.models.problems import Problem
from pipeline.studies.annealing.exact import find_ground_state


def build_knapsack(item_count, seed):
    """The model, and its minimum by dynamic programming."""
    weights, values = np.random.default_rng(seed).integers(10, 1000, (2, item_count)).tolist()
    capacity, names = sum(weights) // 2, [f"x{item}" for item in range(item_count)]
    model = dimod.BQM(dict(zip(names, np.negative(values), strict=True)), {}, 0, "BINARY")
    terms = list(zip(names, weights, strict=True))
    model.add_linear_inequality_constraint(terms, max(values), "capacity", ub=capacity)
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return model, -best[-1]


def plan_study(directory, source, **overrides):
    return plan_run("anneal", overrides, directory, source, None).samples.study


@pytest.fixture
def without_enumeration(monkeypatch):
    monkeypatch.setattr("pipeline.studies.annealing.objective.MAX_ENUMERATED_VARIABLES", 0)


def test_a_small_knapsack_is_solved_and_proven(study):
    model, optimum = build_knapsack(12, 0)
    summary = study({}, "anneal", input=model)
    state = dict(zip(summary["variable"].values, summary.best_state.values, strict=True))
    assert summary.best_energy == model.energy(state) == optimum
    assert summary.proven
    assert summary.hits < 0.1 * summary.anneals


@pytest.mark.parametrize("item_count", [12, 50])
def test_annealing_alone_confirms_no_wrong_knapsack(study, without_enumeration, item_count):
    model, optimum = build_knapsack(item_count, 1)
    summary = study({"max_sweeps": 2048, "grid.repeat": [0, 1]}, "anneal", input=model)
    assert not summary.proven.any()
    assert (summary.best_energy >= optimum).all()
    assert not (summary.confirmed & (summary.best_energy > optimum)).any()
    assert (summary.hits < 10).all()


def test_hits_are_the_chains_whose_states_have_the_best_energy(tmp_path, without_enumeration):
    """The energies 0, -1 and -2 lie under a penalty of 1e15, and the chains stay hot."""
    qubo = np.diag([-1.0, -1, 1e15, 1e15])
    study = plan_study(tmp_path, qubo, problem="qubo", sweeps=1, hot=1e9, cold=1e9, chains=64)
    record = study.build_experiment().run(np.random.SeedSequence(0), None, lambda: False)
    bits = record.arrays["state.sampler.words"][:, None] >> np.arange(64, dtype=np.uint64) & 1
    result = study.reduce_records([record])
    assert result["best_energy"] == -2
    assert 0 < result["hits"] == (bits.T == [1, 1, 0, 0]).all(1).sum() < 32


def test_terms_that_the_sampler_cannot_resolve_count_in_the_result(study):
    qubo = np.array([[-1e-40, -1e-40, 1], [0, 0, 0], [0, 0, 0]])
    summary = study({"problem": "qubo"}, "anneal", input=qubo)
    assert summary.best_energy == -2e-40
    assert summary.confirmed
    padded = np.diag(np.ones(40))
    padded[:3, :3] = qubo
    summary = study({"problem": "qubo", "max_sweeps": 2048}, "anneal", input=padded)
    assert summary.best_energy == -2e-40
    assert not summary.confirmed


@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 10, 20, 90]),
    st.sampled_from(["qubo", "ising"]),
    st.sampled_from([1, -1]),
)
def test_energies_and_the_ground_state_match_rational_arithmetic(seed, decades, problem_type, sign):
    rng, size = np.random.default_rng(seed), 8
    ends = np.array(np.triu_indices(size), np.int32)
    ends = ends[:, rng.random(ends.shape[1]) < 0.4]
    scales = 10.0 ** (-decades * rng.integers(3, size=ends.shape[1]) / 2)
    values = rng.choice([-1, 1, 0.1, -0.3], ends.shape[1]) * scales
    arrays = {"ends": ends, "values": values, "offset": np.array(0.0), "numbers": np.arange(size)}
    problem = Problem(arrays | {"kind": np.frombuffer(f'"{problem_type}"'.encode(), np.uint8)})
    terms = list(zip(*ends.tolist(), map(Fraction, values), strict=True))

    def compute_energy(spins):
        x = [int(spin > 0) if problem_type == "qubo" else int(spin) for spin in spins]
        total = sum(value * x[i] * (x[j] if i != j else 1) for i, j, value in terms)
        return total if problem_type == "qubo" else -total

    states = np.array(list(itertools.product((-1, 1), repeat=size)), np.int8)
    expected = [compute_energy(state) for state in states]
    assert problem.compute_energies(states).tolist() == list(map(float, expected))
    with pytest.MonkeyPatch.context() as patch:  # several blocks
        patch.setattr("pipeline.studies.annealing.exact._INNER_VARIABLES", 3)
        patch.setattr("pipeline.studies.annealing.exact._BLOCK_ROWS", 4)
        ground_state = find_ground_state(problem, sign)
    assert sign * compute_energy(ground_state) == min(sign * energy for energy in expected)


def test_a_stalled_search_ends_unless_max_sweeps_is_set(tmp_path):
    couplings = np.eye(800, k=1)
    lengths = [64 << run for run in range(10)]
    progress = {"lengths": lengths, "length": 0, "sweeps": 0, "sure": False}
    stalled, improving = (progress | {"improved_length": length} for length in (1024, 2048))
    default = plan_study(tmp_path, couplings).build_experiment()
    assert (
        default.estimate_remaining_seconds(stalled)
        == 0
        < default.estimate_remaining_seconds(improving)
    )
    assert (
        default.estimate_spent_seconds(stalled)
        == default.estimate_remaining_seconds(None)
        < default.max_seconds
    )
    assert (
        plan_study(tmp_path, couplings, max_sweeps=2**16)
        .build_experiment()
        .estimate_remaining_seconds(stalled)
    )
