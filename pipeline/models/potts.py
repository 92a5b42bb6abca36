"""The q-state Potts model: E = -J Σ_bonds δ(s, s') - h Σ δ(s, 0), with s from 0 to q - 1.

With ρ_k the fraction of sites in state k, the magnetization is (q ρ_0 - 1)/(q - 1) and the order
parameter is √((q Σ ρ_k² - 1)/(q - 1)). For q = 2 they are the Ising model's, at J/2 and h/2.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.models.base import Excitation, Model, Spins
from pipeline.models.lattice import Lattice

#: The transition is where these polynomials in v = exp(J/T) - 1 vanish. The first three are
#: exact, kagome's is Wu's close conjecture, and the cubic one is a fit.
_CRITICAL_POLYNOMIALS = {
    "square": lambda q: (1, 0, -q),
    "triangular": lambda q: (1, 3, 0, -q),
    "honeycomb": lambda q: (1, 0, -3 * q, -q * q),
    "kagome": lambda q: (1, 6, 9, -2 * q, -12 * q, -6 * q * q, -(q**3)),
    "cubic": lambda q: (1, 0.71 - q ** (1 / 3)),
}


@dataclass(frozen=True)
class Potts(Model):
    """Spins are int8 views of uint8 states, so states from 128 on are negative."""

    lattice: Lattice
    states: int

    @property
    def site_count(self) -> int:
        return self.lattice.site_count

    @property
    def state_count(self) -> int:
        return self.states

    @property
    def neighbour_count(self) -> int:
        return self.lattice.neighbour_count

    @property
    def ferromagnetic(self) -> bool:
        return True

    def get_lattice(self) -> Lattice:
        return self.lattice

    @property
    def is_first_order(self) -> bool:
        return self.states > {1: math.inf, 2: 4}.get(len(self.lattice.shape), 2)

    @cached_property
    def estimated_tc(self) -> float:
        """The approximate Tc; 0 for the chain."""
        if self.lattice.name not in _CRITICAL_POLYNOMIALS:
            return 0.0
        roots = np.roots(_CRITICAL_POLYNOMIALS[self.lattice.name](self.states))
        return self.lattice.coupling / math.log1p(roots[abs(roots.imag) < 1e-9].real.max())

    @cached_property
    def min_coexistence_temperature(self) -> float:
        """Below this, the disordered phase of a first-order transition has a weight under e^-20.

        The latent heat is taken as half of the ground-state energy. Weak transitions have less,
        so the result is at least 2% below Tc.
        """
        if not self.is_first_order or not self.estimated_tc:
            return math.inf
        latent_heat = self.site_count * self.lattice.degree * self.lattice.coupling / 4
        return min(1 / (1 / self.estimated_tc + 20 / latent_heat), 0.98 * self.estimated_tc)

    def compute_energy(self, spins: NDArray[Any], field: float = 0.0) -> Floats:
        first, second, couplings = self.lattice.edges()
        is_equal = spins[..., first] == spins[..., second]
        return np.asarray(-(is_equal * couplings).sum(-1) - field * (spins == 0).sum(-1))

    @cached_property
    def ising_lattice(self) -> Lattice:
        return replace(self.lattice, coupling=self.lattice.coupling / 2)

    def is_frustrated_in(self, field: float) -> bool:
        return False

    def estimate_excitation(self, temperature: float, field: float) -> Excitation:
        return self.ising_lattice.estimate_excitation(temperature, field / 2)

    @cached_property
    def ising_temperature_factor(self) -> float:
        """The factor on T that gives `ising_lattice` the same T/Tc."""
        if not self.estimated_tc:
            return 1.0
        return replace(self, states=2).estimated_tc / self.estimated_tc

    def get_ising_factor(self, temperature: float) -> float:
        """Return the factor on T that gives `ising_lattice` similar domain walls; 1 at T = 0."""
        if not self.estimated_tc:
            return 1.0
        return float(self.ising_temperature_factor ** min(temperature / self.estimated_tc, 1) ** 2)

    def estimate_relaxation_time(self, temperature: float, field: float) -> float:
        """Return the Ising model's τ at the same T/Tc, times the number of states."""
        temperature *= self.ising_temperature_factor
        return self.states * self.ising_lattice.estimate_relaxation_time(temperature, field / 2)

    def get_snapshot(self, spins: Spins) -> NDArray[np.int8]:
        return self.lattice.get_snapshot(spins)
