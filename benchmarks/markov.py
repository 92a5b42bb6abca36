"""Simulation is one path of 10⁷ steps through the Python API. The large chain has four random
steps from each state; its time through the command includes reading, paths and the summary."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import quantecon
from scipy import sparse

from benchmarks.harness import BenchmarkRow, measure_seconds, run_command
from pipeline import MarkovChain

STEPS = 10**7


def _scattered(states: int) -> sparse.csr_array:
    random, here = np.random.default_rng(0), np.arange(states)
    targets = np.append((here + 1) % states, random.integers(states, size=3 * states))
    matrix = sparse.csr_array((random.random(4 * states) + 0.1, (np.tile(here, 4), targets)))
    return sparse.csr_array(matrix / matrix.sum(1)[:, None])


def _simulation(states: int) -> BenchmarkRow:
    matrix = np.random.default_rng(0).dirichlet(np.ones(states), states)
    ours = measure_seconds(lambda: MarkovChain(matrix).simulate(STEPS, seed=0))
    theirs = measure_seconds(
        lambda: quantecon.MarkovChain(matrix).simulate(STEPS, 0, random_state=0), 2
    )
    work = f"Simulating {states:,} dense states"
    return BenchmarkRow(
        work, "steps/µs", STEPS / ours / 1e6, "quantecon", STEPS / theirs / 1e6, "5×"
    )


def _law(states: int) -> BenchmarkRow:
    matrix = np.random.default_rng(0).dirichlet(np.ones(states), states)
    ours = measure_seconds(lambda: MarkovChain(matrix).stationary)
    theirs = measure_seconds(lambda: quantecon.MarkovChain(matrix).stationary_distributions)
    return BenchmarkRow(
        f"Stationary law, {states:,} dense states", "s", ours, "quantecon", theirs, "2×"
    )


def rows() -> Iterator[BenchmarkRow]:
    yield from map(_simulation, (5, 100, 1000))
    yield from map(_law, (100, 1000))
    for states in (10**5, 10**6):
        matrix, goal = _scattered(states), "30 s" if states == 10**6 else ""
        taken = measure_seconds(lambda matrix=matrix: MarkovChain(matrix).stationary, 1)
        yield BenchmarkRow(f"Stationary law, {states:,} sparse states", "s", taken, target=goal)
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder, "chain.npz"), matrix, compressed=False)
        with run_command("markov_chain", f"--input={path}") as run:
            yield BenchmarkRow("The same through the command", "s", run.seconds, target=goal)
