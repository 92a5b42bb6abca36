"""Disordered models, their overlaps, and averages over realisations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import pipeline
from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.exact.enumeration import enumerate_states
from pipeline.statistics.jackknife import compute_replicate_error, compute_scaled_replicates
from pipeline.studies.disorder.averages import compute_binder, estimate_overlaps
from pipeline.studies.disorder.overlap_accumulator import OverlapAccumulator
from pipeline.studies.disorder.stage import DisorderStage


def build_model(model_name="disordered", seed=0, **settings):
    defaults = registry.strip_metadata(registry.get_option("model", model_name))
    return registry.resolve_target("model", model_name)(**defaults | settings).build_model(
        None, seed
    )


@given(st.sampled_from(["bimodal", "gaussian"]), st.integers(0, 2**40), st.integers(0, 2**70))
def test_bonds_depend_on_size_realisation_and_seed_alone(distribution, realization, seed):
    def build_bonds(seed=seed, **changes):
        settings = {"L": 6, "disorder": distribution, "realization": realization} | changes
        return build_model(seed=seed, **settings).matrix.toarray()

    np.testing.assert_array_equal(build_bonds(random_field=1.0), build_bonds())
    np.testing.assert_array_equal(build_bonds(coupling=2.0), 2 * build_bonds())
    diluted = build_bonds(dilution=0.3)
    np.testing.assert_array_equal(diluted, build_bonds() * (diluted != 0))
    assert (build_bonds(realization=realization + 1) != build_bonds()).any()
    assert (build_bonds(seed + 1) != build_bonds()).any()


@pytest.mark.parametrize(
    ("settings", "bonds", "mean", "variance"),
    [
        ({"disorder": "bimodal"}, 20_000, 0, 1),
        ({"disorder": "bimodal", "negative_share": 0.1}, 20_000, 0.8, 0.36),
        ({"disorder": "gaussian", "mean_coupling": 0.5}, 20_000, 0.5, 1),
        ({"dilution": 0.25, "lattice": "triangular"}, 22_500, 1, 0),
        ({"vacancies": 0.2}, 12_800, 1, 0),
    ],
)
def test_bonds_follow_the_requested_distribution(settings, bonds, mean, variance):
    couplings = build_model(L=100, **settings).edges()[2]
    assert len(couplings) == pytest.approx(bonds, abs=300)
    assert (couplings.mean(), couplings.var()) == pytest.approx((mean, variance), abs=0.04)


def test_random_fields_have_their_strength():
    assert set(build_model(L=8, random_field=0.7, field_disorder="bimodal").fields) == {-0.7, 0.7}
    assert build_model(L=100, random_field=0.7).fields.std() == pytest.approx(0.7, abs=0.02)


def test_sherrington_kirkpatrick_couplings_fill_wigners_semicircle():
    model = build_model("sk", L=400, coupling=1.5)
    assert linalg.issymmetric(model.matrix)
    assert not model.matrix.diagonal().any()
    assert np.linalg.eigvalsh(model.matrix)[[0, -1]] == pytest.approx([-3, 3], abs=0.12)


@pytest.mark.parametrize("missing", ["model.dilution", "model.vacancies"])
def test_a_diluted_antiferromagnet_keeps_its_staggered_order(study, missing):
    grid = {"grid.L": [16], "grid.field": [0], "grid.temperature": [0.8], "sweeps": 500}
    summary = study(grid | {missing: 0.05, "model.coupling": -1}).squeeze()
    assert summary.order > 0.98
    assert abs(summary.magnetization) < 0.05


def test_a_setting_of_another_distribution_is_rejected(study):
    with pytest.raises(InputError, match=r"model\.negative_share"):
        study({"model.disorder": "gaussian", "model.negative_share": 0.1})


def compute_exact_moments(model, temperature, field):
    """The heat capacity, ⟨q²⟩, ⟨q⁴⟩ and the probability that q > 0.5."""
    spins = enumerate_states(model.site_count).astype(float)
    energies = model.compute_energy(spins, field)
    weights = np.exp(-(energies - energies.min()) / temperature)
    weights /= weights.sum()
    capacity = (
        (weights @ energies**2 - (weights @ energies) ** 2) / model.site_count / temperature**2
    )
    q = spins @ spins.T / model.site_count
    return [capacity, *(weights @ values @ weights for values in (q**2, q**4, q > 0.5))]


@pytest.mark.parametrize(
    ("model_name", "size", "settings", "sampler"),
    [
        ("disordered", 3, {"lattice": "square", "disorder": "bimodal"}, "tempering"),
        ("disordered", 3, {"lattice": "square", "disorder": "gaussian"}, "metropolis"),
        ("sk", 9, {"random_field": 0.4}, "tempering"),
    ],
)
def test_overlaps_and_their_averages_agree_with_enumeration(
    study, model_name, size, settings, sampler
):
    temperatures, count, field = [0.9, 2.0], 6, 0.2
    overrides = {f"model.{name}": value for name, value in settings.items()} | {
        "model.name": model_name,
        "sampler": sampler,
        "grid": {"L": [size], "temperature": temperatures, "realization": list(range(count))},
        "field": field,
        "sweeps": 8192,
        "tallies.overlap.every": 32,
    }
    summary = study(overrides, "spin_glass").squeeze("L")
    models = [
        build_model(model_name, L=size, realization=index, **settings) for index in range(count)
    ]

    def compute_expected(scale):
        values = [
            [compute_exact_moments(model, scale * temperature, field) for model in models]
            for temperature in temperatures
        ]
        return np.moveaxis(values, -1, 0)

    capacity, squared, fourth, large = compute_expected(1)
    z_scores = (summary.overlap_squared - squared) / summary.overlap_squared_error
    assert 0.3 < np.sqrt((z_scores**2).mean()) < 1.8
    assert (
        abs(
            (summary.overlap_squared - compute_expected(1.1)[1]) / summary.overlap_squared_error
        ).max()
        > 8
    )
    ratio = 1 - fourth.mean(1) / 3 / squared.mean(1) ** 2
    np.testing.assert_allclose(summary.overlap_binder, ratio, atol=0.01)
    np.testing.assert_allclose(summary.average_heat_capacity, capacity.mean(1), rtol=0.02)
    standard_error = capacity.std(1, ddof=1) / np.sqrt(count)
    np.testing.assert_allclose(summary.average_heat_capacity_error, standard_error, rtol=0.1)
    # Nine sites have q = 1/3 and 5/9, which meet at 4/9.
    step = float(summary.q[1] - summary.q[0])
    fraction = np.clip((summary.q - 4 / 9) / step + 0.5, 0, 1)
    above = (summary.overlap_distribution * fraction).sum("q") * step
    np.testing.assert_allclose(above, large.mean(1), atol=0.01)


@pytest.mark.parametrize("site_count", [1, 16, 64, 216, 1000])
def test_the_distribution_of_evenly_spread_overlaps_has_no_aliasing(site_count):
    accumulator = OverlapAccumulator(site_count, 2, 1)
    for equal_count in range(site_count + 1):
        pair = np.where(np.arange(site_count) < [[site_count], [equal_count]], 1, -1).astype(
            np.int8
        )
        accumulator.observe_state(lambda _, pair=pair: pair, equal_count + 1)
    result = estimate_overlaps([accumulator.save(site_count + 1)])
    inner = result["overlap_distribution"][2:-2]
    assert result["overlap_distribution"].mean() == pytest.approx(0.5)
    np.testing.assert_allclose(inner, inner[0], rtol=1e-9)


def test_the_binder_ratios_error_is_its_scatter_over_sets_of_realisations():
    squared = xr.DataArray(
        np.random.default_rng(0).random((2000, 100)), dims=["set", "realization"]
    )
    squared[:, :10] = np.nan
    replicates = compute_scaled_replicates(
        compute_binder, squared, squared**1.5, dim="realization"
    ).values
    assert compute_replicate_error(replicates).mean() == pytest.approx(
        replicates[0].std(), rel=0.06
    )


def test_the_equilibration_test_fails_a_run_without_burn_in(study):
    grid = {"grid.L": [4], "grid.realization": "0..39/40", "grid.temperature": [1.0, 1.4, 1.9]}
    assert not study(grid | {"burn_in": 0, "sweeps": 32}, "spin_glass").equilibrated[0, 0]
    assert study(grid | {"burn_in": 2000, "sweeps": 1024}, "spin_glass").equilibrated.all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"grid.realization": None, "grid.field": [0, 0.5], "grid.temperature": [1.5]},
        {"tallies.overlap": None, "sweeps": 3},
    ],
)
def test_the_report_is_built_for_any_axes(study, tmp_path, changes):
    grid = {"grid.L": [3, 4], "grid.realization": [0, 1, 2], "grid.temperature": [1, 2]}
    study(grid | {"sweeps": 64} | changes, "spin_glass", tmp_path)
    summary = pipeline.report(tmp_path)
    figure_names = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert ("overlap_binder" in figure_names) == ("tallies.overlap" not in changes)
    assert ("swap_rates" in figure_names) == (not changes)
    if "realization" in summary.dims:
        table = pd.read_csv(tmp_path / "averages.csv")
        np.testing.assert_allclose(table.average_energy, summary.average_energy.values.ravel())


@pytest.mark.parametrize(("slope_difference", "expected"), [(0.2, 1.23), (0.0, np.nan)])
def test_a_crossing_is_found_only_where_the_curves_differ(slope_difference, expected):
    temperatures = np.linspace(0.8, 1.7, 8)
    coordinates = {"L": [4, 8], "temperature": temperatures}
    curves = 0.5 - np.array([[0.2], [0.2 + slope_difference]]) * (temperatures - 1.23)
    scatter = np.random.default_rng(0).normal(0, 0.1, (2, 1, 2000))
    samples = xr.DataArray(curves[..., None] + scatter, coordinates | {"realization": range(2000)})
    replicates = compute_scaled_replicates(lambda mean: mean, samples, dim="realization")
    result = DisorderStage(significance=2)._estimate_crossing(
        "at", replicates, xr.ones_like(replicates)
    )
    error = np.hypot(0.1, 0.1) / np.sqrt(2000) / 0.2
    np.testing.assert_allclose(result["at"], expected, atol=3 * error)
    np.testing.assert_allclose(result["at_error"], 0 * expected + error, rtol=0.1)
