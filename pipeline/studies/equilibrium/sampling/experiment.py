"""Burn in, then measure at a fixed temperature or on a fixed ladder of them.

At the end of the burn-in, probes search for basins that the chains may be missing. If one carries
weight, or τ is too long, the group restarts with the fallback method.
"""

from typing import Any

import numpy as np

from pipeline.core.records import STATE_PREFIX, Record, Run, add_prefix, select_prefix
from pipeline.core.seeds import derive_seed
from pipeline.samplers.accumulators import Recorder
from pipeline.samplers.base import Sampler
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.statistics.basins import NO_BASINS, Basins, select_basins
from pipeline.statistics.binned import BinnedMoments
from pipeline.statistics.observables import OBSERVABLES
from pipeline.statistics.thermodynamics import estimate_taus, get_slowest_value
from pipeline.studies.equilibrium.sampling.burn_in import FIRST_WINDOW, BurnIn
from pipeline.studies.equilibrium.sampling.fallback import (
    CLUSTER_METHODS,
    FALLBACK_TAU_GUESS,
    MIN_TAU,
    Method,
    build_fallback,
    compute_max_tau,
    has_slow_winding,
    start_fallback,
)
from pipeline.studies.equilibrium.sampling.plan import EquilibriumPlan
from pipeline.studies.equilibrium.sampling.probing import (
    SHORT_PROBE_SWEEPS,
    Dynamics,
    probe_basins,
    set_initial_states,
)
from pipeline.studies.equilibrium.sampling.progress import (
    BASINS_KEY,
    BurnInProgress,
    EquilibriumProgress,
    read_basins,
)
from pipeline.studies.equilibrium.sampling.stopping import (
    RunConditions,
    StoppingCriterion,
    get_next_check,
)

#: Measurements between calls of the accumulators: few enough to stay in the cache.
_CHUNK_SIZE = 2**16
_CHUNK_SECONDS = 0.1
#: While measuring, the method is reviewed at each power of two from this sweep count on.
_FIRST_REVIEW = 2048
_MIN_PROBE_SWEEPS = 256
#: The lifetime of a basin, in sweeps, under cluster moves.
_CLUSTER_LIFETIME = 4
_FALLBACK_SEED_KEY = 2**31


class EquilibriumExperiment(EquilibriumPlan):
    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> Run:
        if saved and (run := _EquilibriumRun(self, seed)).restore(saved):
            return run
        run = _EquilibriumRun(self, seed)
        run.initialize_sampler()
        return run


