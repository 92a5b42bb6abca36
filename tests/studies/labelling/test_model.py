"""The model and its reference solutions, against independent loops and SciPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from pipeline import InputError, Labelling

PAIRS = {
    ("potts", None): lambda gap: gap != 0,
    ("linear", 2): lambda gap: min(abs(gap), 2),
    ("linear", None): abs,
    ("quadratic", 5): lambda gap: min(gap**2, 5),
}


@st.composite
def problems(draw, side=6, labels=5, pairs=tuple(PAIRS)):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, columns = draw(st.integers(1, side)), draw(st.integers(1, side))
    costs = random.normal(size=(rows, columns, draw(st.integers(2, labels))))
    weights = random.random((rows, columns - 1)), random.random((rows - 1, columns))
    pair = draw(st.sampled_from(pairs))
    return Labelling(costs, 0.8, *pair, weights), random, (costs, weights, PAIRS[pair])


def draw_labels(problem, random):
    return random.integers(problem.model.label_count, size=problem.model.shape).astype(np.uint8)


@given(problems())
def test_the_energy_counts_each_pixel_and_pair_once(case):
    problem, random, (costs, (across, down), pair) = case
    labels = draw_labels(problem, random).astype(int)
    total = sum(costs[y, x, label] for (y, x), label in np.ndenumerate(labels))
    total += sum(
        0.8 * w * pair(labels[y, x] - labels[y, x + 1]) for (y, x), w in np.ndenumerate(across)
    )
    total += sum(
        0.8 * w * pair(labels[y, x] - labels[y + 1, x]) for (y, x), w in np.ndenumerate(down)
    )
    assert problem.energy(labels) == pytest.approx(total)


@given(problems())
def test_blocks_have_the_energy_of_their_pixels(case):
    problem, random, _ = case
    coarse, (rows, columns) = problem.model.coarse_model, problem.model.shape
    blocks = random.integers(coarse.label_count, size=coarse.shape)
    pixels = np.kron(blocks, np.ones((2, 2), int))[:rows, :columns]
    assert coarse.compute_energy(blocks) == pytest.approx(problem.energy(pixels))


def enumerate_mixtures(model, first, second):
    choices = np.reshape(
        list(itertools.product([0, 1], repeat=model.pixel_count)), (-1, *model.shape)
    )
    return np.where(choices, first, second)


@given(problems(labels=3))
def test_recombination_is_idempotent_and_as_low_as_both_parents(case):
    problem, random, _ = case
    model, old, new = problem.model, draw_labels(problem, random), draw_labels(problem, random)
    both = model.recombine_labels(np.stack([old, new]), np.stack([new, old]))
    assert (both[0] == model.recombine_labels(old, new)).all()
    assert (both[0] == both[1]).all()
    assert (
        model.compute_energy(both[0])
        <= min(model.compute_energy(old), model.compute_energy(new)) + 1e-12
    )
    assert (model.recombine_labels(both[0], old) == both[0]).all()


def test_recombination_takes_one_region_from_each_parent():
    model = Labelling([[[0, 3], [0, 3], [0, 3]]], 1.0).model
    assert not model.recombine_labels(np.uint8([[1, 0, 0]]), np.uint8([[0, 0, 1]])).any()


@given(problems(side=3, labels=2))
def test_the_minimum_cut_is_the_lowest_of_all_labellings(case):
    model = case[0].model
    lowest = model.compute_energy(enumerate_mixtures(model, 0, 1)).min()
    assert case[0].minimum().energy == pytest.approx(lowest)


@pytest.mark.parametrize(
    ("smoothness", "unit"), [(3, 1), (12, 1), (40, 1), (12, 2**40), (12, 1e-9)]
)
def test_the_minimum_cut_equals_scipys_maximum_flow_in_any_unit(smoothness, unit):
    random, (rows, columns) = np.random.default_rng(smoothness), (50, 61)
    costs = random.integers(40, size=(rows, columns, 2))
    weights = [
        random.integers(smoothness, size=s) for s in ((rows, columns - 1), (rows - 1, columns))
    ]
    nodes, source = np.arange(rows * columns).reshape(rows, columns), rows * columns
    arcs = [(np.full_like(nodes, source), nodes, costs[..., 0])]
    arcs += [(nodes, np.full_like(nodes, source + 1), costs[..., 1])]
    for one, other, w in (
        (nodes[:, 1:], nodes[:, :-1], weights[0]),
        (nodes[1:], nodes[:-1], weights[1]),
    ):
        arcs += [(one, other, w), (other, one, w)]
    tails, heads, capacities = (
        np.concatenate([arc[i].ravel() for arc in arcs], dtype=np.int32) for i in range(3)
    )
    graph = sparse.csr_array((capacities, (tails, heads)), (source + 2,) * 2)
    flow = int(maximum_flow(graph, source, source + 1).flow_value)
    solution = Labelling(costs * unit, unit, weights=weights).minimum()
    assert solution.energy == pytest.approx(flow * unit, rel=1e-12)


@given(problems(side=3, pairs=(("potts", None), ("linear", 2))))
def test_no_expansion_lowers_the_result_of_alpha_expansion(case):
    model, (labels, energy) = case[0].model, case[0].expansion()
    for label in range(model.label_count):
        assert (
            model.compute_energy(enumerate_mixtures(model, labels, label)).min() >= energy - 1e-12
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Labelling(np.zeros((3, 3))), r"\[row, column, label\]"),
        (lambda: Labelling(np.zeros((3, 3, 1))), "2 to 256 labels"),
        (lambda: Labelling(np.zeros((3, 3, 257))), "2 to 256 labels"),
        (lambda: Labelling([[[0, np.nan]]]), "costs must be finite"),
        (lambda: Labelling([[[0, np.inf]]]), "costs must be finite"),
        (lambda: Labelling([[[0, 1]]], -1), "smoothness"),
        (lambda: Labelling([[[0, 1]]], pair_cost="cubic"), "pair_cost=cubic"),
        (lambda: Labelling([[[0, 1]]], truncation=2), "truncation"),
        (lambda: Labelling([[[0, 1]]], sampler="wolff"), "sampler=wolff"),
        (lambda: Labelling(np.zeros((3, 3, 2)), weights=[np.ones((3, 3))] * 2), r"\(3, 2\)"),
        (lambda: Labelling([[[0, 1]]]).energy([[2]]), r"0\.\.1"),
        (lambda: Labelling([[[0, 1]]]).search(-1), "temperature=-1"),
        (lambda: Labelling([[[0, 1]]]).anneal(0), "sweeps=0"),
        (lambda: Labelling(np.zeros((9, 9, 3))).minimum(), "two labels"),
        (lambda: Labelling(np.zeros((9, 9, 2))).exact_marginals(), "1,048,576"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
