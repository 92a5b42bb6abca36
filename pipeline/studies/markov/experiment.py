"""Independent paths of a finite Markov chain, and the time that they spend in each state."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pipeline.core.records import Progress, ProgressSchema, Record, ResumableExperiment, store_as
from pipeline.studies.markov.estimator import MarkovChain

PATHS_PER_GROUP = 16
_CHUNK_STEPS = 2**22
_STORED_STEPS = 200


class PathProgress(ProgressSchema):
    path_count: Annotated[int, store_as("paths")] = 0

    def measure_length(self) -> tuple[int, ...]:
        return (self.path_count,)


@dataclass(frozen=True)
class PathExperiment(ResumableExperiment):
    chain: MarkovChain
    initial_state: int
    step_count: int
    group_count: int
    step_seconds: float

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        remaining_paths = PATHS_PER_GROUP - PathProgress.decode(progress).path_count
        return remaining_paths * (self.step_count * self.step_seconds + len(self.chain) * 1e-8)

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _PathRun:
        return _PathRun(self, seed, saved or Record({}, {}))


class _PathRun:
    """One step draws one path."""

    def __init__(
        self, experiment: PathExperiment, seed: np.random.SeedSequence, saved: Record
    ) -> None:
        self._experiment, self._seeds = experiment, seed.spawn(PATHS_PER_GROUP)
        self._progress, self._arrays = PathProgress.decode(saved.progress), dict(saved.arrays)

    def is_finished(self) -> bool:
        return self._progress.path_count >= PATHS_PER_GROUP

    def step(self) -> None:
        chain, step_count = self._experiment.chain, self._experiment.step_count
        rng = np.random.default_rng(self._seeds[self._progress.path_count])
        state, visits = self._experiment.initial_state, np.zeros(len(chain))
        for offset in range(0, step_count, _CHUNK_STEPS):
            path = chain.simulate(min(_CHUNK_STEPS, step_count - offset), state, rng)
            visits += np.bincount(path[1:], minlength=len(chain))
            state = int(path[-1])
            self._arrays.setdefault("first_steps", path[: _STORED_STEPS + 1].copy())
        occupancy = visits / step_count
        self._arrays["shares"] = self._arrays.get("shares", 0) + np.stack([occupancy, occupancy**2])
        self._progress.path_count += 1

    def save(self) -> Record:
        return Record(self._progress.encode(), self._arrays)
