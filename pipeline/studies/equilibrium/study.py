"""Thermal averages of a model over temperature and field."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PrivateAttr, SerializeAsAny
lazy import xarray as xr

from pipeline.core.axes import round_coordinate
from pipeline.core.errors import InputError
from pipeline.core.records import ProgressSchema, Record
from pipeline.core.registry import validate_option, validate_options
from pipeline.core.settings import (
    Energy,
    NonNegativeIntOrAuto,
    ParameterScope,
    PositiveFloat,
    PositiveInt,
    PositiveIntOrAuto,
    Temperature,
)
from pipeline.core.stage import Stage
from pipeline.core.study import Input, MemoryFootprint, Study
from pipeline.core.variables import Variable
from pipeline.models.base import IsingModel, Model
from pipeline.models.settings import ModelSettings
from pipeline.samplers.accumulators import Accumulator, AccumulatorFactories
from pipeline.samplers.footprint import estimate_sampler_footprint
from pipeline.samplers.settings import SamplerPlan, SamplerSettings
from pipeline.statistics import thermodynamics as thermo
from pipeline.statistics.binned import BinnedMoments
from pipeline.statistics.observables import OBSERVABLES
from pipeline.studies.equilibrium import user_observables
from pipeline.studies.equilibrium.accumulator_settings import AccumulatorSettings
from pipeline.studies.equilibrium.sampling.experiment import EquilibriumExperiment
from pipeline.studies.equilibrium.sampling.fallback import Method
from pipeline.studies.equilibrium.sampling.progress import (
    EquilibriumProgress,
    read_basins,
    select_measured,
)
from pipeline.studies.equilibrium.sampling.stopping import RunConditions, StoppingCriterion
lazy from pipeline.studies.equilibrium.scaling.crossings import choose_new_temperatures

EstimateName = Literal[
    "energy", "magnetization", "order", "heat_capacity", "susceptibility", "binder"
]
_MIN_TAUS_PER_CHAIN = 100
#: Groups that stop at different lengths pool to a slightly larger error than equal ones would.
_GROUP_ERROR_FACTOR = 0.93
#: A model this large and slow takes minutes, so the point is split into two groups.
_MIN_SPLIT_SITES, _MIN_SPLIT_TAU = 2**17, 100

_RUN_VARIABLES = {
    "acceptance": Variable("Acceptance", "Flips over site visits"),
    "attempts": Variable("Site visits", "Over all chains, burn-in included"),
    "chains": Variable("Chains", "Independent chains run"),
    "sweeps": Variable("Sweeps", "Measured sweeps, averaged over the chains"),
    "burn_in": Variable("Burn-in", "Sweeps before those, averaged over the chains"),
    "target_met": Variable("Target met", "Every error named in target_error is within its target"),
    "method": Variable("Method", "The sampler that ran: the requested one, or its fallback"),
    "fallback": Variable("Fallback", "The requested sampler could not mix, and another took over"),
    "kernel": Variable("Kernel", "The implementation of the sampler that was chosen"),
}


@lru_cache(maxsize=16)
def get_cached_model(settings: ModelSettings, data: Input | None, seed: int) -> Model:
    return settings.build_model(data, seed)


def read_binned_groups(records: Sequence[Record]) -> list[BinnedMoments]:
    """Return the moments of the groups that are past their burn-in."""
    return _read_moments(select_measured(records))


def _read_moments(measured: Sequence[tuple[EquilibriumProgress, Record]]) -> list[BinnedMoments]:
    return [
        BinnedMoments.from_arrays(progress.sweep_count, record.arrays)
        for progress, record in measured
    ]


class EquilibriumStudy(Study):
    variables: ClassVar[Mapping[str, Variable]] = (
        thermo.ESTIMATES | thermo.DIAGNOSTICS | _RUN_VARIABLES
    )
    progress_schema: ClassVar[type[ProgressSchema]] = EquilibriumProgress
    trace_names: ClassVar[tuple[str, ...]] = OBSERVABLES
    measures_observables: ClassVar[bool] = True

    temperature: Temperature
    field: Energy
    model: Annotated[SerializeAsAny[ModelSettings], validate_option("model")]
    sampler: Annotated[SerializeAsAny[SamplerSettings], validate_option("sampler")]
    burn_in: NonNegativeIntOrAuto
    max_burn_in: PositiveInt | None
    sweeps: Annotated[PositiveIntOrAuto, ParameterScope.RUNTIME]
    chains: Annotated[PositiveInt, ParameterScope.RUNTIME]
    ess: Annotated[PositiveFloat, ParameterScope.RUNTIME]
    target_error: Annotated[dict[EstimateName, PositiveFloat] | None, ParameterScope.RUNTIME]
    max_sweeps: Annotated[PositiveIntOrAuto, ParameterScope.RUNTIME]
    tallies: Annotated[
        dict[str, SerializeAsAny[AccumulatorSettings] | None],
        validate_options("tally"),
        ParameterScope.STORAGE,
    ]

    #: A study of stream 1 keeps its group counts and its errors.
    _is_stream_1: bool = PrivateAttr(False)
    #: Those for which the observables have been checked. Copies of the study share the set.
    _checked_site_counts: set[int] = PrivateAttr(default_factory=set)

    def restore_stream(self, stream: int) -> Self:
        restored = super().restore_stream(stream)
        restored._is_stream_1 = stream == 1
        return restored

    def get_variables(self) -> Mapping[str, Variable]:
        variables = dict(self.variables)
        for name in self.get_observables():
            variables |= user_observables.describe_observable(name)
        return variables

    def get_joint_axes(self) -> tuple[str, ...]:
        if self.sampler.has_ladder and "temperature" not in self.axes:
            raise InputError(f"sampler={self.sampler.name} needs its ladder as grid.temperature")
        return ("temperature",) if self.sampler.has_ladder else ()

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        super().read_input([], mask)
        return self.model.read_input(sources)

    def get_model(self) -> Model:
        return get_cached_model(self.model, self.data, self.seed)

    def estimate_footprint(self) -> MemoryFootprint:
        ladder = self._get_temperatures() if self.sampler.has_ladder else None
        return estimate_sampler_footprint(self.get_model(), self.sampler, ladder)

    def check_refinable(self) -> None:
        if min(len(self.axes.get(axis, ())) for axis in ("L", "temperature")) < 2:
            raise InputError(
                "refine: needs Binder curves, over two or more of grid.L and grid.temperature"
            )
        if self.sampler.has_ladder:
            raise InputError("refine: a tempering ladder cannot take more temperatures")

    def choose_refinement(self, summary: xr.Dataset) -> Mapping[str, Sequence[Any]]:
        return {"temperature": choose_new_temperatures(summary)}

    def _get_temperatures(self) -> tuple[float, ...]:
        if self.get_joint_axes():
            return tuple(map(round_coordinate, self.axes["temperature"]))
        return (self.temperature,)

    def _plan_method(self) -> tuple[Method, SamplerPlan]:
        temperature = self._get_temperatures() if self.sampler.has_ladder else self.temperature
        plan = self.sampler.plan_sampler(self.get_model(), temperature)
        return Method(self.sampler.name, plan.kernel, plan.chain_count, plan.sweep_seconds), plan

    def build_experiment(self) -> EquilibriumExperiment:
        model, (method, plan) = self.get_model(), self._plan_method()
        options, is_automatic = dict(self.sampler), self.sweeps == "auto"
        keeps_dynamics = not options.get("reversal", True) or bool(self.stages.get("dynamics"))
        max_sweeps = self.max_sweeps if self.sweeps == "auto" else self.sweeps
        group_count = -(-self.chains // method.chain_count)
        if is_automatic and model.site_count >= _MIN_SPLIT_SITES and not self._is_stream_1:
            group_count = max(group_count, 2 if self._guess_tau() > _MIN_SPLIT_TAU else 1)
        has_criterion = is_automatic or self.target_error
        return EquilibriumExperiment(
            model=model,
            field=self.field,
            temperature=self._get_temperatures() if self.sampler.has_ladder else self.temperature,
            method=method,
            options=options,
            create_sampler=plan.create_sampler,
            group_count=group_count,
            burn_in=None if self.burn_in == "auto" else self.burn_in,
            max_burn_in=self.max_burn_in,
            max_sweeps=None if max_sweeps == "auto" else max_sweeps,
            build_criterion=partial(self._build_criterion, group_count) if has_criterion else None,
            allows_fallback=is_automatic and not keeps_dynamics,
            keeps_dynamics=keeps_dynamics,
            estimate_tau=self._guess_tau,
            accumulator_factories=self._build_accumulator_factories(model),
        )

    def _build_accumulator_factories(self, model: Model) -> AccumulatorFactories:
        factories: dict[str, Callable[[int], Accumulator]] = {
            name: partial(settings.create_accumulator, model, self.field)
            for name, settings in self.tallies.items()
            if settings and settings.supports_model(model)
        }
        for name, function in self.get_observables().items():
            observable = user_observables.BoundObservable(name, function, model)
            if function and model.site_count not in self._checked_site_counts:
                user_observables.check_observable_name(name, self._list_reserved_names(name))
                user_observables.check_observable(observable)
            factories[user_observables.OBSERVABLE_PREFIX + name] = partial(
                user_observables.ObservableAccumulator, observable
            )
        if self.plugins:
            self._checked_site_counts.add(model.site_count)
        return factories

    def _list_reserved_names(self, observable_name: str) -> set[str]:
        """Return the summary's variables and dimensions, other than those of this observable."""
        variables = dict(self.variables)
        for stage in self.stages.values():
            variables |= stage.variables if isinstance(stage, Stage) else {}
        for name in self.get_observables().keys() - {observable_name}:
            variables |= user_observables.describe_observable(name)
        dims = (dim for variable in variables.values() for dim in variable.dims)
        return {*variables, *dims, *self.axes, "finished", "L", "temperature", "field"}

    def _guess_tau(self) -> float:
        model = self.get_model()
        return max(
            self.sampler.estimate_relaxation_time(model, temperature, self.field)
            for temperature in self._get_temperatures()
        )

    def _build_criterion(
        self, group_count: int, chain_count: int, sweep_limit: int
    ) -> StoppingCriterion:
        """Each group meets its fraction of the targets, so groups need not wait for each other."""
        tau_count = max(_MIN_TAUS_PER_CHAIN, 2 * self.ess / (group_count * chain_count))
        factor = 1.0 if group_count == 1 else _GROUP_ERROR_FACTOR * math.sqrt(group_count)
        max_errors = {name: error * factor for name, error in (self.target_error or {}).items()}
        # Both texts are stored and compared, so they are part of the storage format.
        met = f"{tau_count} {sorted(max_errors.items())}"
        unreachable = f"hopeless within {sweep_limit}"

        def evaluate(moments: Sequence[BinnedMoments], run: RunConditions) -> tuple[str, float]:
            sweep_count = moments[0].sweeps
            all_taus = [thermo.estimate_taus([sums]) for sums in moments]
            required = tau_count * max(map(thermo.get_slowest_tau, all_taus))
            if sweep_count < required:
                is_unreachable = all(thermo.is_unreachable(taus, sweep_limit) for taus in all_taus)
                expected = min(required, 8 * tau_count * sweep_count)
                return unreachable if is_unreachable else "", expected
            excess, temperatures = 0.0, self._get_temperatures()
            for sums, taus, temperature in zip(moments, all_taus, temperatures, strict=True):
                if max_errors:
                    conditions = self._build_conditions(temperature, run)
                    estimates = thermo.compute_estimates([sums], taus, conditions)
                    ratios = (estimates[f"{name}_error"] / e for name, e in max_errors.items())
                    excess = max(excess, *(math.inf if math.isnan(r) else r for r in ratios))
            return (met, sweep_count) if excess <= 1 else ("", sweep_count * min(excess, 1e9) ** 2)

        # A small model runs for a few milliseconds in any case.
        spin_count = self.get_model().site_count * chain_count
        first_check = min(4096, max(256, 2**27 >> (spin_count - 1).bit_length()))
        return StoppingCriterion((met, unreachable), evaluate, first_check, tau_count)

    def _build_conditions(self, temperature: float, run: RunConditions) -> thermo.Conditions:
        model = self.get_model()
        return thermo.Conditions(
            model.site_count,
            temperature,
            self.field,
            model.estimate_excitation(temperature, self.field),
            run.reversal_interval,
            run.method_name == "tempering",
            None if isinstance(model, IsingModel) else model.state_count,
            run.basins,
            self._is_stream_1,
        )

    def _read_conditions(
        self, measured: Sequence[tuple[EquilibriumProgress, Record]]
    ) -> thermo.Conditions:
        progress = measured[0][0]
        all_basins = (read_basins(record) for _, record in measured)
        basins = max(all_basins, key=lambda basins: basins.lifetimes.sum())
        method_name = (progress.fallback or self.sampler).name
        run = RunConditions(method_name, progress.reversal_interval, basins)
        return self._build_conditions(self.temperature, run)

    def estimate_tails(self, records: Sequence[Record]) -> tuple[dict[str, float], int]:
        """Apply `thermodynamics.estimate_tails` to this point."""
        measured = _select_groups(records)
        return thermo.estimate_tails(_read_moments(measured), self._read_conditions(measured))

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        if not (measured := _select_groups(records)):
            return {}
        groups, conditions = _read_moments(measured), self._read_conditions(measured)
        taus, fallback = thermo.estimate_taus(groups), measured[0][0].fallback
        method = fallback or self._plan_method()[0]
        burn_ins = [progress.burn_in_sweeps for progress, _ in measured]
        chain_count = sum(group.chain_count for group in groups)
        measurement_count = sum(group.sweeps * group.chain_count for group in groups)
        burn_in_count = sum(
            burn_in * group.chain_count for burn_in, group in zip(burn_ins, groups, strict=True)
        )
        flips = sum(float(record.arrays["flips"]) for _, record in measured)
        is_mixed = all(progress.is_equilibrated for progress, _ in measured)
        is_mixed = is_mixed and not conditions.basins.has_unvisited_weight(self.temperature)

        variables: dict[str, Any] = thermo.compute_estimates(groups, taus, conditions)
        if self.target_error:
            variables["target_met"] = all(
                variables[f"{name}_error"] <= target for name, target in self.target_error.items()
            )
        for name in self.get_observables():
            max_tau = thermo.get_max_tau(taus)
            variables |= user_observables.reduce_observable(name, measured, max_tau, conditions)
        return variables | {
            **thermo.compute_diagnostics(groups, taus, min(burn_ins), is_mixed),
            "acceptance": flips / (measurement_count * conditions.site_count),
            "attempts": (measurement_count + burn_in_count) * conditions.site_count,
            "chains": chain_count,
            "sweeps": measurement_count / chain_count,
            "burn_in": burn_in_count / chain_count,
            "method": method.name,
            "fallback": fallback is not None,
            "kernel": method.kernel,
        }


def _select_groups(records: Sequence[Record]) -> list[tuple[EquilibriumProgress, Record]]:
    """Return the measured groups of one method: if some needed the fallback, only those."""
    measured = select_measured(records)
    return [(progress, record) for progress, record in measured if progress.fallback] or measured
