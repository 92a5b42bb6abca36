"""Every workflow on two workers, with its report, in seconds. `Cold` is the command with an empty
cache of compiled code, and `compiling` is part of that. The columns after `command` split a warm
command; storage overlaps sampling. `Python` is `pipeline.run` in a process that has run it before,
and is left out for runs of over 12 s. The large size is the workflow as shipped."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pipeline
from benchmarks.harness import measure_seconds, run_command
from pipeline.api.config_sources import list_workflow_files

HEADER = (
    *("Workflow", "Size", "Cold", "Compiling", "Command"),
    *("Start-up", "Sampling", "Storage", "Reduction", "Report", "MB", "Python"),
)
_FEW = "grid.L=[4,6,8] grid.temperature=2..2.6/3 sweeps=1000"
SMALL = {
    "anneal": "",
    "antiferromagnet": f"{_FEW} grid.field=1",
    "autocorrelation": _FEW,
    "boltzmann_encoder": "grid.inputs=4 grid.repeat=0",
    "boltzmann_train": "grid.hidden=2",
    "critical_2d": _FEW,
    "critical_3d": "grid.L=[4,6] sweeps=1000",
    "denoise": "cooling=20 sweeps=20",
    "exact_check": "grid.L=3 grid.temperature=2.5",
    "graph": "grid.temperature=3",
    "hopfield_capacity": "grid.neurons=100 grid.temperature=0",
    "hopfield_recall": "neurons=64",
    "hysteresis": "grid.L=8 grid.dwell=1",
    "markov_chain": "",
    "phase_diagram": f"{_FEW} grid.field=[0,0.1]",
    "potts": "grid.L=[4,6] sweeps=1000",
    "spin_glass": "grid.L=4 grid.realization=0..3/4",
    "stereo": "cooling=20 sweeps=20",
}


def _input(workflow: str, sites: int, folder: Path) -> list[str]:
    """A dense chain, or a ring with as many random bonds again."""
    random, path = np.random.default_rng(0), folder / "input.txt"
    if workflow == "markov_chain":
        np.savetxt(path, random.dirichlet(np.ones(sites), sites))
    elif workflow in ("anneal", "graph"):
        here = np.arange(sites)
        there = (
            here + np.stack([np.ones(sites, int), random.integers(2, sites // 2, sites)])
        ) % sites
        bonds = [np.tile(here, 2), there.ravel(), random.normal(0, 0.5, 2 * sites)]
        np.savetxt(path, np.transpose(bonds), "%d %d %.4f")
    else:
        return []
    return [f"input={path}"]


def _phases(*words: str, **environment: str) -> tuple[float, float, dict[str, float]]:
    with run_command(
        *words, "report=true", workers=2, module="benchmarks.phases", **environment
    ) as run:
        spent = json.loads(run.stdout.splitlines()[-1])
        return run.seconds, spent["megabytes"], spent


def _row(workflow: str, size: str, words: list[str], folder: Path) -> tuple[str | float, ...]:
    cold: list[str | float] = ["", ""]
    if size == "small":
        total, _, spent = _phases(workflow, *words, NUMBA_CACHE_DIR=str(folder / "cache"))
        cold = [total, spent.get("compilation", 0.0)]
    total, megabytes, spent = _phases(workflow, *words, NUMBA_CACHE_DIR=str(folder / "cache"))
    split = [spent.get(name, 0.0) for name in ("sampling", "storage", "reduction", "report")]
    start_up = total - sum(split) + split[1]

    def from_python() -> None:
        pipeline.run(workflow, [*words, "cluster.workers=2"], tempfile.mkdtemp(dir=folder))

    python = measure_seconds(from_python, 2 if size == "small" else 1) if total < 12 else ""
    cells = workflow, size, *cold, total, start_up, *split, megabytes, python
    return tuple(round(cell, 1) if isinstance(cell, float) else cell for cell in cells)


def rows() -> Iterator[tuple[str | float, ...]]:
    for workflow in os.environ.get("WORKFLOWS", "").split() or list_workflow_files():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            yield _row(
                workflow, "small", SMALL[workflow].split() + _input(workflow, 20, folder), folder
            )
            yield _row(workflow, "large", _input(workflow, 1000, folder), folder)
