"""Random models whose transition is known. Nothing here uses the package that is calibrated."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

#: ν, γ/ν and β/ν.
_PLANAR_ISING = {"nu": 1.0, "gamma_over_nu": 1.75, "beta_over_nu": 0.125}
_PLANAR_POTTS = {
    2: _PLANAR_ISING,
    3: {"nu": 5 / 6, "gamma_over_nu": 26 / 15, "beta_over_nu": 2 / 15},
    4: {"nu": 2 / 3, "gamma_over_nu": 1.75, "beta_over_nu": 0.125},
}
#: The accepted numerical values, whose errors are far below those of any grid here.
_CUBIC_ISING = {"nu": 0.62997, "gamma_over_nu": 1.96370, "beta_over_nu": 0.51815}
_CUBIC_ISING_COUPLING, _CUBIC_3_STATE_POTTS_COUPLING = 0.22165463, 0.550565
#: Each vanishes at the critical point. The arguments are tanh(J/T) of each bond direction.
_ISING_CONDITIONS: dict[str, Callable[..., float]] = {
    "square": lambda x, y: x + y + x * y - 1,
    "honeycomb": lambda x, y, z: x * y + y * z + z * x - 1,
    "triangular": lambda *t: _ISING_CONDITIONS["honeycomb"](*((1 - x) / (1 + x) for x in t)),
    "kagome": lambda x, *_: ((1 + x) / (1 - x)) ** 2 - 3 - 2 * math.sqrt(3),
}
#: The same for q states, in v = exp(J/T) - 1.
_POTTS_CONDITIONS: dict[str, Callable[[float, int], float]] = {
    "square": lambda v, q: v**2 - q,
    "triangular": lambda v, q: v**3 + 3 * v**2 - q,
    "honeycomb": lambda v, q: v**3 - 3 * q * v - q**2,
}
_ISING_SAMPLERS = ("metropolis",) * 4 + ("heat_bath", "swendsen_wang", "wolff", "tempering")
_PLANAR_SIZES, _SMALL_PLANAR_SIZES = (6, 8, 10, 12, 16, 20, 24, 32), (6, 8, 10, 12, 16)


class KnownTransition(NamedTuple):
    overrides: dict[str, Any]
    sizes: tuple[int, ...]  #: those that are cheap enough
    temperature: float
    order: int
    exponents: dict[str, float]


def draw_transition(rng: np.random.Generator) -> KnownTransition:
    draw = (_draw_planar_ising, _draw_cubic_ising, _draw_potts)[rng.choice(3, p=[0.6, 0.15, 0.25])]
    coupling = 1.0 if rng.random() < 0.6 else round(float(10 ** rng.uniform(-1.5, 1.5)), 3)
    transition = draw(rng, coupling)
    if rng.random() < 0.2:
        transition.overrides["model.boundary"] = "open"
    return transition


def _draw_planar_ising(rng: np.random.Generator, coupling: float) -> KnownTransition:
    lattice = str(rng.choice(["square", "square", "triangular", "honeycomb", "kagome"]))
    couplings = [coupling] * (2 if lattice == "square" else 3)
    anisotropic = lattice != "kagome" and rng.random() < 0.3
    if anisotropic:
        couplings[1] = round(coupling * rng.uniform(0.3, 2), 4)
    signs = np.ones(2)
    if lattice in ("square", "honeycomb") and rng.random() < 0.35:
        signs = np.array([-1, rng.choice([-1, 1]) if lattice == "square" else -1])
    overrides = {
        "model.lattice": lattice,
        "model.coupling": float(signs[0] * coupling),
        "sampler": str(rng.choice(_ISING_SAMPLERS)),
    }
    if anisotropic or signs[0] != signs[1]:
        overrides["model.coupling_y"] = float(signs[1] * couplings[1])
    condition = _ISING_CONDITIONS[lattice]
    temperature = brentq(
        lambda t: condition(*np.tanh(np.divide(couplings, t))), 0.3 * coupling, 10 * coupling
    )
    cheap = lattice in ("square", "triangular") and not anisotropic
    sizes = _PLANAR_SIZES if cheap else _SMALL_PLANAR_SIZES
    return KnownTransition(overrides, sizes, temperature, 2, _PLANAR_ISING)


def _draw_cubic_ising(rng: np.random.Generator, coupling: float) -> KnownTransition:
    overrides = {
        "model.lattice": "cubic",
        "model.coupling": coupling * int(rng.choice([1, 1, -1])),
        "sampler": str(rng.choice(_ISING_SAMPLERS)),
    }
    temperature = coupling / _CUBIC_ISING_COUPLING
    return KnownTransition(overrides, (4, 6, 8, 10, 12), temperature, 2, _CUBIC_ISING)


def _draw_potts(rng: np.random.Generator, coupling: float) -> KnownTransition:
    lattice = str(rng.choice(["square", "square", "square", "triangular", "honeycomb", "cubic"]))
    states = 3 if lattice == "cubic" else int(rng.choice([2, 3, 3, 4, 5, 6, 8, 10]))
    overrides = {"model.lattice": lattice, "model.coupling": coupling, "model.states": states}
    if lattice == "cubic":
        temperature = coupling / _CUBIC_3_STATE_POTTS_COUPLING
        return KnownTransition(overrides, (4, 5, 6, 8), temperature, 1, {})
    root = brentq(_POTTS_CONDITIONS[lattice], 0.1, 20, args=(states,))
    sizes = _SMALL_PLANAR_SIZES if states <= 4 and lattice != "honeycomb" else (4, 6, 8, 10)
    exponents = _PLANAR_POTTS.get(states, {})
    return KnownTransition(
        overrides, sizes, coupling / math.log1p(root), 2 if exponents else 1, exponents
    )
