"""Public functions that join the config loader of `api` to one kind of study."""

from collections.abc import Mapping
from typing import Any

from pipeline.api.config_sources import build_override_layer
from pipeline.api.loading import load_study
lazy from pipeline.studies.markov.estimator import MarkovChain
lazy from pipeline.studies.markov.sweep_chain import build_sweep_chain


def sweep_chain(settings: Mapping[str, Any]) -> MarkovChain:
    """Build the Markov chain whose step is one sweep of a sampler.

    Parameters
    ----------
    settings : mapping
        One point of an equilibrium study, such as
        ``{"model.L": 3, "temperature": 2.5, "sampler": "heat_bath"}``.

    Returns
    -------
    MarkovChain
        Site i is up in the states whose index has bit i set.
    """
    return build_sweep_chain(load_study([{"study": "equilibrium"}, build_override_layer(settings)]))
