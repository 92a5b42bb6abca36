"""Narrow models in any field, by a transfer matrix that adds one site at a time.

The cost is the sum over sites of 2^width, where the width counts the earlier sites that have a
bond to a later one: L on an open square lattice, 2L on a periodic one.
"""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.exact.network import build_network
from pipeline.exact.transfer_kernel import apply_transfer_matrix
from pipeline.models.base import IsingModel

_MAX_WIDTH = 23
#: A weight underflows at e^-700, so later bonds must not be able to raise it by this exponent.
_SAFE_EXPONENT = 600.0


class TransferMatrix:
    def __init__(self, model: IsingModel) -> None:
        self._network = network = build_network(model)
        order = np.argsort(network.second, kind="stable")
        self._lower_sites, self._couplings = network.first[order], network.couplings[order]
        self._starts = np.searchsorted(network.second[order], np.arange(network.free_count + 1))
        self._last_use = np.arange(network.free_count)
        np.maximum.at(self._last_use, network.first, network.second)
        retired_counts = np.bincount(self._last_use, minlength=network.free_count)
        self._widths = np.cumsum(1 - retired_counts) + retired_counts
        ends = np.concatenate([network.first, network.second])
        cuts = np.bincount(ends, np.concatenate([abs(network.couplings), -abs(network.couplings)]))
        self._max_cut_weight = np.cumsum(cuts).max(initial=0.0)

    def estimate_seconds(self) -> float:
        """Return the approximate run time for one temperature and field."""
        if self._widths.max(initial=0) > _MAX_WIDTH:
            return np.inf
        return float(1e-5 + (2.0**self._widths * 3e-9 + 1e-7).sum())

    def compute_averages(self, temperatures: Floats, field: float) -> dict[str, Floats]:
        network, table = self._network, np.empty((4, 2 ** self._widths.max(initial=0)))
        bonds = self._starts, self._lower_sites, self._couplings, self._last_use
        results = np.full((len(temperatures), 4), np.nan)
        for row, temperature in zip(results, temperatures.tolist(), strict=True):
            if 4 * self._max_cut_weight < _SAFE_EXPONENT * temperature:
                row[0] = apply_transfer_matrix(*bonds, network.fields + field, temperature, table)
                row[1:] = table[1:, 0]
        log_z, energy, variance, magnetization = results.T
        clamped_sum = network.patterns[0, -1]
        offset = network.offset - field * clamped_sum
        return {
            "energy": (energy + offset) / network.site_count,
            "magnetization": (magnetization + clamped_sum) / network.site_count,
            "heat_capacity": variance / network.site_count / temperatures**2,
            "free_energy": (offset - temperatures * log_z) / network.site_count,
        }
