"""The energy levels of a small Potts model, by enumeration."""

from functools import lru_cache

import numpy as np

from pipeline.exact.enumeration import EnergyLevels, enumerate_labellings
from pipeline.models.potts import Potts


@lru_cache(maxsize=16)
def enumerate_potts_levels(model: Potts) -> EnergyLevels:
    site_count, state_count = model.site_count, model.states
    spins = enumerate_labellings(site_count, state_count)
    first, second, _ = model.lattice.edges()
    columns = (
        (spins[:, first] == spins[:, second]).sum(1),
        (spins == 0).sum(1),
        sum((spins == spins[:, [site]]).sum(1) for site in range(site_count)),  # Σ_k n_k²
    )
    shape = len(first) + 1, site_count + 1, site_count**2 + 1
    categories, counts = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
    equal_bond_counts, state_zero_counts, squares = np.unravel_index(categories, shape)
    return EnergyLevels(
        site_count,
        -model.lattice.coupling * equal_bond_counts.astype(np.float64),
        (state_count * state_zero_counts - site_count) / (state_count - 1),
        np.sqrt((state_count * squares - site_count**2) / (state_count - 1)) / site_count,
        counts.astype(np.float64),
    )
