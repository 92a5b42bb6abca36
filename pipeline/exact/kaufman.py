"""The periodic square lattice without a field, at any size (Kaufman 1949).

With K = J/T, on m × n sites, Z = ½ (2 sinh 2K)^(mn/2) (Z₁ + Z₂ + Z₃ + Z₄). The four terms are
products of 2 cosh(m γ_l/2) or of 2 sinh(m γ_l/2), over the odd or the even l below 2n, where
cosh γ_l = cosh 2K coth 2K - cos(π l/n) and γ₀ = 2K + ln tanh K.
"""

import numpy as np

from pipeline.core.arrays import Floats

_MAX_REDUCED_COUPLING = 50.0  # from this K on, nothing changes in double precision


def compute_kaufman_values(
    shape: tuple[int, ...], coupling: float, temperatures: Floats
) -> dict[str, Floats]:
    """Return energy, heat capacity and free energy per site, for a positive coupling."""
    row_count, column_count = shape
    site_count, k = (
        row_count * column_count,
        np.minimum(coupling / temperatures, _MAX_REDUCED_COUPLING),
    )
    x, slope, curvature = (
        row_count / 2 * part for part in _compute_gammas(k[:, None], column_count)
    )
    # Subtracted from every term to avoid cancellation in the variance.
    common_slope = (np.sign(x) * slope)[:, 1::2].sum(1)
    terms = [
        _compute_term(
            x[:, first::2], slope[:, first::2], curvature[:, first::2], sign, common_slope
        )
        for first in (1, 0)
        for sign in (1, -1)
    ]
    scales = np.array([scale for scale, _ in terms])
    weights = np.exp(scales - scales.max(0))
    total, first, second = (weights[:, None] * np.array([part for _, part in terms])).sum(0)
    sinh = np.sinh(2 * k)
    log_z = site_count / 2 * np.log(2 * sinh) + scales.max(0) + np.log(total / 2)
    variance = (second / total - (first / total) ** 2) / site_count - 2 / sinh**2
    clipping_correction = 2 * (coupling / temperatures - k)
    return {
        "energy": -coupling * (1 / np.tanh(2 * k) + (common_slope + first / total) / site_count),
        "heat_capacity": np.maximum(k**2 * variance, 0),
        "free_energy": -temperatures * (log_z / site_count + clipping_correction),
    }


def _compute_gammas(k: Floats, column_count: int) -> tuple[Floats, Floats, Floats]:
    """Return γ[temperature, l] and its first two derivatives by K."""
    sinh, cosh = np.sinh(2 * k), np.cosh(2 * k)
    angles = np.pi * np.arange(1, 2 * column_count) / column_count
    gamma = 2 * np.arcsinh(np.sqrt((sinh - 1) ** 2 / (2 * sinh) + np.sin(angles / 2) ** 2))
    slope = 2 * cosh * (1 - sinh**-2) / np.sinh(gamma)
    cosh_curvature = 4 * sinh * (1 - sinh**-2) + 8 * cosh**2 / sinh**3
    curvature = (cosh_curvature - np.cosh(gamma) * slope**2) / np.sinh(gamma)
    return (
        np.hstack([2 * k + np.log(np.tanh(k)), gamma]),
        np.hstack([2 + 2 / sinh, slope]),
        np.hstack([-4 * cosh / sinh**2, curvature]),
    )


def _compute_term(
    x: Floats, slope: Floats, curvature: Floats, sign: int, common_slope: Floats
) -> tuple[Floats, Floats]:
    """Return Π (eˣ + sign e⁻ˣ) and two derivatives, as a logarithmic scale and mantissas.

    The first factor is kept out of the logarithm, because one of them passes through 0 at Tc.
    """
    magnitude = abs(x)
    up, down = np.exp(x - magnitude), sign * np.exp(-x - magnitude)
    value, derivative = up + down, up - down
    ratio = (derivative / np.where(value == 0, 1, value))[:, 1:]
    scale = magnitude.sum(1) + np.log(value[:, 1:]).sum(1)
    first = (slope[:, 1:] * ratio).sum(1) - common_slope
    second = first**2 + (curvature[:, 1:] * ratio + slope[:, 1:] ** 2 * (1 - ratio**2)).sum(1)
    f, df = value[:, 0], slope[:, 0] * derivative[:, 0]
    ddf = curvature[:, 0] * derivative[:, 0] + slope[:, 0] ** 2 * f
    return scale, np.array([f, f * first + df, f * second + 2 * df * first + ddf])
