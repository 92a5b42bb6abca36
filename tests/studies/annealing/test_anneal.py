"""The `anneal` and `graph` workflows against enumeration and published optima."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.api.running import plan_run
from pipeline.core.errors import InputError
from pipeline.exact.enumeration import enumerate_states
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.single_flip.fixed_point import build_layout
from pipeline.studies.annealing.objective import (
    build_schedule,
    quantize_couplings,
    recombine_states,
)

UPPER = np.triu(np.random.default_rng(0).normal(size=(12, 12)))
SPINS = enumerate_states(12)
PAIRS = np.einsum("si,ij,sj->s", SPINS, np.triu(UPPER, 1), SPINS)
SCORES = {
    "ising": -PAIRS - SPINS @ UPPER.diagonal(),
    "maxcut": (np.triu(UPPER, 1).sum() - PAIRS) / 2,
    "qubo": np.einsum("si,ij,sj->s", SPINS > 0, UPPER, SPINS > 0),
}


def build_torus(length, seed=0):
    first, second, _ = build_hypercubic("square", 2, length).edges()
    values = np.random.default_rng(seed).normal(size=len(first))
    return Couplings.from_edges(length**2, first, second, values)


@pytest.mark.parametrize("goal", [None, "min", "max"])
@pytest.mark.parametrize("problem", list(SCORES))
def test_the_optimum_is_found_and_reported_in_the_problems_own_terms(study, problem, goal):
    summary = study({"problem": problem, "goal": goal}, "anneal", input=UPPER)
    score = summary.best_cut if problem == "maxcut" else summary.best_energy
    is_maximized = goal == "max" or (problem, goal) == ("maxcut", None)
    assert float(score) == pytest.approx((max if is_maximized else min)(SCORES[problem]))
    state = summary.best_state.values
    assert set(state) <= {0 if problem == "qubo" else -1, 1}
    assert SCORES[problem][(state > 0) @ 2 ** np.arange(12)] == pytest.approx(float(score))
    assert summary.proven
    assert summary.confirmed
    assert summary.hits > 0.5 * summary.anneals
    assert summary.sweeps == 2048


@pytest.mark.parametrize(
    ("name", "settings", "score", "best"),
    [
        ("G1.txt", {"problem": "maxcut"}, "best_cut", 11624),
        ("G11.txt", {"problem": "maxcut"}, "best_cut", 564),
        ("bqp50_1.qubo", {"goal": "max"}, "best_energy", 2098),
        ("bqp250_1.qubo", {"goal": "max"}, "best_energy", 45607),
        ("torus8x8_0.latfile", {}, "best_energy", -1.416666 * 64),
        ("torus16x16_0.latfile", {}, "best_energy", -1.296905 * 256),
    ],
)
def test_published_optima_are_reached(study, reference, name, settings, score, best):
    summary = study(settings, "anneal", input=reference / "graphs" / name)
    assert float(summary[score]) == pytest.approx(best, rel=1e-6)


def test_the_command_keeps_the_users_names_and_needs_the_file_only_once(command, tmp_path):
    (tmp_path / "g.csv").write_text("from,to,weight\n=z,b,2\nb,c,1\nc,=z,3\n")
    argv = "run", "anneal", "problem=maxcut", "grid.repeat=[0,1]", "--input=g.csv", "--output=a"
    status, out, _ = command(*argv)
    assert status == 0
    assert "Best cut: 5\n" in out
    sides = pd.read_csv("a/best_state.csv", index_col="variable").value
    assert sides["b"] == sides["c"] == -sides["'=z"]
    assert (tmp_path / "a/figures/annealing.png").exists()
    (tmp_path / "g.csv").unlink()
    assert list(pipeline.report("a")["variable"]) == ["=z", "b", "c"]


@pytest.mark.parametrize("sampler", ["heat_bath", "swendsen_wang"])
def test_other_samplers_anneal_too(study, sampler):
    summary = study({"sampler": sampler, "sweeps": 200}, "anneal", input=UPPER)
    assert float(summary.best_energy) == pytest.approx(SCORES["ising"].min())
    assert summary.hits > 0
    assert summary.attempts == 200 * summary.chains * 12


def test_a_problem_without_couplings_has_a_best_state(study):
    assert study({}, "anneal", input=np.zeros((4, 4))).best_energy == 0
    assert study({}, "anneal", input=[[-2.0]]).best_state.values.tolist() == [-1]


@pytest.mark.parametrize(
    ("settings", "source", "message"),
    [
        ({}, None, "--input"),
        ({"sampler": "tempering"}, UPPER, "cannot anneal"),
        ({"hot": 1, "cold": 2}, UPPER, "hot=1 is below cold=2"),
        ({"problem": "cut"}, UPPER, "problem=cut"),
        ({"model": "lattice", "model.L": 4}, UPPER, "model"),
    ],
)
def test_invalid_settings_are_rejected_before_the_directory_is_created(
    tmp_path, settings, source, message
):
    with pytest.raises(InputError, match=message):
        pipeline.run("anneal", settings, tmp_path / "out", source)
    assert not (tmp_path / "out").exists()


def build_experiment(tmp_path, **settings):
    return plan_run(
        "anneal", settings, tmp_path, build_torus(6).matrix, None
    ).samples.study.build_experiment()


def are_records_equal(one, other):
    arrays = (np.array_equal(one.arrays[name], other.arrays[name]) for name in one.arrays)
    return one.progress == other.progress and all(arrays)


def test_checkpoints_and_a_raised_limit_give_the_record_of_an_uninterrupted_search(tmp_path):
    seed, longer = np.random.SeedSequence(1), build_experiment(tmp_path, max_sweeps=512)
    expected, record, steps = longer.run(seed, None, lambda: False), None, itertools.count()
    for experiment in (build_experiment(tmp_path, max_sweeps=128), longer):
        while experiment.estimate_remaining_seconds(record and record.progress):
            record = experiment.run(seed, record, lambda: next(steps) % 7 == 0)
    assert are_records_equal(record, expected)
    assert not are_records_equal(
        longer.run(np.random.SeedSequence(2), None, lambda: False), expected
    )


def test_more_sweeps_restart_and_fewer_keep_the_longer_result(tmp_path):
    seed, (short, long) = (
        np.random.SeedSequence(1),
        (build_experiment(tmp_path, sweeps=n) for n in (1, 99)),
    )
    record = long.run(seed, short.run(seed, None, lambda: False), lambda: False)
    assert are_records_equal(record, long.run(seed, None, lambda: False))
    assert short.estimate_remaining_seconds(record.progress) == 0


@pytest.mark.parametrize(("hot", "cold"), [(9, 0.5), (1e-9, None), (None, 1e9), (2, 2)])
def test_a_users_temperatures_are_the_ends_of_a_decreasing_schedule(tmp_path, hot, cold):
    temperatures = (
        build_experiment(tmp_path, hot=hot, cold=cold).build_schedule().compute_temperatures(64)
    )
    assert (np.diff(np.log(temperatures)) < 1e-12).all()
    assert temperatures[[0, -1]] == pytest.approx([hot or cold, cold or hot])


def test_the_schedule_scales_with_the_couplings():
    model = build_torus(8)
    scaled = Couplings(model.matrix * 1024, model.fields)
    assert build_schedule(scaled) == pytest.approx(1024 * np.array(build_schedule(model)))


def test_real_couplings_are_rounded_to_narrow_lanes_unless_small_ones_would_lose_precision():
    model, spins = build_torus(3), enumerate_states(9)
    quantized, resolution = quantize_couplings(model)
    assert build_layout(quantized).network.field_increments.dtype == np.int32
    assert (
        0
        < abs(quantized.compute_energy(spins) - model.compute_energy(spins)).max() / 9
        < resolution
        < 1e-7
    )
    model.fields[0] = 1e9
    assert quantize_couplings(model) == (model, 0)


def test_a_tie_is_broken_by_a_field_that_the_rounding_loses(study):
    matrix = build_torus(4).matrix.toarray()
    for field in (1e-11, -1e-11):
        matrix[0, 0] = field
        assert study({}, "anneal", input=matrix).best_state[0] == np.sign(field)


@given(st.integers(0, 999))
def test_recombined_states_are_lower_than_any_of_their_sources(seed):
    model, rng = build_torus(12, seed), np.random.default_rng(seed)
    model.fields[:] = seed % 2 * rng.normal(size=144)
    states = np.where(rng.random((4, 144)) < 0.2, -1, 1).astype(np.int8)
    assert (
        model.compute_energy(recombine_states(model, states)) < model.compute_energy(states).min()
    )


def test_the_graph_workflow_agrees_with_enumeration(study):
    summary = study({"grid.temperature": [2, 4], "grid.field": 0.3}, "graph", input=UPPER)
    energies = SCORES["ising"] - 0.3 * SPINS.sum(1)
    for temperature in (2, 4):
        point = summary.sel(temperature=temperature, field=0.3)
        exact, biased = (
            np.average(energies, weights=np.exp(-energies / (temperature * factor))) / 12
            for factor in (1, 1.03)
        )
        assert abs(point.energy - exact) < 4 * point.energy_error < abs(point.energy - biased)
