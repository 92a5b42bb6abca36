"""Basins that single flips never visit: found, weighed, and sampled by a fallback."""

import itertools
import math

import numpy as np
import pytest
import xarray as xr

import pipeline
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.studies.equilibrium.sampling.landscape import survey_landscape
from pipeline.studies.equilibrium.sampling.probing import Dynamics, probe_basins

WEAK_LAYERS = {"model.lattice": "cubic", "model.coupling_z": 0.01, "grid.L": 8}
COLD = {"grid.field": 0, "grid.temperature": 1, "stages.exact": None}
METROPOLIS = Dynamics("metropolis", None, True)


def assert_within_errors(point, name, expected, tolerance=0.0):
    assert abs(point[name] - expected) < 4 * point[f"{name}_error"] + tolerance


def build_communities(sizes, link_count=1):
    """Complete ferromagnetic blocks, each joined to the next by `link_count` bonds."""
    matrix = np.zeros((sum(sizes),) * 2)
    for first, stop in itertools.pairwise(np.cumsum([0, *sizes])):
        matrix[first:stop, first:stop] = 1
        for link in range(link_count if first else 0):
            matrix[first - 1 - link, first + link] = matrix[first + link, first - 1 - link] = 1
    return matrix - np.diag(matrix.diagonal())


def compute_rigid_order(sizes, bonds, temperature):
    """⟨|m|⟩ of rigid blocks, with bonds (block, block, coupling)."""
    signs = np.array(list(itertools.product((1, -1), repeat=len(sizes))))
    weights = np.exp(sum(j * signs[:, a] * signs[:, b] for a, b, j in bonds) / temperature)
    return weights @ abs(signs @ sizes) / weights.sum() / sum(sizes)


def test_weakly_coupled_layers_reverse_independently(study):
    point = study(WEAK_LAYERS | COLD).squeeze()
    assert point.converged
    assert point.method == "swendsen_wang"
    layer_order = (1 - math.sinh(2) ** -4) ** (1 / 8)
    bonds = [(layer, (layer + 1) % 8, 0.64 * layer_order**2) for layer in range(8)]
    assert_within_errors(point, "order", layer_order * compute_rigid_order([64] * 8, bonds, 1))
    assert point.order_error < 0.003


@pytest.mark.parametrize("sampler", ["metropolis", "heat_bath", "tempering"])
def test_communities_joined_by_one_bond_reverse_independently(study, sampler):
    overrides = COLD | {"grid.temperature": [0.9, 1], "sampler": sampler}
    point = (
        study(overrides, "graph", input=build_communities([12, 12])).squeeze().sel(temperature=1)
    )
    assert point.converged
    assert point.fallback
    assert_within_errors(point, "order", 1 / (1 + math.exp(-2)))
    assert point.order_error < 0.01


def test_many_linked_blocks_count_although_all_of_them_together_are_costly(study):
    point = study(COLD, "graph", input=build_communities([10] * 60, 3)).squeeze()
    assert point.converged
    assert_within_errors(point, "energy", -(60 * 45 + 59 * 3 * math.tanh(3)) / 600)
    assert point.order < 0.97


def test_a_metamagnet_saturates_beyond_its_critical_field(study):
    model = {"model.lattice": "cubic", "model.coupling_z": -1, "grid.L": 8}
    point = study(COLD | model | {"grid.field": 2.3}).squeeze()
    assert point.converged
    assert not point.fallback
    assert_within_errors(point, "energy", -3.29837, 6e-5)
    assert_within_errors(point, "magnetization", 0.9996, 5e-5)


@pytest.mark.parametrize("sampler", ["metropolis", "wolff"])
def test_an_antiferromagnet_with_ferromagnetic_sublattices_saturates(study, sampler):
    model = {"model.coupling": -1, "model.next_coupling": 0.5, "grid.L": 16, "sampler": sampler}
    point = study(COLD | model | {"grid.field": 4.2, "grid.temperature": 0.3}).squeeze()
    flip_density = math.exp(-4.4 / 0.3)
    assert point.converged
    assert_within_errors(point, "magnetization", 1 - 2 * flip_density)
    assert_within_errors(point, "energy", -3.2 + 4.4 * flip_density)


