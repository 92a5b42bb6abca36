"""A user's observables: functions of the spins, evaluated at fixed sweep counts.

A call costs many sweeps, so the interval between calls grows with the run. Each value is repeated
for every sweep of its interval. The errors come from that piecewise constant series, so they are
valid at any interval; its τ equals the observable's only while the interval is short.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.plugins import Observable
from pipeline.core.records import Arrays, Record
from pipeline.core.variables import Variable
from pipeline.models.base import IsingModel, Model, Spins
from pipeline.samplers.accumulators import Accumulator, MomentAccumulator, SpinGetter
from pipeline.statistics.autocorrelation import estimate_integrated_times
from pipeline.statistics.binned import BinnedMoments, sum_independent_blocks
from pipeline.statistics.jackknife import compute_jackknife_means, estimate_value_and_error
from pipeline.statistics.thermodynamics import UNOBSERVED_EVENT_COUNT, Conditions
from pipeline.studies.equilibrium.sampling.progress import EquilibriumProgress

OBSERVABLE_PREFIX = "observables."
_OBSERVATIONS_PER_OCTAVE = 512
#: The interval stops growing here, so that a longer run always reduces the error.
_MAX_INTERVAL = 32
#: Repeating values overstates a τ of this many intervals by 2%.
_MIN_INTERVALS_PER_TAU = 2
#: Of a large model, only as many chains are observed as fit into this many bytes.
_MAX_SPIN_BYTES, _MIN_CHAINS = 2**28, 4
#: The summary derives other variables by appending these to a name.
_RESERVED_SUFFIXES = ("_error", "_exact", "_z", "_infinite", "_reweighted")


def describe_observable(name: str) -> dict[str, Variable]:
    return {
        name: Variable(name, "Thermal average of a user's observable"),
        f"tau_{name}": Variable(f"τ of {name} (sweeps)", "½ + Σρ(t)"),
    }


def check_observable_name(name: str, reserved_names: Collection[str]) -> None:
    for variable in describe_observable(name):
        if variable in reserved_names:
            raise InputError(
                f"observable {name!r}: the summary already has a variable {variable!r}; "
                "choose another name"
            )
    if name.endswith(_RESERVED_SUFFIXES):
        suffixes = ", ".join(_RESERVED_SUFFIXES)
        raise InputError(f"observable {name!r}: a name must not end in any of {suffixes}")


@dataclass(frozen=True)
class BoundObservable:
    """A user's function, with the model whose spins it receives."""

    name: str
    function: Observable | None  #: None if its plugin is not loaded
    model: Model

    def evaluate(self, spins: Spins) -> Floats:
        """Return values[chain] for spins[chain, site]; NaN where a value is not finite."""
        if self.function is None:
            raise InputError(f"observable {self.name!r}: its plugin must be loaded for sampling")
        # A copy, so that a function that modifies its argument cannot change the chains.
        argument = np.array(self.model.embed_spins(spins), np.int8, order="C")
        argument = argument.reshape(len(spins), *_get_state_shape(self.model))
        call = f"observable {self.name!r}, called with spins of shape {argument.shape},"
        try:
            values = np.asarray(self.function(argument))
        except Exception as error:
            raise InputError(f"{call} raised {type(error).__name__}: {error}") from error
        if values.shape != (len(spins),) or values.dtype.kind not in "biuf":
            raise InputError(
                f"{call} must return one real number per chain, shape {(len(spins),)}; "
                f"got shape {values.shape} and dtype {values.dtype}"
            )
        return np.where(np.isfinite(values), values.astype(np.float64), np.nan)


def _get_state_shape(model: Model) -> tuple[int, ...]:
    if (lattice := model.get_lattice()) is None:
        return (model.site_count,)
    return (*lattice.shape, lattice.basis_size) if lattice.basis_size > 1 else lattice.shape


def check_observable(observable: BoundObservable) -> None:
    """Call the function on random spins, so that a faulty one fails before any sampling."""
    model = observable.model
    if observable.function is None:
        return
    # A chain count that equals no other dimension exposes a reduction over the wrong axes.
    chain_count = min(set(range(2, 9)) - set(_get_state_shape(model)))
    shape = chain_count, model.site_count
    states = np.random.default_rng(0).integers(model.state_count, size=shape, dtype=np.uint8)
    spins = states.view(np.int8)
    observable.evaluate(1 - 2 * spins if isinstance(model, IsingModel) else spins)


def _flip_one_spin(spins: Spins, model: Model) -> Spins:
    """Return a copy with one site changed, a different one in each chain."""
    index = np.arange(len(spins)), np.linspace(0, model.site_count - 1, len(spins)).astype(int)
    flipped, values = spins.copy(), spins[index]
    if isinstance(model, IsingModel):
        flipped[index] = -values
    else:
        flipped[index] = (values.view(np.uint8).astype(int) + 1) % model.state_count
    return flipped


