"""Simulated annealing over any sampler: runs of doubling length, and the lowest state seen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.core.arrays import Floats
from pipeline.core.records import (
    STATE_PREFIX,
    Arrays,
    Progress,
    ProgressSchema,
    Record,
    ResumableExperiment,
    add_prefix,
    select_prefix,
    store_as,
)
from pipeline.samplers.base import Sampler
from pipeline.statistics.observables import ENERGY, OBSERVABLES

State = NDArray[Any]

FIRST_LENGTH = 64
#: The search ends once each subpopulation of chains finds the best in two consecutive runs.
_SUBPOPULATION_COUNT, _MIN_CONFIRMING_LENGTH = 4, 2048
#: By default the search ends once a run is this many times longer than the last that improved it.
_STALL_FACTOR, MIN_STALLED_LENGTH = 32, 2**15
_CURVE_POINTS = 128
_MAX_CHUNK_LENGTH, _CHUNK_SECONDS = 256, 0.1


class Schedule(NamedTuple):
    """Temperatures fall geometrically from each of these to the next.

    Nearly all the time is spent between `hot` and `cold`. A short initial segment starts above
    the largest coupling, and a short final segment ends below the smallest.
    """

    max_temperature: float
    hot: float
    cold: float
    min_temperature: float

    def compute_temperatures(self, level_count: int) -> Floats:
        initial_fraction = 1 / 32 if self.max_temperature > self.hot else 0.0
        final_fraction = 1 / 16 if self.min_temperature < self.cold else 0.0
        times = np.linspace(1, 0, level_count)[::-1]
        return np.exp(np.interp(times, (0, initial_fraction, 1 - final_fraction, 1), np.log(self)))


def list_doubling_lengths(max_length: int) -> tuple[int, ...]:
    count = (max_length // FIRST_LENGTH).bit_length()
    return tuple(FIRST_LENGTH << run for run in range(count)) or (max_length,)


def is_at_best_energy(energies: Floats, record: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Return which `energies` equal the best of `record`, up to rounding."""
    best = record["best_energy"]
    tolerance = 4 * np.spacing(abs(best))
    if "resolution" in record:  # a record of stream 1 holds the sampler's rounded energies
        tolerance = record["resolution"] + 1e-12 * (abs(best) + Schedule(*record["schedule"]).hot)
    return np.asarray(energies <= best + tolerance)


class AnnealProgress(ProgressSchema):
    completed_lengths: Annotated[list[int], store_as("lengths")] = Field(default_factory=list)
    current_length: Annotated[int, store_as("length")] = 0  #: 0 between runs
    sweep_count: Annotated[int, store_as("sweeps")] = 0  #: of the current run
    is_confirmed: Annotated[bool, store_as("sure")] = False
    is_proven: Annotated[bool, store_as("proven")] = False
    #: Of the last run that lowered the best energy. A record of stream 1 has none.
    improved_length: int | None = None

    def measure_length(self) -> tuple[int, ...]:
        return (sum(self.completed_lengths) + self.sweep_count,)


class Objective(Protocol):
    """The exact energy per site, which the sampler's own only approximates."""

    @property
    def resolution(self) -> float:
        """How far the sampler's energies may be from the exact ones."""

    @property
    def is_resolved(self) -> bool:
        """Whether every term acts on the sampler. If not, agreement of chains confirms nothing."""

    @property
    def is_enumerable(self) -> bool: ...

    @property
    def ground_state(self) -> State:
        """Only if `is_enumerable`."""

    @property
    def setup_seconds(self) -> float: ...

    @property
    def evaluation_seconds(self) -> float:
        """For recombining and evaluating the states of one run."""

    def compute_energies(self, states: State) -> Floats: ...

    def recombine_states(self, states: State) -> State:
        """From states[state, ...], one that is no worse than any of them up to rounding."""