def test_a_crystal_that_only_a_field_favours_is_found(study):
    """The half-magnetization plateau: one spin of each 2 × 2 cell is down."""
    model = {"model.coupling": -1, "model.next_coupling": -1, "grid.L": 24, "burn_in": 200}
    point = study(
        COLD | model | {"grid.field": 6, "grid.temperature": 0.3, "sweeps": 500}
    ).squeeze()
    assert point.energy == pytest.approx(-3, abs=0.02)


def test_stripes_carry_no_weight_but_a_reversed_weak_layer_does():
    lattice = build_hypercubic("square", 2, 64)
    anisotropic = type(lattice)(
        "square", (64, 64), (lattice.bonds[0], lattice.bonds[1]._replace(weight=0.9))
    )
    basins = probe_basins(anisotropic, 0.0, 1.0, METROPOLIS, 256)
    assert np.isinf(basins.lifetimes).any()
    assert not basins.has_unvisited_weight(1.0)
    layers = type(lattice)(
        "square", (64, 64), (lattice.bonds[0], lattice.bonds[1]._replace(weight=0.002))
    )
    assert probe_basins(layers, 0.0, 0.3, METROPOLIS, 256).has_unvisited_weight(0.3)


@pytest.mark.parametrize("seed", range(10))
def test_the_survey_finds_the_ground_state_and_the_costs_of_its_droplets(seed):
    random = np.random.default_rng(seed)
    upper = np.triu(random.normal(size=(12, 12)) * (random.random((12, 12)) < 0.4), 1)
    model = Couplings(upper + upper.T, random.normal(size=12) * (seed % 2) / 3)
    landscape = survey_landscape(model, 0.1 * (seed % 3))
    energies = model.compute_energy(
        np.array(list(itertools.product((1, -1), repeat=12))), 0.1 * (seed % 3)
    )
    assert model.compute_energy(landscape.ground_state, 0.1 * (seed % 3)) == pytest.approx(
        energies.min()
    )
    assert len(landscape.costs)
    for droplet, cost in enumerate(landscape.costs):
        state = landscape.ground_state * (1 - 2 * landscape.build_droplet_mask(droplet))
        assert model.compute_energy(state, 0.1 * (seed % 3)) == pytest.approx(energies.min() + cost)


@pytest.mark.parametrize(
    "overrides", [{"sweeps": 3000}, {"sampler.reversal": False}, {"stages.dynamics": {}}], ids=str
)
def test_without_a_fallback_a_missing_basin_leaves_the_point_unconverged(study, overrides):
    point = study(WEAK_LAYERS | COLD | overrides).squeeze()
    assert point.method == "metropolis"
    assert point.r_hat < 1.1
    assert not point.converged


def test_a_basin_too_rare_to_be_sampled_widens_the_errors(study):
    point = study(COLD, "graph", input=build_communities([12, 12], 8)).squeeze()
    assert point.converged
    assert not point.fallback
    assert_within_errors(point, "susceptibility", 24 * math.exp(-16), 1e-7)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"sweeps": 300}, {}),
        ({}, {"sweeps": 9000}),
        ({}, {"ess": 1e5}),
        ({}, {"stages.dynamics": {}}),
    ],
    ids=str,
)
def test_changed_settings_give_the_result_of_an_uninterrupted_run(study, tmp_path, first, then):
    overrides = WEAK_LAYERS | COLD | {"grid.L": 4, "grid.temperature": 0.5}
    before = study(overrides | first, output=tmp_path / "grown")
    grown = study(overrides | then, output=tmp_path / "grown")
    assert grown.order != before.order
    xr.testing.assert_equal(grown, study(overrides | then))


def test_critical_slowing_down_continues_with_cluster_moves(study):
    overrides = {"grid.L": 48, "grid.field": 0, "grid.temperature": 2.269185, "ess": 500}
    point = study(overrides | {"sampler": "heat_bath", "sampler.order": "random"}).squeeze()
    assert point.converged
    assert point.method == "swendsen_wang"
    assert_within_errors(point, "energy", point.energy_exact)


def test_the_terminal_and_the_report_name_the_method(command, tmp_path):
    np.save(tmp_path / "blocks.npy", build_communities([12, 12]))
    arguments = "graph", "--input", "blocks.npy", "grid.temperature=[1,30]", "--output", "blocks"
    code, stdout, _ = command("run", *arguments)
    assert code == 0
    assert "Fallback to swendsen_wang: 1 point; field=0.0 temperature=1.0" in stdout
    assert "<td>swendsen_wang" in (tmp_path / "blocks/report.html").read_text()
    assert pipeline.check(tmp_path / "blocks").passed
