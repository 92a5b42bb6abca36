"""Reading and validation of a row-stochastic or column-stochastic transition matrix."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.io.options import TableOptions
from pipeline.io.tables import Table, read_table

Orientation = Literal["rows", "columns"]
MAX_ENTRY_COUNT = 2**26
#: Limits of the tolerance on a sum, which otherwise follows from the rounding of its entries.
_MIN_TOLERANCE, _MAX_TOLERANCE = 1e-3, 0.05
#: A negative entry this small is the rounding error of 1 − Σp.
_ROUNDOFF = 1e-12
#: Temporary arrays have about this many entries, however large the matrix is.
_BLOCK_SIZE = 2**20


class Transitions(NamedTuple):
    matrix: sparse.csr_array  #: [from, to], whatever the table's convention; rows sum to 1
    names: tuple[str, ...] | None
    orientation: str  #: the table's convention
    max_sum_error: float  #: the largest |sum - 1| before normalisation


def read_transitions(
    source: Any,
    orientation: str | None = None,
    names: Sequence[Any] | None = None,
    options: TableOptions | None = None,
) -> Transitions:
    return read_described_transitions(source, orientation, names, options)[0]


def read_described_transitions(
    source: Any,
    orientation: str | None = None,
    names: Sequence[Any] | None = None,
    options: TableOptions | None = None,
) -> tuple[Transitions, str]:
    """Return the transitions and a one-line description of how the table was read."""
    if orientation not in (None, "rows", "columns"):
        raise InputError(f"orientation={orientation}: should be rows or columns")
    # An empty cell is read as 0, since the sum check detects a missing value.
    table = read_table(source, options, square=True, blank=0.0)
    size, width = table.values.shape
    if size != width:
        hint = "; `header` and `columns` select the matrix" if table.line_numbers else ""
        raise InputError(
            f"{table.source} is not square: it has {size:,} rows and {width:,} columns{hint}"
        )
    table = table._replace(values=_convert_to_csr(table))  # frees a dense table
    _remove_roundoff(table)
    state_names = _align_columns(table)
    is_percent = _convert_percentages(table.values)
    orientation = _choose_orientation(table, orientation)
    matrix = table.values if orientation == "rows" else table.values.T.tocsr()
    sums = matrix.sum(1)
    for rows, entries in _iterate_blocks(matrix):
        counts = np.diff(matrix.indptr[rows.start : rows.stop + 1])
        matrix.data[entries] /= sums[rows].repeat(counts)
    matrix.sort_indices()
    if names is not None:
        state_names = tuple(map(str, names))
    if state_names is not None and not len(state_names) == len(set(state_names)) == size:
        raise InputError(
            f"{table.source}: expected {size:,} distinct state names, "
            f"got {len(state_names):,} names, {len(set(state_names)):,} distinct"
        )
    description = (
        f"Read {table.describe()}: {size:,} states, {matrix.nnz:,} transitions; "
        f"each {orientation[:-1]} holds the {'percentages' if is_percent else 'probabilities'} "
        "of leaving its state for each state"
    )
    return Transitions(matrix, state_names, orientation, float(abs(sums - 1).max())), description


def _iterate_blocks(matrix: sparse.csr_array) -> Iterator[tuple[slice, slice]]:
    """Yield slices of consecutive rows and of their entries."""
    starts = np.searchsorted(matrix.indptr, np.arange(_BLOCK_SIZE, matrix.nnz, _BLOCK_SIZE))
    for start, stop in pairwise([0, *starts.tolist(), matrix.shape[0]]):
        yield slice(start, stop), slice(matrix.indptr[start], matrix.indptr[stop])


def _convert_to_csr(table: Table) -> sparse.csr_array:
    """Return a CSR copy without explicit zeros."""
    values = table.values
    count = values.nnz if sparse.issparse(values) else np.count_nonzero(values)
    if max(values.shape[0], count) > MAX_ENTRY_COUNT:
        raise InputError(f"{table.source}: the limit is {MAX_ENTRY_COUNT:,} nonzero entries")
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix
    is_nonzero = values != 0  # several times quicker than SciPy's own conversion
    columns = np.broadcast_to(np.arange(len(values), dtype=np.int32), values.shape)[is_nonzero]
    starts = np.append(0, np.count_nonzero(is_nonzero, axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array((values[is_nonzero], columns, starts), values.shape)


def _remove_roundoff(table: Table) -> None:
    matrix = table.values
    if matrix.data.min(initial=0) < -_ROUNDOFF:
        index = matrix.data.argmin()
        row = int(np.searchsorted(matrix.indptr, index, "right")) - 1
        raise InputError(
            f"{table.locate(row)}, column {matrix.indices[index] + 1}: "
            f"the probability {matrix.data[index]:g} is negative"
        )
    np.maximum(matrix.data, 0, out=matrix.data)
    matrix.eliminate_zeros()


def _align_columns(table: Table) -> tuple[str, ...] | None:
    """Put the columns in the order of the rows, in place. Returns the names of the states."""
    matrix, order = table.values, table.match_columns()
    if order and order != sorted(order):
        matrix.indices = np.argsort(order).astype(matrix.indices.dtype)[matrix.indices]
        matrix.has_sorted_indices = matrix.has_canonical_format = False
    default_names = tuple(map(str, range(matrix.shape[0])))
    candidates = [table.row_names] if order else [table.row_names, table.column_names]
    return next((names for names in candidates if names and names != default_names), None)


def _compute_sums(matrix: sparse.csr_array) -> dict[str, NDArray[np.float64]]:
    ones = np.ones(matrix.shape[0])
    return {"rows": matrix @ ones, "columns": matrix.T @ ones}


def _convert_percentages(matrix: sparse.csr_array) -> bool:
    """Divide by 100 in place, if most rows or most columns sum to about 100."""
    medians = [np.median(sums) for sums in _compute_sums(matrix).values()]
    if is_percent := any(abs(median / 100 - 1) <= _MAX_TOLERANCE for median in medians):
        matrix.data /= 100
    return is_percent


def _choose_orientation(table: Table, requested: str | None) -> str:
    matrix = table.values
    sums, step = _compute_sums(matrix), _find_rounding_step(matrix.data)
    counts = {"rows": np.diff(matrix.indptr), "columns": np.zeros(matrix.shape[0], np.int64)}
    np.add.at(counts["columns"], matrix.indices, 1)
    errors = {name: abs(sums[name] - 1) for name in ([requested] if requested else sums)}
    is_invalid = {
        name: error > np.clip(counts[name] * step / 2, _MIN_TOLERANCE, _MAX_TOLERANCE) + 1e-9
        for name, error in errors.items()
    }
    valid = sorted((n for n in errors if not is_invalid[n].any()), key=lambda n: errors[n].max())
    if not valid:
        name = min(errors, key=lambda name: is_invalid[name].sum())
        index = int(is_invalid[name].argmax())
        location = table.locate(index) if name == "rows" else f"{table.source}, column {index + 1}"
        other = f", and the {'columns' if name == 'rows' else 'rows'} do not either"
        raise InputError(
            f"{location}: the probabilities sum to {sums[name][index]:.6g}, not 1"
            + ("" if requested else other)
        )
    if len(valid) == 1 or errors[valid[1]].max() > max(3 * errors[valid[0]].max(), 1e-9):
        return valid[0]
    if not _is_symmetric(matrix):
        raise InputError(
            f"{table.source}: both the rows and the columns sum to 1; set orientation=rows "
            "if a row lists where its state goes, or orientation=columns if a column does"
        )
    return "rows"


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    for rows, _ in _iterate_blocks(matrix):
        block, mirrored = matrix[rows], matrix[:, rows].T
        if (abs(block - mirrored) > 1e-12 * block).nnz:
            return False
    return True


def _find_rounding_step(entries: NDArray[np.float64]) -> float:
    """Return 10^-decimals if the entries are rounded, otherwise 0. One decimal counts as exact."""
    for decimals in range(1, 7):
        scaled = entries[:1000] * 10**decimals
        if (abs(scaled - scaled.round()) < 1e-6).all():
            return 10.0**-decimals if decimals > 1 else 0.0
    return 0.0
