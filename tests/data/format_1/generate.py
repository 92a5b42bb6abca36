"""Write the format 1 fixtures beside this file. It needs spinsweep 0.1.0 (commit cabd535):

    PYTHONPATH=CHECKOUT_OF_CABD535 python generate.py [NAME ...]

NAME.tar.xz holds the study directories `finished`, `interrupted` and, for equilibrium studies,
`burn_in`. Beside each lie STATE.json, with the point keys and the results of `status` and `check`,
and STATE.npz, with the values of the summary and the traces. Never regenerate them with later code.
"""

import itertools
import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image
from pipeline.api.folder import STREAM
from pipeline.studies.samples import Samples
from pipeline.sweep.task import Task, run_task

import pipeline
from pipeline.api.reporting import publish
from pipeline.api.running import plan

FIXTURE_DIRECTORY = Path(__file__).absolute().parent
LATTICE = {
    "grid.L": 4,
    "grid.field": 0,
    "grid.temperature": [2.5, 3.0, 3.5],
    "sweeps": 4000,
    "tallies.trace": {"chains": 2, "draws": 16},
}
DISORDER = LATTICE | {"grid.temperature": 2.5, "grid.realization": "0..2/3"}
LEARNING = {"grid.repeat": [0, 1, 2], "learning.cycles": 200, "importance.steps": 100}
LABELLING = {"grid.seed": [0, 1, 2], "labels": 3, "cooling": 40, "sweeps": 200, "burn_in": 20}

# name: workflow, overrides, input files
CASES = {
    "lattice": ("phase_diagram", LATTICE | {"grid.field": [0, 0.1], "sweeps": "auto"}, []),
    "tallies": (
        "phase_diagram",
        LATTICE
        | {"tallies.histogram.least_sites": 1, "tallies.correlation": {}, "tallies.counts": {}}
        | {"sampler": "heat_bath", "chains": 64},
        [],
    ),
    "graph": ("graph", {k: v for k, v in LATTICE.items() if k != "grid.L"}, ["graph.txt"]),
    "potts": ("potts", LATTICE | {"grid.L": 3, "grid.temperature": [1.2, 1.5, 2.0]}, []),
    "tempering": ("phase_diagram", LATTICE | {"sampler": "tempering", "grid.L": [3, 4, 6]}, []),
    "wolff": ("phase_diagram", LATTICE | {"sampler": "wolff"}, []),
    "swendsen_wang": ("phase_diagram", LATTICE | {"sampler": "swendsen_wang"}, []),
    "sk": ("phase_diagram", DISORDER | {"model": "sk", "grid.L": 10}, []),
    "glass": (
        "phase_diagram",
        DISORDER
        | {"model.disorder": "bimodal", "sampler": "tempering", "grid.temperature": [2, 3]},
        [],
    ),
    # 0.1 of 16 sites and 0.15 of 32 bonds are not integers.
    "diluted": ("phase_diagram", DISORDER | {"model.vacancies": 0.1, "model.dilution": 0.15}, []),
    "hysteresis": (
        "hysteresis",
        {"grid.L": 8, "grid.dwell": 4, "grid.temperature": [1.5, 2, 3], "steps": 10, "cycles": 2},
        [],
    ),
    "anneal": ("anneal", {"problem": "maxcut", "grid.repeat": [0, 1, 2]}, ["graph.txt"]),
    "markov_chain": ("markov_chain", {"grid.seed": [0, 1, 2], "steps": 2000}, ["chain.csv"]),
    "hopfield_capacity": (
        "hopfield_capacity",
        {"grid.neurons": 64, "grid.load": [0.05, 0.1, 0.3], "grid.temperature": 0, "recalls": 16},
        [],
    ),
    "hopfield_recall": ("hopfield_recall", {"grid.repeat": [0, 1, 2]}, ["patterns.csv"]),
    "boltzmann_encoder": ("boltzmann_encoder", LEARNING | {"grid.inputs": 4}, []),
    "boltzmann_train": ("boltzmann_train", LEARNING | {"grid.hidden": 3}, ["patterns.csv"]),
    "denoise": ("denoise", LABELLING, ["left.png"]),
    "stereo": ("stereo", LABELLING, ["left.png", "right.png"]),
}
PATTERNS = np.random.default_rng(0).integers(0, 2, (3, 12))