def _get_interval(sweep_count: int) -> int:
    """Return the sweeps between observations, once `sweep_count` sweeps are complete."""
    octaves = (sweep_count // _OBSERVATIONS_PER_OCTAVE).bit_length()
    return min(1 << max(octaves - 1, 0), _MAX_INTERVAL)


def _count_observed_sweeps(sweep_count: int) -> int:
    return sweep_count - sweep_count % _get_interval(sweep_count)


class ObservableAccumulator(Accumulator):
    """Saves the arrays of `BinnedMoments` for one series, and two numbers.

    `early_tau` is τ from the part of the run whose interval was short enough to resolve it.
    `flip_effect` is the largest change of the value that a trial flip of one spin caused.
    """

    def __init__(self, observable: BoundObservable, chain_count: int) -> None:
        max_chains = max(_MIN_CHAINS, _MAX_SPIN_BYTES // observable.model.site_count)
        self._observable, self._chain_count = observable, min(chain_count, max_chains)
        self._moments = MomentAccumulator(self._chain_count, series_count=1)
        self._early_tau, self._flip_effect = math.nan, 0.0

    def get_next_observation_sweep(self, sweep_count: int) -> int:
        return _count_observed_sweeps(sweep_count) + _get_interval(sweep_count)

    def observe_state(self, get_spins: SpinGetter, sweep_count: int) -> None:
        observable, spins = self._observable, get_spins(self._chain_count)
        values, interval = observable.evaluate(spins), _get_interval(sweep_count - 1)
        if sweep_count == 1:
            changes = observable.evaluate(_flip_one_spin(spins, observable.model)) - values
            self._flip_effect = float(np.fmax.reduce(abs(changes), initial=0))
        self._moments.add_measurements(np.tile(values, (interval, 1, 1)), sweep_count - interval)
        if _get_interval(sweep_count) > interval:
            (tau,) = estimate_integrated_times([self._moments.get_moments(sweep_count)])
            if _is_resolved(tau.value, interval):
                self._early_tau = tau.value

    def save(self, sweep_count: int) -> Arrays:
        numbers = {
            "early_tau": np.array(self._early_tau),
            "flip_effect": np.array(self._flip_effect),
        }
        return self._moments.save(_count_observed_sweeps(sweep_count)) | numbers

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        self._moments.restore(arrays, _count_observed_sweeps(sweep_count))
        self._early_tau, self._flip_effect = (
            float(arrays["early_tau"]),
            float(arrays["flip_effect"]),
        )


def _is_resolved(tau: float, interval: int) -> bool:
    return interval == 1 or tau >= _MIN_INTERVALS_PER_TAU * interval


def reduce_observable(
    name: str,
    measured: Sequence[tuple[EquilibriumProgress, Record]],
    builtin_tau: float,
    conditions: Conditions,
) -> dict[str, float]:
    """Return NAME, NAME_error and tau_NAME from the records; NaN if any value was not finite.

    `builtin_tau` sets the minimum length of the jackknife blocks: a slow mode of the built-in
    observables may have too small an amplitude in this one to be detected.
    """
    prefix, keys = f"{OBSERVABLE_PREFIX}{name}.", (name, f"{name}_error", f"tau_{name}")
    groups = [
        BinnedMoments.from_arrays(
            _count_observed_sweeps(progress.sweep_count), record.arrays, prefix
        )
        for progress, record in measured
    ]
    if not all(np.isfinite(group.blocks).all() for group in groups):
        return dict.fromkeys(keys, math.nan)
    early_taus, flip_effects = (
        np.array([record.arrays[prefix + key] for _, record in measured])
        for key in ("early_tau", "flip_effect")
    )
    (tau,) = estimate_integrated_times(groups)
    mean, error = _estimate_mean(groups, max(tau.conservative_estimate, builtin_tau))
    if conditions.is_tempered:
        error = float(np.fmax(error, _estimate_mean(groups, math.inf)[1]))

    # As for the built-in estimates, allow for local excitations that a cold run never observed.
    sweep_count = max(group.sweeps for group in groups)
    interval, (_, lifetime, flipped_count, _) = (
        _get_interval(sweep_count - 1),
        conditions.excitation,
    )
    duration = max(min(lifetime, sweep_count), interval)
    fraction = duration / sum(group.sweeps * group.chain_count for group in groups)
    jump = float(flip_effects.max()) * flipped_count * fraction
    error = math.hypot(error, math.sqrt(UNOBSERVED_EVENT_COUNT) * jump)
    reported_tau = tau.value if _is_resolved(tau.value, interval) else float(np.nanmean(early_taus))
    return dict(zip(keys, (mean, error, reported_tau), strict=True))


def _estimate_mean(groups: Sequence[BinnedMoments], tau: float) -> tuple[float, float]:
    sums, counts = sum_independent_blocks(groups, tau)
    with np.errstate(divide="ignore", invalid="ignore"):  # a single block gives no error
        mean, error = estimate_value_and_error(compute_jackknife_means(sums[0], counts), counts)
    return float(groups[0].reference[0] + mean), float(error)
