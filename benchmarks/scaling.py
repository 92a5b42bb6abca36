"""What the analysis costs: the histogram beside the sampling, and the report of the default study.

The histogram is timed on the measurements of the square lattice at Tc, in the chunks that a run
uses, as a share of the sweeps that made them. The report is `spinsweep report` in a new process.
No peer gives Tc with an error, so the rows have goals instead.
"""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import BenchmarkRow, measure_seconds, run_command
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.multispin.lattice import MultispinLatticeSampler
from pipeline.studies.equilibrium.reweighting.accumulator import EnergyHistogram


def _histogram_share(length: int) -> float:
    sampler = MultispinLatticeSampler(
        build_hypercubic("square", 2, length), 0.0, np.random.SeedSequence(0)
    )
    values = np.empty((2**14 // sampler.chain_count, 3, sampler.chain_count))
    sampling = measure_seconds(lambda: sampler.advance(2.269, values), repeats=20)
    tally = EnergyHistogram(sampler.chain_count, 32, 16)
    tally.add_measurements(values, 0)
    return (
        100
        * measure_seconds(lambda: tally.add_measurements(values, len(values)), repeats=20)
        / sampling
    )


def rows() -> Iterator[BenchmarkRow]:
    for length in (32, 64):
        yield BenchmarkRow(
            f"Energy histogram, L={length}", "% of sampling", _histogram_share(length)
        )
    with run_command("phase_diagram", workers=2) as study:
        line = [sys.executable, "-m", "pipeline", "report", str(study.directory)]
        elapsed = measure_seconds(
            lambda: subprocess.run(line, check=True, capture_output=True), repeats=2
        )
    yield BenchmarkRow("Report of the default study", "s", elapsed, target="under 10")
