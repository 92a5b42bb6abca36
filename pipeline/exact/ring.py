"""The periodic chain in a field: Z = tr Tᴺ.

The power is taken by squaring, of T and its derivatives together. All entries are positive, so
nothing cancels in Z, even on an antiferromagnetic ring of odd length.
"""

import numpy as np

from pipeline.core.arrays import Floats


def compute_ring_values(
    length: int, coupling: float, temperatures: Floats, field: float
) -> dict[str, Floats]:
    spin = np.array([1.0, -1.0])
    bond_magnetization = (spin[:, None] + spin) / 2
    energy = -coupling * np.outer(spin, spin) - field * bond_magnetization
    min_energy = energy.min()
    energy -= min_energy
    weight = np.exp(-energy / temperatures[:, None, None])
    factor = np.stack([weight, weight * energy, weight * energy**2, weight * bond_magnetization])
    with np.errstate(invalid="ignore", divide="ignore"):
        power = factor
        for bit in f"{length:b}"[1:]:
            power = _multiply_moments(power, power)
            if bit == "1":
                power = _multiply_moments(power, factor)
        total, first, second, magnetization = np.trace(power, axis1=-2, axis2=-1)
        mean = first / total
        return {
            "energy": min_energy + mean / length,
            "magnetization": magnetization / total / length,
            "heat_capacity": np.maximum(second / total - mean**2, 0) / length / temperatures**2,
        }


def _multiply_moments(a: Floats, b: Floats) -> Floats:
    """Return the rescaled sums of weight × (1, E, E², M) of two concatenated segments."""
    product = a[0] @ b
    product[1:] += a[1:] @ b[0]
    product[2] += 2 * a[1] @ b[1]
    return np.asarray(product / product[0].max((-2, -1), keepdims=True))
