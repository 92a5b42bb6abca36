import dataclasses
import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pipeline import BoltzmannMachine, InputError
from pipeline.core import registry
from pipeline.studies.boltzmann.exact import (
    UNCLAMPED,
    compute_likelihood_gradient,
    compute_log_partitions,
)
from pipeline.studies.boltzmann.likelihood import (
    EmpiricalDistribution,
    ImportanceSettings,
    estimate_log_partitions,
)
from pipeline.studies.boltzmann.model import BoltzmannParameters, Connectivity
from pipeline.studies.boltzmann.sampler import draw_states

Seed = np.random.SeedSequence
PARITY = np.array([bits for bits in itertools.product((0, 1), repeat=3) if sum(bits) % 2 == 0])
DATA = np.array([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1]], bool)


def create_machine(seed, visible, hidden, connections, spread=1.0, temperature=1.3):
    generator, units = np.random.default_rng(seed), visible + hidden
    if connections == "mask":
        half = np.triu(generator.random((units, units)) < 0.6, 1)
        connections = half | half.T
    connectivity, weights = (
        Connectivity.from_connections(visible, hidden, connections),
        generator.normal(size=(units, units)),
    )
    weights = (weights + weights.T)[connectivity.graph.nonzero()] * spread / 2**0.5
    return BoltzmannParameters(
        connectivity,
        connectivity.flatten_entries(weights),
        generator.normal(size=units),
        temperature,
    )


def enumerate_states(units):
    return np.array(list(itertools.product((0, 1), repeat=units)))


def compute_reference_energies(weights, biases):
    states = enumerate_states(len(biases))
    return -((states @ weights / 2 + biases) * states).sum(1)


def compute_reference_divergence(weights, biases, temperature, data):
    distribution = special.softmax(-compute_reference_energies(weights, biases) / temperature)
    visible = distribution.reshape(2 ** data.shape[1], -1).sum(1)
    return special.rel_entr(count_states(data) / len(data), visible).sum()


def count_states(states):
    units = states.shape[1]
    return np.bincount(states @ 2 ** np.arange(units)[::-1], minlength=2**units)


def build_learning_rule(name, **changes):
    values = registry.strip_metadata(registry.get_option("learning", name))
    return registry.resolve_target("learning", name)(**values | changes)


topologies = st.sampled_from(["restricted", "full", "mask"])


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), topologies)
def test_the_exact_gradient_matches_finite_differences_of_the_divergence(seed, hidden, connections):
    machine, distribution = (
        create_machine(seed, 4, hidden, connections),
        EmpiricalDistribution.from_data(DATA),
    )
    weights, biases, step = machine.matrix.toarray(), machine.biases, 1e-5
    _, pairs, means = compute_likelihood_gradient(
        machine, distribution.patterns, distribution.probabilities
    )

    def compute_derivative(weight_step, bias_step):
        up, down = (
            compute_reference_divergence(
                weights + s * weight_step, biases + s * bias_step, 1.3, DATA
            )
            for s in (step, -step)
        )
        return (up - down) / (2 * step)

    unit, gaps = np.eye(len(biases)), machine.connectivity.build_matrix(pairs).toarray()
    for i, j in zip(*machine.connectivity.graph.nonzero(), strict=True):
        both = np.outer(unit[i], unit[j]) + np.outer(unit[j], unit[i])
        assert -gaps[i, j] / 1.3 == pytest.approx(compute_derivative(both, 0), abs=1e-7)
    assert -means / 1.3 == pytest.approx([compute_derivative(0, each) for each in unit], abs=1e-7)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), topologies)
def test_spins_and_units_have_the_same_energy_and_partition_function(seed, hidden, connections):
    machine = create_machine(seed, 5, hidden, connections, spread=20)
    energies = compute_reference_energies(machine.matrix.toarray(), machine.biases)
    spins = 2 * enumerate_states(5 + hidden) - 1
    assert machine.to_couplings().compute_energy(spins) == pytest.approx(energies, abs=1e-9)
    assert compute_log_partitions(machine) == pytest.approx(special.logsumexp(-energies / 1.3))


def test_zero_weights_give_ten_units_the_likelihood_of_ten_coins():
    still = {"spread": 0, "fitted_biases": False}
    data = np.stack([np.zeros(10), np.ones(10)])
    machine = BoltzmannMachine(hidden=3, cycles=1, learning_rate=1e-9, options=still).fit(data)
    assert machine.score(data) == pytest.approx(-6.9315, abs=1e-4)


