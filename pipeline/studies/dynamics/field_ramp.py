"""Cycles of the field, from saturation, at a fixed temperature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.records import (
    STATE_PREFIX,
    Progress,
    ProgressSchema,
    Record,
    ResumableExperiment,
    add_prefix,
    select_prefix,
    store_as,
)
from pipeline.samplers.base import Sampler
from pipeline.statistics.observables import MAGNETIZATION, OBSERVABLES

_SATURATING_SWEEPS = 32
_MAX_CHUNK_LENGTH, _CHUNK_SECONDS = 512, 0.1
_STEP_SECONDS = 3e-5


def build_ramp_fields(amplitude: float, steps: int) -> Floats:
    """One cycle: down from +amplitude in `steps` steps, and up again."""
    down = np.linspace(amplitude, -amplitude, steps + 1)[1:]
    return np.concatenate([down, -down])


class RampProgress(ProgressSchema):
    sweep_count: Annotated[int, store_as("sweeps")] = 0
    cycle_count: Annotated[int, store_as("cycles")] = 0  #: completed after the burn-in cycle

    def measure_length(self) -> tuple[int, ...]:
        return (self.sweep_count,)


@dataclass(frozen=True)
class RampExperiment(ResumableExperiment):
    """Sums the magnetization by [step, chain]. The first cycle is burn-in."""

    create_sampler: Callable[[float, np.random.SeedSequence], Sampler]
    temperature: float
    fields: tuple[float, ...]
    saturating_field: float
    dwell: int  #: sweeps at each step
    cycle_count: int
    group_count: int
    sweep_seconds: float

    @property
    def sweep_count(self) -> int:
        return (self.cycle_count + 1) * len(self.fields) * self.dwell

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        remaining_sweeps = max(0, self.sweep_count - RampProgress.decode(progress).sweep_count)
        return float(remaining_sweeps * (self.sweep_seconds + _STEP_SECONDS / self.dwell))

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _RampRun:
        return _RampRun(self, seed, saved)


class _RampRun:
    def __init__(
        self, ramp: RampExperiment, seed: np.random.SeedSequence, saved: Record | None
    ) -> None:
        self._ramp, self._cycle_length = ramp, len(ramp.fields) * ramp.dwell
        self._sampler = sampler = ramp.create_sampler(ramp.saturating_field, seed)
        self._values = np.empty((_MAX_CHUNK_LENGTH, len(OBSERVABLES), sampler.chain_count))
        self._chunk_length = max(
            1, min(_MAX_CHUNK_LENGTH, int(_CHUNK_SECONDS / ramp.sweep_seconds))
        )
        self._sweep_count = RampProgress.decode(saved.progress if saved else None).sweep_count
        if saved:
            sampler.restore(select_prefix(STATE_PREFIX, saved.arrays))
            self._sums, self._cycle = saved.arrays["sums"].copy(), saved.arrays["cycle"].copy()
        else:
            sampler.advance(ramp.temperature, self._values[:_SATURATING_SWEEPS])
            sampler.end_burn_in()
            self._sums, self._cycle = np.zeros((2, len(ramp.fields), sampler.chain_count))

    def is_finished(self) -> bool:
        return self._sweep_count >= self._ramp.sweep_count

    def step(self) -> None:
        index, offset = divmod(self._sweep_count % self._cycle_length, self._ramp.dwell)
        chunk = self._values[: min(self._chunk_length, self._ramp.dwell - offset)]
        self._sampler.field = self._ramp.fields[index]
        self._sampler.advance(self._ramp.temperature, chunk)
        self._cycle[index] += chunk[:, MAGNETIZATION].sum(0)
        self._sweep_count += len(chunk)
        if self._sweep_count % self._cycle_length == 0:
            self._sums += self._cycle * (self._sweep_count > self._cycle_length)
            self._cycle[:] = 0

    def save(self) -> Record:
        cycle_count = max(0, self._sweep_count // self._cycle_length - 1)
        progress = RampProgress(sweep_count=self._sweep_count, cycle_count=cycle_count)
        state = add_prefix(STATE_PREFIX, self._sampler.save())
        return Record(progress.encode(), {"sums": self._sums, "cycle": self._cycle} | state)
