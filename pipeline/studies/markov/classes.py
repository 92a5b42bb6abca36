"""Communicating classes and periods, which depend only on the sparsity pattern.

Throughout this package, matrix[i, j] is the probability of a transition from i to j.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from pipeline.studies.markov.csr_kernel import describe_classes

States = NDArray[np.intp]


class CommunicatingClasses(NamedTuple):
    """Communicating classes, numbered in the order of their first states."""

    class_indices: States
    recurrent: States  #: the classes that cannot be left
    periods: States  #: of the recurrent classes

    def list_members(self) -> list[States]:
        order = np.argsort(self.class_indices, kind="stable")
        return np.split(order, np.bincount(self.class_indices).cumsum()[:-1])


def find_classes(matrix: sparse.csr_array) -> CommunicatingClasses:
    class_count, labels = csgraph.connected_components(matrix, connection="strong")
    if class_count == 1 and matrix.diagonal().any():
        return CommunicatingClasses(labels, np.zeros(1, np.intp), np.ones(1, np.intp))
    first_states = np.sort(np.unique(labels, return_index=True)[1])
    class_indices = np.argsort(labels[first_states])[labels]
    is_closed, periods = np.ones(class_count, bool), np.zeros(class_count, np.intp)
    describe_classes(matrix.indptr, matrix.indices, class_indices, is_closed, periods)
    recurrent = np.flatnonzero(is_closed)
    return CommunicatingClasses(class_indices, recurrent, periods[recurrent])
