"""A realisation has the requested mean concentration at every size, and never changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.api.config_sources import build_override_layer, read_workflow
from pipeline.api.loading import load_study
from pipeline.core.errors import InputError
from pipeline.models.lattice import build_hypercubic
from pipeline.studies.disorder import model as disorder
from pipeline.studies.disorder.model import Disorder, build_disordered_lattice


def load_disordered_study(settings):
    overrides = {f"model.{name}": value for name, value in settings.items()}
    overrides |= {"seed": 7, "grid.L": 8, "grid.realization": 3}
    return load_study([*read_workflow("phase_diagram"), build_override_layer(overrides)])


def compute_checksum(model):
    first, second, couplings = model.edges()
    return (
        np.cos(first + 2 * second) @ couplings + np.sin(np.arange(model.site_count)) @ model.fields
    )


@given(st.integers(0, 2**40), st.integers(9, 600), st.floats(0.001, 0.6))
def test_the_mean_vacancy_count_is_exact_at_every_size(seed, site_count, fraction):
    counts = [Disorder(seed, i, vacancies=fraction).count_vacancies(site_count) for i in range(233)]
    assert np.ptp(counts) <= 1
    assert np.mean(counts) == pytest.approx(fraction * site_count, abs=0.01)


@pytest.mark.parametrize(("stream_1", "expected_count"), [(False, 6.4), (True, 6)])
def test_one_realisation_has_the_exact_mean_vacancy_count_over_seeds(stream_1, expected_count):
    draws = (Disorder(seed, 0, vacancies=0.1, stream_1=stream_1) for seed in range(1000))
    mean_count = np.mean([draw.count_vacancies(64) for draw in draws])
    assert mean_count == pytest.approx(expected_count, abs=4 * (0.24 / 1000) ** 0.5)


@pytest.mark.parametrize("settings", [{"dilution": 0.08}, {"bonds": "bimodal", "mean": 0.84}])
def test_the_mean_bond_fraction_is_not_rounded_on_a_small_lattice(settings):
    lattice = build_hypercubic("square", 2, 3)  # 8% of its 18 bonds is 1.44
    models = (build_disordered_lattice(lattice, Disorder(0, i, **settings)) for i in range(400))
    counts = [18 - (model.edges()[2] > 0).sum() for model in models]
    assert np.mean(counts) == pytest.approx(1.44, abs=4 * (1.44 * 0.92 / 400) ** 0.5)


@pytest.mark.parametrize(
    ("settings", "stream_1_checksum", "checksum"),
    [
        ({"vacancies": 0.1}, -3.3245250519, -8.2499152053),
        ({"disorder": "bimodal", "negative_share": 0.2, "dilution": 0.3}, *[0.5720126241] * 2),
        ({"disorder": "gaussian", "random_field": 0.5}, 8.5845679707, 0.3340862246),
        ({"name": "sk"}, 0.1581745652, 1.2696549071),
    ],
)
def test_a_stored_realisation_never_changes(settings, stream_1_checksum, checksum):
    """The checksums of stream 1 were computed by the release that wrote it."""
    study = load_disordered_study(settings)
    restored = study.restore_stream(1)
    assert compute_checksum(study.get_model()) == pytest.approx(checksum)
    for point in restored, restored.select_point({"realization": 3}):
        assert compute_checksum(point.get_model()) == pytest.approx(stream_1_checksum)
    assert study.restore_stream(2) == study
    assert restored.build_grid().compute_key({"L": 8}) == study.build_grid().compute_key({"L": 8})


def test_only_stream_1_depends_on_numpys_generator(monkeypatch):
    changed_generator = np.random.default_rng(1)
    monkeypatch.setattr(np.random, "default_rng", lambda _: changed_generator)
    monkeypatch.setattr(np.random, "Generator", None)
    disorder._verify_stream_1.cache_clear()
    lattice = build_hypercubic("square", 2, 4)
    draw = Disorder(0, 0, "gaussian", dilution=0.1, vacancies=0.25, field_strength=1)
    assert build_disordered_lattice(lattice, draw).site_count == 12
    with pytest.raises(InputError, match="cannot reproduce the Gaussian disorder"):
        build_disordered_lattice(lattice, draw._replace(stream_1=True))
