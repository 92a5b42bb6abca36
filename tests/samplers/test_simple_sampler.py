"""User-defined samplers, and `check_sampler` on correct and incorrect ones."""

import numba
import numpy as np
import pytest

from pipeline.core.errors import InputError
from pipeline.models.lattice import build_hypercubic
from pipeline.models.potts import Potts
from pipeline.samplers.simple import SimpleSampler
from pipeline.testing import check_sampler

SQUARE = build_hypercubic("square", 2, 3)


class NumpyMetropolis(SimpleSampler):
    proposal_probability: float = 0.9

    def sweep(self, spins, couplings, fields, temperatures, generator):
        for site, row in enumerate(couplings.toarray()):
            delta_energy = 2 * spins[:, site] * (spins @ row + fields[site])
            acceptance = np.exp(-np.maximum(delta_energy, 0) / temperatures)
            spins[generator.random(len(spins)) < self.proposal_probability * acceptance, site] *= -1


@numba.njit
def run_heat_bath_sweep(spins, couplings, fields, temperatures, generator):
    for chain in range(len(spins)):
        for site in range(len(fields)):
            local_field = (couplings[site] * spins[chain]).sum() + fields[site]
            up_probability = 1 / (1 + np.exp(-2 * local_field / temperatures[chain]))
            spins[chain, site] = 1 if generator.random() < up_probability else -1


class NumbaHeatBath(SimpleSampler):
    chain_count = 5

    def sweep(self, spins, couplings, fields, temperatures, generator):
        run_heat_bath_sweep(spins, couplings.toarray(), fields, temperatures, generator)


class WrongTemperature(NumpyMetropolis):
    def sweep(self, spins, couplings, fields, temperatures, generator):
        super().sweep(spins, couplings, fields, 1.03 * temperatures, generator)


class IgnoresFields(NumpyMetropolis):
    def sweep(self, spins, couplings, fields, temperatures, generator):
        super().sweep(spins, couplings, 0 * fields, temperatures, generator)


EXTERNAL_GENERATOR = np.random.default_rng(0)


class UsesExternalGenerator(NumpyMetropolis):
    def sweep(self, spins, couplings, fields, temperatures, generator):
        super().sweep(spins, couplings, fields, temperatures, EXTERNAL_GENERATOR)


class WritesZeros(SimpleSampler):
    def sweep(self, spins, couplings, fields, temperatures, generator):
        spins[:, 0] = 0


def test_a_numpy_sampler_passes_on_the_default_models():
    check_sampler(NumpyMetropolis)


def test_a_numba_sampler_with_few_chains_and_no_reversal_passes():
    check_sampler(NumbaHeatBath(reversal=False), SQUARE, 6.0, 0.3, thinning=4)


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [
        (WrongTemperature, "ferromagnet: (mean energy|states do not follow)"),
        (IgnoresFields, "in a field: states do not follow the Boltzmann distribution"),
        (UsesExternalGenerator, "restored run differs"),
    ],
)
def test_an_incorrect_sampler_is_rejected(sampler, cause):
    with pytest.raises(AssertionError, match=cause):
        check_sampler(sampler)


def test_too_few_draws_fail_the_control():
    with pytest.raises(AssertionError, match="control failed"):
        check_sampler(NumpyMetropolis, SQUARE, 20.0, draw_count=1000)


def test_invalid_spins_and_unsupported_models_are_rejected():
    with pytest.raises(ValueError, match=r"WritesZeros.sweep must leave spins at \+1 or -1, got 0"):
        check_sampler(WritesZeros)
    with pytest.raises(ValueError, match="at most 20 sites, got 25"):
        check_sampler(NumpyMetropolis, build_hypercubic("square", 2, 5))
    with pytest.raises(InputError, match="requires an Ising model"):
        NumpyMetropolis().plan_sampler(Potts(SQUARE, 3), 1.0)
