import numpy as np
import pytest

from pipeline import Labelling
from pipeline.studies.labelling.experiment import LabellingExperiment
from pipeline.studies.labelling.sampler import LabelChains, UpdateRule

RULES = [
    (sampler, order) for sampler in ("heat_bath", "metropolis") for order in ("fixed", "random")
]


def create_problem(shape, smoothness=0.7, pair=("linear", 1.5), **options):
    random, (rows, columns, _) = np.random.default_rng(1), shape
    weights = 0.5 + random.random((rows, columns - 1)), 0.5 + random.random((rows - 1, columns))
    return Labelling(2 * random.random(shape), smoothness, *pair, weights, **options)


def compute_max_z_scores(problem, temperature, reference_temperatures):
    marginals = problem.marginals(temperature, sweeps=8000)
    assert marginals.converged
    return [
        abs((marginals.probabilities - problem.exact_marginals(t)) / marginals.errors).max()
        for t in reference_temperatures
    ]


@pytest.mark.parametrize(("sampler", "order"), RULES)
def test_marginals_of_a_3x3_image_with_three_labels_match_enumeration(sampler, order):
    right, wrong = compute_max_z_scores(
        create_problem((3, 3, 3), sampler=sampler, order=order), 1, [1, 1.05]
    )
    assert right < 4.5 < wrong


@pytest.mark.parametrize(
    ("shape", "pair", "sampler"),
    [
        ((2, 4, 4), ("quadratic", 5), "heat_bath"),
        ((4, 1, 7), ("quadratic", None), "metropolis"),
        ((4, 4, 2), ("potts", None), "metropolis"),
    ],
)
def test_marginals_match_enumeration_for_other_shapes_and_costs(shape, pair, sampler):
    right, wrong = compute_max_z_scores(
        create_problem(shape, 0.4, pair, sampler=sampler), 1.2, [1.2, 1.3]
    )
    assert right < 4.5 < wrong


@pytest.mark.parametrize("sampler", ["heat_bath", "metropolis"])
def test_without_costs_all_256_labels_are_equally_likely(sampler):
    marginals = Labelling(np.zeros((2, 2, 256)), 0, sampler=sampler).marginals(
        sweeps=2000, burn_in=0
    )
    np.testing.assert_allclose(marginals.probabilities.mean((0, 1)), 1 / 256, rtol=0.17)
    np.testing.assert_allclose(marginals.uncertainty, 8, atol=0.01)


def test_a_rare_label_after_a_likely_one_keeps_its_probability():
    marginals = Labelling(np.tile([0, 12.0], (200, 200, 1)), 0).marginals(sweeps=2000, chains=1)
    assert marginals.probabilities[..., 1].mean() == pytest.approx(np.exp(-12), rel=0.2)


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 9, 3), (8, 1, 3), (5, 6, 200), (37, 40, 4)])
@pytest.mark.parametrize(("sampler", "order"), RULES)
def test_at_zero_temperature_the_true_energy_never_rises(shape, sampler, order):
    model = create_problem(shape).model
    update, seed = UpdateRule.from_name(sampler, order), np.random.SeedSequence(0)
    chains = LabelChains(model, update, seed, np.zeros(model.shape, np.uint8))
    energies = chains.measure_energies(0.0, 20, counted=False)[:, 0]
    assert (np.diff(energies, axis=0) < 1e-4).all()
    np.testing.assert_allclose(energies[-1], model.compute_energy(chains.get_labels()), rtol=1e-6)


def test_annealing_beats_hill_climbing_which_beats_random_search():
    problem = create_problem((40, 40, 4), 0.5)
    annealed, climbed, searched = problem.anneal(200), problem.search(0), problem.search(1e9)
    assert annealed.energy < 0.97 * climbed.energy < 0.7 * searched.energy
    np.testing.assert_allclose(np.bincount(searched.labels.ravel()), 400, atol=80)
    assert annealed.energy < 1.005 * problem.expansion().energy


def test_annealing_comes_within_a_fifth_of_a_percent_of_the_minimum_cut():
    y, x = np.indices((150, 131))
    noisy = (np.sin(x / 5) + np.cos(y * x / 900) > 0) ^ (
        np.random.default_rng(0).random(x.shape) < 0.2
    )
    problem = Labelling(np.log(4) * np.stack([noisy, ~noisy], -1), 1.2)
    minimum = problem.minimum().energy
    assert minimum - 1e-9 <= problem.anneal().energy < 1.002 * minimum < problem.search(0).energy


def test_annealing_does_not_depend_on_the_unit_or_origin_of_the_costs():
    costs = np.random.default_rng(0).integers(8, size=(30, 30, 3))
    plain = Labelling(costs, 2).anneal(100)
    for unit in 2.0**-40, 2.0**40:
        assert (
            Labelling((costs - 2**30) * unit, 2 * unit).anneal(100).labels == plain.labels
        ).all()


@pytest.mark.parametrize(
    ("shape", "cooling"), [((3, 3, 3), 70), ((35, 33, 3), 70), ((35, 33, 3), 0)]
)
@pytest.mark.parametrize("order", ["fixed", "random"])
def test_a_record_is_the_same_however_it_is_checkpointed_or_extended(
    monkeypatch, shape, cooling, order
):
    model, seed = create_problem(shape).model, np.random.SeedSequence(3)

    def build_experiment(sweeps):
        update = UpdateRule.from_name("heat_bath", order)
        return LabellingExperiment(
            lambda: model, model.shape, model.label_count, update, cooling, 1.0, 20, sweeps
        )

    uninterrupted, record = build_experiment(300).run(seed, None, lambda: False), None
    monkeypatch.setattr("pipeline.studies.labelling.experiment._STEP_SWEEPS", 17)
    for experiment in build_experiment(50), build_experiment(300):
        while experiment.estimate_remaining_seconds(record and record.progress):
            record = experiment.run(seed, record, lambda: True)
    assert record.progress == uninterrupted.progress
    np.testing.assert_equal(dict(record.arrays), dict(uninterrupted.arrays))
