"""Anneal an image's labels, and then go on at a fixed temperature to count them.

Single pixels cannot move a wide region to another label once it has formed. So the image is first
annealed in large blocks, and each result is the start for blocks half as wide, down to pixels.
Each size is warmed and cooled in several cycles. In a large image every cycle does better in some
regions and worse in others, so the best is kept region by region.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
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
from pipeline.samplers.accumulators import MomentAccumulator, TraceAccumulator
from pipeline.studies.labelling.model import LabelModel, Labels
from pipeline.studies.labelling.sampler import LabelChains, UpdateRule, get_chain_count

#: Measured at the fixed temperature, each per pixel.
SERIES = ("energy", "pixel_cost", "pair_cost")
MAX_SWEEPS = 2**31
_COARSEST_PIXELS = 256
#: Temperatures are in units of the weights. Cycles start from these, which move borders but keep
#: most regions; the largest blocks start in the disordered phase.
_START_TEMPERATURES, _MAX_TEMPERATURE, _END_TEMPERATURE = (
    (1.2, 1.0, 0.8, 0.6, 1.2, 1.0, 0.6, 0.8),
    2.4,
    0.25,
)
_MIN_CYCLE_LENGTH = 32
_QUENCH_FRACTION = 0.06  # the fraction of the sweeps that falls from cold to 0 and stays there
_STEP_SECONDS, _STEP_SWEEPS = 0.1, 1024


def compute_default_sweeps(pixels: int) -> int:
    """At a fixed temperature: a fraction of a second, within bounds."""
    return min(2**14, max(2**8, 2**26 >> (pixels * get_chain_count(pixels) - 1).bit_length()))


def compute_cooling_schedule(model: LabelModel, start_factor: float, fractions: Floats) -> Floats:
    """The temperature when these fractions of a cycle's sweeps have been made."""
    weak, mean, strong = (weight * min(1.0, model.truncation) for weight in model.weight_range)
    hot = start_factor * max(mean, strong * start_factor / 2) * max(1.0, model.truncation / 2)
    cold = _END_TEMPERATURE * min(mean, 2 * weak)
    cooled = hot * (cold / hot) ** (fractions / (1 - _QUENCH_FRACTION)) if hot else 0.0
    quenched = cold * np.maximum(1.5 * (1 - fractions) / _QUENCH_FRACTION - 0.5, 0)
    return np.where(fractions < 1 - _QUENCH_FRACTION, cooled, quenched)


class LabellingProgress(ProgressSchema):
    completed_sweeps: Annotated[int, store_as("made")] = 0  #: including annealing and burn-in
    measured_sweeps: Annotated[int, store_as("sweeps")] = 0

    def measure_length(self) -> tuple[int, ...]:
        return (self.completed_sweeps,)