@pytest.mark.parametrize("random_order", [False, True])
@pytest.mark.parametrize("name", ["anneal", "persistent"])
@pytest.mark.parametrize("connections", ["restricted", "mask"])
def test_the_sampled_gradient_matches_the_exact_one_within_its_errors(
    connections, name, random_order
):
    machine, distribution = (
        create_machine(1, 4, 3, connections),
        EmpiricalDistribution.from_data(DATA),
    )
    settings = build_learning_rule(
        name, learning_rate=1, halving=None, temperature=1.3, batch_size=1000, schedule=[1] * 40
    )
    learner = settings.create_learner(machine, distribution, random_order, Seed(2))
    state, slots, steps = learner.get_state(), machine.connectivity.slots, []
    start = {key: state[key].copy() for key in ("weights", "biases")}
    for cycle in range(2000 if name == "persistent" else 200):
        learner.advance(cycle, cycle + 1)
        moved = {key: state[key] - start[key] for key in start}
        steps.append(np.append(moved["weights"][slots], moved["biases"]))
        learner.restore(state | start)
    blocks = np.reshape(steps, (100, -1, len(steps[0]))).mean(1)[1:]

    def compute_max_z_score(temperature):
        other = dataclasses.replace(machine, temperature=temperature)
        _, pairs, means = compute_likelihood_gradient(
            other, distribution.patterns, distribution.probabilities
        )
        return abs((blocks.mean(0) - np.append(pairs[slots], means)) / stats.sem(blocks)).max()

    assert compute_max_z_score(1.3) < 4
    assert compute_max_z_score(1.3 * 1.05) > 6


@pytest.mark.parametrize("random_order", [False, True])
@pytest.mark.parametrize("clamps", [[], [1, 0, -1]])
def test_samples_follow_the_exact_distribution_given_their_clamps(clamps, random_order):
    machine = create_machine(3, 3, 2, "full")
    rows = np.tile(np.int8(clamps), (40_001, 1))
    counts = count_states(draw_states(machine, rows, 60, Seed(4), random_order))
    allowed = ((2 * enumerate_states(5) - 1)[:, : len(clamps)] * clamps >= 0).all(1)
    energies = compute_reference_energies(machine.matrix.toarray(), machine.biases)[allowed]

    def compute_p_value(temperature):
        expected = len(rows) * special.softmax(-energies / temperature)
        return stats.chisquare(counts[allowed], expected).pvalue

    assert compute_p_value(1.3) > 1e-3
    assert compute_p_value(1.3 * 1.08) < 1e-6


@pytest.mark.parametrize("clamps", [UNCLAMPED, DATA[:1]])
@pytest.mark.parametrize("connections", ["restricted", "full"])
def test_importance_sampling_matches_enumeration_with_calibrated_errors(connections, clamps):
    machine, log_odds = (
        create_machine(5, 4, 12, connections),
        EmpiricalDistribution.from_data(DATA).log_odds,
    )
    importance = ImportanceSettings(steps=400)
    runs = [
        estimate_log_partitions(machine, clamps, log_odds, importance, Seed(s)) for s in range(100)
    ]
    values, errors = np.squeeze(runs).T
    assert abs(values.mean() - compute_log_partitions(machine, clamps)) < 3.5 * stats.sem(values)
    assert values.std() / np.sqrt((errors**2).mean()) == pytest.approx(1, abs=0.25)
    warmer = dataclasses.replace(machine, temperature=1.3 * 1.02)
    assert abs(values.mean() - compute_log_partitions(warmer, clamps)) > 6 * stats.sem(values)


def test_a_machine_too_large_to_enumerate_gets_its_divergence_with_an_error(monkeypatch):
    data = np.random.default_rng(6).random((40, 8)) < 0.3
    machine = BoltzmannMachine(hidden=6, connections="full", cycles=500).fit(data)
    exact = machine.divergence(data)
    monkeypatch.setattr("pipeline.studies.boltzmann.exact.MAX_TERMS", 1)
    sampled = machine.divergence(data)
    assert exact.error == 0 < sampled.error < 0.03
    assert abs(sampled.value - exact.value) < 3.5 * sampled.error


@pytest.mark.parametrize(
    ("name", "cycles"), [("exact", None), ("anneal", None), ("persistent", 6e4)]
)
def test_hidden_units_learn_parity_which_a_machine_without_them_cannot(name, cycles):
    parameters = {"connections": "full", "learning": name, "cycles": cycles}
    machine = BoltzmannMachine(hidden=4, **parameters).fit(PARITY)
    divergence = machine.divergence(PARITY).value
    assert divergence < 0.1
    assert divergence == pytest.approx(
        compute_reference_divergence(machine.weights_, machine.biases_, 1, PARITY)
    )
    assert np.array_equal(machine.weights_, machine.weights_.T)
    assert (machine.sample(1000).sum(1) % 2).mean() < 0.1
    plain = BoltzmannMachine(hidden=0, **parameters).fit(PARITY)
    assert plain.divergence(PARITY).value == pytest.approx(np.log(2), abs=0.01)
    cues = np.where([True, True, False], PARITY, np.nan).repeat(50, 0)
    assert (machine.complete(cues) == PARITY.repeat(50, 0)).all(1).mean() > 0.9


