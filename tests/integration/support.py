"""Skipping the cases of a package under studies/ that has been removed with its YAML files."""

import pytest

from pipeline.core.registry import load_options

#: The config group option that a case needs, by case name. The others need only equilibrium.
_REQUIRED_OPTIONS = {
    **dict.fromkeys(("sk", "glass", "diluted", "spin_glass"), ("model", "disordered")),
    **{
        name: ("study", name)
        for name in (
            *("hysteresis", "anneal", "markov_chain", "hopfield_capacity", "hopfield_recall"),
            *("boltzmann_encoder", "boltzmann_train", "denoise", "stereo"),
        )
    },
}


def mark_unregistered(name):
    """Return a mark that skips the case NAME or NAME/STATE unless its option is registered."""
    group, option = _REQUIRED_OPTIONS.get(name.partition("/")[0], ("study", "equilibrium"))
    is_missing = option not in load_options(group)
    return pytest.mark.skipif(is_missing, reason=f"{group}={option} is not registered")


def parametrize_cases(names):
    """Parametrize the argument `name`, skipping the cases that are not registered."""
    cases = [pytest.param(name, marks=mark_unregistered(name)) for name in names]
    return pytest.mark.parametrize("name", cases)
