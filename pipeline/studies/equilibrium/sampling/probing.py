"""Probe chains, which start in metastable basins and show whether single flips leave them.

Chains that start in one state agree with each other and prove nothing. So a few chains start in
each of the most relevant droplets of the `Landscape`, beside control chains in the ground state.
A basin's lifetime is the time until its chains match the controls. The weight of a basin that
persists comes from its free energy, by thermodynamic integration from low temperature.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.models.base import IsingModel, Model, Spins
from pipeline.models.lattice import Lattice
from pipeline.models.potts import Potts
from pipeline.samplers.base import Options, Sampler
from pipeline.samplers.ensemble import Ensemble
from pipeline.statistics.basins import MIN_LOG_WEIGHT, NO_BASINS, Basins
from pipeline.studies.equilibrium.sampling.droplet_kernel import descend_states
from pipeline.studies.equilibrium.sampling.landscape import (
    Landscape,
    cache_by_model,
    survey_landscape,
    tile_state,
)

#: Sweeps after which the weights of the remaining basins are estimated.
SHORT_PROBE_SWEEPS = 64
_MAX_PROBE_SECONDS = 1.0
_CONTROL_COUNT, _CHAINS_PER_BASIN = 8, 4
#: A droplet's mean spin differs from the controls' by 2 at the start. Below this it has merged.
_MERGED_DIFFERENCE = 0.5
#: Chains lag behind the temperature while they are heated, and so show too little entropy.
_LAG_FACTOR = 1.25
#: A larger lattice is probed in a smaller box, where every wall costs less.
_MAX_LATTICE_SITES = 2**16
_MAX_SHARED_SITES = 1024


class Dynamics(NamedTuple):
    """The single-flip dynamics whose mixing is tested."""

    name: str
    order: str | None
    reversal: bool

    @classmethod
    def from_options(cls, options: Options) -> Dynamics:
        name = "heat_bath" if "heat_bath" in (options["name"], options.get("moves")) else None
        return cls(name or "metropolis", options.get("order"), options.get("reversal", True))


def get_probed_model(model: Model, field: float) -> IsingModel | None:
    """Return the Ising model with the landscape of `model`; None if it has no basins."""
    ising = model.ising_lattice if isinstance(model, Potts) else model
    if not isinstance(ising, Lattice):
        return ising if isinstance(ising, IsingModel) else None
    return None if ising.has_only_costly_walls(field) else ising.shrink_to(_MAX_LATTICE_SITES)


def set_initial_states(sampler: Sampler, model: Model, field: float) -> None:
    """Start from the lowest state found, if the model's ordered states do not lead to it."""
    if isinstance(model, Potts) or (probed := get_probed_model(model, field)) is None:
        return
    landscape = survey_landscape(probed, field)
    if landscape.beats_ordered_states:
        state = expand_states(landscape.ground_state[None], probed, model)[0]
        states = np.array([state, -state] if landscape.is_symmetric else [state])
        # A glass keeps independent starts, which its overlaps and R-hat depend on.
        is_certain = landscape.is_confirmed and len(probed.build_ordered_states(1)) > 0
        sampler.set_spins(states, slice(None, None, 1 if is_certain else 8))


def expand_states(states: Spins, probed: Model, model: Model) -> Spins:
    if isinstance(probed, Lattice) and isinstance(model, Lattice) and probed != model:
        return np.array([tile_state(state, probed, model) for state in states])
    return states


def probe_basins(
    model: Model, field: float, temperature: float, dynamics: Dynamics, max_sweeps: int
) -> Basins:
    """Return the basins that single flips may miss. Lifetimes above `max_sweeps` are infinite."""
    if (probed := get_probed_model(model, field)) is None:
        return NO_BASINS
    if isinstance(model, Potts):
        factor, slowdown = model.get_ising_factor(temperature), model.state_count - 1
        basins = probe_basins(
            probed, max(field, 0) / 2, temperature * factor, dynamics, max_sweeps // slowdown
        )
        return basins._replace(
            costs=basins.costs / factor,
            log_entropies=basins.log_entropies + math.log(model.state_count),
            lifetimes=basins.lifetimes * slowdown,
        )
    # What decays at a lower temperature does so here, so a dense grid can share its probes.
    if probed.site_count <= _MAX_SHARED_SITES:
        if isinstance(probed, Lattice):
            basins = _probe_briefly(probed, field, _round_down(temperature, 4), dynamics)
            if np.isfinite(basins.lifetimes).all():
                return basins
        temperature = _round_down(temperature, 64)
    return _probe_persistent(probed, field, temperature, dynamics, max_sweeps)


def _round_down(temperature: float, steps_per_octave: int) -> float:
    return float(2 ** (math.floor(steps_per_octave * math.log2(temperature)) / steps_per_octave))


