# /// script
# requires-python = "==3.13.*"
# dependencies = ["mcising", "numpy", "peapods"]
# ///
"""Timings of the peers that have no builds for our Python. uv runs this file in one that suits."""

import json
import os
import sys
import time
from timeit import repeat

import numpy as np
from mcising._core import IsingSimulation

#: The sweeps between measurements that suit mcising's algorithms best.
_INTERVALS = {"wolff": 1, "swendsen_wang": 1, "metropolis": 4}


def metropolis_rate(lattice: str, size: int, temperature: float, field: float) -> float:
    """Visits a nanosecond."""
    peer = IsingSimulation(size, 1.0, 0.0, 0.0, field, 1, "metropolis", lattice)
    sweeps = max(1, 2**26 // peer.num_sites)
    elapsed = min(repeat(lambda: peer.sweep(sweeps, temperature=temperature), number=1, repeat=3))
    return sweeps * peer.num_sites / elapsed / 1e9


def _settled(lattice: str, size: int, temperature: float, algorithm: str) -> IsingSimulation:
    peer = IsingSimulation(size, 1.0, 0.0, 0.0, 0.0, 1, algorithm, lattice)
    peer.set_spins(np.ones_like(peer.get_spins()))
    peer.sweep(100, temperature=temperature)
    return peer


def cluster_cost(lattice: str, size: int, temperature: float, algorithm: str, sweeps: int) -> float:
    """Nanoseconds a visit."""
    peer = _settled(lattice, size, temperature, algorithm)
    start = time.perf_counter()
    _, visits, _ = peer.sweep(sweeps, temperature=temperature)
    return (time.perf_counter() - start) / visits * 1e9


def binder_cost(size: int, temperature: float, algorithm: str) -> float:
    """Seconds × error² of the Binder cumulant, from blocks of 40 measurements."""
    peer, count = _settled("square", size, temperature, algorithm), 40 * max(100, 2**16 // size)
    start = time.perf_counter()
    found = peer.production_sweeps(
        count,
        _INTERVALS[algorithm],
        temperature=temperature,
        store_configs=False,
        compute_correlation=False,
    )
    elapsed, squares = time.perf_counter() - start, np.square(found["magnetizations"])
    second, fourth = squares.mean(), (squares**2).mean()
    blocks = ((2 * fourth * squares / second - squares**2) / (3 * second**2)).reshape(-1, 40)
    return float(elapsed * blocks.mean(1).var(ddof=1) / len(blocks))


def glass_rate(size: int, ladder: list[float], couplings: str) -> float:
    """Visits a nanosecond."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    from peapods import Ising

    glass = Ising((size,) * 3, couplings, np.array(ladder), n_replicas=8)
    visits_a_sweep = size**3 * len(ladder) * 8
    sweeps = int(5e7 / visits_a_sweep)
    times = repeat(
        lambda: glass.sample(sweeps, pt_interval=8, warmup_ratio=0.0), number=1, repeat=2
    )
    return sweeps * visits_a_sweep / min(times) / 1e9


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    print(globals()[name](*arguments))
