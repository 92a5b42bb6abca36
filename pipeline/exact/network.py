"""An Ising model reduced to its free sites, as the edge list that the exact methods use."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.models.base import IsingModel


class Network(NamedTuple):
    """Clamped sites are absorbed into `fields`, `offset` and the last column of `patterns`."""

    site_count: int  #: including clamped sites
    first: NDArray[np.intp]
    second: NDArray[np.intp]  #: greater than `first`
    couplings: Floats
    fields: Floats
    offset: float
    patterns: Floats  #: [Σs and then each component of the order, free site and then a constant]

    @property
    def free_count(self) -> int:
        return len(self.fields)


def build_network(model: IsingModel) -> Network:
    clamped = model.get_clamped_spins().astype(np.float64)
    is_free, fields = clamped == 0, np.zeros(model.site_count) + model.fields
    first, second, couplings = model.edges()
    constant = np.where(first == second, 1.0, clamped[first] * clamped[second])
    offset = model.offset - fields @ clamped - couplings @ constant
    for site, neighbour in ((first, second), (second, first)):
        fields += np.bincount(site, couplings * clamped[neighbour], model.site_count)
    is_inner = is_free[first] & is_free[second] & (first != second) & (couplings != 0)
    ends = np.sort((np.cumsum(is_free) - 1)[np.array([first[is_inner], second[is_inner]])], axis=0)
    patterns = np.vstack([np.ones(model.site_count), model.order_patterns()])
    return Network(
        model.site_count,
        ends[0],
        ends[1],
        couplings[is_inner].astype(np.float64),
        fields[is_free],
        float(offset),
        np.column_stack([patterns[:, is_free], patterns @ clamped]),
    )
