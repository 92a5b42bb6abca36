"""The parameters of one equilibrium point, and estimates of the time that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.core.records import Progress, ResumableExperiment
from pipeline.models.base import Model
from pipeline.models.lattice import Lattice
from pipeline.samplers.accumulators import AccumulatorFactories
from pipeline.samplers.base import Options, Sampler
from pipeline.studies.equilibrium.sampling.burn_in import FIRST_WINDOW, TAUS_PER_BURN_IN
from pipeline.studies.equilibrium.sampling.fallback import (
    FALLBACK_TAU_GUESS,
    MIN_TAU,
    Method,
    compute_max_tau,
    plan_cluster_method,
)
from pipeline.studies.equilibrium.sampling.progress import EquilibriumProgress
from pipeline.studies.equilibrium.sampling.stopping import (
    StoppingCriterion,
    compute_sweep_cap,
    get_next_check,
)

_OVERHEAD_SECONDS = 3e-4
_TAU_GUESS_MARGIN = 4


@dataclass(frozen=True)
class EquilibriumPlan(ResumableExperiment):
    model: Model
    field: float
    temperature: float | tuple[float, ...]  #: a tuple for a ladder
    method: Method  #: as requested
    options: Options
    create_sampler: Callable[[float, np.random.SeedSequence], Sampler]
    group_count: int
    burn_in: int | None  #: None for an automatic burn-in
    max_burn_in: int | None
    max_sweeps: int | None  #: the run length, or with a criterion its limit; None for the cap
    #: Takes a method's chain count and sweep limit; None for a run of fixed length.
    build_criterion: Callable[[int, int], StoppingCriterion] | None
    allows_fallback: bool
    keeps_dynamics: bool  #: a stored result of the fallback is unusable, however long
    estimate_tau: Callable[[], float]  #: of the requested method, for planning only
    accumulator_factories: AccumulatorFactories

    def get_sweep_limit(self, method: Method) -> int:
        return self.max_sweeps or compute_sweep_cap(method.sweep_seconds)

    def get_max_burn_in(self, method: Method) -> int:
        return self.max_burn_in or compute_sweep_cap(method.sweep_seconds) // 4

    def get_criterion(self, method: Method) -> StoppingCriterion | None:
        if self.build_criterion is None:
            return None
        return self.build_criterion(method.chain_count, self.get_sweep_limit(method))

    def must_restart(self, stored: EquilibriumProgress) -> bool:
        """Whether an uninterrupted run with these settings would have used another method."""
        if stored.fallback and not self.allows_fallback:
            return self.keeps_dynamics or stored.sweep_count < self.get_sweep_limit(stored.fallback)
        return self.allows_fallback and stored.has_unvisited_basin

    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        stored = EquilibriumProgress.decode(progress)
        if self.must_restart(stored):
            stored = EquilibriumProgress()
        method = stored.fallback or self.method
        sweep_count, limit = stored.sweep_count, self.get_sweep_limit(method)
        if sweep_count >= limit:
            return 0.0
        criterion = self.get_criterion(method)
        if criterion and stored.outcome in criterion.outcomes:
            return 0.0
        fixed_burn_in = None if stored.fallback else self.burn_in
        tau = stored.tau or (self.estimate_tau() if criterion or fixed_burn_in is None else 0)
        if not stored.fallback and not sweep_count and (cluster := self._predict_fallback(tau)):
            method, tau, criterion = cluster, FALLBACK_TAU_GUESS, self.get_criterion(cluster)
            limit = self.get_sweep_limit(method)
        remaining: float = limit - sweep_count
        if criterion:
            expected = stored.expected_sweeps or criterion.taus_per_chain * tau
            next_check = get_next_check(sweep_count, criterion.first_check)
            remaining = min(limit, max(1.1 * expected, next_check)) - sweep_count
        if not sweep_count:
            burn_in = (
                self._estimate_burn_in(method, tau) if fixed_burn_in is None else fixed_burn_in
            )
            remaining += max(burn_in - stored.count_burn_in_sweeps(), 0)
        return float(_OVERHEAD_SECONDS + remaining * method.sweep_seconds)

    def estimate_spent_seconds(self, progress: Progress | None) -> float:
        if progress is None:
            return 0.0
        stored = EquilibriumProgress.decode(progress)
        sweep_count = stored.count_burn_in_sweeps() + stored.sweep_count
        seconds = sweep_count * (stored.fallback or self.method).sweep_seconds
        return float(_OVERHEAD_SECONDS + (stored.earlier_seconds or 0.0) + seconds)

    @property
    def max_seconds(self) -> float:
        """An upper bound for one group: that of the sweep limits, unless τ is predictable."""
        burn_in = self.get_max_burn_in(self.method) if self.burn_in is None else self.burn_in
        seconds = (burn_in + self.get_sweep_limit(self.method)) * self.method.sweep_seconds
        is_adaptive_lattice = self.build_criterion is not None and isinstance(self.model, Lattice)
        if is_adaptive_lattice and not self.model.is_frustrated_in(self.field):
            return min(seconds, _TAU_GUESS_MARGIN * self.estimate_remaining_seconds(None))
        return seconds

    def _estimate_burn_in(self, method: Method, tau: float) -> float:
        return min(max(4 * FIRST_WINDOW, TAUS_PER_BURN_IN * tau), self.get_max_burn_in(method))

    def _predict_fallback(self, tau: float) -> Method | None:
        """Return the cluster method if a point with this τ would switch to it."""
        if not self.allows_fallback or isinstance(self.temperature, tuple) or tau <= MIN_TAU:
            return None
        is_too_slow = tau > compute_max_tau(self.model, self.field, self.method)
        return plan_cluster_method(self.model, self.field) if is_too_slow else None
