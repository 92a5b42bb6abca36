"""The memory that `--dry-run` announces, against the measured peak of the run.

Each study runs for a few sweeps on one thread, with compiled kernels cached and no report.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import run_command

HEADER = "Study", "Estimate (MB)", "Peak (MB)", "Ratio"
_POINT = "grid.field=0 grid.temperature=2 sweeps=2 burn_in=1"
_STUDIES = {
    "Square lattice, L = 8": f"grid.L=8 {_POINT}",
    "Square lattice, L = 8192": f"grid.L=8192 {_POINT}",
    "Swendsen-Wang, L = 1024": f"grid.L=1024 sampler=swendsen_wang {_POINT}",
    "Gaussian couplings, L = 1024": f"grid.L=1024 model.disorder=gaussian {_POINT}",
    "Potts, L = 1024": f"grid.L=1024 model.states=3 {_POINT}",
    "Tempering, cubic L = 48": "spin_glass grid.L=48 grid.realization=0 sweeps=2 burn_in=1",
    "Markov chain, 2,500 dense states": "markov_chain --input={}/chain.npy steps=100",
    "Denoising, 10⁶ pixels": "denoise --input={}/image.png labels=4 cooling=2 sweeps=2 burn_in=1",
    "Hopfield, 20,000 continuous units": "hopfield_recall neurons=2e4 gain=2 recalls=1 sweeps=2",
    "Boltzmann machine, 10⁶ weights": "boltzmann_train --input={}/patterns.npy grid.hidden=1000 "
    "learning.cycles=2 importance.steps=16",
}


def _read_estimate(arguments: list[str]) -> float:
    line = [sys.executable, "-m", "pipeline", "run", *arguments, "--dry-run"]
    stdout = subprocess.check_output([*line, "report=false", "cluster.workers=1"], text=True)
    [(number, unit)] = re.findall(r"# Memory: about ([\d.]+) (MB|GB)", stdout)
    return float(number) * (1000 if unit == "GB" else 1)


def rows() -> Iterator[tuple[str, float, float, float]]:
    generator = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "chain.npy"), generator.dirichlet(np.ones(2500), 2500))
        np.save(Path(directory, "patterns.npy"), generator.integers(2, size=(200, 1000)))
        pixels = generator.integers(256, size=(1000, 1000), dtype=np.uint8)
        Image.fromarray(pixels).save(Path(directory, "image.png"))
        for name, template in _STUDIES.items():
            arguments = [word.format(directory) for word in template.split()]
            estimate = _read_estimate(arguments)
            with run_command(*arguments) as run:
                peak = run.peak_megabytes * 2**20 / 1e6
            yield name, estimate, peak, estimate / peak