@pytest.mark.parametrize("connections", ["restricted", "full"])
def test_a_wide_machine_steps_by_the_co_occurrences_of_its_chains(connections):
    data = np.random.default_rng(8).random((20, 150)) < 0.4
    machine, distribution = (
        create_machine(9, 150, 70, connections, 0.1),
        EmpiricalDistribution.from_data(data),
    )
    settings = build_learning_rule("anneal", learning_rate=1, batch_size=20, measured=1)
    learner = settings.create_learner(machine, distribution, False, Seed(0))
    learner.advance(0, 1)
    clamped, free = (np.hstack(each.states)[:220, :20] for each in learner._chains)
    step = (clamped @ clamped.T - free @ free.T) / 20 * machine.connectivity.graph.toarray()
    assert (learner.get_machine().matrix - machine.matrix).toarray() == pytest.approx(
        step, abs=1e-6
    )
    assert sorted(clamped[:150].T.tolist()) == sorted(data.tolist())


def test_weights_outside_the_mask_stay_zero():
    mask = create_machine(7, 4, 3, "mask").connectivity.graph.toarray()
    for name in ("exact", "persistent"):
        machine = BoltzmannMachine(hidden=3, connections=mask, learning=name, cycles=50).fit(DATA)
        assert np.array_equal(machine.weights_ != 0, mask)


@pytest.mark.parametrize("name", ["exact", "persistent"])
def test_decay_holds_the_weights_where_it_balances_the_gradient(name):
    options, distribution = {"decay": 0.05, "halving": 200}, EmpiricalDistribution.from_data(DATA)
    fitted = BoltzmannMachine(hidden=0, connections="full", learning=name, options=options)
    machine = fitted.fit(DATA)._parameters
    _, pairs, _ = compute_likelihood_gradient(
        machine, distribution.patterns, distribution.probabilities
    )
    assert abs(pairs).max() > 0.03
    assert pairs == pytest.approx(0.05 * machine.weights, abs=0.01)


def test_the_papers_protocol_moves_every_weight_by_two_or_not_at_all():
    machine = BoltzmannMachine(hidden=8, connections="full", learning="paper", cycles=1).fit(DATA)
    assert set(machine.weights_[np.triu_indices(12, 1)]) == {-2, 0, 2}


@pytest.mark.parametrize("connections", ["restricted", "full"])
def test_transform_gives_the_probabilities_of_the_hidden_units(connections):
    machine = BoltzmannMachine(hidden=2, connections=connections, cycles=500).fit(DATA)
    energies = compute_reference_energies(machine.weights_, machine.biases_).reshape(16, 4)
    exact = special.softmax(-energies, 1) @ enumerate_states(2)
    estimated = machine.transform(enumerate_states(4).repeat(20, 0)).reshape(16, 20, 2).mean(1)
    assert estimated == pytest.approx(exact, abs=1e-9 if connections == "restricted" else 0.06)


def test_a_restricted_machine_beats_scikit_learns_likelihood_on_its_digits():
    digits = pytest.importorskip("sklearn.datasets").load_digits().data
    machine = BoltzmannMachine(hidden=16, threshold=7, track=True).fit(digits[:1400])
    assert machine.score(digits[1400:]) > -19.15
    assert machine.history_["divergence"][-1] == pytest.approx(machine.divergence(digits[:1400])[0])


def test_scikit_learn_can_clone_a_machine():
    machine = BoltzmannMachine(hidden=3, options={"decay": 0.1})
    assert pytest.importorskip("sklearn.base").clone(machine).get_params() == machine.get_params()


@pytest.mark.parametrize("name", ["machine.zarr", "machine.zarr.zip"])
@pytest.mark.parametrize("connections", ["restricted", np.eye(7)[::-1]])
def test_a_saved_machine_loads_to_the_bit(tmp_path, name, connections):
    images = 2 * DATA.reshape(4, 2, 2).astype(int) - 1
    machine = BoltzmannMachine(hidden=3, connections=connections, cycles=100, seed=5).fit(images)
    machine.save(tmp_path / name)
    machine.save(tmp_path / name)
    loaded = BoltzmannMachine.load(tmp_path / name)
    assert np.array_equal(loaded.sample(20), machine.sample(20))
    assert np.array_equal(loaded.weights_, machine.weights_)
    assert np.array_equal(loaded.fit(images).weights_, machine.weights_)
    if name.endswith("zarr"):
        assert np.array_equal(xr.open_zarr(tmp_path / name).bias, machine.biases_)


def test_saving_never_replaces_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    machine = BoltzmannMachine(cycles=1).fit(DATA)
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="is no saved machine"):
            machine.save(path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden": 0}, "connections=full"),
        ({"hidden": -1}, "hidden=-1"),
        ({"hidden": 10**9}, "a machine may have"),
        ({"learning": "sgd"}, "no learning 'sgd'"),
        ({"learning_rate": 0}, "learning_rate=0"),
        ({"options": {"momentum": 1}}, "no option momentum"),
        ({"hidden": 1, "connections": np.tri(5)}, "symmetric"),
        ({"connections": np.eye(3)}, "20×20"),
        ({"hidden": 40, "connections": "full", "learning": "exact"}, "too many states"),
    ],
)
def test_bad_parameters_get_a_message_that_names_them(parameters, message):
    with pytest.raises(InputError, match=message):
        BoltzmannMachine(**parameters).fit(DATA)