class _EquilibriumRun:
    def __init__(self, plan: EquilibriumPlan, seed: np.random.SeedSequence) -> None:
        self.plan, self.seed = plan, seed
        self.temperatures = np.atleast_1d(plan.temperature).tolist()
        is_ladder = isinstance(plan.temperature, tuple)
        self.temperature: Any = np.array(plan.temperature) if is_ladder else plan.temperature
        self.temperature_count = len(self.temperatures) if is_ladder else None
        self.basins, self.reviewed_sweeps = NO_BASINS, 0
        self.progress = EquilibriumProgress()  # `save` updates its counters

    def initialize_sampler(self) -> None:
        plan = self.plan
        sampler = plan.create_sampler(plan.field, self.seed)
        set_initial_states(sampler, plan.model, plan.field)
        self._use_method(plan.method, sampler)
        if not self.burn_in.window:
            self._review_basins(_MIN_PROBE_SWEEPS)
        self._begin_phase()

    def _use_method(self, method: Method, sampler: Sampler) -> None:
        plan, self.method, self.sampler = self.plan, method, sampler
        self.sweep_limit, self.criterion = plan.get_sweep_limit(method), plan.get_criterion(method)
        if plan.burn_in is None or self.is_fallback:
            window = min(FIRST_WINDOW, plan.get_max_burn_in(method))
            self.burn_in = BurnIn(window, True, is_randomized=method.name == "tempering")
        else:
            self.burn_in = BurnIn(plan.burn_in, is_automatic=False)
        self.flips, self.outcome = np.zeros(len(self.temperatures)), ""
        max_length = min(max(self.sweep_limit, 256), int(_CHUNK_SECONDS / method.sweep_seconds))
        chunk_length = max(1, min(_CHUNK_SIZE // sampler.chain_count, max_length))
        self.values = allocate_aligned(
            (chunk_length, len(OBSERVABLES), sampler.chain_count), np.float64
        )

    @property
    def is_fallback(self) -> bool:
        return self.method is not self.plan.method

    def _begin_phase(self) -> None:
        is_measuring = not self.burn_in.window
        factories = self.plan.accumulator_factories if is_measuring else {}
        self.recorder = Recorder(self.sampler, self.temperature_count, factories)
        if is_measuring:
            self.sampler.end_burn_in()

    def _get_moments(self) -> list[BinnedMoments]:
        return [moments.get_moments(self.recorder.sweep_count) for moments in self.recorder.moments]

    def _evaluate_criterion(self, criterion: StoppingCriterion) -> None:
        run = RunConditions(self.method.name, self.sampler.reversal_interval, self.basins)
        self.outcome, expected = criterion.evaluate(self._get_moments(), run)
        if not self.burn_in.is_equilibrated and self.is_fallback:  # it cannot converge any more
            expected = self.burn_in.sweep_count / 8
            if self.recorder.sweep_count >= expected:
                self.outcome = criterion.outcomes[1]
        self.progress.expected_sweeps = round(min(expected, self.sweep_limit))

    def is_finished(self) -> bool:
        criterion, sweep_count = self.criterion, self.recorder.sweep_count
        if self.burn_in.window or not sweep_count:
            return False
        if criterion and get_next_check(sweep_count - 1, criterion.first_check) == sweep_count:
            self._evaluate_criterion(criterion)
        return bool(self.outcome) or sweep_count >= self.sweep_limit

    def step(self) -> None:
        sweep_count, criterion = self.recorder.sweep_count, self.criterion
        check = get_next_check(sweep_count, criterion.first_check) if criterion else None
        review = max(_FIRST_REVIEW, 1 << sweep_count.bit_length())
        pauses = self.sweep_limit, check, review, self.recorder.get_next_observation_sweep()
        pause = self.burn_in.window or min(filter(None, pauses))
        values = self.values[: pause - sweep_count]
        flips = self.sampler.advance(self.temperature, values)
        self.recorder.add_measurements(values)
        self.outcome = ""
        if not self.burn_in.window:
            self.flips += flips if np.ndim(flips) else flips / len(self.flips)
            if self.recorder.sweep_count == review and self._review_method():
                self._begin_phase()
        elif self.recorder.sweep_count == pause:
            self._end_window()
            self._begin_phase()

    def _end_window(self) -> None:
        max_sweeps = self.plan.get_max_burn_in(self.method)
        if tau := self.burn_in.end_window(self._get_moments(), self.sampler, max_sweeps):
            # A window that was too short gives only a lower bound.
            self.progress.tau = round(tau * (2 if self.burn_in.window else 1), 1)
        if not self._review_tau(tau) and not self.burn_in.window:
            self._review_basins(max(_MIN_PROBE_SWEEPS, 2 * self.burn_in.sweep_count))

    def _review_method(self) -> bool:
        """Return whether the fallback has taken over, as the other `_review` methods do."""
        if self.is_fallback:
            return False
        self.reviewed_sweeps = self.recorder.sweep_count
        if self.progress.has_unvisited_basin:  # a longer run may outlast the basin
            return self._review_basins(self.recorder.sweep_count)
        all_taus = [estimate_taus([moments]) for moments in self._get_moments()]
        return self._review_tau(max(map(get_slowest_value, all_taus)))

    def _review_tau(self, tau: float) -> bool:
        if self.is_fallback or tau <= MIN_TAU:
            return False
        is_too_slow = tau > compute_max_tau(self.plan.model, self.plan.field, self.method)
        return is_too_slow and self._start_fallback()

    def _review_basins(self, max_sweeps: int) -> bool:
        if self.is_fallback:  # on a ladder, a basin lasts for about one round trip at most
            self.basins = self.basins.limit_lifetimes(self.burn_in.sweep_count / 4)
            return False
        plan, max_temperature = self.plan, self.temperatures[-1]
        if self.method.name in CLUSTER_METHODS and not plan.model.is_frustrated_in(plan.field):
            self.basins = self._probe_basins(SHORT_PROBE_SWEEPS).limit_lifetimes(_CLUSTER_LIFETIME)
        else:
            self.basins = self._probe_basins(max_sweeps)
        if not self.basins.has_unvisited_weight(max_temperature):
            self.progress.has_unvisited_basin = False
            is_trapped = has_slow_winding(plan.model, plan.field, max_temperature, max_sweeps)
            return is_trapped and self._start_fallback()
        if not plan.allows_fallback:
            if max_sweeps < _FIRST_REVIEW:  # with no other method, a slow basin is probed longer
                self.basins = self._probe_basins(_FIRST_REVIEW)
            if self.basins.has_unvisited_weight(max_temperature):
                self.progress.has_unvisited_basin = True
        return self._start_fallback()

    def _probe_basins(self, max_sweeps: int) -> Basins:
        plan, dynamics = self.plan, Dynamics.from_options(self.plan.options)
        results = [
            probe_basins(plan.model, plan.field, temperature, dynamics, max_sweeps)
            for temperature in self.sampler.list_mixing_temperatures(self.temperature)
        ]
        return select_basins(results, self.temperatures[-1])

    def _start_fallback(self) -> bool:
        plan, min_temperature = self.plan, self.temperatures[0]
        if not plan.allows_fallback:
            self.progress.is_fallback_due = True
            return False
        if self.progress.has_no_fallback:
            return False
        seed = derive_seed(self.seed, _FALLBACK_SEED_KEY)
        fallback = start_fallback(plan.model, plan.field, seed, self.temperatures, self.sampler)
        if fallback is None:
            self.progress.has_no_fallback = True
            return False
        method, dynamics, basins = fallback[0], Dynamics.from_options(plan.options), self.basins
        if basins is NO_BASINS or self.temperature_count:
            basins = probe_basins(
                plan.model, plan.field, min_temperature, dynamics, SHORT_PROBE_SWEEPS
            )
        if method.name in CLUSTER_METHODS:
            basins = basins.limit_lifetimes(_CLUSTER_LIFETIME)
        self.basins = select_basins([basins], min_temperature)
        seconds = (self.burn_in.sweep_count + self.reviewed_sweeps) * self.method.sweep_seconds
        self.progress = EquilibriumProgress(
            fallback=method, earlier_seconds=seconds, tau=FALLBACK_TAU_GUESS
        )
        self._use_method(*fallback)
        return True

    def save(self) -> Record:
        by_temperature, sweep_count = self.recorder.save(), self.recorder.sweep_count
        chain_count = self.sampler.chain_count // len(by_temperature)
        for index, arrays in enumerate(by_temperature):
            spins = self.sampler.get_spins(slice(index * chain_count, index * chain_count + 1))[0]
            arrays["snapshot"] = self.plan.model.get_snapshot(spins).copy()
            arrays["flips"] = self.flips[index, ...]
        arrays = by_temperature[0]
        if self.temperature_count:
            arrays = {name: np.stack([item[name] for item in by_temperature]) for name in arrays}
        if len(self.basins.costs):
            arrays[BASINS_KEY] = np.array(self.basins)
        progress, burn_in = self.progress, self.burn_in
        progress.sweep_count, progress.active_burn_in = sweep_count, None
        if burn_in.window:
            progress.sweep_count = 0
            progress.active_burn_in = BurnInProgress(state=burn_in, sweep_count=sweep_count)
        progress.burn_in_sweeps = burn_in.sweep_count
        progress.is_equilibrated = burn_in.is_equilibrated
        progress.outcome, progress.reversal_interval = self.outcome, self.sampler.reversal_interval
        return Record(progress.encode(), arrays | add_prefix(STATE_PREFIX, self.sampler.save()))

    def restore(self, record: Record) -> bool:
        """Return False if the record is unusable, since these settings need another method."""
        plan, arrays = self.plan, record.arrays
        self.progress = progress = EquilibriumProgress.decode(record.progress)
        if plan.must_restart(progress):
            return False
        state = select_prefix(STATE_PREFIX, arrays)
        if progress.fallback:
            seed = derive_seed(self.seed, _FALLBACK_SEED_KEY)
            ladder = state["temperatures"].tolist() if "temperatures" in state else None
            self._use_method(
                *build_fallback(plan.model, plan.field, seed, self.temperatures, ladder)
            )
        else:
            self._use_method(plan.method, plan.create_sampler(plan.field, self.seed))
        active = progress.active_burn_in
        finished = BurnIn(
            0, False, progress.burn_in_sweeps, is_equilibrated=progress.is_equilibrated
        )
        self.burn_in = active.state if active else finished
        self._begin_phase()
        self.sampler.restore(state)
        self.recorder.restore(arrays, (active or progress).sweep_count)
        self.flips[:], self.basins = arrays["flips"], read_basins(record)
        if not (plan.allows_fallback and progress.is_fallback_due):
            return True
        if self.criterion and progress.sweep_count:  # a long run of fixed length may have met it
            self._evaluate_criterion(self.criterion)
        return self.criterion is not None and self.outcome == self.criterion.outcomes[0]