def write_inputs():
    edges = "a b 1\nb c -0.5\nc d 1.25\nd e 1\ne f 0.75\nf a 1\na d -1\nb e 0.5\n"
    Path("graph.txt").write_text(edges)
    Path("chain.csv").write_text(
        ",sun,rain,fog\nsun,0.5,0.3,0.2\nrain,0.2,0.7,0.1\nfog,0.4,0.4,0.2"
    )
    np.savetxt("patterns.csv", PATTERNS, "%d", ",")
    pixels = np.random.default_rng(1).integers(0, 60, (10, 12), np.uint8)
    pixels[3:8, 4:9] += 180
    Image.fromarray(pixels).save("left.png")
    Image.fromarray(np.roll(pixels, -1, axis=1)).save("right.png")


def run_job(sweep, job, poll_limit):
    """Returns the batch and the number of polls. Poll `poll_limit`, from 0, interrupts the job."""
    polls = itertools.count()
    task = Task([job], [None], np.inf, np.inf, 2**30)
    outcome = run_task(sweep, task, lambda: next(polls) >= poll_limit)
    assert not outcome.failures, outcome.failures
    return outcome.data, next(polls)


def write_study(name, state):
    """`interrupted` has finished points, a partial one and a missing one."""
    workflow, overrides, inputs = CASES[name]
    output_directory = Path(name, state)
    planned = plan(workflow, overrides | {"report": False}, output_directory, inputs or None, None)
    # The recorded paths exist nowhere, as in a study that was received from another machine.
    paths = [Path("/data", file) for file in inputs] or None
    study = planned.samples.study.model_copy(update={"input": paths})
    samples = Samples(study, planned.samples.store)
    keys = [samples.sweep.key(point) for point in samples.sweep.points()]
    with planned.folder.running(study):
        for job in planned.jobs:
            if state != "finished" and job.unit.key == keys[-1]:
                continue
            batch, poll_count = run_job(samples.sweep, job, np.inf)
            if state == "burn_in":
                batch, _ = run_job(samples.sweep, job, 0)
            elif state == "interrupted" and job.unit.key == keys[-2]:
                batch, _ = run_job(samples.sweep, job, max(poll_count - 3, 0))
            samples.store.add(batch)
        summary = publish(planned.folder, samples, False).summary

    status = pipeline.status(output_directory)
    expected = {
        "keys": keys,
        "progress": [location.progress for location in samples.store.places.values()],
        "status": {"points": status.points, "done": status.done, "left": status.left},
        "checks": {check.name: bool(check.passed) for check in pipeline.check(output_directory)},
        "primary": list(samples.reduce().variables),
    }
    Path(name, f"{state}.json").write_text(json.dumps(expected, indent=1))
    arrays = {f"summary.{key}": each.values for key, each in summary.variables.items()}
    if study.traced and state != "burn_in":
        traces = pipeline.open_samples(output_directory)
        arrays |= {f"traces.{key}": each.values for key, each in traces.variables.items()}
    arrays = {
        key: each.astype(str) if each.dtype == object else each for key, each in arrays.items()
    }
    np.savez(Path(name, f"{state}.npz"), **arrays)
    print(name, state, expected["status"], expected["checks"], expected["progress"][-1], flush=True)
    return study


def write_machine():
    machine = pipeline.BoltzmannMachine(hidden=3, learning="exact", options={"cycles": 50})
    machine.fit(PATTERNS)
    for file in ("machine.zarr", "machine.zarr.zip"):
        machine.save(Path("machine", file))
    scores = machine.score_samples(PATTERNS)
    np.savez("machine/expected.npz", patterns=PATTERNS, weights=machine.weights_, scores=scores)


def remove_ownership(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    assert (pipeline.__version__, STREAM) == ("0.1.0", 1)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        for name in sys.argv[1:] or [*CASES, "machine"]:
            if name == "machine":
                write_machine()
            else:
                write_study(name, "finished")
                if write_study(name, "interrupted").study == "equilibrium":
                    write_study(name, "burn_in")
            with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(name, filter=remove_ownership)


if __name__ == "__main__":
    main()
