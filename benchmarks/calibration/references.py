"""Exact thermal averages from a list of bonds. No code is shared with `pipeline`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_ENUMERATED_STATES = 2**18


class SpinSystem(NamedTuple):
    """E = -Σ coupling × pair_table[s, s'] - Σ field × site_table[s], with s from 0 to q - 1."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    couplings: NDArray[np.float64]
    fields: NDArray[np.float64]
    order_patterns: NDArray[np.float64] | None  #: [component, site]; None for the Potts model
    state_count: int = 2

    @property
    def site_table(self) -> NDArray[np.float64]:
        is_potts = self.order_patterns is None
        return np.eye(self.state_count)[0] if is_potts else np.array([1.0, -1.0])

    @property
    def pair_table(self) -> NDArray[np.float64]:
        is_potts = self.order_patterns is None
        return np.eye(self.state_count) if is_potts else np.outer(self.site_table, self.site_table)

    @property
    def magnetization_table(self) -> NDArray[np.float64]:
        return (self.state_count * np.eye(self.state_count)[0] - 1) / (self.state_count - 1)


def compute_averages(system: SpinSystem, temperatures: list[float]) -> list[dict[str, float]]:
    """Per site, at each temperature. Large systems must have a narrow band of bonds."""
    if system.state_count ** len(system.fields) <= MAX_ENUMERATED_STATES:
        return _enumerate_states(system, temperatures)
    return [_eliminate_sites(system, temperature) for temperature in temperatures]


def _summarize_order(
    orders: NDArray[np.float64], weights: NDArray[np.float64], site_count: int, temperature: float
) -> dict[str, float]:
    order = weights @ orders
    square = weights @ orders**2
    return {
        "order": order,
        "susceptibility": site_count * (weights @ (orders - order) ** 2) / temperature,
        "binder": 1 - weights @ orders**4 / (3 * square**2) if square > 1e-6 else np.nan,
    }


def _enumerate_states(system: SpinSystem, temperatures: list[float]) -> list[dict[str, float]]:
    site_count, q = len(system.fields), system.state_count
    states = np.indices((q,) * site_count, np.uint8).reshape(site_count, -1)
    energies = -system.fields @ system.site_table[states]
    pair_table = system.pair_table.ravel()
    for first, second, coupling in zip(*system[:3], strict=True):
        energies -= (coupling * pair_table)[states[first].astype(np.intp) * q + states[second]]
    if system.order_patterns is None:
        squares = sum((states == state).mean(0) ** 2 for state in range(q))
        orders = np.sqrt(np.maximum(q * squares - 1, 0) / (q - 1))
    else:
        projections = system.order_patterns @ system.site_table[states]
        orders = np.linalg.norm(projections, axis=0) / site_count
    magnetizations = system.magnetization_table[states].mean(0)
    results = []
    for temperature in temperatures:
        weights = np.exp((energies.min() - energies) / temperature)
        weights /= weights.sum()
        energy = weights @ energies
        results.append(
            {
                "energy": energy / site_count,
                "magnetization": weights @ magnetizations,
                "heat_capacity": weights @ (energies - energy) ** 2 / site_count / temperature**2,
                **_summarize_order(orders, weights, site_count, temperature),
            }
        )
    return results


def _eliminate_sites(system: SpinSystem, temperature: float) -> dict[str, float]:
    """Add one site at a time, and sum each out once all of its neighbours are there."""
    site_count, q = len(system.fields), system.state_count
    lower, upper = np.sort([system.first, system.second], axis=0)
    last_neighbour = np.arange(site_count)
    np.maximum.at(last_neighbour, lower, upper)
    patterns = system.order_patterns
    width = max(np.count_nonzero(last_neighbour[:site] >= site) for site in range(site_count))
    tracks_order = patterns is not None and len(patterns) == 1 and site_count**2 << width < 2**23
    dtype = np.float64 if temperature > 0.3 else np.longdouble  # cold weights would underflow

    # Over the open sites: Σ w, Σ w E, Σ w E², Σ w M; and Σ w by the number of aligned sites.
    moments = np.array([1, 0, 0, 0], dtype)
    by_order, open_sites, energy_shift = np.ones(1, dtype), [], 0.0
    for site in range(site_count):
        open_sites.append(site)
        energy = np.broadcast_to(-system.fields[site] * system.site_table, (q,) * len(open_sites))
        for bond in np.flatnonzero(upper == site):
            shape = [q if each in (lower[bond], site) else 1 for each in open_sites]
            energy = energy - system.couplings[bond] * system.pair_table.reshape(shape)
        energy_shift += energy.min()
        energy = (energy - energy.min()).astype(dtype)
        factor = np.exp(-energy / temperature)
        weight, first, second, magnetization = moments[..., None]
        moments = factor * np.array(
            np.broadcast_arrays(
                weight,
                first + weight * energy,
                second + (2 * first + weight * energy) * energy,
                magnetization + weight * system.magnetization_table,
            )
        )
        if tracks_order:
            grown = np.zeros((site + 2, *energy.shape), dtype)
            aligned_state = int(patterns[0, site] < 0)
            grown[1:, ..., aligned_state], grown[:-1, ..., 1 - aligned_state] = by_order, by_order
            by_order = grown * factor
        closed = tuple(1 + i for i, each in enumerate(open_sites) if last_neighbour[each] <= site)
        open_sites = [each for each in open_sites if last_neighbour[each] > site]
        moments = moments.sum(closed)
        scale = moments[0].max()
        moments /= scale
        if tracks_order:
            by_order = by_order.sum(closed) / scale
    _, energy, square, magnetization = moments / moments[0]
    results = {
        "energy": float(energy + energy_shift) / site_count,
        "magnetization": float(magnetization) / site_count,
        "heat_capacity": float(square - energy**2) / site_count / temperature**2,
    }
    if tracks_order:
        orders, weights = abs(np.linspace(-1, 1, site_count + 1)), by_order / by_order.sum()
        results |= _summarize_order(orders, weights.astype(float), site_count, temperature)
    return results
