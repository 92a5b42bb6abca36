"""An Ising model with any couplings: E = offset - Σ_{i<j} J_ij s_i s_j - Σ (h_i + h) s_i."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pipeline.core.arrays import Floats
from pipeline.models.base import SNAPSHOT_SIDE, Edges, Excitation, IsingModel, Spins
from pipeline.models.colouring import find_satisfying_state


@dataclass(frozen=True, eq=False)
class Couplings(IsingModel):
    """An Ising model on any graph.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array or ndarray, shape (site_count, site_count)
        The couplings J_ij: symmetric, with a zero diagonal. Positive values are ferromagnetic.
    fields : ndarray, shape (site_count,)
        The local fields h_i.
    offset : float
        A constant term of the energy.
    clamped : ndarray of int8, shape (site_count,), optional
        +1 or -1 where a site is clamped, 0 where it is free.
    patterns : ndarray, shape (component_count, site_count), optional
        Defines the order parameter, as |patterns @ spins| / site_count.
    """

    matrix: sparse.csr_array | Floats
    fields: Floats = dataclasses.field()  # required: do not inherit the default
    offset: float = 0.0
    clamped: Spins | None = None
    patterns: NDArray[Any] | None = None

    @classmethod
    def from_edges(
        cls, site_count: int, first: ArrayLike, second: ArrayLike, couplings: ArrayLike
    ) -> Self:
        """Build a model without fields from a list of bonds.

        Parameters
        ----------
        site_count : int
            The number of sites.
        first, second : array_like of int
            The two sites of each bond, numbered from 0.
        couplings : array_like of float
            The coupling of each bond. Those of bonds that join the same sites add up.

        Returns
        -------
        Couplings
        """
        half = sparse.coo_array((couplings, (first, second)), (site_count, site_count), np.float64)
        return cls(sparse.csr_array(half + half.T), np.zeros(site_count))

    @property
    def site_count(self) -> int:
        return len(self.fields)

    @property
    def neighbour_count(self) -> int:
        return int(self.matrix.size)

    def get_clamped_spins(self) -> Spins:
        if self.clamped is None:
            return super().get_clamped_spins()
        return np.asarray(self.clamped, np.int8)

    def edges(self) -> Edges:
        upper = sparse.triu(sparse.coo_array(self.matrix), 1, "coo")
        return upper.row, upper.col, upper.data

    @cached_property
    def graph(self) -> sparse.csr_array:
        """J as a sparse matrix, with each bond once in a row and no stored zero."""
        graph = sparse.csr_array(self.matrix, dtype=np.float64, copy=True)
        graph.sum_duplicates()
        graph.eliminate_zeros()
        return graph

    @cached_property
    def _satisfying_state(self) -> NDArray[np.int64]:
        starts, neighbours = self.graph.indptr.astype(np.int64), self.graph.indices.astype(np.int64)
        return np.asarray(find_satisfying_state(starts, neighbours, self.graph.data))

    @property
    def is_frustrated(self) -> bool:
        """Whether no state satisfies every bond."""
        return not len(self._satisfying_state)

    def is_frustrated_in(self, field: float) -> bool:
        if self.is_frustrated:
            return True
        components = abs(self._satisfying_state)
        alignments = self._satisfying_state * (self.fields + field)
        return bool(np.isin(components[alignments > 0], components[alignments < 0]).any())

    def order_patterns(self) -> NDArray[Any]:
        """Return `patterns`; by default the state that satisfies every bond, or else all up."""
        if self.patterns is not None:
            return self.patterns
        pattern = (
            np.ones(self.site_count) if self.is_frustrated else np.sign(self._satisfying_state)
        )
        return pattern.astype(np.int8)[None]

    def build_ordered_states(self, max_count: int) -> Spins:
        """Return up to `max_count` states that satisfy every bond; none under frustration.

        Each connected component is reversed at random, so that trapped chains disagree.
        """
        if self.is_frustrated:
            return np.empty((0, self.site_count), np.int8)
        components = abs(self._satisfying_state) - 1
        pattern = np.sign(self._satisfying_state).astype(np.int8)
        shape = max(1, max_count // 2) if components.any() else 1, components.max() + 1
        reversals = 2 * np.random.default_rng(0).integers(2, size=shape, dtype=np.int8) - 1
        states = np.array(
            [reversal[components] * pattern * sign for reversal in reversals for sign in (1, -1)]
        )
        if self.clamped is not None:
            states = np.where(self.clamped, self.clamped, states)
        return states[:max_count].astype(np.int8, copy=False)

    def compute_energy(self, spins: Spins, field: float = 0.0) -> Floats:
        states = spins.reshape(-1, self.site_count).astype(np.float64)
        local_fields = (self.matrix @ states.T).T / 2 + (self.fields + field)
        return np.asarray(self.offset - (states * local_fields).sum(1)).reshape(spins.shape[:-1])

    def estimate_excitation(self, temperature: float, field: float) -> Excitation:
        return Excitation(2 * float((abs(self.matrix).sum(1) + abs(self.fields + field)).max()))

    def estimate_relaxation_time(self, temperature: float, field: float) -> float:
        return 10.0

    def get_snapshot(self, spins: Spins) -> NDArray[np.int8]:
        side = min(math.isqrt(self.site_count), SNAPSHOT_SIDE)
        return spins[: side * side].reshape(side, side)


def as_couplings(model: IsingModel) -> Couplings:
    """Convert `model`, keeping its fields and its order parameter."""
    if isinstance(model, Couplings):
        return model
    matrix = Couplings.from_edges(model.site_count, *model.edges()).matrix
    loops = matrix.diagonal()  # a self-loop through the periodic boundary is a constant
    if loops.any():
        matrix = sparse.csr_array(matrix - sparse.diags_array(loops))
    fields = np.zeros(model.site_count) + model.fields
    return Couplings(matrix, fields, -loops.sum() / 2, patterns=model.order_patterns())