@dataclass(frozen=True)
class LabellingExperiment(ResumableExperiment):
    build_model: Callable[[], LabelModel]  #: built only where it is run
    shape: tuple[int, int]
    label_count: int
    update_rule: UpdateRule
    cooling_sweeps: int  #: sweeps at each size of block
    temperature: float
    burn_in: int
    sweep_count: int
    group_count: int = 1

    @property
    def coarsening_count(self) -> int:
        (rows, columns), count = self.shape, 0
        while self.cooling_sweeps and rows * columns > _COARSEST_PIXELS:
            rows, columns, count = -(-rows // 2), -(-columns // 2), count + 1
        return count

    @property
    def annealing_sweeps(self) -> int:
        """The sweeps completed when the annealing is over."""
        return (self.coarsening_count + 1) * self.cooling_sweeps

    @property
    def total_sweeps(self) -> int:
        return self.annealing_sweeps + self.burn_in + self.sweep_count

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        completed = LabellingProgress.decode(progress).completed_sweeps
        if completed >= self.total_sweeps:
            return 0.0
        estimate_sweep, (rows, columns) = self.update_rule.estimate_sweep_seconds, self.shape
        sampling_sweeps = self.total_sweeps - max(completed, self.annealing_sweeps)
        seconds = 1e-3 + sampling_sweeps * estimate_sweep(rows * columns, self.label_count)
        for halving in range(self.coarsening_count + 1):  # the finest level is annealed last
            level_end = self.annealing_sweeps - halving * self.cooling_sweeps
            remaining = min(max(level_end - completed, 0), self.cooling_sweeps)
            seconds += remaining * estimate_sweep(rows * columns, self.label_count)
            rows, columns = -(-rows // 2), -(-columns // 2)
        return seconds

    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> _Run:
        return _Run(self, seed, saved)


class _Run:
    def __init__(
        self, experiment: LabellingExperiment, seed: np.random.SeedSequence, saved: Record | None
    ) -> None:
        self.experiment, self.entropy = experiment, seed.generate_state(4).tolist()
        self.models = [experiment.build_model()]
        for _ in range(experiment.coarsening_count):
            self.models.insert(0, self.models[0].coarse_model)
        cycles = (
            min(len(_START_TEMPERATURES), max(1, experiment.cooling_sweeps // _MIN_CYCLE_LENGTH))
            if experiment.cooling_sweeps
            else 0
        )
        self.cycle_energies = np.full((len(self.models), cycles), np.nan)
        #: The sweeps completed before each cycle, and after the last.
        self.cycle_bounds = (
            np.arange(self.cycle_energies.size + 1) * experiment.cooling_sweeps // max(cycles, 1)
        )
        chains = get_chain_count(self.models[-1].pixel_count)
        self.accumulators = {
            "moments.": MomentAccumulator(chains),
            "trace.": TraceAccumulator(min(chains, 4), 1024),
        }
        self.completed_sweeps: int = (
            LabellingProgress.decode(saved.progress).completed_sweeps if saved else 0
        )
        self._begin_cycle(
            saved.arrays[STATE_PREFIX + "kept"]
            if saved
            else self.models[0].minimize_pixel_costs()[None]
        )
        if saved:
            self.cycle_energies[:] = saved.arrays["cooled"]
            self.chains.restore(
                select_prefix(STATE_PREFIX, saved.arrays), saved.arrays.get("counts")
            )
            for prefix, accumulator in self.accumulators.items() if self.measured_sweeps else ():
                accumulator.restore(select_prefix(prefix, saved.arrays), self.measured_sweeps)

    @property
    def measured_sweeps(self) -> int:
        return max(
            0, self.completed_sweeps - self.experiment.annealing_sweeps - self.experiment.burn_in
        )

    def _begin_cycle(self, incumbent: Labels) -> None:
        """The cycle that is due, or else the fixed temperature, from `incumbent`."""
        self.cycle = int(np.searchsorted(self.cycle_bounds, self.completed_sweeps, "right")) - 1
        self.level = min(self.cycle // max(self.cycle_energies.shape[1], 1), len(self.models) - 1)
        self.model = model = self.models[self.level]
        if incumbent.shape[1:] != model.shape:
            incumbent = incumbent.repeat(2, 1).repeat(2, 2)[:, : model.shape[0], : model.shape[1]]
        self.incumbent = np.resize(incumbent, (get_chain_count(model.pixel_count), *model.shape))
        seed = np.random.SeedSequence([*self.entropy, self.cycle])
        self.chains = LabelChains(model, self.experiment.update_rule, seed, self.incumbent)

    def is_finished(self) -> bool:
        return self.completed_sweeps >= self.experiment.total_sweeps

    def step(self) -> None:
        experiment, model = self.experiment, self.model
        seconds = experiment.update_rule.estimate_sweep_seconds(
            model.pixel_count, model.label_count
        )
        max_sweeps = min(_STEP_SWEEPS, max(1, int(_STEP_SECONDS / seconds)))
        if self.completed_sweeps < experiment.annealing_sweeps:
            self._advance_cycle(max_sweeps)
            return
        remaining_burn_in = experiment.annealing_sweeps + experiment.burn_in - self.completed_sweeps
        count = min(
            max_sweeps,
            remaining_burn_in
            if remaining_burn_in > 0
            else experiment.sweep_count - self.measured_sweeps,
        )
        values = self.chains.measure_energies(
            experiment.temperature, count, counted=remaining_burn_in <= 0
        )
        for accumulator in self.accumulators.values() if remaining_burn_in <= 0 else ():
            accumulator.add_measurements(values / model.pixel_count, self.measured_sweeps)
        self.completed_sweeps += count

    def _advance_cycle(self, max_sweeps: int) -> None:
        first, last = self.cycle_bounds[self.cycle : self.cycle + 2].tolist()
        sweeps = np.arange(self.completed_sweeps, min(last, self.completed_sweeps + max_sweeps)) + 1
        start_factor = _START_TEMPERATURES[
            self.cycle % self.cycle_energies.shape[1] - self.cycle_energies.shape[1]
        ]
        fractions = (sweeps - first) / (last - first)
        self.chains.advance(
            compute_cooling_schedule(
                self.model, start_factor if self.level else _MAX_TEMPERATURE, fractions
            )
        )
        self.completed_sweeps += len(sweeps)
        if self.completed_sweeps == last:
            incumbent = self.model.recombine_labels(self.incumbent, self.chains.get_labels())
            self.cycle_energies.flat[self.cycle] = self.model.compute_energy(incumbent).min()
            self._begin_cycle(incumbent)

    def save(self) -> Record:
        state = self.chains.save() | {"kept": self.incumbent}
        arrays = {"cooled": self.cycle_energies.copy(), **add_prefix(STATE_PREFIX, state)}
        if self.completed_sweeps >= self.experiment.annealing_sweeps:
            annealed = self.incumbent if self.experiment.cooling_sweeps else ()
            arrays["best"] = reduce(
                self.model.recombine_labels, annealed, self.chains.get_best_labels()
            )
        if self.measured_sweeps:
            arrays["counts"] = self.chains.get_counts().astype(
                np.min_scalar_type(self.measured_sweeps)
            )
            for prefix, accumulator in self.accumulators.items():
                arrays |= add_prefix(prefix, accumulator.save(self.measured_sweeps))
        progress = LabellingProgress(
            completed_sweeps=self.completed_sweeps, measured_sweeps=self.measured_sweeps
        )
        return Record(progress.encode(), arrays)
