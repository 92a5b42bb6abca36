"""Thermodynamic estimates at one point, with their errors and convergence diagnostics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.variables import Variable
from pipeline.statistics.autocorrelation import (
    TauEstimate,
    estimate_exponential_time,
    estimate_integrated_times,
)
from pipeline.statistics.basins import Basins
from pipeline.statistics.binned import BinnedMoments, sum_independent_blocks
from pipeline.statistics.jackknife import (
    compute_jackknife_means,
    compute_skewness_scale,
    estimate_value_and_error,
)
from pipeline.statistics.observables import ENERGY, ORDER
from pipeline.statistics.r_hat import compute_initial_drift, compute_split_r_hat

ESTIMATES = {
    "energy": Variable("Energy per site", "⟨E⟩/N"),
    "magnetization": Variable("Magnetization per site", "⟨Σ s⟩/N, with its sign"),
    "order": Variable("Order parameter", "⟨|m|⟩ of the model's own order parameter m"),
    "heat_capacity": Variable("Heat capacity per site", "N(⟨e²⟩ - ⟨e⟩²)/T²"),
    "susceptibility": Variable("Susceptibility", "N(⟨m²⟩ - ⟨|m|⟩²)/T"),
    "binder": Variable("Binder cumulant", "1 - ⟨m⁴⟩/(3⟨m²⟩²)"),
}
DIAGNOSTICS = {
    "tau_energy": Variable("τ of the energy (sweeps)", "½ + Σρ(t); a lower bound unless converged"),
    "tau_order": Variable("τ of the order (sweeps)", "½ + Σρ(t); a lower bound unless converged"),
    "tau_exponential": Variable(
        "Exponential τ (sweeps)", "Of the slowest decay in the order's ρ(t); NaN if lost in noise"
    ),
    "ess": Variable("Effective sample size", "Measurements over 2τ, for the larger τ"),
    "r_hat": Variable("Split R-hat", "Over half chains; the larger of energy's and order's"),
    "converged": Variable("Converged", "Chains of at least 50 τ that agree and do not drift"),
}
_ERROR_NAMES = [f"{name}_error" for name in ESTIMATES]
#: Events that may have gone unobserved: 4.5 errors then cover a Poisson mean of 9 that gave none.
UNOBSERVED_EVENT_COUNT = 4.0
#: Sweeps for which an excitation lasts after swaps have brought it from a higher temperature.
_LADDER_LIFETIME = 24
_MIN_EVENT_COUNT = 1e-9
_MIN_TAU_COUNT = 50


class Conditions(NamedTuple):
    site_count: int
    temperature: float
    field: float
    excitation: tuple[float, float, float, float]  #: the fields of `Excitation`
    reversal_interval: int
    is_tempered: bool  #: swaps between temperatures make τ an underestimate
    potts_state_count: int | None
    basins: Basins
    is_stream_1: bool = False  #: such a study keeps the errors that it was stored with


def estimate_taus(groups: Sequence[BinnedMoments]) -> list[TauEstimate]:
    return estimate_integrated_times(groups, coupled=(ENERGY, ORDER))


def get_slowest_tau(taus: Sequence[TauEstimate]) -> float:
    """Return the larger conservative τ of energy and order. The sign of m may never change."""
    return max(taus[ENERGY].conservative_estimate, taus[ORDER].conservative_estimate)


def get_slowest_value(taus: Sequence[TauEstimate]) -> float:
    """Return the larger τ of energy and order; a lower bound if it is unresolved."""
    return max(taus[ENERGY].value, taus[ORDER].value)


def is_unreachable(taus: Sequence[TauEstimate], sweep_count: int) -> bool:
    """Whether τ is already known to be far too long for `sweep_count` sweeps to converge."""
    return _MIN_TAU_COUNT * get_slowest_value(taus) > 2 * sweep_count


def compute_estimates(
    groups: Sequence[BinnedMoments], taus: Sequence[TauEstimate], conditions: Conditions
) -> dict[str, float]:
    """Return each of `ESTIMATES` and its error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        replicates, counts, jumps, event_counts = _resample_estimates(
            groups, get_max_tau(taus), conditions
        )
        values, errors = estimate_value_and_error(replicates, counts)
        if conditions.is_tempered and groups[0].chain_count * len(groups) > 1:
            by_chain = _resample_estimates(groups, math.inf, conditions)[:2]
            errors = np.fmax(errors, estimate_value_and_error(*by_chain)[1])
        errors = np.sqrt(errors**2 + (jumps**2 * event_counts).sum(1))
    return dict(zip([*ESTIMATES, *_ERROR_NAMES], values.tolist() + errors.tolist(), strict=True))


