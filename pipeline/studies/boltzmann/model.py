"""A Boltzmann machine: E = -Σ_{i<j} w_ij s_i s_j - Σ b_i s_i for 0/1 units, the visible first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.models.couplings import Couplings
from pipeline.studies.boltzmann.sampling_kernel import LANE_COUNT, WeightLayout

MAX_WEIGHTS = 2**24


def check_size(visible: int, hidden: int, restricted: bool) -> None:
    units = visible + hidden
    if restricted and not hidden:
        raise InputError("hidden=0 leaves a restricted machine no weights; set connections=full")
    if (weights := visible * hidden if restricted else units * (units - 1) // 2) > MAX_WEIGHTS:
        raise InputError(
            f"{visible:,} visible and {hidden:,} hidden units make {weights:,} weights; "
            f"a machine may have {MAX_WEIGHTS:,}"
        )


@dataclass(frozen=True, eq=False)
class Connectivity:
    visible_count: int
    graph: sparse.csr_array  #: symmetric, with sorted indices and an empty diagonal

    @classmethod
    def from_connections(cls, visible: int, hidden: int, connections: Any) -> Self:
        """`connections` is "restricted", "full", or a symmetric 0/1 mask over all the units."""
        name, units = connections if isinstance(connections, str) else None, visible + hidden
        if name not in (None, "restricted", "full"):
            raise InputError(f"connections={name}: should be restricted, full or a mask")
        check_size(visible, hidden, name == "restricted")
        if name == "restricted":
            block = sparse.csr_array(np.ones((visible, hidden), bool))
            return cls(visible, sparse.block_array([[None, block], [block.T, None]], format="csr"))
        mask = np.ones((units, units), bool) if name else np.array(connections)
        if mask.shape != (units, units) or not np.isin(mask, (0, 1)).all():
            raise InputError(
                f"the mask must be a {units}×{units} table of 0 and 1, for {visible} visible and "
                f"then {hidden} hidden units; its shape is {mask.shape}"
            )
        if (mask != mask.T).any():
            row, column = np.argwhere(mask != mask.T)[0] + 1
            raise InputError(
                f"the mask must be symmetric, but is not at row {row}, column {column}"
            )
        np.fill_diagonal(mask, 0)
        return cls(visible, sparse.csr_array(mask.astype(bool)))

    @classmethod
    def build_encoder(cls, inputs: int, hidden: int) -> Self:
        """Two visible groups, each connected within itself and to the hidden units only."""
        check_size(2 * inputs, hidden, False)
        group = np.repeat([0, 1, 2], [inputs, inputs, hidden])
        joined = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0]], bool)
        return cls.from_connections(2 * inputs, hidden, joined[group][:, group])

    @property
    def unit_count(self) -> int:
        return int(self.graph.shape[0])

    @property
    def hidden_count(self) -> int:
        return self.unit_count - self.visible_count

    @cached_property
    def has_independent_hidden(self) -> bool:
        """Given the visible units."""
        return not (
            self.graph.indices[self.graph.indptr[self.visible_count] :] >= self.visible_count
        ).any()

    @property
    def connections(self) -> Any:
        """The argument of `from_connections` that gives this graph."""
        crossing = self.graph[: self.visible_count, self.visible_count :].nnz
        if (
            self.hidden_count
            and self.graph.nnz == 2 * crossing == 2 * self.visible_count * self.hidden_count
        ):
            return "restricted"
        return (
            "full"
            if self.graph.nnz == self.unit_count * (self.unit_count - 1)
            else self.graph.toarray()
        )

    @cached_property
    def layout(self) -> WeightLayout:
        pointers, columns = self.graph.indptr, np.append(self.graph.indices, 0).astype(np.int64)
        connected = np.diff(pointers) > 0
        first_units = columns[pointers[:-1]] * connected
        lengths = (columns[pointers[1:] - 1] + 1 - first_units) * connected
        return WeightLayout(
            first_units, lengths, np.append(0, np.cumsum(-(-lengths // LANE_COUNT) * LANE_COUNT))
        )

    @cached_property
    def slots(self) -> NDArray[np.int64]:
        """Where each entry of the graph lies among the flat weights."""
        first_units, _, starts = self.layout
        return np.repeat(starts[:-1] - first_units, np.diff(self.graph.indptr)) + self.graph.indices

    def flatten_entries(self, entries: Any, dtype: Any = np.float64) -> NDArray[Any]:
        """Values for the entries of the graph, laid out for the kernels."""
        values = np.zeros(self.layout.starts[-1] + LANE_COUNT, dtype)
        values[self.slots] = entries
        return values

    def build_matrix(self, flat: NDArray[Any]) -> sparse.csr_array:
        parts = flat[self.slots], self.graph.indices, self.graph.indptr
        return sparse.csr_array(parts, self.graph.shape)


@dataclass(frozen=True, eq=False)
class BoltzmannParameters:
    connectivity: Connectivity
    weights: Floats  #: flat, as the connectivity lays them out
    biases: Floats
    temperature: float

    @classmethod
    def from_matrix(
        cls, visible: int, matrix: sparse.csr_array, biases: Floats, temperature: float
    ) -> Self:
        """Every stored entry is a connection, even a 0."""
        matrix = matrix.sorted_indices()
        parts = np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr
        connectivity = Connectivity(visible, sparse.csr_array(parts, matrix.shape))
        return cls(connectivity, connectivity.flatten_entries(matrix.data), biases, temperature)

    @property
    def matrix(self) -> sparse.csr_array:
        return self.connectivity.build_matrix(self.weights)

    def compute_codes(self, patterns: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The likeliest state of hidden units that are joined to every visible one and no other.

        A tie goes to on.
        """
        visible = self.connectivity.visible_count
        rows = self.weights[self.connectivity.layout.starts[visible:-1, None] + np.arange(visible)]
        return np.asarray(np.einsum("pv,hv->ph", patterns, rows) + self.biases[visible:] >= 0)

    def to_couplings(self) -> Couplings:
        """The same energy for the spins 2s - 1."""
        matrix = self.matrix
        offset = -(matrix.sum() / 8 + self.biases.sum() / 2)
        return Couplings(matrix / 4, self.biases / 2 + matrix.sum(1) / 4, float(offset))
