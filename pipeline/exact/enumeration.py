"""Sums over every state of a small model.

States are grouped once, by energy, Σs and order, and reused for every temperature and field.
With couplings of one strength this is g(E, M) itself. With any others, energies that differ by
under 1/256 of their height above the lowest are replaced by the two that keep their first three
moments, which changes an average by about 1e-9 at most, at any temperature.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.exact.enumeration_kernel import (
    BIN_COUNT,
    HalfStates,
    bin_energies,
    update_min_energies,
)
from pipeline.exact.network import Network, build_network
from pipeline.models.base import IsingModel, Spins

MAX_SITES = 30
#: The limit for states of more than two values, which are all held in memory.
MAX_STATES = 2**20
_CHUNK_SIZE = 2**18


def enumerate_states(site_count: int) -> Spins:
    """Return spins[state, site]; site i is up where bit i of the state's index is set."""
    octets = np.arange(2**site_count, dtype="<u4")[:, None].view(np.uint8)
    return np.unpackbits(octets, axis=1, count=site_count, bitorder="little").view(np.int8) * 2 - 1


def enumerate_model_states(model: IsingModel) -> Spins:
    """Return spins[state, site], indexed as in `enumerate_states` over the free sites."""
    clamped = model.get_clamped_spins()
    states = np.tile(clamped, (2 ** int((clamped == 0).sum()), 1))
    states[:, clamped == 0] = enumerate_states(int((clamped == 0).sum()))
    return states


def is_enumerable(site_count: int, state_count: int) -> bool:
    return site_count < MAX_STATES.bit_length() and state_count**site_count <= MAX_STATES


def enumerate_labellings(site_count: int, state_count: int) -> NDArray[np.uint8]:
    """Return labels[state, site] for every assignment of `state_count` labels."""
    return np.indices((state_count,) * site_count, np.uint8).reshape(site_count, -1).T


def compute_in_chunks(
    function: Callable[[Floats], dict[str, Floats]], temperatures: Floats, chunk_size: int
) -> dict[str, Floats]:
    """Apply `function` to `chunk_size` temperatures at a time, to bound its memory."""
    size = max(1, chunk_size)
    chunks = [function(temperatures[i : i + size]) for i in range(0, len(temperatures), size)]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def compute_boltzmann_weights(
    energies: Floats, temperature: Any, multiplicities: Any = 1.0
) -> Floats:
    """Return probabilities, normalized along the last axis."""
    weights = multiplicities * np.exp((energies.min() - energies) / temperature)
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def compute_state_probabilities(
    model: IsingModel, temperature: float, field: float = 0.0
) -> Floats:
    """Return the probability of each of `enumerate_model_states`; for up to 20 sites."""
    return compute_boltzmann_weights(
        model.compute_energy(enumerate_model_states(model), field), temperature
    )


