"""The lowest or highest state of a user's couplings, cut or QUBO."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import SerializeAsAny

from pipeline.core.errors import InputError
from pipeline.core.records import ProgressSchema, Record
from pipeline.core.registry import validate_option
from pipeline.core.settings import (
    NonNegativeInt,
    ParameterScope,
    PositiveInt,
    PositiveIntOrAuto,
    Temperature,
)
from pipeline.core.study import Input, MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.models.couplings import Couplings
from pipeline.models.graph_settings import GraphSettings
from pipeline.models.problems import Problem, ProblemType
from pipeline.samplers.annealing import (
    AnnealExperiment,
    AnnealProgress,
    Schedule,
    is_at_best_energy,
    list_doubling_lengths,
)
from pipeline.samplers.footprint import estimate_sampler_footprint
from pipeline.samplers.settings import SamplerSettings
from pipeline.studies.annealing.objective import (
    ProblemObjective,
    build_schedule,
    compute_default_max_sweeps,
)


@lru_cache(maxsize=2)
def _get_objective(data: Input, sign: int) -> ProblemObjective:
    return ProblemObjective(Problem(data.arrays), sign)


_get_default_schedule = lru_cache(maxsize=2)(build_schedule)


def _resolve_schedule(model: Couplings, hot: float | None, cold: float | None) -> Schedule:
    """`hot` and `cold`, if given, are the first and the last temperature of the schedule."""
    default = _get_default_schedule(model)
    max_temperature = hot or max(default.max_temperature, cold or 0)
    min_temperature = cold or min(default.min_temperature, hot or np.inf)
    start, end = np.clip(
        [hot or default.hot, cold or default.cold], min_temperature, max_temperature
    ).tolist()
    return Schedule(max_temperature, start, end, min_temperature)


class AnnealStudy(Study):
    variables: ClassVar[Mapping[str, Variable]] = {
        "best_energy": Variable("Best energy", "The problem's own energy of best_state, in total"),
        "best_cut": Variable("Best cut", "Total weight of the edges that best_state cuts"),
        "best_state": Variable("Best state", "±1, or 0 and 1 for a QUBO", ("variable",)),
        "hits": Variable("Hits", "Anneals that reached best_energy on their own"),
        "confirmed": Variable(
            "Confirmed", "Proven, or eight independent teams in a row found best_energy"
        ),
        "proven": Variable("Proven", "best_energy is the optimum, by enumeration"),
        "anneals": Variable("Anneals", "Chains times runs, each from a random state"),
        "chains": Variable("Chains", "Independent chains run"),
        "sweeps": Variable("Sweeps", "Of the longest anneal"),
        "attempts": Variable("Site visits", "Over all anneals"),
        "kernel": Variable("Kernel", "The implementation of the sampler that was chosen"),
    }
    progress_schema: ClassVar[type[ProgressSchema]] = AnnealProgress

    problem: Annotated[ProblemType | None, ParameterScope.RUNTIME]  # the input's digest covers it
    goal: Literal["min", "max"] | None
    model: Annotated[SerializeAsAny[GraphSettings], validate_option("model")]
    sampler: Annotated[SerializeAsAny[SamplerSettings], validate_option("sampler")]
    hot: Temperature | None
    cold: Temperature | None
    repeat: NonNegativeInt | None
    sweeps: Annotated[PositiveIntOrAuto, ParameterScope.RUNTIME]
    max_sweeps: Annotated[PositiveIntOrAuto, ParameterScope.RUNTIME]
    chains: Annotated[PositiveInt, ParameterScope.RUNTIME]

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input:
        super().read_input([], mask)
        return self.model.read_input(sources, self.problem)

    def get_problem(self) -> Problem:
        assert self.data is not None
        return Problem(self.data.arrays)

    def get_sign(self) -> int:
        """Return the sign of the minimized energy. The largest cut has the lowest energy."""
        reversed_goal = "min" if self.get_problem().problem_type == "maxcut" else "max"
        return -1 if self.goal == reversed_goal else 1

    def get_model(self) -> Couplings:
        return _get_objective(self.data, self.get_sign()).model

    def estimate_footprint(self) -> MemoryFootprint:
        return estimate_sampler_footprint(self.get_model(), self.sampler, None)

    def build_experiment(self) -> AnnealExperiment:
        if self.sampler.has_ladder:
            raise InputError(
                f"sampler={self.sampler.name} has fixed temperatures, so cannot anneal"
            )
        if self.hot and self.cold and self.hot < self.cold:
            raise InputError(f"hot={self.hot:g} is below cold={self.cold:g}")
        objective = _get_objective(self.data, self.get_sign())
        model, sampled_model = objective.model, objective.sampled_model
        sampler = self.sampler.plan_sampler(sampled_model, 1.0)
        max_sweeps = (
            compute_default_max_sweeps(model) if self.max_sweeps == "auto" else self.max_sweeps
        )
        return AnnealExperiment(
            partial(sampler.create_sampler, 0.0),
            partial(_resolve_schedule, sampled_model, self.hot, self.cold),
            objective,
            -(-self.chains // sampler.chain_count),
            list_doubling_lengths(max_sweeps) if self.sweeps == "auto" else (self.sweeps,),
            objective.estimate_sweep_seconds(sampler.sweep_seconds),
            stops_when_stalled=self.max_sweeps == "auto",
        )

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        records = [record for record in records if np.isfinite(record.arrays["best_energy"])]
        if not records:
            return {}
        objective = _get_objective(self.data, self.get_sign())
        problem, model = objective.problem, objective.model
        best = min((record.arrays for record in records), key=lambda arrays: arrays["best_energy"])
        energies = np.concatenate([record.arrays["energies"] for record in records])
        chain_count = energies.shape[1]
        progresses = [AnnealProgress.decode(record.progress) for record in records]
        runs = [[*progress.completed_lengths, progress.sweep_count] for progress in progresses]
        confirmed_energies = [
            record.arrays["best_energy"]
            for record, progress in zip(records, progresses, strict=True)
            if progress.is_confirmed
        ]
        is_proven = any(progress.is_proven for progress in progresses)
        is_maxcut = problem.problem_type == "maxcut"
        cut = {"best_cut": problem.compute_cut(best["best"])} if is_maxcut else {}
        return cut | {
            "best_energy": problem.compute_energy(best["best"]),
            "best_state": problem.decode_spins(best["best"]),
            "hits": is_at_best_energy(energies, best).sum(),
            "confirmed": is_proven or is_at_best_energy(np.array(confirmed_energies), best).any(),
            "proven": is_proven,
            "anneals": energies.size,
            "chains": chain_count * len(records),
            "sweeps": max(map(max, runs)),
            "attempts": sum(map(sum, runs)) * chain_count * model.site_count,
            "kernel": self.sampler.plan_sampler(objective.sampled_model, 1.0).kernel,
        }
