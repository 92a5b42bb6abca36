import math

import numpy as np
import pytest

TC = 2 / math.log(1 + math.sqrt(2))


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("triangular", 4 / math.log(3)),
        ("honeycomb", 2 / math.log(2 + math.sqrt(3))),
        ("kagome", 4 / math.log(3 + 2 * math.sqrt(3))),
    ],
)
def test_ferromagnets_order_at_their_exact_temperatures(study, name, exact):
    temperatures = f"{0.97 * exact:.2f}..{1.03 * exact:.2f}/3"
    grid = {"grid.L": [8, 12, 16, 24], "grid.temperature": temperatures, "grid.field": 0}
    summary = study(grid | {"model.lattice": name, "sampler": "swendsen_wang"})
    error = summary.critical_temperature_error.item()
    assert error < 0.003 * exact
    assert summary.critical_temperature.item() == pytest.approx(exact, abs=3 * error)


def test_swendsen_wang_has_its_known_autocorrelation_time(study):
    grid = {"grid.L": [16, 32], "grid.temperature": TC, "grid.field": 0}
    summary = study(grid | {"sampler": "swendsen_wang", "sweeps": 20_000}).squeeze()
    errors = np.hypot(summary.tau_energy_error.values, [0.07, 0.09])
    assert (errors < 0.2).all()
    assert (abs(summary.tau_energy.values - [3.26, 3.98]) < 3 * errors).all()


def test_the_triangular_antiferromagnet_keeps_wanniers_entropy(study):
    sizes = np.array([6, 9, 12, 15])
    betas = [*np.arange(0.02, 0.6, 0.04), 0.7, 0.8, 0.9, 1, 1.2, 1.4, 1.7, 2, 2.5, 3.3]
    grid = {"grid.L": sizes, "grid.temperature": np.round(np.reciprocal(betas), 3)}
    model = {"model.lattice": "triangular", "model.coupling": -1, "grid.field": 0}
    summary = study(grid | model | {"tallies.histogram.least_sites": 1})
    entropy = summary.entropy.isel(temperature=0).values.ravel()
    assert entropy[:2] == pytest.approx([0.3467, 0.3337], abs=5e-4)
    assert np.polyfit(1 / sizes**2, entropy, 1)[1] == pytest.approx(0.323066, abs=0.002)