class EnergyLevels(NamedTuple):
    """The states, grouped by their energy without the uniform field, their Σs and their order."""

    site_count: int
    energy: Floats
    magnetization: Floats
    order: Floats
    multiplicities: Floats

    def compute_probabilities(self, temperature: Any, field: float) -> Floats:
        return compute_boltzmann_weights(
            self.energy - field * self.magnetization, temperature, self.multiplicities
        )

    def compute_averages(self, temperatures: Floats, field: float) -> dict[str, Floats]:
        compute = partial(self._compute_chunk_averages, field=field)
        return compute_in_chunks(compute, temperatures, _CHUNK_SIZE // len(self.energy))

    def _compute_chunk_averages(self, temperatures: Floats, field: float) -> dict[str, Floats]:
        energy = self.energy - field * self.magnetization
        weights, ground = self.compute_probabilities(temperatures[:, None], field), energy.argmin()

        def compute_mean(values: Floats) -> Floats:
            """Avoid BLAS, whose last bit for one temperature depends on the other temperatures."""
            return np.asarray((weights * values).sum(1))

        def compute_variance(values: Floats) -> Floats:
            values = values - values[ground]
            return compute_mean((values - compute_mean(values)[:, None]) ** 2)

        with np.errstate(invalid="ignore", divide="ignore"):
            binder = 1 - compute_mean(self.order**4) / (3 * compute_mean(self.order**2) ** 2)
        free_energy = energy[ground] + temperatures * np.log(
            weights[:, ground] / self.multiplicities[ground]
        )
        return {
            "energy": compute_mean(energy) / self.site_count,
            "magnetization": compute_mean(self.magnetization) / self.site_count,
            "order": compute_mean(self.order),
            "heat_capacity": compute_variance(energy) / self.site_count / temperatures**2,
            "susceptibility": compute_variance(self.order) * self.site_count / temperatures,
            "binder": binder,
            "free_energy": free_energy / self.site_count,
        }


def enumerate_levels(model: IsingModel) -> EnergyLevels:
    network = build_network(model)
    middle, matrix = network.free_count // 2, np.zeros((network.free_count, network.free_count))
    np.add.at(matrix, (network.first, network.second), network.couplings)
    low, high, cross_couplings = (
        slice(middle),
        slice(middle, network.free_count),
        matrix[:middle, middle:],
    )
    is_linked = cross_couplings.any(0)
    first, first_sums = _enumerate_half(network, matrix, low, -cross_couplings[:, is_linked])
    second, second_sums = _enumerate_half(
        network, matrix, high, np.eye(network.free_count - middle)[:, is_linked]
    )

    sums = (first_sums[:, None] + second_sums + network.patterns[:, -1]).reshape(
        -1, len(network.patterns)
    )
    sums = np.column_stack([sums[:, 0], np.linalg.norm(sums[:, 1:], axis=1) / network.site_count])
    representatives, category_table = _find_unique_rows(sums.round(12))
    category_table = category_table.reshape(len(first_sums), -1)

    min_energies, bins = (
        np.full(len(representatives), np.inf),
        np.zeros((len(representatives), BIN_COUNT, 5)),
    )
    span = 2 * float(abs(network.couplings).sum() + abs(network.fields).sum()) or 1.0
    update_min_energies(first, second, category_table, min_energies)
    bin_energies(first, second, category_table, min_energies, span, bins)
    category, column = np.nonzero(bins[..., 1])
    energy, multiplicities, source = _apply_gauss_rule(bins[category, column], span)
    magnetization, order = sums[representatives[category[source]]].T
    return EnergyLevels(
        network.site_count, energy + network.offset, magnetization, order, multiplicities
    )


def _find_unique_rows(rows: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the index and the inverse of `np.unique(rows, axis=0)`, in a faster sort order."""
    order = np.lexsort(rows.T)
    is_first = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(1))
    inverse = np.empty(len(rows), np.intp)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse


def _enumerate_half(
    network: Network, matrix: Floats, sites: slice, links: Floats
) -> tuple[HalfStates, Floats]:
    """Return one half's states, with equivalent ones merged, and each category's pattern sums."""
    spins = enumerate_states(len(links)).astype(np.float64)
    energy = -((spins @ matrix[sites, sites] + network.fields[sites]) * spins).sum(1)
    sums, local_fields = spins @ network.patterns[:, sites].T, spins @ links
    representatives, category = _find_unique_rows(sums.round(9))
    distinct, inverse = _find_unique_rows(np.column_stack([energy, local_fields, category]))
    multiplicities = np.bincount(inverse).astype(np.float64)
    return HalfStates(
        energy[distinct], local_fields[distinct].T.copy(), category[distinct], multiplicities
    ), sums[representatives]


def _apply_gauss_rule(bins: Floats, span: float) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Return energies, multiplicities and bin indices of each bin's two-point Gauss rule."""
    first, multiplicities = bins[:, 0], bins[:, 1]
    mean, square, cube = bins[:, 2:].T / multiplicities
    split_bins = np.flatnonzero(square - mean**2 > (1e-13 * span) ** 2)
    variance = (square - mean**2)[split_bins]
    shift = (cube - 3 * mean * square + 2 * mean**3)[split_bins] / (2 * variance)
    half_gap = np.sqrt(shift**2 + variance)
    upper = multiplicities[split_bins] * (half_gap - shift) / (2 * half_gap)
    energy = np.append(first + mean, (first + mean)[split_bins] + shift + half_gap)
    multiplicities = np.append(multiplicities, upper)
    energy[split_bins] += shift - half_gap
    multiplicities[split_bins] -= upper
    return energy, multiplicities, np.append(np.arange(len(bins)), split_bins)