@dataclass(frozen=True)
class AnnealExperiment(ResumableExperiment):
    """Records hold, with the objective's exact energies per site:

    best, best_energy   the lowest state seen
    energies            [run, chain]: each chain's final energy, or a lower one near the best
    teams               [run, subpopulation]: the lowest energy reached or recombined
    curve               [(temperature, sampler's mean energy), point] of the last complete run
    """

    create_sampler: Callable[[np.random.SeedSequence], Sampler]
    build_schedule: Callable[[], Schedule]  #: called by the worker, since it may take a while
    objective: Objective
    group_count: int
    lengths: tuple[int, ...]  #: sweeps of each run, every one from random states
    sweep_seconds: float
    stops_when_stalled: bool = False

    def _is_resumable(self, progress: AnnealProgress) -> bool:
        """Return whether the stored run lengths are a prefix of `lengths`."""
        started = (*progress.completed_lengths, *filter(None, [progress.current_length]))
        return started == self.lengths[: len(started)]

    def get_planned_lengths(self, improved_length: int) -> tuple[int, ...]:
        """Return the lengths to run, unless the best is confirmed or improves again."""
        limit = self.lengths[-1]
        if self.objective.is_enumerable:
            limit = _MIN_CONFIRMING_LENGTH
        elif self.stops_when_stalled:
            limit = max(MIN_STALLED_LENGTH, _STALL_FACTOR * improved_length)
        return tuple(length for length in self.lengths if length <= limit) or self.lengths

    def _estimate_seconds(self, lengths: Sequence[int]) -> float:
        runs = sum(lengths) * self.sweep_seconds + len(lengths) * self.objective.evaluation_seconds
        return self.objective.setup_seconds + runs

    @property
    def max_seconds(self) -> float:
        return self._estimate_seconds(self.get_planned_lengths(self.lengths[-1]))

    def estimate_spent_seconds(self, progress: Progress | None) -> float:
        stored = AnnealProgress.decode(progress)
        if not progress or not self._is_resumable(stored):
            return 0.0
        current_seconds = stored.sweep_count * self.sweep_seconds
        return self._estimate_seconds(stored.completed_lengths) + current_seconds

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        stored = AnnealProgress.decode(progress)
        if max(stored.completed_lengths, default=0) >= self.lengths[-1]:
            return 0.0
        if not progress or not self._is_resumable(stored):
            return self._estimate_seconds(self.get_planned_lengths(0))
        length = stored.improved_length
        planned = self.get_planned_lengths(self.lengths[-1] if length is None else length)
        if stored.is_confirmed or len(stored.completed_lengths) >= len(planned):
            return 0.0
        return self._estimate_seconds(planned) - self.estimate_spent_seconds(progress)

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _AnnealRun:
        run = _AnnealRun(self, seed)
        if saved and self._is_resumable(stored := AnnealProgress.decode(saved.progress)):
            run.restore(saved, stored)
        return run


