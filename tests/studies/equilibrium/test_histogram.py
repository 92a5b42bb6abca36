import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.records import add_prefix
from pipeline.studies.equilibrium.reweighting.accumulator import EnergyHistogram
from pipeline.studies.equilibrium.reweighting.histogram import COUNT, Histogram


def measurements(seed, chains, centre, scale):
    values = np.random.default_rng(seed).normal(size=(200, 3, chains))
    values[:, 0] = centre + scale * values[:, 0] * np.linspace(0, 1, 200)[:, None] ** 3
    return values


def tallied(values, cuts=()):
    saved = None
    for start, stop in zip((0, *cuts), (*cuts, len(values)), strict=True):
        tally = EnergyHistogram(values.shape[2], 32, 16)
        if saved:
            tally.restore(saved, start)
        tally.add_measurements(values[start:stop], start)
        saved = tally.save(stop)
    return Histogram.from_arrays(add_prefix("histogram.", saved))


cases = st.builds(
    measurements,
    st.integers(0, 99),
    st.sampled_from([1, 3, 8, 24, 64]),
    st.sampled_from([0.0, -1.5, 1e6]),
    st.sampled_from([0.0, 1e-4, 1.0, 1e9]),
)


@given(cases)
def test_each_bin_holds_the_sums_of_the_measurements_between_its_edges(values):
    histogram = tallied(values)
    energy, signed, m = values.transpose(1, 0, 2).reshape(3, -1)
    d = energy - histogram.reference
    bins = np.searchsorted(histogram.edges, energy + abs(energy) * 2.0**-46, "right") - 1
    for column, terms in enumerate([d**0, d, d**2, d**3, m, m**2, m**4, signed]):
        expected = np.bincount(bins, terms, 32)
        assert histogram.sums[..., column].sum(1) == pytest.approx(expected, rel=1e-9, abs=1e-30)


@given(cases, st.sets(st.integers(1, 199), min_size=1, max_size=5))
def test_a_histogram_does_not_depend_on_where_the_run_was_interrupted(values, cuts):
    whole, pieces = tallied(values), tallied(values, sorted(cuts))
    assert whole[:3] == pieces[:3]
    assert np.array_equal(whole.sums, pieces.sums)


@pytest.mark.parametrize("chains", [1, 3, 8, 64])
def test_every_cell_gets_a_fair_share_however_few_the_chains(chains):
    counts = tallied(measurements(0, chains, 0.0, 1.0)).sums[..., COUNT].sum(0)
    assert counts.min() > counts.max() / 4.1
