"""The linear and quadratic terms of a user's problem, from a matrix or from pairs of labels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.io.cells import normalize_label
from pipeline.io.tables import Table

MAX_VARIABLE_COUNT = 2**24
DIMOD_SPIN_OBJECTIVE = "E = +Σ J s s′ + Σ h s, as in dimod"
#: Formats the location of the edge with this index, for a message.
Locate = Callable[[int], str]


class Terms(NamedTuple):
    source: str
    labels: NDArray[Any]  #: of the variables: int64, or strings
    upper: sparse.coo_array  #: each pair once, with single variables on the diagonal
    offset: float = 0.0
    problem: str | None = None  #: if the format specifies it
    symmetric: bool = False  #: each pair represents both halves of a matrix
    mirrored: str | None = None  #: where a list first gave a pair in both directions
    layout: str = ""  #: the format, and the columns that were used
    objective: str = ""  #: the formula, if the format defines one
    objects: NDArray[np.object_] | None = None  #: the Python objects that `labels` represent


def convert_matrix(table: Table, is_asymmetric_allowed: bool, first_label: int = 0) -> Terms:
    """Convert a symmetric or triangular matrix, or any square Q of xᵀQx."""
    size, width = table.values.shape
    if width != size:
        raise InputError(
            f"{table.locate(0)}: a matrix of couplings must be square, not {size} × {width};"
            " an edge list has lines `i j value`, or columns that model.columns selects"
        )
    if size > MAX_VARIABLE_COUNT:
        raise InputError(f"{table.source}: a graph may have {MAX_VARIABLE_COUNT:,} variables")
    matrix = sparse.csr_array(table.values, copy=True)
    if order := table.match_columns():
        matrix = matrix[:, order]
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    above, below = sparse.triu(matrix, 1, "csr"), sparse.tril(matrix, -1, "csr").T
    is_full = bool(above.nnz and below.nnz)
    differences = sparse.coo_array(abs(above - below) > 1e-12 * abs(above))
    objective = ""
    if is_full and differences.nnz:
        if not is_asymmetric_allowed:
            i, j = int(differences.row[0]), int(differences.col[0])
            raise InputError(
                f"{table.locate(j)}: the matrix is not symmetric: row {j + 1}, column {i + 1} is "
                f"{matrix[j, i]:.15g} but row {i + 1}, column {j + 1} is {matrix[i, j]:.15g}; "
                "only problem=qubo with model.format=matrix takes such a matrix"
            )
        matrix, is_full = sparse.triu(matrix, 0, "csr") + below, False
        objective = "E = xᵀQx with x = 0 or 1, Q[i, j] and Q[j, i] added"
    upper = sparse.triu(matrix if above.nnz else matrix.T, 0, "coo")
    names = table.row_names or table.column_names
    labels = np.arange(size) + first_label if names is None else encode_labels(table.source, names)
    layout = ", ".join(filter(None, ["matrix", table.layout]))
    return Terms(table.source, labels, upper, symmetric=is_full, layout=layout, objective=objective)


def encode_labels(source: str, names: Sequence[Any]) -> NDArray[Any]:
    """Encode `names` for storage: as integers if they all are, and otherwise as strings."""
    texts = list(map(str, names))
    if len(set(texts)) < len(texts):  # such as 1 beside "1"
        texts = list(map(repr, names))
    if len(set(texts)) < len(texts):
        raise InputError(f"{source}: two variables have the same name")
    is_numeric = all(t.isdecimal() and len(t) < 19 and t == str(int(t)) for t in texts)
    return np.array(list(map(int, texts)), np.int64) if is_numeric else np.array(texts, object)


def index_names(cells: NDArray[np.object_]) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Return indices[edge, 2] and the labels. A name keeps its first Unicode form."""
    codes, spellings = pd.factorize(cells.ravel())
    merged, _ = pd.factorize(np.array(list(map(normalize_label, spellings)), object))
    return merged[codes].reshape(-1, 2), spellings[np.unique(merged, return_index=True)[1]]


def index_numbers(
    numbers: NDArray[np.float64], locate: Locate
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return indices[edge, 2] and the labels, which start at 0 if a 0 occurs, or else at 1."""
    ends = check_indices(numbers, locate)
    base = int(ends.min(initial=1))
    if ends.max() < 10 * ends.size + 100:
        return ends - base, np.arange(base, ends.max() + 1)
    labels, indices = np.unique(ends, return_inverse=True)  # far apart: identifiers, not indices
    return indices.reshape(-1, 2), labels


def check_indices(numbers: NDArray[np.float64], locate: Locate) -> NDArray[np.int64]:
    is_invalid = (numbers != np.rint(numbers)) | (numbers < 0) | (numbers >= 2**53)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise InputError(
            f"{locate(row)}: {numbers[row, column]:.15g} is not an integer >= 0, as a "
            "variable must be; model.columns selects the source, target and weight"
        )
    return numbers.astype(np.int64)


def merge_pairs(
    source: str,
    ends: NDArray[np.integer],
    values: NDArray[np.float64],
    labels: NDArray[Any],
    locate: Locate,
    is_additive: bool = False,
) -> Terms:
    """Count a repeated pair, in either direction, once; sum it if `is_additive`."""
    low, high, size = np.minimum(*ends.T), np.maximum(*ends.T), len(labels)
    keys = low * size + high
    has_repeats = not np.diff(np.sort(keys)).all()
    if is_additive or not has_repeats:
        upper = sparse.coo_array((values, (low, high)), (size, size))
        if has_repeats:
            upper.sum_duplicates()
        return Terms(source, labels, upper)
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first_occurrences = first_rows[inverse]
    if (differs := values != values[first_occurrences]).any():
        row = int(differs.argmax())
        raise InputError(
            f"{locate(row)}: the pair {labels[low[row]]} {labels[high[row]]} has another value on "
            f"{locate(first_occurrences[row]).removeprefix(f'{source}, ')}; list it once"
        )
    reversed_rows = np.flatnonzero(ends[:, 0] != ends[first_occurrences, 0])
    mirrored = locate(reversed_rows[0]) if len(reversed_rows) else None
    upper = sparse.coo_array(
        (values[first_rows], (low[first_rows], high[first_rows])), (size, size)
    )
    return Terms(source, labels, upper, mirrored=mirrored)
