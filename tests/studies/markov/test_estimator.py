import numpy as np
import pytest
import quantecon
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from pipeline import InputError, MarkovChain


def build_random_matrix(seed, states, density):
    random = np.random.default_rng(seed)
    matrix = random.random((states, states)) * (random.random((states, states)) < density)
    matrix[np.arange(states), random.integers(states, size=states)] += 0.1
    return matrix / matrix.sum(1, keepdims=True)


def build_sparse_chain(states, seed=0):
    """A ring with three random jumps from each state: it mixes well and is not reversible."""
    random, here = np.random.default_rng(seed), np.arange(states)
    targets = np.append((here + 1) % states, random.integers(states, size=3 * states))
    matrix = sparse.csr_array((random.random(4 * states) + 0.1, (np.tile(here, 4), targets)))
    return sparse.csr_array(matrix / matrix.sum(1)[:, None])


matrices = st.builds(
    build_random_matrix, st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0, 0.1, 0.5])
)


def test_a_matrix_by_columns_is_recognised():
    chain = MarkovChain([[1 / 3, 2 / 5], [2 / 3, 3 / 5]])
    assert chain.orientation == "columns"
    assert chain.stationary == pytest.approx(np.array([[3 / 8, 5 / 8]]))
    assert chain.spectral_gap == pytest.approx(14 / 15)
    assert chain.evolve([1, 0]) == pytest.approx([1 / 3, 2 / 3])
    assert chain.is_ergodic
    assert chain.detailed_balance


def test_a_swap_has_a_distribution_but_does_not_converge():
    chain = MarkovChain([[0, 1], [1, 0]])
    assert (chain.period, chain.converges, chain.mixing_time()) == (2, False, np.inf)
    assert chain.stationary.tolist() == [[0.5, 0.5]]
    assert "period 2" in chain.explain()
    assert chain.evolve(0, 10**12 + 1).tolist() == [0, 1]


def test_the_identity_has_one_distribution_a_state():
    chain = MarkovChain(np.eye(4))
    assert np.array_equal(chain.stationary, np.eye(4))
    assert "4 closed classes" in chain.explain()


@given(matrices)
def test_random_chains_agree_with_quantecon(matrix):
    ours, theirs = MarkovChain(matrix, "rows"), quantecon.MarkovChain(matrix)
    for classes, expected in (
        (ours.communicating_classes, theirs.communication_classes),
        (ours.recurrent_classes, theirs.recurrent_classes),
    ):
        assert [each.tolist() for each in classes] == sorted(each.tolist() for each in expected)
    distributions = sorted(
        theirs.stationary_distributions, key=lambda distribution: (distribution > 0).argmax()
    )
    assert ours.stationary == pytest.approx(np.array(distributions), abs=1e-12)
    assert (ours.period, ours.is_irreducible) == (theirs.period, theirs.is_irreducible)


@given(matrices)
def test_absorption_and_mixing_follow_from_plain_powers(matrix):
    chain = MarkovChain(matrix, "rows")
    left = chain.transient_states
    fundamental = np.linalg.inv(np.eye(len(left)) - matrix[np.ix_(left, left)])
    assert chain.absorption_times[left] == pytest.approx(fundamental.sum(1))
    late = np.linalg.matrix_power(matrix, 2**20)
    for number, members in enumerate(chain.recurrent_classes):
        expected = late[:, members].sum(1)
        assert chain.absorption_probabilities[:, number] == pytest.approx(expected, abs=1e-8)
    if chain.converges:

        def distance(steps):
            return abs(np.linalg.matrix_power(matrix, steps) - chain.stationary).sum(1).max() / 2

        mixing = int(chain.mixing_time(0.2))
        assert distance(mixing) <= 0.2
        assert mixing == 0 or distance(mixing - 1) > 0.2
        steps, curve = chain.total_variation()
        assert curve == pytest.approx([distance(int(each)) for each in steps], abs=1e-9)


@pytest.mark.parametrize("states", [5, 3000])
def test_a_nearly_reducible_chain_keeps_its_digits(states):
    """Two copies of a chain, with three times the leak one way, share the weight 3 to 1."""
    block = build_sparse_chain(states)
    matrix = sparse.block_diag([block, block], "lil")
    matrix[0, states], matrix[states, 0] = 1e-18, 3e-18
    distribution = MarkovChain(matrix.tocsr(), "rows").stationary[0]
    assert distribution[:states] == pytest.approx(3 * distribution[states:], rel=1e-8)


