"""Any Ising model as bonds alone: its fields and clamped sites become bonds to one ghost site."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.models.base import IsingModel, Spins
from pipeline.models.couplings import Couplings, as_couplings
from pipeline.samplers.cluster.bonds import Bonds, Graph


class GhostGraph(NamedTuple):
    graph: Graph
    clamped: Spins  #: of each site of the model; 0 where it is free
    is_frustrated: bool  #: including ghost bonds, so True for an antiferromagnet in a field


@lru_cache(maxsize=2)
def build_ghost_graph(model: IsingModel, field: float) -> GhostGraph:
    couplings = as_couplings(model)
    clamped = couplings.get_clamped_spins()
    free, fields = np.flatnonzero(clamped == 0), couplings.fields + field
    clamped_fields = couplings.graph @ clamped
    ghost = sparse.csr_array((fields + clamped_fields)[None, free])
    free_graph = couplings.graph[free][:, free] if clamped.any() else couplings.graph
    blocks = [[sparse.csr_array((1, 1)), ghost], [ghost.T.tocsr(), free_graph]]
    matrix = sparse.block_array(blocks, format="csr")
    matrix.sort_indices()

    values = np.unique(matrix.data)
    coupling_indices = np.searchsorted(values, matrix.data).astype(np.uint32)
    bonds = Bonds(
        matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), coupling_indices
    )
    source_sites = np.repeat(np.arange(len(free) + 1, dtype=np.uint32), np.diff(matrix.indptr))
    is_lower = bonds.neighbours < source_sites
    starts = np.searchsorted(source_sites[is_lower], np.arange(len(free) + 2, dtype=np.uint32))
    lower_bonds = Bonds(
        starts.astype(np.uint32), bonds.neighbours[is_lower], coupling_indices[is_lower]
    )

    all_up_energy = (
        couplings.offset - clamped @ (fields + clamped_fields / 2) - matrix.data[is_lower].sum()
    )
    patterns = _build_patterns(couplings.order_patterns(), clamped)
    graph = Graph(
        bonds,
        lower_bonds,
        source_sites[is_lower],
        values,
        patterns,
        float(all_up_energy),
        model.site_count,
    )
    is_frustrated = (values < 0).any() and Couplings(matrix, np.zeros(len(free) + 1)).is_frustrated
    return GhostGraph(graph, clamped, bool(is_frustrated))


def _build_patterns(order: NDArray[Any], clamped: Spins) -> NDArray[np.float64]:
    """The ghost site represents all the clamped sites."""
    uniform = np.ones((1, len(clamped)))
    rows = uniform if np.array_equal(order, uniform) else np.vstack([uniform, order])
    return np.ascontiguousarray(np.column_stack([rows @ clamped, rows[:, clamped == 0]]))
