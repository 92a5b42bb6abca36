"""spinsweep: fast, checked Monte Carlo sweeps of the Ising family."""

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `spinsweep --help` is quick.
_EXPORT_MODULES = {
    "BoltzmannMachine": "pipeline.studies.boltzmann.estimator",
    "Hopfield": "pipeline.studies.hopfield.estimator",
    "Labelling": "pipeline.studies.labelling.estimator",
    "MarkovChain": "pipeline.studies.markov.estimator",
    "InputError": "pipeline.core.errors",
    "PointsFailedError": "pipeline.core.errors",
    "Couplings": "pipeline.models.couplings",
    "CustomModel": "pipeline.models.custom",
    "SimpleSampler": "pipeline.samplers.simple",
    "Stage": "pipeline.core.stage",
    "register_model": "pipeline.api.plugins",
    "register_observable": "pipeline.api.plugins",
    "register_sampler": "pipeline.api.plugins",
    "register_stage": "pipeline.api.plugins",
    "check": "pipeline.api.checking",
    "merge": "pipeline.api.merging",
    "open_samples": "pipeline.api.traces",
    "report": "pipeline.api.reporting",
    "run": "pipeline.api.running",
    "status": "pipeline.api.status",
    "sweep_chain": "pipeline.shortcuts",
}
# Without the names of a study package that has been removed.
__all__ = ["testing"] + [
    name
    for name, module in _EXPORT_MODULES.items()
    if Path(__file__).parent.joinpath(*module.split(".")[1:-1]).is_dir()
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("pipeline.testing")
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORT_MODULES[name]), name)
