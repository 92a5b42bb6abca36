"""A linear fit over sizes that allows for corrections to scaling of unknown form.

    y(L) = design(L) · p + a₁ L^-ω + a₂ L^-2ω + b₁ L^-(ω+1) + b₂ L^-(ω+2)

The amplitudes have Gaussian priors and are integrated out. The results for a range of ω and of
prior widths are averaged by their evidence. So the error covers every correction that the data
cannot rule out: it is wide with two sizes, and nears the statistical error with many.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.studies.equilibrium.scaling.curves import Estimate

#: Below this, the smallest size is taken to be outside the scaling region.
MIN_FIT_P_VALUE = 0.01
_OMEGA, _LEADING_WIDTH, _SUBLEADING_WIDTH = np.array(
    list(itertools.product(np.linspace(0.6, 2.0, 8), (0.1, 0.3, 1.0), (0.5, 1.5, 5.0)))
).T[..., None, None]
_POWERS = _OMEGA * np.array([1, 2, 1, 1]) + np.array([0, 0, 1, 2])
_PRIOR_WIDTHS = np.concatenate(
    [_LEADING_WIDTH, _LEADING_WIDTH, _SUBLEADING_WIDTH, 2 * _SUBLEADING_WIDTH], axis=-1
)


class LatticeTraits(NamedTuple):
    """What sets the size of the corrections. None of it depends on the transition."""

    dimension: int  #: the number of axes that grow with L
    has_surface: bool = False
    anisotropy: float = 1.0  #: the strongest coupling over the weakest

    @property
    def correction_scale(self) -> float:
        """In units of its correlation length, the strongest direction is shorter by about this."""
        return math.sqrt(self.anisotropy)


class FitResult(NamedTuple):
    parameters: list[Estimate]
    p_value: float  #: of χ²; NaN without a degree of freedom
    min_size: float  #: the smallest size used


def fit_with_corrections(
    sizes: Floats, values: Floats, errors: Floats, design: Floats, scale: float = 1.0
) -> FitResult:
    """Sizes ascend, and are at least as many as the columns of design[size, parameter].

    `scale` widens the priors.
    """
    count, free = design.shape
    terms = _POWERS.shape[-1]
    system = np.zeros((len(_POWERS), count + terms + 1, terms + free + 1))
    system[:, :count, :terms] = scale * _PRIOR_WIDTHS * sizes[:, None] ** -_POWERS
    system[:, :count, terms:] = np.column_stack([design, values])
    system[:, :count] /= errors[:, None]
    system[:, count:-1, :terms] = np.eye(terms)
    triangle = np.asarray(np.linalg.qr(system, mode="r"))
    diagonal = abs(np.diagonal(triangle, axis1=1, axis2=2))
    chi_squared = diagonal[:, -1] ** 2
    evidence = -chi_squared / 2 - np.log(diagonal[:, :-1]).sum(1)
    weights = np.exp(evidence - evidence.max())
    weights /= weights.sum()

    inverse = np.linalg.inv(triangle[:, terms:-1, terms:-1])
    solutions = (inverse @ triangle[:, terms:-1, -1:])[..., 0]
    mean = weights @ solutions
    variance = weights @ ((inverse**2).sum(-1) + (solutions - mean) ** 2)
    misfit, freedom = float(weights @ chi_squared), count - free
    p_value = compute_chi_squared_tail(misfit, freedom) if freedom else np.nan
    if p_value < MIN_FIT_P_VALUE and freedom > 1:
        return fit_with_corrections(sizes[1:], values[1:], errors[1:], design[1:], scale)
    variance *= max(1.0, misfit / max(freedom, 1))
    parameters = list(map(Estimate, mean.tolist(), np.sqrt(variance).tolist(), strict=True))
    return FitResult(parameters, p_value, float(sizes[0]))


def compute_chi_squared_tail(value: float, freedom: int) -> float:
    """The finite series, as importing SciPy would take longer than all the fits."""
    half = max(value / 2, 1e-300)
    powers = np.arange(freedom % 2 / 2, freedom / 2).tolist()
    series = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return series + (math.erfc(math.sqrt(half)) if freedom % 2 else 0.0)
