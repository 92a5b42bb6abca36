"""The method that takes over a point which the requested sampler cannot mix in reasonable time.

It is Swendsen-Wang for unfrustrated models, and otherwise tempering on a ladder built for the
point. Every threshold is computed from the model, never from the clock.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.models.base import IsingModel, Model, Spins
from pipeline.models.couplings import as_couplings
from pipeline.models.potts import Potts
from pipeline.samplers.base import METROPOLIS, Options, Sampler
from pipeline.samplers.ensemble import Ensemble
from pipeline.samplers.selection import select_kernel
from pipeline.samplers.tempering.private_ladder import PrivateLadder
from pipeline.studies.equilibrium.sampling.landscape import compute_coupling_sums, survey_landscape
from pipeline.studies.equilibrium.sampling.probing import (
    SHORT_PROBE_SWEEPS,
    Dynamics,
    Probe,
    expand_states,
    get_probed_model,
)
from pipeline.studies.equilibrium.sampling.stopping import compute_sweep_cap

CLUSTER_METHODS = ("swendsen_wang", "wolff")
#: No point falls back for a shorter τ than this.
MIN_TAU = 16
#: For time estimates, until the fallback has measured its τ.
FALLBACK_TAU_GUESS = 10.0
_CLUSTER_OPTIONS = {"name": "swendsen_wang", "metropolis": None}
_CLUSTER_TAU = 6  # typical near Tc
#: Chain sweeps per τ that the default `ess` takes, and an estimated run time too short to optimize.
_DEFAULT_SWEEPS_PER_TAU, _NEGLIGIBLE_SECONDS = 8000, 4.0
SWAP_INTERVAL = 8
_MAX_LADDER_LENGTH, _MAX_LADDER_SPINS = 256, 2**30
_PILOT_STEPS = 32
_DECAY_SWEEPS = 32
_MAX_WINDING_SITES = 1024


@dataclass(frozen=True)
class Method:
    """How a group of chains is sampled. A record stores it only for a fallback."""

    name: str
    kernel: str
    chain_count: int  #: in a group, at each reported temperature
    sweep_seconds: float


def plan_cluster_method(model: Model, field: float) -> Method | None:
    if model.is_frustrated_in(field):
        return None
    try:
        name, kernel = select_kernel(model, _CLUSTER_OPTIONS)
    except ValueError:  # the model is too large
        return None
    return Method(
        "swendsen_wang", name, kernel.get_chain_count(model), kernel.estimate_sweep_seconds(model)
    )


def compute_max_tau(model: Model, field: float, method: Method) -> float:
    """The τ, in sweeps of `method`, beyond which the fallback takes over."""
    max_tau_within_cap = compute_sweep_cap(method.sweep_seconds) / 200
    if (cluster := plan_cluster_method(model, field)) is None:
        return max(MIN_TAU, min(max(256, 4 * model.site_count), max_tau_within_cap))
    if method.name in CLUSTER_METHODS:
        return 256 if method.name == "wolff" else math.inf
    chain_seconds = method.sweep_seconds / method.chain_count
    break_even = _CLUSTER_TAU * cluster.sweep_seconds / cluster.chain_count / chain_seconds
    negligible_tau = _NEGLIGIBLE_SECONDS / (_DEFAULT_SWEEPS_PER_TAU * chain_seconds)
    return max(MIN_TAU, break_even, min(negligible_tau, max(256, model.site_count / 2)))


def has_slow_winding(model: Model, field: float, temperature: float, max_sweeps: int) -> bool:
    """Whether ground states that wind round the box need tempering, and it is within budget.

    No probe shows them: free spins erase a chain's initial state within each winding number.
    """
    is_small = model.site_count <= _MAX_WINDING_SITES
    return is_small and model.estimate_excitation(temperature, field).trapping_time > max_sweeps


def build_fallback(
    model: Model,
    field: float,
    seed: np.random.SeedSequence,
    reported: Sequence[float],
    ladder: Sequence[float] | None,
) -> tuple[Method, Sampler]:
    """Tempering on `ladder`, or cluster moves if that is None."""
    if ladder is None:
        method = plan_cluster_method(model, field)
        assert method is not None
        kernel = select_kernel(model, _CLUSTER_OPTIONS)[1]
        return method, kernel(model, field, seed, _CLUSTER_OPTIONS)
    options: Options = {
        **METROPOLIS,
        "swap_interval": SWAP_INTERVAL,
        "replicas": 32 if model.site_count <= 256 else 16,
        "temperatures": ladder,
        "reported": reported,
    }
    # The lattice kernel swaps from Python, which costs more than its sweeps.
    tempered = as_couplings(model) if isinstance(model, IsingModel) else model
    sampler = PrivateLadder(tempered, field, seed, options)
    method = Method("tempering", sampler.kernel_name, sampler.replica_count, sampler.ladder_seconds)
    return method, sampler


def start_fallback(
    model: Model,
    field: float,
    seed: np.random.SeedSequence,
    reported: Sequence[float],
    previous: Sampler,
) -> tuple[Method, Sampler] | None:
    """The fallback in its initial states; None if the model is too large for one."""
    if len(reported) == 1 and plan_cluster_method(model, field):
        method, sampler = build_fallback(model, field, seed, reported, None)
        sampler.set_spins(previous.get_spins(slice(sampler.chain_count)))
        return method, sampler
    if (probed := get_probed_model(model, field)) is None:
        return None
    factor, probed_field = 1.0, field
    if isinstance(model, Potts):
        factor, probed_field = model.get_ising_factor(reported[0]), max(field, 0) / 2
    probe = Probe(probed, probed_field, factor * reported[0], Dynamics.from_options(METROPOLIS))
    max_temperature = _find_mixing_temperature(probed, probed_field, reported[-1], probe)
    ladder = _build_ladder(model, field, reported, max_temperature)
    if len(ladder) > _MAX_LADDER_LENGTH or 16 * len(ladder) * model.site_count > _MAX_LADDER_SPINS:
        return None
    method, sampler = build_fallback(model, field, seed, reported, ladder)
    states = expand_states(probe.states, probed, model)
    if isinstance(model, Potts):
        states = previous.get_spins(slice(1))
    sampler.set_spins(_mix_initial_states(states, previous))
    return method, sampler


def _mix_initial_states(basin_states: Spins, previous: Sampler) -> Spins:
    """Replicas that start in different basins disagree until the ladder has equilibrated them."""
    states = np.repeat(basin_states[:1], 16, axis=0)
    states[1::4] = previous.get_spins(slice(1, 5))
    states[3::4] = basin_states[np.arange(1, 5) % len(basin_states)]
    return states


def _find_mixing_temperature(
    model: IsingModel, field: float, temperature: float, probe: Probe
) -> float:
    """The lowest temperature, in steps, at which every probed basin decays quickly."""
    upper_bound = compute_coupling_sums(survey_landscape(model, field).graph).max()
    temperature = max(1.3 * temperature, 1e-3 * upper_bound)
    while has_slow_winding(model, field, temperature, _DECAY_SWEEPS):
        temperature *= 1.2
    while temperature < upper_bound and not probe.run_until(temperature, _DECAY_SWEEPS):
        temperature *= 1.2
        probe.reset_chains()
    return temperature


def _build_ladder(
    model: Model, field: float, reported: Sequence[float], max_temperature: float
) -> list[float]:
    """Space temperatures by one unit of thermodynamic length, for a swap rate of about ½.

    The length of a step is √(ΔE Δβ), from a pilot run that cools. Frozen chains understate it, so
    each factor of 2 in temperature adds one unit.
    """
    temperatures = np.geomspace(max_temperature, reported[0], _PILOT_STEPS)
    ensemble = Ensemble(model, field, 8, METROPOLIS)
    ensemble.randomize_chains()
    ensemble.run_sweeps(max_temperature, SHORT_PROBE_SWEEPS)
    energies = []
    for temperature in temperatures.tolist():
        ensemble.run_sweeps(temperature, 16)
        energies.append(ensemble.run_sweeps(temperature, 16).mean())
    energy_steps = -np.diff(np.minimum.accumulate(energies))
    steps = np.sqrt(energy_steps * np.diff(1 / temperatures)) - np.diff(np.log2(temperatures))
    lengths = np.append(0, steps[::-1].cumsum())
    anchors = [*reported, max_temperature]
    anchor_lengths = np.interp(np.log(anchors), np.log(temperatures[::-1]), lengths)
    ladder = set(anchors)
    for start, stop in itertools.pairwise(anchor_lengths):
        inner = np.linspace(start, stop, min(math.ceil(stop - start), _MAX_LADDER_LENGTH) + 1)[1:-1]
        ladder.update(np.exp(np.interp(inner, lengths, np.log(temperatures[::-1]))).tolist())
    return sorted(ladder)