def test_a_large_well_mixing_chain_is_iterated():
    chain = MarkovChain(build_sparse_chain(50_000))
    distribution = chain.stationary[0]
    assert distribution @ chain.matrix == pytest.approx(distribution, rel=1e-8, abs=0)
    assert not chain.detailed_balance


def test_large_slow_chains_are_solved_directly():
    states = 20_000
    here, rates = np.arange(states), np.linspace(0.1, 0.9, states)
    ring = sparse.diags_array(1 - rates) + sparse.coo_array((rates, (here, (here + 1) % states)))
    assert MarkovChain(ring, "rows").stationary[0] == pytest.approx(1 / rates / (1 / rates).sum())

    ruin = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(states, states)).tolil()
    ruin[0, :2], ruin[-1, -2:] = [1, 0], [0, 1]
    chain = MarkovChain(ruin.tocsr())
    assert chain.absorption_times == pytest.approx(here * here[::-1])
    assert chain.absorption_probabilities[:, 1] == pytest.approx(here / here[-1])


@pytest.mark.parametrize("states", [200, 5000])
def test_a_drifting_queue_has_a_geometric_distribution(states):
    queue = sparse.diags_array([0.9, 0.1], offsets=[-1, 1], shape=(states, states)).tolil()
    queue[0, 0], queue[-1, -1] = 0.9, 0.1
    chain = MarkovChain(queue.tocsr())
    assert chain.stationary[0, :200] == pytest.approx(
        8 / 9 * 9.0 ** -np.arange(200), rel=1e-9, abs=0
    )
    if states == 200:
        assert chain.spectral_gap == pytest.approx(1 - 0.6 * np.cos(np.pi / states))


@given(st.integers(0, 10**6), st.floats(0.2, 5))
def test_metropolis_hastings_has_the_boltzmann_distribution(seed, temperature):
    energies = np.random.default_rng(seed).normal(size=7)
    chain = MarkovChain.metropolis(energies, build_random_matrix(seed, 7, 1), temperature)
    weights = np.exp(-energies / temperature)
    assert chain.stationary[0] == pytest.approx(weights / weights.sum())
    assert chain.detailed_balance


def test_a_two_state_chain_has_its_known_tau():
    chain = MarkovChain([[0.95, 0.05], [0.05, 0.95]])
    assert chain.autocorrelation_time([0, 1]) == pytest.approx(9.5)


@pytest.mark.parametrize("threshold", [None, "_MIN_BUFFERED_SLOTS", "_MAX_ALIAS_ENTRIES"])
def test_simulated_steps_follow_the_matrix(threshold, monkeypatch):
    if threshold:
        monkeypatch.setattr(f"pipeline.studies.markov.sampler.{threshold}", 0)
    matrix = build_random_matrix(1, 30, 0.5)
    chain = MarkovChain(matrix)
    path = chain.simulate(2_000_000, start=3, seed=0)
    counts = np.bincount(path[:-1] * 30 + path[1:], minlength=900).reshape(30, 30)

    def p_value(claimed):
        expected = (counts.sum(1, keepdims=True) * claimed)[matrix > 0]
        return stats.chisquare(counts[matrix > 0], expected, ddof=29).pvalue

    off = matrix**1.05
    assert path[0] == 3
    assert not counts[matrix == 0].any()
    assert p_value(matrix) > 1e-3
    assert p_value(off / off.sum(1, keepdims=True)) < 1e-6
    assert np.array_equal(chain.simulate(1000, 3, seed=0), path[:1001])


def test_a_matrix_that_fits_both_ways_needs_its_orientation():
    cycle = np.roll(np.eye(3), 1, axis=1)
    with pytest.raises(InputError, match="orientation=rows"):
        MarkovChain(cycle)
    assert MarkovChain(cycle, "rows").evolve(0).tolist() == [0, 1, 0]
    assert MarkovChain(cycle, "columns").evolve(0).tolist() == [0, 0, 1]


def test_the_reference_chains_give_their_answers(reference):
    directory = reference / "markov"
    populations = np.loadtxt(directory / "msmbuilder_Populations.dat")
    assert MarkovChain(directory / "msmbuilder_tProb.mtx").stationary[0] == pytest.approx(
        populations
    )
    market = MarkovChain(directory / "supermarket.csv")
    assert [market.states[i] for i in market.recurrent_classes[0]] == ["checkout"]
    game = MarkovChain(directory / "chutes_ladders.csv")
    assert game.absorption_times[0] == pytest.approx(39.2246, abs=5e-5)