class _AnnealRun:
    """The sampler's energies only select candidates. Every comparison uses the exact ones."""

    def __init__(self, experiment: AnnealExperiment, seed: np.random.SeedSequence) -> None:
        self.experiment, self.sampler = experiment, experiment.create_sampler(seed)
        self.schedule = experiment.build_schedule()
        self.sampler.end_burn_in()
        chain_count, self.objective = self.sampler.chain_count, experiment.objective
        chunk_length = max(
            1, min(_MAX_CHUNK_LENGTH, int(_CHUNK_SECONDS / experiment.sweep_seconds))
        )
        self.values = np.empty((chunk_length, len(OBSERVABLES), chain_count))
        self.sweep_count = 0  # of the current run
        self.improved_length = 0  # of the last run that lowered the best energy
        self.incumbent: Arrays = {
            "best": self.sampler.get_spins(slice(1))[0],
            "best_energy": np.array(np.inf),
            "energies": np.empty((0, chain_count)),
            "teams": np.empty((0, min(_SUBPOPULATION_COUNT, chain_count))),
            "curve": np.empty((2, 0)),
            "schedule": np.array(self.schedule),
        }
        if self.objective.is_enumerable:
            self.incumbent |= self._select_best(self.objective.ground_state[None])
        self._plan_run()

    @property
    def run_count(self) -> int:
        return len(self.incumbent["teams"])

    def _plan_run(self) -> None:
        """The temperature changes, and the chains are observed, only between levels."""
        lengths = self.experiment.get_planned_lengths(self.improved_length)
        self._is_finished = not self.sweep_count and (
            self.run_count >= len(lengths) or self._is_confirmed()
        )
        self.length = self.experiment.lengths[min(self.run_count, len(self.experiment.lengths) - 1)]
        level_count = min(self.length, max(FIRST_LENGTH, self.length // 32), 4096)
        self.temperatures = self.schedule.compute_temperatures(level_count)
        self.min_energies = np.full(self.sampler.chain_count, np.inf)
        self.mean_energies = np.zeros(level_count)
        #: By chain, its lowest state in this run, if that was near the lowest of all at the time.
        self.candidates: dict[int, State] = {}

    def is_finished(self) -> bool:
        return self._is_finished

    def step(self) -> None:
        if not self.sweep_count:
            self.sampler.randomize_chains(slice(None))
        level_count = len(self.temperatures)
        level = self.sweep_count * level_count // self.length
        end = -(-(level + 1) * self.length // level_count)
        values = self.values[: end - self.sweep_count]
        self.sampler.advance(self.temperatures[level], values)
        self.sweep_count += len(values)
        if self.sweep_count == end:
            self._observe_chains(values[-1, ENERGY], level)
        if self.sweep_count == self.length:
            self._end_run()

    def _observe_chains(self, energies: Floats, level: int) -> None:
        self.mean_energies[level] = energies.sum() / len(energies)
        improved = energies < self.min_energies
        if not improved.any():
            return
        np.minimum(self.min_energies, energies, out=self.min_energies)
        threshold = (
            min(self.min_energies.min(), self.incumbent["best_energy"]) + self.objective.resolution
        )
        for chain in np.flatnonzero(improved & (energies <= threshold)).tolist():
            self.candidates[chain] = self.sampler.get_spins(slice(chain, chain + 1))[0]

    def _select_best(self, states: State, energies: Floats | None = None) -> Arrays:
        """Return the entries of `incumbent` to replace if one of `states` improves it."""
        if energies is None:
            energies = self.objective.compute_energies(states)
        index = energies.argmin()
        if energies[index] >= self.incumbent["best_energy"]:
            return {}
        return {"best": states[index].copy(), "best_energy": np.array(energies[index])}

    def _end_run(self) -> None:
        incumbent, objective = self.incumbent, self.objective
        subpopulation_count = incumbent["teams"].shape[1]
        previous_energy, states = incumbent["best_energy"], self.sampler.get_spins()
        energies = objective.compute_energies(states)
        incumbent |= self._select_best(states, energies)
        if chains := sorted(self.candidates):
            candidates = np.stack([self.candidates[chain] for chain in chains])
            candidate_energies = objective.compute_energies(candidates)
            incumbent |= self._select_best(candidates, candidate_energies)
            energies[chains] = np.minimum(energies[chains], candidate_energies)
        recombined = [
            objective.recombine_states(group)
            for group in np.array_split(states, subpopulation_count)
        ]
        recombined.append(objective.recombine_states(np.stack([incumbent["best"], *recombined])))
        recombined_energies = objective.compute_energies(np.stack(recombined))
        incumbent |= self._select_best(np.stack(recombined), recombined_energies)
        minima = [values.min() for values in np.array_split(energies, subpopulation_count)]
        incumbent["energies"] = np.vstack([incumbent["energies"], energies])
        incumbent["teams"] = np.vstack(
            [incumbent["teams"], np.minimum(minima, recombined_energies[:-1])]
        )
        if not is_at_best_energy(previous_energy, incumbent):
            self.improved_length = self.length
        stride = -(-len(self.mean_energies) // _CURVE_POINTS)
        incumbent["curve"] = np.stack([self.temperatures, self.mean_energies])[:, ::-stride][
            :, ::-1
        ]
        self.sweep_count = 0
        self._plan_run()

    def _is_confirmed(self) -> bool:
        if (
            self.sweep_count
            or self.run_count < 2
            or self.experiment.lengths[self.run_count - 1] < _MIN_CONFIRMING_LENGTH
        ):
            return False
        return self.objective.is_resolved and bool(
            is_at_best_energy(self.incumbent["teams"][-2:], self.incumbent).all()
        )

    def save(self) -> Record:
        progress = AnnealProgress(
            completed_lengths=list(self.experiment.lengths[: self.run_count]),
            current_length=self.length if self.sweep_count else 0,
            sweep_count=self.sweep_count,
            is_confirmed=self._is_confirmed(),
            is_proven=self.objective.is_enumerable,
            improved_length=self.improved_length,
        )
        state, provisional = add_prefix("sampler.", self.sampler.save()), {}
        if self.sweep_count:
            state |= {"lowest": self.min_energies.copy(), "means": self.mean_energies.copy()}
            state |= {name: self.incumbent[name] for name in ("best", "best_energy")}
        if chains := sorted(self.candidates):
            candidates = np.stack([self.candidates[chain] for chain in chains])
            state |= {"candidate_chains": np.array(chains), "candidates": candidates}
            provisional = self._select_best(candidates)
        return Record(
            progress.encode(), self.incumbent | provisional | add_prefix(STATE_PREFIX, state)
        )

    def restore(self, record: Record, progress: AnnealProgress) -> None:
        state = select_prefix(STATE_PREFIX, record.arrays)
        self.sweep_count, self.improved_length = progress.sweep_count, progress.improved_length or 0
        self.incumbent = {
            name: np.array(state.get(name, record.arrays[name])) for name in self.incumbent
        }
        self.sampler.restore(select_prefix("sampler.", state))
        self._plan_run()
        if self.sweep_count:
            self.min_energies[:], self.mean_energies[:] = state["lowest"], state["means"]
        if "candidates" in state:
            chains = state["candidate_chains"].tolist()
            self.candidates = dict(zip(chains, state["candidates"], strict=True))
