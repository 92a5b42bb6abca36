import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.exact.dispatch import compute_exact_values, compute_infinite_values
from pipeline.exact.enumeration import enumerate_states
from pipeline.models.geometries import GEOMETRIES

HEXAGONAL_VECTORS = np.array([[1, 0], [0.5, 0.75**0.5]])
#: The vectors of a cell, and its sites in units of them.
POSITIONS = {
    "chain": (np.eye(1), [[0]]),
    "square": (np.eye(2), [[0, 0]]),
    "cubic": (np.eye(3), [[0, 0, 0]]),
    "triangular": (HEXAGONAL_VECTORS, [[0, 0]]),
    "honeycomb": (HEXAGONAL_VECTORS, [[0, 0], [1 / 3, 1 / 3]]),
    "kagome": (HEXAGONAL_VECTORS, [[0, 0], [0.5, 0], [0, 0.5]]),
}


def build_matrix(model):
    first, second, couplings = model.edges()
    half = np.zeros((model.site_count, model.site_count))
    np.add.at(half, (first, second), couplings)
    return half + half.T


def compute_order(model, spins):
    return (
        np.linalg.norm(spins @ model.order_patterns().T.astype(float), axis=-1) / model.site_count
    )


def compute_separations(name, shape, periodic):
    """Return the shortest vector between every two sites."""
    vectors, basis = POSITIONS[name]
    positions = np.array([np.add(cell, site) for cell in np.ndindex(shape) for site in basis])
    wraps = itertools.product((-1, 0, 1) if periodic else (0,), repeat=len(shape))
    images = np.array([positions[:, None] - positions + np.multiply(wrap, shape) for wrap in wraps])
    images = images @ vectors
    nearest = np.linalg.norm(images, axis=-1).argmin(0)
    return np.take_along_axis(images, nearest[None, ..., None], 0)[0]


@pytest.mark.parametrize("name", GEOMETRIES)
@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_bonds_join_the_nearest_and_next_nearest_sites(build_lattice, name, boundary):
    lengths = {} if name == "chain" else {"Ly": 6}
    model = build_lattice(name, 5, next_coupling=-0.25, boundary=boundary, **lengths)
    distances = np.linalg.norm(
        compute_separations(name, model.shape, model.periodic), axis=-1
    ).round(9)
    _, nearest, next_nearest = np.unique(distances)[:3]
    assert (
        build_matrix(model) == (distances == nearest) - 0.25 * (distances == next_nearest)
    ).all()


@pytest.mark.parametrize("name", ["cubic", "triangular", "honeycomb", "kagome"])
def test_each_coupling_belongs_to_one_direction(build_lattice, name):
    model = build_lattice(name, 4, coupling=1, coupling_y=2, coupling_z=-3)
    vectors = compute_separations(name, model.shape, periodic=True)
    for coupling in (1, 2, -3):
        bond_vectors = vectors[build_matrix(model) == coupling]
        assert len(bond_vectors) * 3 == np.count_nonzero(build_matrix(model))
        assert np.linalg.matrix_rank(bond_vectors, 1e-9) == 1


@pytest.mark.parametrize(
    ("name", "length", "settings", "energy", "ordered", "frustrated"),
    [
        ("square", 4, {}, -2, 1, False),
        ("square", 4, {"coupling": -1}, -2, 1, False),
        ("square", 3, {"coupling": -1, "boundary": "open"}, -4 / 3, 1, False),
        ("square", 4, {"coupling_y": -0.5}, -1.5, 1, False),
        ("square", 4, {"coupling": 0, "coupling_y": 2}, -2, 1, False),
        ("square", 4, {"next_coupling": -0.4}, -1.2, 1, True),
        ("square", 4, {"next_coupling": -0.6}, -1.2, 1, True),
        ("square", 4, {"coupling": -1, "next_coupling": -1}, -2, 1, True),
        ("square", 4, {"coupling": -1, "next_coupling": 1}, -4, 1, False),
        ("chain", 12, {"next_coupling": -0.6}, -0.6, 1, True),
        ("honeycomb", 3, {"coupling": -1, "Ly": 2}, -1.5, 1, False),
        ("triangular", 3, {"coupling": -1}, -1, 8**0.5 / 3, True),
        ("triangular", 3, {"coupling": -1, "next_coupling": 0.1}, -1.3, 8**0.5 / 3, True),
        ("triangular", 4, {"coupling": -1, "next_coupling": -0.1}, -1.1, 1, True),
        ("kagome", 2, {"coupling": 2}, -4, 1, False),
    ],
)
def test_the_first_initial_state_is_a_ground_state_of_maximal_order(
    build_lattice, name, length, settings, energy, ordered, frustrated
):
    model = build_lattice(name, length, **settings)
    states, initial_state = enumerate_states(model.site_count), model.build_ordered_states(8)[0]
    assert model.compute_energy(initial_state) / model.site_count == pytest.approx(energy)
    assert model.compute_energy(states).min() / model.site_count == pytest.approx(energy)
    assert compute_order(model, initial_state) == pytest.approx(ordered)
    assert compute_order(model, states).max() == pytest.approx(ordered)
    assert model.is_frustrated == frustrated


