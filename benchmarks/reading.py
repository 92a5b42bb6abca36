"""Reading input files, each in a new process: the processor time of the reader alone, and the peak
memory of the process, imports included. The peer is `pandas.read_csv` with exact floats, which
neither validates nor merges the edges."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

HEADER = "File", "Seconds", "Peak MB", "pandas, seconds"
EDGE_COUNT, STATE_COUNT = 10**6, 5000
_PROGRAM = """
import json, sys, time
from pathlib import Path
{setup}
start = time.process_time()
read(sys.argv[1])
seconds = time.process_time() - start
status = Path("/proc/self/status").read_text()
print(json.dumps([seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024]))
"""
_GRAPH = "from pipeline.io.graphs import read_terms as read"
_CHAIN = "from pipeline.studies.markov.model import read_transitions as read"
_PANDAS = """import pandas
read = lambda path: pandas.read_csv(path, sep={separator!r}, float_precision="round_trip")"""


def measure_reader(setup: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", _PROGRAM.format(setup=setup), path]
    return json.loads(subprocess.check_output(command))


def make_edges() -> pd.DataFrame:
    sources, generator = np.arange(EDGE_COUNT) // 4 + 1, np.random.default_rng(0)
    targets = sources + np.tile([1, 2, 500, 501], EDGE_COUNT // 4)
    weights = generator.normal(size=EDGE_COUNT)
    return pd.DataFrame({"source": sources, "target": targets, "weight": weights})


def rows() -> Iterator[tuple[str | float, ...]]:
    edges = make_edges()
    named = edges.assign(source="n" + edges.source.map(str), target="n" + edges.target.map(str))
    matrix = np.random.default_rng(0).dirichlet(np.ones(STATE_COUNT), STATE_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.txt")
        for name, frame, separator in (("`i j value`", edges, " "), ("named, CSV", named, ",")):
            frame.to_csv(path, sep=separator, header=separator == ",", index=False)
            peer_seconds, _ = measure_reader(_PANDAS.format(separator=separator), path)
            yield f"{EDGE_COUNT:,} edges, {name}", *measure_reader(_GRAPH, path), peer_seconds
        writers = {
            "CSV": (".csv", lambda path: np.savetxt(path, matrix, "%.12g", ",")),
            ".npy": (".npy", lambda path: np.save(path, matrix)),
            "Matrix Market array": (".mtx", lambda path: io.mmwrite(path, matrix)),
            "Matrix Market coordinate": (
                ".mtx",
                lambda path: io.mmwrite(path, sparse.coo_array(matrix)),
            ),
        }
        for name, (suffix, write) in writers.items():
            path.unlink()
            write(path := path.with_suffix(suffix))
            yield (
                f"Dense chain of {STATE_COUNT:,} states, {name}",
                *measure_reader(_CHAIN, path),
                "",
            )
