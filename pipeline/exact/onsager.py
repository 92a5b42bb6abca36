"""The infinite square lattice without a field (Onsager 1944, Yang 1952)."""

import numpy as np

from pipeline.core.arrays import Floats


def compute_onsager_values(coupling: float, temperatures: Floats) -> dict[str, Floats]:
    """Return values per site, for a positive coupling. The heat capacity diverges at Tc."""
    k = np.clip(coupling / temperatures, 1e-100, 50.0)
    tanh, sinh = np.tanh(2 * k), np.sinh(2 * k)
    complement = 2 * tanh**2 - 1  # ± the complementary modulus of the elliptic integrals
    first, second = _compute_elliptic_integrals(np.maximum(abs(complement), 1e-300))
    bracket = first - second - (1 - tanh**2) * (np.pi / 2 + complement * first)
    is_hot = k < 1e-3  # the closed forms cancel catastrophically here
    return {
        "energy": -coupling
        * np.where(is_hot, 2 * k + 10 / 3 * k**3, (1 + 2 / np.pi * complement * first) / tanh),
        "heat_capacity": np.where(
            is_hot, 2 * k**2 + 10 * k**4, np.maximum(4 / np.pi * (k / tanh) ** 2 * bracket, 0)
        ),
        "order": (1 - np.maximum(sinh, 1) ** -4.0) ** 0.125,
    }


def _compute_elliptic_integrals(complement: Floats) -> tuple[Floats, Floats]:
    """Return K and E by the arithmetic-geometric mean; importing SciPy's slows short runs."""
    a, b, deficit = np.ones_like(complement), complement, (1 - complement**2) / 2
    for step in range(14):
        a, b, deficit = (a + b) / 2, np.sqrt(a * b), deficit + 2**step * ((a - b) / 2) ** 2
    return np.pi / (2 * a), np.pi / (2 * a) * (1 - deficit)
