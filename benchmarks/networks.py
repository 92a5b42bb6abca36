"""Hopfield recall and restricted Boltzmann machines, beside their peers, on one core.

Recall: a cue with a tenth of its units reversed, asynchronous sweeps in random order until none
changes, through each library's own interface. The mean over 20 cues.

Digits: scikit-learn's, with values above 7 as 1; the first 1,400 train and the rest test. Its
machine has 16 hidden units, rate 0.02 and 300 epochs. Ours has its defaults, and must reach its
test log-likelihood. Both are scored here by one plain sum over the hidden states.

Wide machine: 784 visible and 256 hidden units on sparse random patterns, a time for each pattern
that is presented. Both take batches of 16 and one sweep a cycle.

Times are those of the thread, with BLAS held to it.
"""

import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.harness import BenchmarkRow
from pipeline import BoltzmannMachine, Hopfield


def rows() -> Iterator[BenchmarkRow]:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        results = [
            *_measure_recall(),
            *_measure_large_recall(),
            *_measure_digits(),
            _measure_wide_machine(),
        ]
    yield from results


def _measure_thread_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times)


def _draw_patterns_and_cues(units: int, count: int, cues: int) -> tuple[Any, Any]:
    generator = np.random.default_rng(0)
    patterns = 2 * generator.integers(0, 2, (count, units), np.int8) - 1
    return patterns, np.where(generator.random((cues, units)) < 0.1, -1, 1) * patterns[:cues]


def _measure_recall() -> Iterator[BenchmarkRow]:
    from hopfieldnetwork import HopfieldNetwork

    patterns, cues = _draw_patterns_and_cues(1000, 100, 20)
    ours, theirs = Hopfield().fit(patterns), HopfieldNetwork(1000)
    theirs.train_pattern(patterns.T)
    if (ours.recall(cues) * patterns[:20]).mean() < 0.95:
        raise RuntimeError("the patterns were not recalled")

    def their_recalls() -> None:
        for cue in cues:
            theirs.set_initial_neurons_state(cue.astype(np.int8))
            theirs.update_neurons(0, "async", run_max=True)

    yield BenchmarkRow(
        "Hopfield recall, 1,000 units and 100 patterns",
        "ms",
        _measure_thread_seconds(lambda: [ours.recall(cue) for cue in cues]) * 50,
        "hopfieldnetwork",
        _measure_thread_seconds(their_recalls) * 50,
        "50×",
    )


def _measure_large_recall() -> Iterator[BenchmarkRow]:
    patterns, (cue,) = _draw_patterns_and_cues(50_000, 5000, 1)
    work = "Hopfield, 50,000 units and 5,000 patterns"
    tracemalloc.start()
    network = Hopfield().fit(patterns)
    overlap, allocated_bytes = (
        (network.recall(cue) * patterns[0]).mean(),
        tracemalloc.get_traced_memory()[0],
    )
    tracemalloc.stop()
    if overlap < 0.99:
        raise RuntimeError("the pattern was not recalled")
    yield BenchmarkRow(
        f"{work}: recall", "ms", 1e3 * _measure_thread_seconds(lambda: network.recall(cue))
    )
    yield BenchmarkRow(
        f"{work}: weights", "MB", allocated_bytes / 1e6, target="no dense matrix (20,000)"
    )


def _compute_log_likelihood(
    weights: Any, visible_biases: Any, hidden_biases: Any, data: Any
) -> float:
    hidden = np.array(list(itertools.product((0, 1), repeat=len(hidden_biases))))
    terms = hidden @ hidden_biases + np.logaddexp(0, hidden @ weights + visible_biases).sum(1)
    clamped = data @ visible_biases + np.logaddexp(0, data @ weights.T + hidden_biases).sum(1)
    return float(clamped.mean() - logsumexp(terms))


def _measure_digits() -> Iterator[BenchmarkRow]:
    from sklearn.datasets import load_digits
    from sklearn.neural_network import BernoulliRBM

    train, test = np.split((load_digits().data > 7).astype(float), [1400])
    ours, theirs = BoltzmannMachine(hidden=16), BernoulliRBM(16, learning_rate=0.02, n_iter=300)
    theirs.set_params(random_state=0)
    times = (
        _measure_thread_seconds(lambda: ours.fit(train)),
        _measure_thread_seconds(lambda: theirs.fit(train), 2),
    )
    our_score = _compute_log_likelihood(
        ours.components_, ours.biases_[:64], ours.biases_[64:], test
    )
    their_score = _compute_log_likelihood(
        theirs.components_, theirs.intercept_visible_, theirs.intercept_hidden_, test
    )
    if our_score < their_score:
        raise RuntimeError(f"our machine reached only {our_score}, against {their_score}")
    work = f"Restricted machine on digits, to log-likelihood {our_score:.2f} ({their_score:.2f})"
    yield BenchmarkRow(work, "s", times[0], "scikit-learn", times[1], "3×")


def _measure_wide_machine() -> BenchmarkRow:
    from sklearn.neural_network import BernoulliRBM

    data = (np.random.default_rng(0).random((8000, 784)) < 0.15).astype(np.float32)
    ours = BoltzmannMachine(hidden=256, cycles=1000, options={"measured": 1})
    theirs = BernoulliRBM(256, batch_size=16, n_iter=2, random_state=0)
    times = [
        _measure_thread_seconds(lambda each=each: each.fit(data), 2) / 0.016
        for each in (ours, theirs)
    ]
    work = "Restricted machine, 784 × 256 units, a pattern"
    return BenchmarkRow(work, "µs", times[0], "scikit-learn", times[1])
