import numpy as np
import pytest

from pipeline.core.records import add_prefix
from pipeline.exact.kaufman import compute_kaufman_values
from pipeline.statistics.jackknife import compute_replicate_error
from pipeline.studies.equilibrium.reweighting.accumulator import EnergyHistogram
from pipeline.studies.equilibrium.reweighting.histogram import Histogram
from pipeline.studies.equilibrium.reweighting.multi_histogram import (
    HistogramRun,
    MultiHistogram,
    find_peak,
    split_by_overlap,
)

SITES = 400


def sample_oscillators(temperature, random, sweeps=256):
    """E is Gamma(N, T): e = T, c = 1 and ln Z/N = ln T. The order is e, with a little noise."""
    values = np.zeros((sweeps, 3, 16))
    values[:, 0] = random.gamma(SITES, temperature, (sweeps, 16)) / SITES
    values[:, 2] = values[:, 0] + 0.01 * random.normal(size=(sweeps, 16))
    accumulator = EnergyHistogram(16, 32, 16)
    accumulator.add_measurements(values, 0)
    return HistogramRun(
        temperature,
        0.5,
        [Histogram.from_arrays(add_prefix("histogram.", accumulator.save(sweeps)))],
    )


def compute_z_scores(seed, sweeps=256, mislabelled=1.0):
    random = np.random.default_rng(seed)
    runs = [sample_oscillators(t * mislabelled, random, sweeps) for t in (1.0, 1.1, 1.2)]
    runs = [run._replace(temperature=run.temperature / mislabelled) for run in runs]
    rows = MultiHistogram(runs, SITES).compute_estimates(np.array([1.04, 1.2]))
    deviations = [
        rows["energy"][:, 0] - 1.04,
        rows["order"][:, 0] - 1.04,
        rows["heat_capacity"][:, 0] - 1,
        rows["susceptibility"][:, 0] - (1.04 + SITES * 1e-4 / 1.04),
        rows["entropy"][:, 1] - rows["entropy"][:, 0] - np.log(1.2 / 1.04),
    ]
    return [each[0] / compute_replicate_error(each) for each in deviations]


def test_errors_between_the_simulated_temperatures_match_the_scatter():
    z = np.array([compute_z_scores(seed) for seed in range(200)])
    assert abs(z.mean(0)).max() < 0.3
    assert z.std(0) == pytest.approx(1.07, abs=0.2)  # Student's t with 15 degrees of freedom


def test_binning_leaves_no_bias_in_three_million_measurements():
    assert abs(np.array(compute_z_scores(0, sweeps=2**16))).max() < 4


def test_runs_whose_temperature_is_one_percent_off_disagree():
    assert abs(compute_z_scores(0, mislabelled=1.01)[0]) > 8


def test_runs_are_cut_where_their_histograms_do_not_overlap():
    random = np.random.default_rng(0)
    runs = [sample_oscillators(t, random) for t in (1.0, 1.1, 1.6, 1.7, 3.0)]
    assert [len(part) for part in split_by_overlap(runs, SITES)] == [2, 2, 1]


def test_a_maximum_at_an_end_or_beside_a_gap_is_no_peak():
    x = np.linspace(0, 1, 21)
    rows = -((x - np.array([[0.43], [0.44]])) ** 2)
    assert find_peak(x, rows)[0] == pytest.approx([0.43, 0.44])
    assert find_peak(x[:8], rows[:, :8]) is None
    assert find_peak(x, np.where(abs(x - 0.43) < 0.05, np.nan, rows)) is None


def test_the_square_lattice_reweights_to_kaufmans_curve_and_peak(study):
    summary = study({"grid.L": 16, "grid.field": 0, "grid.temperature": "2..2.6/4", "ess": 1e5})
    series = summary.squeeze()
    exact = compute_kaufman_values((16, 16), 1.0, series.fine_temperature.values)
    for name in ("energy", "heat_capacity"):
        z = (series[f"{name}_reweighted"] - exact[name]) / series[f"{name}_reweighted_error"]
        assert abs(z.values).max() < 4.5
    dense = np.linspace(2.25, 2.4, 1501)
    top = dense[compute_kaufman_values((16, 16), 1.0, dense)["heat_capacity"].argmax()]
    error = series.heat_capacity_peak_temperature_error
    assert abs(series.heat_capacity_peak_temperature - top) < 4.5 * error < 0.01


TRIANGULAR = {"model.lattice": "triangular", "grid.L": 12, "grid.field": 0.3}


def test_entropy_tied_to_infinite_temperature_matches_enumeration(study):
    hot = [2, 2.5, 3, 4, 6, 12, 50]
    small = {"grid.L": 4, "grid.temperature": hot, "tallies.histogram.least_sites": 1}
    series = study(TRIANGULAR | small).squeeze()
    assert (series.free_energy_error > 0).all()  # so it is not tied to the exact value
    for name in ("entropy", "free_energy"):
        assert (abs(series[name] - series[f"{name}_exact"]) < 4.5 * series[f"{name}_error"]).all()
    assert series.entropy_error.max() < 0.003


@pytest.mark.parametrize("temperatures", [[0.9, 1.0], [4.0, 4.2]])
def test_entropy_that_nothing_ties_is_not_given(study, temperatures):
    summary = study(TRIANGULAR | {"grid.temperature": temperatures})
    assert summary.entropy.isnull().all()
    assert summary.energy_reweighted.notnull().all()


def test_a_frozen_run_joins_a_warm_one_that_visits_the_ground_state(study):
    settings = {"grid.L": 4, "grid.field": 1, "tallies.histogram.least_sites": 1}
    series = study(settings | {"grid.temperature": [1e-9, 0.05, 1.5, 3], "ess": 1e5}).squeeze()
    assert abs(series.entropy[1]) < 4.5 * series.entropy_error[1] < 1e-3


def test_nothing_is_given_between_temperatures_that_do_not_overlap(study):
    series = study({"grid.L": 32, "grid.field": 0, "grid.temperature": [1.5, 3, 3.1]}).squeeze()
    known = series.fine_temperature[series.energy_reweighted.notnull()]
    assert not ((known > 1.5) & (known < 3)).any()
    assert (known > 3).sum() == 16
    assert series.entropy_difference.isnull().values.tolist() == [True, False, False]