def test_stripes_of_either_direction_are_ordered_and_the_uniform_state_is_not(build_lattice):
    model, stripes = build_lattice("square", 6, next_coupling=-1), np.resize([1, -1], (6, 6))
    states = np.array([stripes.ravel(), stripes.T.ravel(), np.ones(36)])
    assert compute_order(model, states).tolist() == [1, 1, 0]
    assert len(np.unique(model.build_ordered_states(16), axis=0)) == 4


@pytest.mark.parametrize(("name", "length"), [("square", 5), ("triangular", 6), ("kagome", 4)])
def test_frustrated_antiferromagnets_start_from_different_states(build_lattice, name, length):
    assert (
        len(np.unique(build_lattice(name, length, coupling=-1).build_ordered_states(16), axis=0))
        >= 14
    )


@given(
    name=st.sampled_from(["chain", "square", "triangular", "honeycomb"]),
    length=st.integers(3, 4),
    couplings=st.tuples(*[st.sampled_from([-1, 1, -0.5])] * 2),
    boundary=st.sampled_from(["periodic", "open"]),
)
def test_a_lattice_is_frustrated_unless_a_state_satisfies_every_bond(
    build_lattice, name, length, couplings, boundary
):
    settings = (
        {} if name == "chain" else {"coupling_y": couplings[1], "Ly": 2 + (name != "honeycomb")}
    )
    model = build_lattice(name, length, coupling=couplings[0], boundary=boundary, **settings)
    min_energy = model.compute_energy(enumerate_states(model.site_count)).min()
    assert model.is_frustrated == (min_energy > -abs(model.edges()[2]).sum())


def test_an_offset_and_its_opposite_are_one_bond(build_lattice):
    offsets = [[1, 0], [-1, 0], [0, 1], [0, -1], [-1, 1], [1, -1]]
    custom = build_lattice("square", 5, offsets=offsets, weights=[1, 1, 2, 2, 1, 1], coupling=-1)
    assert (
        build_matrix(custom)
        == build_matrix(build_lattice("triangular", 5, coupling=-1, coupling_y=-2))
    ).all()


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("chain", {"Ly": 4}, "model.Ly"),
        ("square", {"coupling_z": 1}, "model.coupling_z"),
        ("square", {"weights": [1, 2]}, "model.weights"),
        ("square", {"offsets": [[1, 0], [0, 0]]}, "itself"),
        ("square", {"offsets": [[1, 0], [1]]}, "differs in length"),
        (
            "square",
            {"offsets": [[1, 0]], "weights": [1, 2]},
            "must have 1 values, one per offset, got 2",
        ),
        ("square", {"offsets": [[1, 0], [-1, 0]], "weights": [1, 2]}, "two different"),
        ("square", {"offsets": [[1, 0]], "next_coupling": 1}, "model.next_coupling"),
        ("square", {"offsets": [[4, 0]]}, "too short"),
        ("kagome", {"offsets": [[1, 0]]}, "only one"),
        ("cubic", {"Lz": 10**9}, "may have"),
    ],
)
def test_invalid_lattice_settings_are_rejected(build_lattice, name, settings, cause):
    with pytest.raises(InputError, match=cause):
        build_lattice(name, 4, **settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("triangular", {}),
        ("honeycomb", {}),
        ("kagome", {}),
        ("square", {"coupling_y": 0.5}),
        ("square", {"coupling_y": 0}),
        ("square", {"next_coupling": 1}),
        ("square", {"offsets": [[1, 0], [0, 2]]}),
        ("chain", {"next_coupling": 1, "L": 10**5}),
    ],
)
def test_no_other_lattice_gets_the_square_or_the_ring_formula(build_lattice, name, settings):
    model, temperatures = build_lattice(name, 64, **settings), np.array([2.0])
    assert "energy" not in compute_exact_values(model, temperatures, 0.0, seconds=0)
    assert not compute_infinite_values(model, temperatures, 0.0)


def test_a_length_and_couplings_can_be_axes(study):
    grid = {"L": 3, "Ly": [3, 4], "next_coupling": [0, -0.3], "temperature": 3, "field": 0}
    summary = study({f"grid.{axis}": values for axis, values in grid.items()})
    assert len(np.unique(summary.energy_exact)) == 4
    assert (abs(summary.energy - summary.energy_exact) < 4 * summary.energy_error).all()