@cache_by_model
def _probe_briefly(
    model: IsingModel, field: float, temperature: float, dynamics: Dynamics
) -> Basins:
    probe = Probe(model, field, temperature, dynamics)
    probe.run_until(temperature, SHORT_PROBE_SWEEPS // 2)
    return probe.summarize_basins()


@cache_by_model
def _probe_persistent(
    model: IsingModel, field: float, temperature: float, dynamics: Dynamics, max_sweeps: int
) -> Basins:
    probe = Probe(model, field, temperature, dynamics)
    if not probe.run_until(temperature, SHORT_PROBE_SWEEPS):
        probe.estimate_basin_weights()
        probe.run_until(temperature, max_sweeps, skip_weightless=True)
    return probe.summarize_basins()


def _select_droplets(
    landscape: Landscape, temperature: float, log_multiplicity: float, max_size: int
) -> list[int]:
    """The slowest droplets that carry weight, those of largest effect on the order and on the
    energy, the likeliest of the rest, and the cheapest per site.

    The last may be another phase, which its entropy favours although its energy is high.
    """
    sizes, costs = landscape.sizes, landscape.costs
    log_weights = log_multiplicity - costs / temperature
    log_lifetimes = landscape.barriers / temperature + 2 * np.log(sizes)
    is_slow = (log_lifetimes > math.log(8)) & (sizes <= max_size)
    has_weight = log_weights > MIN_LOG_WEIGHT
    rankings = [
        (3, log_lifetimes, has_weight),
        (2, np.minimum(log_weights, 0) + 2 * np.log(sizes), has_weight),
        (2, log_weights + np.minimum(log_lifetimes, 6), has_weight & (costs > 2 * temperature)),
        (2, log_weights + np.minimum(log_lifetimes, 10) + 2 * np.log(sizes), ~has_weight),
        (3, -costs / sizes, ~has_weight),
    ]
    selected: dict[tuple[float, float], int] = {}
    for count, scores, is_eligible in rankings:
        candidates, total = np.flatnonzero(is_slow & is_eligible), len(selected) + count
        for droplet in candidates[np.argsort(-scores[candidates], kind="stable")].tolist():
            if len(selected) == total:
                break
            selected.setdefault((sizes[droplet], float(f"{costs[droplet]:.9g}")), droplet)
    return list(selected.values())


def _count_similar(landscape: Landscape, droplet: int, temperature: float) -> int:
    similar = np.flatnonzero(abs(landscape.costs - landscape.costs[droplet]) < temperature)
    site_sums = np.append(0, landscape.droplet_sites.cumsum())[np.append(0, landscape.droplet_ends)]
    count = len(np.unique(np.diff(site_sums)[similar]))  # the survey lists some droplets twice
    is_mobile = landscape.barriers[droplet] < temperature  # its wall has many positions
    return max(count, 2 * int(landscape.sizes[droplet]) * is_mobile)


class Probe:
    """Chains in the basins that matter at `temperature`. `states` has the ground state first."""

    def __init__(
        self, model: IsingModel, field: float, temperature: float, dynamics: Dynamics
    ) -> None:
        self._landscape = landscape = survey_landscape(model, field)
        self._temperature, self._site_count = temperature, model.site_count
        self._is_mirrored = is_mirrored = dynamics.reversal or landscape.is_symmetric
        cell_count = model.site_count // model.basis_size if isinstance(model, Lattice) else 1
        max_size = model.site_count - is_mirrored
        droplets = _select_droplets(landscape, temperature, math.log(cell_count), max_size)
        masks = [landscape.build_droplet_mask(droplet) for droplet in droplets]
        ground_state = landscape.ground_state
        self.states = np.array([ground_state, *(ground_state * (1 - 2 * mask) for mask in masks)])
        self.states = self.states.astype(np.int8)
        self._masks = np.array(masks, bool).reshape(-1, model.site_count)
        # Relaxation lowers a droplet's cost, unless it removes a free wall altogether.
        relaxed = self.states.copy()
        energies, entropies = descend_states(landscape.graph, relaxed, 1 / temperature).T
        is_stable = 2 * ((relaxed[1:] != ground_state) & self._masks).sum(1) > self._masks.sum(1)
        self.states[1:][is_stable] = relaxed[1:][is_stable]
        self._costs = np.where(is_stable, energies[1:] - energies[0], landscape.costs[droplets])
        self._log_multiplicity = math.log(cell_count)
        self._log_entropies = self._log_multiplicity + np.maximum(entropies[1:] - entropies[0], 0)
        if cell_count == 1:  # a probed droplet represents all of similar cost
            counts = [_count_similar(landscape, droplet, temperature) for droplet in droplets]
            self._log_entropies += np.log(counts)
        self._merge_times = np.full((len(droplets), _CHAINS_PER_BASIN), np.inf)
        self._sweep_count = 0
        if droplets:
            options = dynamics._replace(reversal=False)._asdict()
            self._chain_count = _CONTROL_COUNT + self._merge_times.size
            self._ensemble = Ensemble(model, field, self._chain_count, options)
            self.reset_chains()

    def reset_chains(self) -> None:
        self._set_initial_spins()
        self._merge_times[:], self._sweep_count = np.inf, 0

    def _set_initial_spins(self) -> None:
        state_indices = np.zeros(self._ensemble.chain_count, np.intp)
        basins = np.arange(1, len(self.states)).repeat(_CHAINS_PER_BASIN)
        state_indices[_CONTROL_COUNT : self._chain_count] = basins
        self._ensemble.set_spins(self.states, state_indices)

    def _find_pending(self, skip_weightless: bool) -> NDArray[np.intp]:
        is_pending = np.isinf(self._merge_times).any(1)
        if skip_weightless:
            is_pending &= self._log_entropies - self._costs / self._temperature > MIN_LOG_WEIGHT
        return np.flatnonzero(is_pending)

    def run_until(self, temperature: float, max_sweeps: int, skip_weightless: bool = False) -> bool:
        """Sweep until every basin has merged, and return whether that has happened."""
        while len(pending := self._find_pending(skip_weightless)):
            budget = max(SHORT_PROBE_SWEEPS, _MAX_PROBE_SECONDS / self._ensemble.sweep_seconds)
            if self._sweep_count >= min(max_sweeps, budget):
                return False
            step = max(16, 1 << max(self._sweep_count.bit_length() - 2, 0))
            self._ensemble.run_sweeps(temperature, step)
            self._sweep_count += step
            self._record_merges(pending)
        return True

    def _record_merges(self, basins: NDArray[np.intp]) -> None:
        """A basin has merged once its droplet is restored, or all other sites are reversed too."""
        overlaps = self._ensemble.get_spins(self._chain_count) * self.states[0]
        totals = overlaps.sum(1)
        for basin in basins:
            first, mask = _CONTROL_COUNT + basin * _CHAINS_PER_BASIN, self._masks[basin]
            chains = np.r_[:_CONTROL_COUNT, first : first + _CHAINS_PER_BASIN]
            sums, size = overlaps[chains].compress(mask, 1).sum(1), np.count_nonzero(mask)
            inside, outside = sums / size, (totals[chains] - sums) / max(len(mask) - size, 1)
            differences = inside[:_CONTROL_COUNT].mean() - inside[_CONTROL_COUNT:]
            is_merged, control = differences < _MERGED_DIFFERENCE, outside[:_CONTROL_COUNT].mean()
            # Sites that only fluctuate must not count as reversed, which would hide a droplet.
            is_large = 2 * size > len(mask) or (4 * size >= len(mask) and control > 0.5)
            if self._is_mirrored and is_large:
                is_merged |= control + outside[_CONTROL_COUNT:] < _MERGED_DIFFERENCE / 2
            times = self._merge_times[basin]
            times[is_merged & np.isinf(times)] = self._sweep_count

    def estimate_basin_weights(self) -> None:
        """Raise the entropy of persistent basins to an upper estimate of what heating shows.

        ln Z(β) = -β E₀ + ∫ (E(β') - E₀) dβ' from β to ∞, within each basin. Cooling would
        overestimate it: a rough wall releases its energy late, which looks like entropy.
        """
        if np.array_equal(self._find_pending(False), self._find_pending(True)):
            return
        self._set_initial_spins()
        betas = np.geomspace(12, 1, 12) / self._temperature
        sweep_counts = np.linspace(2, 12, len(betas)).round().astype(int).tolist()
        steps = zip((1 / betas).tolist(), sweep_counts, strict=True)
        energies = np.array([self._ensemble.run_sweeps(*step) for step in steps])
        integrals = np.trapezoid(energies[::-1, : self._chain_count], betas[::-1], axis=0)
        controls, basins = np.split(integrals, [_CONTROL_COUNT])
        tails = descend_states(self._landscape.graph, self.states, betas[0])[:, 1]
        gains = basins.reshape(self._merge_times.shape).max(1) - controls.mean()
        gains += tails[1:] - tails[0] - self._costs * (betas[0] - betas[-1])
        estimates = self._log_multiplicity + _LAG_FACTOR * gains + 2 * controls.std(ddof=1)
        self._log_entropies = np.maximum(self._log_entropies, estimates)

    def summarize_basins(self) -> Basins:
        states = self.states.astype(np.float64) / self._site_count
        magnetizations = states.sum(1)
        orders = np.linalg.norm(states @ self._landscape.order_patterns.T, axis=1)
        return Basins(
            self._costs,
            self._log_entropies,
            self._merge_times.max(1, initial=0),
            magnetizations[1:] - magnetizations[0],
            orders[1:] - orders[0],
        )
