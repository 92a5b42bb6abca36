"""A long run at L=64, T=2 against Kaufman's energy.

`python -m benchmarks.exactness | dieharder -a -g 200` tests the kernel's random stream.
"""

import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import BenchmarkRow, run_command
from pipeline.simd.generator import create_generator_state, fill_random


def rows() -> Iterator[BenchmarkRow]:
    point = "grid.L=64", "grid.field=0", "grid.temperature=2", "chains=16", "sweeps=2e8"
    with run_command(*point, workers=2) as run:
        summary = run.summary.squeeze()
        yield BenchmarkRow(
            "Standard error of the energy", "", summary.energy_error.item(), target="1e-6"
        )
        for name in ("energy", "heat_capacity"):
            z = (summary[name] - summary[f"{name}_exact"]) / summary[f"{name}_error"]
            yield BenchmarkRow(f"{name} - exact", "errors", z.item(), target="within 4.5")
        yield BenchmarkRow("Time on two cores", "s", run.seconds)


if __name__ == "__main__":
    state, words = create_generator_state(np.random.SeedSequence(0)), np.empty(2**15, np.uint64)
    while True:
        fill_random(state, words)
        sys.stdout.buffer.write(words)
