"""Every sampler and kernel in conf/, on every small Ising model it accepts, against enumeration."""

import itertools
from functools import partial

import numpy as np
import pytest

from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.models.couplings import Couplings
from pipeline.testing import SamplerCase

#: Settings that get a separate case, in any sampler that has them.
VARIANTS = [
    {},
    {"order": "random"},
    {"metropolis": 0},
    {"metropolis": 1},
    {"moves": "heat_bath"},
]


def build_option(group, name, **values):
    defaults = registry.strip_metadata(registry.get_option(group, name))
    return registry.resolve_target(group, name).model_validate(defaults | values)


def build_lattice(name, length, model="lattice", **values):
    return build_option("model", model, lattice=name, L=length, **values).build_model(None, 0)


def build_gaussian_model(dense):
    generator = np.random.default_rng(1)
    upper = np.triu(generator.normal(size=(9, 9)) * (dense or generator.random((9, 9)) < 0.4), 1)
    return Couplings(upper + upper.T, generator.normal(size=9) / 2, offset=1.5)


def build_star_model():
    """A hub with bonds of either sign, two clamped sites, and a site with no bond at all."""
    bonds = Couplings.from_edges(10, [0] * 8, range(1, 9), [1, -1, 0.5, -0.25, 1, 2, -1, 1.5])
    clamped = np.array([0, 0, 0, 1, 0, 0, 0, -1, 0, 0], np.int8)
    return Couplings(bonds.matrix, np.linspace(-0.4, 0.5, 10), clamped=clamped)


#: The model, its temperature and its field.
MODELS = {
    "ring": (build_lattice("chain", 8), 2.5, 0.0),
    "square": (build_lattice("square", 3), 3.0, 0.0),
    "hot square": (build_lattice("square", 4, Ly=3, boundary="open"), 7.0, 0.0),
    "square in a field": (build_lattice("square", 3), 3.5, 0.4),
    "hot square in a field": (build_lattice("square", 4, Ly=3, boundary="open"), 9.0, -0.7),
    "antiferromagnet in a field": (build_lattice("square", 2, Ly=4, coupling=-1), 3.0, 1.5),
    "odd antiferromagnet": (build_lattice("square", 3, coupling=-1), 2.0, 0.0),
    "double bonds": (build_lattice("cubic", 2), 5.0, 0.0),
    "triangular antiferromagnet": (build_lattice("triangular", 3, coupling=-1), 2.0, 0.0),
    "open honeycomb": (build_lattice("honeycomb", 2, boundary="open"), 1.5, 0.0),
    "kagome antiferromagnet": (build_lattice("kagome", 2, coupling=-1), 1.5, 0.5),
    "mixed signs": (build_lattice("chain", 8, next_coupling=-1), 2.0, 0.0),
    "stripes": (build_lattice("square", 4, Ly=2, next_coupling=-0.8), 3.0, 0.0),
    "anisotropic": (build_lattice("square", 3, coupling_y=0.3), 2.0, -0.2),
    "bimodal glass": (build_lattice("square", 3, "disordered", disorder="bimodal"), 2.0, 0.0),
    "diluted glass": (
        build_lattice("square", 3, "disordered", disorder="bimodal", dilution=0.3),
        2.0,
        0.3,
    ),
    "random fields": (build_lattice("square", 3, "disordered", random_field=0.8), 3.0, 0.0),
    "sparse": (build_gaussian_model(dense=False), 1.5, 0.0),
    "dense": (build_gaussian_model(dense=True), 2.5, 0.3),
    "clamped star": (build_star_model(), 1.5, -0.2),
}


def iterate_factories(settings, model, temperature):
    """Yield every kernel that supports the model, not only the fastest."""
    if settings.has_ladder:
        try:
            plan = settings.plan_sampler(model, temperature)
        except InputError:
            return
        yield plan.kernel, plan.create_sampler
    options = dict(settings)
    for name, entry in registry.load_options("kernel").items():
        kernel = registry.resolve_target("kernel", name)
        if settings.name in entry["_samplers_"] and not kernel.get_unsupported_reason(
            model, options
        ):
            yield name, partial(kernel, model, options=options)


def iterate_cases():
    for name, variant, title in itertools.product(
        registry.load_options("sampler"), VARIANTS, MODELS
    ):
        if variant.keys() <= registry.get_option("sampler", name).keys():
            settings = build_option("sampler", name, **variant)
            model, temperature, field = MODELS[title]
            if settings.has_ladder:
                temperature = (temperature, 1.3 * temperature, 2 * temperature)
            for kernel, create_sampler in iterate_factories(settings, model, temperature):
                labels = name, kernel, *(f"{key}={value}" for key, value in variant.items()), title
                yield SamplerCase(" ".join(labels), model, temperature, field, create_sampler)


CASES = list(iterate_cases())
parametrize_cases = pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)


def test_every_sampler_supports_every_small_model():
    supported = {(case.label.split()[0], id(case.model)) for case in CASES}
    assert len(supported) == len(registry.load_options("sampler")) * len(MODELS)


@parametrize_cases
def test_states_follow_the_boltzmann_distribution_and_not_that_of_another_temperature(case):
    case.check_distribution()


@parametrize_cases
def test_measurements_are_those_of_the_spins(case):
    case.check_measurements()


@parametrize_cases
def test_split_calls_and_a_restore_give_the_same_chains(case):
    case.check_resumption()
