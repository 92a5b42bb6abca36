"""The critical points of planar Ising and Potts lattices, which are known in closed form."""

import math

lazy from scipy.optimize import brentq

from pipeline.models.base import Model
from pipeline.models.geometries import GEOMETRIES
from pipeline.models.lattice import Lattice
from pipeline.models.potts import Potts

#: Tc/J, and whether the lattice is bipartite, so that the sign of J does not matter.
_PLANAR_LATTICES = {
    "square": (2 / math.log(1 + math.sqrt(2)), True),
    "triangular": (4 / math.log(3), False),
    "honeycomb": (2 / math.log(2 + math.sqrt(3)), True),
    "kagome": (4 / math.log(3 + 2 * math.sqrt(3)), False),
}
#: By the number of states; the Ising model has two.
_EXPONENTS = {
    2: {"nu": 1.0, "gamma_over_nu": 7 / 4, "beta_over_nu": 1 / 8},
    3: {"nu": 5 / 6, "gamma_over_nu": 26 / 15, "beta_over_nu": 2 / 15},
    4: {"nu": 2 / 3, "gamma_over_nu": 7 / 4, "beta_over_nu": 1 / 8},
}
_SOLVED_POTTS_LATTICES = ("square", "triangular", "honeycomb")


def compute_critical_point(model: Model, field: float) -> dict[str, float]:
    """Return Tc and the exponents of the infinite lattice; {} if they are not known."""
    temperature = 0.0
    if type(model) is Potts and model.lattice.name in _SOLVED_POTTS_LATTICES:
        temperature = model.estimated_tc
    elif type(model) is Lattice and model.name in _PLANAR_LATTICES and model.coupling:
        temperature = _compute_ising_temperature(model)
    if field or not temperature:
        return {}
    exponents = _EXPONENTS.get(model.state_count, {})
    return {
        "critical_temperature": temperature,
        "transition_order": 2 if exponents else 1,
    } | exponents


def _compute_ising_temperature(lattice: Lattice) -> float:
    """Return Tc, or 0 if it is not known."""
    ratio, is_bipartite = _PLANAR_LATTICES[lattice.name]
    nearest = sum(GEOMETRIES[lattice.name].nearest, ())
    if lattice.bonds == nearest:
        return ratio * abs(lattice.coupling) if is_bipartite or lattice.coupling > 0 else 0.0
    if lattice.name != "square" or tuple(b._replace(weight=1) for b in lattice.bonds) != nearest:
        return 0.0
    weak, strong = sorted(abs(lattice.coupling * bond.weight) for bond in lattice.bonds)

    def compute_duality_residual(coupling: float) -> float:
        """Onsager's sinh 2K sinh 2K' = 1, written so that nothing overflows."""
        return math.tanh(coupling * weak / strong) - math.exp(-2 * coupling)

    return strong / float(brentq(compute_duality_residual, 0.4, 400))
