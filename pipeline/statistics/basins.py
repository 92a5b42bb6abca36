"""Metastable basins beside the ground state, which a run may visit too rarely or never."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats

#: A basin that is never visited leaves a point unconverged if its weight is above this.
#: A lower weight only widens the errors.
MIN_LOG_WEIGHT = math.log(1e-6)
_STORED_COUNT = 4
_TYPICAL_MEASUREMENT_COUNT = 1e5


class Basins(NamedTuple):
    """Each field has one value per basin, relative to the ground state's basin."""

    costs: Floats  #: energy differences
    log_entropies: Floats  #: the weight is exp(log_entropy - cost / T); an upper estimate
    lifetimes: Floats  #: in sweeps; infinite if the basin outlasted its probe
    magnetization_changes: Floats
    order_changes: Floats

    def compute_log_weights(self, temperature: float) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(self.log_entropies - self.costs / temperature, 0)

    def has_unvisited_weight(self, temperature: float) -> bool:
        is_persistent = np.isinf(self.lifetimes)
        if not is_persistent.any():
            return False
        return bool(self.compute_log_weights(temperature)[is_persistent].max() > MIN_LOG_WEIGHT)

    def limit_lifetimes(self, max_lifetime: float) -> Basins:
        return self._replace(lifetimes=np.minimum(self.lifetimes, max_lifetime))


NO_BASINS = Basins(*np.empty((len(Basins._fields), 0)))


def select_basins(candidates: Sequence[Basins], temperature: float) -> Basins:
    """Return the basins that can bias a run at `temperature` the most.

    Those that leave it unconverged rank first. The rest alternate between the largest effects on
    the spins and on the energy.
    """
    basins = Basins(*np.concatenate(candidates, axis=1))
    if len(basins.costs) <= _STORED_COUNT:
        return basins
    log_weights = basins.compute_log_weights(temperature)
    fractions = np.minimum(np.exp(log_weights), basins.lifetimes / _TYPICAL_MEASUREMENT_COUNT)
    is_unvisited = np.isinf(basins.lifetimes) & (log_weights > MIN_LOG_WEIGHT)
    spin_changes = abs(basins.magnetization_changes) + abs(basins.order_changes)
    rankings = [
        np.lexsort((-fractions * changes, ~is_unvisited))
        for changes in (spin_changes, abs(basins.costs))
    ]
    selected = list(dict.fromkeys(np.column_stack(rankings).flat))[:_STORED_COUNT]
    return Basins(*np.array(basins)[:, selected])