def estimate_tails(
    groups: Sequence[BinnedMoments], conditions: Conditions
) -> tuple[dict[str, float], int]:
    """Return how far one rare event moves each estimate, and the count of jackknife blocks."""
    tau = get_max_tau(estimate_taus(groups))
    with np.errstate(divide="ignore", invalid="ignore"):
        replicates, counts, jumps, event_counts = _resample_estimates(groups, tau, conditions)
        is_possible = np.r_[
            True, event_counts[1] > _MIN_EVENT_COUNT, True, np.zeros(len(event_counts) - 3, bool)
        ]
        jump = np.maximum(compute_skewness_scale(replicates), abs(jumps[:, is_possible]).max(1))
    return dict(zip(ESTIMATES, jump.tolist(), strict=True)), len(counts)


def get_max_tau(taus: Sequence[TauEstimate]) -> float:
    return max(tau.conservative_estimate for tau in taus)


def _resample_estimates(
    groups: Sequence[BinnedMoments], tau: float, conditions: Conditions
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return block replicates, block lengths, and the effects and counts of unobserved events."""
    sums, counts = sum_independent_blocks(groups, tau)
    means, reference = compute_jackknife_means(sums, counts), groups[0].reference
    perturbed, event_counts = _model_rare_events(means[:, 0], reference, groups, conditions)
    replicates = _convert_moments(np.concatenate([means, perturbed], axis=1), reference, conditions)
    replicate_count = means.shape[1]
    return (
        replicates[:, :replicate_count],
        counts,
        replicates[:, replicate_count:] - replicates[:, :1],
        event_counts,
    )


def _convert_moments(means: Floats, reference: Floats, conditions: Conditions) -> Floats:
    """Return [estimate, replicate], in the order of `ESTIMATES`, from the means of the moments."""
    replicates = np.empty((len(ESTIMATES), means.shape[1]))
    replicates[:3] = means[:3] + reference[:, None]
    variances = means[3:6] - means[:3] ** 2
    replicates[3] = variances[ENERGY] * (
        conditions.site_count / conditions.temperature / conditions.temperature
    )
    replicates[4] = variances[ORDER] * (conditions.site_count / conditions.temperature)
    replicates[5] = 1 - means[6] / (3 * (variances[ORDER] + replicates[ORDER] ** 2) ** 2)
    return replicates


def _model_rare_events(
    means: Floats, reference: Floats, groups: Sequence[BinnedMoments], conditions: Conditions
) -> tuple[Floats, Floats]:
    """Return the means with one more rare event of each type, and the count that may be missing.

    Resampling cannot show an event that never occurred, so a cold run would report an error of 0.
    The events are a local excitation, a reversal, and a brief loss of order. The last only sets
    the tails of the order's estimates, unless the model can trap a chain in a rare class of
    ground states: then one such visit may be missing. Each known basin may be missing too: its
    entire weight, or two visits if that is less.
    """
    energy, magnetization, order = (means[:3] + reference).tolist()
    measurement_count = sum(group.sweeps * group.chain_count for group in groups)
    cost, lifetime, flipped_count, trapping_time = conditions.excitation
    # A costlier excitation is too rare to matter.
    cost = min(
        cost, conditions.temperature * (math.log(measurement_count * conditions.site_count) + 4)
    )
    step = 2 * flipped_count / conditions.site_count
    excited_order = order - (order_step := min(step, max(order, 0.5)))
    if excited_order < 0 and not conditions.is_stream_1:  # its reflection may equal `order`
        excited_order = order + order_step
    excited = (
        energy + cost / conditions.site_count,
        magnetization - step,
        abs(excited_order),
    )
    reversed_state_count = conditions.potts_state_count - 1 if conditions.potts_state_count else 1
    delta_energy = (1 if conditions.potts_state_count else 2) * conditions.field * magnetization
    odds = reversed_state_count * math.exp(
        -min(abs(delta_energy) * conditions.site_count / conditions.temperature, 700)
    )
    attempt_count = (
        measurement_count / conditions.reversal_interval if conditions.reversal_interval else 0
    )

    trapped_sweeps = 0 if conditions.is_tempered else min(trapping_time, groups[0].sweeps)
    states = [
        excited,
        (energy + delta_energy, -magnetization / reversed_state_count, order),
        (energy, magnetization, 0.0),
    ]
    if conditions.is_tempered and not conditions.is_stream_1:
        lifetime = max(lifetime, _LADDER_LIFETIME)
    durations = (
        min(lifetime, groups[0].sweeps),
        conditions.reversal_interval,
        max(2, trapped_sweeps),
    )
    fractions = [duration / (measurement_count + duration) for duration in durations]
    event_counts = [
        UNOBSERVED_EVENT_COUNT,
        min(UNOBSERVED_EVENT_COUNT, attempt_count * odds),
        trapped_sweeps > 2,
    ]
    for basin in zip(*(values.tolist() for values in conditions.basins), strict=True):
        cost, log_entropy, lifetime, magnetization_change, order_change = basin
        weight = math.exp(min(log_entropy - cost / conditions.temperature, 0.0))
        basin_order = abs(order + order_change)
        states.append(
            (
                energy + cost / conditions.site_count,
                magnetization + magnetization_change,
                basin_order,
            )
        )
        duration = lifetime if math.isinf(lifetime) else min(2 * lifetime, groups[0].sweeps)
        fractions.append(min(weight, duration / measurement_count))
        event_counts.append(1.0)
    values = np.array(states).T
    deviations = values - reference[:, None]
    moments = np.concatenate([deviations, deviations**2, values[ORDER:] ** 4])
    return means[:, None] + (moments - means[:, None]) * fractions, np.array(event_counts)


def compute_diagnostics(
    groups: Sequence[BinnedMoments],
    taus: Sequence[TauEstimate],
    burn_in: int,
    is_equilibrated: bool = True,
) -> dict[str, float]:
    energy, order = taus[ENERGY], taus[ORDER]
    measurement_count = sum(group.sweeps * group.chain_count for group in groups)
    r_hat = max(compute_split_r_hat(groups)[[ENERGY, ORDER]].tolist())
    converged = (
        min(group.sweeps for group in groups) >= _MIN_TAU_COUNT * get_slowest_tau(taus)
        and is_equilibrated
        and r_hat < 1.1
        and (
            burn_in >= 10 * get_slowest_tau(taus)
            or compute_initial_drift(groups)[[ENERGY, ORDER]].max() < 4
        )
    )
    exponential, exponential_error = estimate_exponential_time(groups, ORDER, order)
    return {
        "tau_energy": energy.value,
        "tau_energy_error": energy.error,
        "tau_order": order.value,
        "tau_order_error": order.error,
        "tau_exponential": exponential,
        "tau_exponential_error": exponential_error,
        "ess": measurement_count / (2 * get_slowest_value(taus)),
        "r_hat": r_hat,
        "converged": bool(converged),
    }
