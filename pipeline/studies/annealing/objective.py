"""The default schedule, the sweep limit and the objective for annealing couplings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.models.base import Spins
from pipeline.models.couplings import Couplings
from pipeline.models.problems import Problem
from pipeline.models.recombination import recombine_pair
from pipeline.samplers.annealing import FIRST_LENGTH, MIN_STALLED_LENGTH, Schedule
from pipeline.samplers.single_flip.fixed_point import find_common_unit
from pipeline.samplers.single_flip.sampler import SimdSingleFlipSampler
from pipeline.statistics.observables import OBSERVABLES
from pipeline.studies.annealing.exact import MAX_ENUMERATED_VARIABLES, find_ground_state

#: Factors on the mean ΔE of a flip. They were optimal on the G-set, on Beasley's QUBOs, and on
#: Gaussian and ±J glasses in two, three and infinitely many dimensions.
_HOT_FACTOR, _COLD_FACTOR = 0.31, 0.055
_QUENCH_SWEEPS, _QUENCHED_SPINS = 8, 2**13
_MAX_SWEEPS_PER_SITE = 384
_MAX_CACHED_SITES = 2**16
#: A term that is smaller than this fraction of the largest is lost in the sampler's local fields.
_MIN_TERM_RATIO = 2.0**-44


def quantize_couplings(model: Couplings) -> tuple[Couplings, float]:
    """Return couplings that fit in 32-bit lanes, and the resulting error of an energy per site.

    They run nearly twice as fast, the difference is far below any temperature of a search, and
    results use exact energies. Values that span too wide a range are not rounded, nor are
    those of an integer problem, whose objective may lie in the last bits of its penalties.
    """
    values = np.concatenate([model.graph.data, model.fields[model.fields != 0]])
    max_local_field = (abs(model.graph).sum(1) + abs(model.fields)).max()
    unit = math.ldexp(1.0, math.frexp(max_local_field)[1] - 30)
    is_integer = not (4 * values % 1).any()  # a QUBO's couplings are quarters
    if (
        is_integer
        or find_common_unit(values) >= unit
        or unit > 2**-12 * np.quantile(abs(values), 0.1)
    ):
        return model, 0.0
    matrix = model.graph.copy()
    matrix.data = np.rint(matrix.data / unit) * unit
    quantized = replace(model, matrix=matrix, fields=np.rint(model.fields / unit) * unit)
    return quantized, 3 * unit * math.sqrt(
        len(values)
    ) / model.site_count  # ten standard deviations


def build_schedule(model: Couplings) -> Schedule:
    """Derive the schedule from ΔE of single flips in local minima, which sets the freezing range.

    The couplings alone would mislead wherever large terms cancel, as they do in a penalty.
    """
    sampler = SimdSingleFlipSampler(model, 0.0, np.random.SeedSequence(0))
    sampler.randomize_chains(slice(None))
    sampler.advance(1e-300, np.empty((_QUENCH_SWEEPS, len(OBSERVABLES), sampler.chain_count)))
    minima = sampler.get_spins(slice(1 + _QUENCHED_SPINS // model.site_count)).astype(np.float64)
    costs = 2 * minima * ((model.graph @ minima.T).T + model.fields)
    rounding = 1e-12 * (abs(model.graph).sum(1) + abs(model.fields))
    costs = costs[costs > rounding]
    if not len(costs):
        return Schedule(1.0, 1.0, 1.0, 1.0)
    low, high, very_high = np.quantile(costs, (0.25, 0.9, 0.98))
    mean = np.minimum(costs, very_high).mean()
    hot, cold = _HOT_FACTOR * max(mean, high / 2), _COLD_FACTOR * min(mean, 2 * low)
    return Schedule(max(hot, costs.max() / 8), hot, cold, min(cold / 4, costs.min() / 16))


def compute_default_max_sweeps(model: Couplings) -> int:
    """The default `max_sweeps`, from the size alone: a small problem needs fewer sweeps."""
    work_limit = 1e10 / (15 * model.site_count + model.graph.nnz)
    size_limit = max(MIN_STALLED_LENGTH, _MAX_SWEEPS_PER_SITE * model.site_count)
    return int(max(4 * FIRST_LENGTH, min(work_limit, size_limit)))


def recombine_states(model: Couplings, states: Spins) -> Spins:
    """Combine the best regions of `states`; on a large sparse graph, each contributes some."""
    graph, best, is_symmetric = model.graph, states[0].copy(), not model.fields.any()
    for state in states[1:]:
        is_reversed = is_symmetric and 2 * np.count_nonzero(state != best) > len(best)
        donor = -state if is_reversed else state
        recombine_pair(graph.indptr, graph.indices, graph.data, model.fields, best, donor)
    return best


@dataclass(frozen=True, eq=False)
class ProblemObjective:
    """`sign` times a problem's energy per site."""

    problem: Problem
    sign: int

    @cached_property
    def model(self) -> Couplings:
        return self.problem.to_couplings(self.sign)

    @cached_property
    def _quantized(self) -> tuple[Couplings, float]:
        return quantize_couplings(self.model)

    @property
    def sampled_model(self) -> Couplings:
        return self._quantized[0]

    @cached_property
    def _magnitudes(self) -> Floats:
        return np.asarray(abs(self.problem.arrays["values"]))

    @cached_property
    def resolution(self) -> float:
        total = self._magnitudes.sum() + abs(self.problem.arrays["offset"].item())
        return float(self._quantized[1] + 2**-48 * total / self.model.site_count)

    @cached_property
    def is_resolved(self) -> bool:
        values = self._magnitudes
        return bool(values.min(initial=np.inf) > _MIN_TERM_RATIO * values.max(initial=0))

    @property
    def is_enumerable(self) -> bool:
        return self.model.site_count <= MAX_ENUMERATED_VARIABLES

    @cached_property
    def ground_state(self) -> Spins:
        return find_ground_state(self.problem, self.sign)

    @property
    def _cache_miss_factor(self) -> float:
        return 2.5 if self.model.site_count > _MAX_CACHED_SITES else 1.0

    def estimate_sweep_seconds(self, sampler_seconds: float) -> float:
        """`sampler_seconds` is for AVX-512. With AVX2, a sweep takes 2.5 to 6 times that."""
        return 2.5 * self._cache_miss_factor * sampler_seconds

    @property
    def setup_seconds(self) -> float:
        enumeration = 2e-9 * 2**self.model.site_count if self.is_enumerable else 0.0
        return enumeration + self.evaluation_seconds

    @property
    def evaluation_seconds(self) -> float:
        return 5e-4 + self._cache_miss_factor * (
            1e-6 * self.model.site_count + 3e-7 * self.model.graph.nnz
        )

    def compute_energies(self, states: Spins) -> Floats:
        return self.sign * self.problem.compute_energies(states) / self.model.site_count

    def recombine_states(self, states: Spins) -> Spins:
        return recombine_states(self.model, states)
