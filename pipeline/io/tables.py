"""Tables of numbers, from delimited text, .npy, .npz, Matrix Market or Python objects."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.io.cells import is_number, normalize_label, parse_number
from pipeline.io.matrix_market import is_matrix_market, read_matrix_market
from pipeline.io.options import TableOptions
from pipeline.io.text import TextFile, TextTable
from pipeline.io.text_matrices import read_text_matrix

BINARY_SUFFIXES = ".npy", ".npz"


class Table(NamedTuple):
    source: str  #: the file's name, for messages
    values: Any  #: finite float64, 2-D: a `csr_array` if the source was sparse, else an array
    line_numbers: Sequence[int] | None = None  #: of each row in the file
    row_names: tuple[str, ...] | None = None
    column_names: tuple[str, ...] | None = None
    layout: str = ""  #: the rows and columns of the file that were used

    def to_dense(self) -> NDArray[np.float64]:
        return np.asarray(self.values.toarray() if sparse.issparse(self.values) else self.values)

    def describe(self) -> str:
        return f"{self.source} ({self.layout})" if self.layout else self.source

    def locate(self, row: int) -> str:
        """Format the location of the 0-based `row`, for a message."""
        if self.line_numbers is None:
            return f"{self.source}, row {row + 1}"
        return f"{self.source}, line {self.line_numbers[row]}"

    def match_columns(self) -> list[int] | None:
        """Return the column with each row's name; None if rows and columns share no name."""
        rows, columns = self.row_names, self.column_names
        if not rows or not columns:
            return None
        order: list[int | None] = []
        for make_key in (normalize_label, _make_loose_key):
            indices = {make_key(name): index for index, name in enumerate(columns)}
            if not order or len(indices) == len(columns):
                order = [indices.get(make_key(name)) for name in rows]
            if None not in order:
                break
        matches = [index for index in order if index is not None]
        if matches and None in order:
            row = order.index(None)
            raise InputError(
                f"{self.locate(row)}: no column has this row's name, {rows[row]!r}, although "
                "other rows and columns share their names"
            )
        if len(set(matches)) < len(matches):
            raise InputError(f"{self.source}: each row and column needs a name of its own")
        return matches or None


def _make_loose_key(name: str) -> str:
    """Return a key that equates 1 with 1.0, and `New York` with R's `new.york`."""
    if is_number(name):
        return repr(parse_number(name))
    return re.sub(r"[\W_]", ".", normalize_label(name).casefold())


def read_table(
    source: Any, options: TableOptions | None = None, square: bool = False, blank: float = np.nan
) -> Table:
    """Read a path, an array, rows of numbers, a SciPy sparse matrix or a pandas DataFrame.

    With `square`, as many rows as columns are expected, which distinguishes numeric labels from
    data. `blank` is the value of an empty cell; by default an empty cell is an error.
    """
    options = options or TableOptions()
    if not isinstance(source, str | Path):
        return convert_object(source, "input", options)
    path = Path(source)
    if path.suffix.lower() in BINARY_SUFFIXES:
        return convert_object(load_binary(path), str(path), options)
    return parse_table(TextFile(path), options, square, blank)


def parse_table(
    file: TextFile, options: TableOptions, square: bool = False, blank: float = np.nan
) -> Table:
    if is_matrix_market(file.first_lines):
        return convert_object(read_matrix_market(file), file.name, options)
    return Table(file.name, *read_text_matrix(TextTable(file, options), square, blank))


def load_binary(path: Path) -> Any:
    try:
        return sparse.load_npz(path) if path.suffix.lower() == ".npz" else np.load(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception:  # NumPy and zipfile raise many types for a corrupt file
        raise InputError(f"{path} is not a saved NumPy array or SciPy sparse matrix") from None


def convert_object(data: Any, source: str, options: TableOptions) -> Table:
    row_names = column_names = None
    if isinstance(data, pd.DataFrame):
        if data.size and isinstance(cell := data.iloc[0, 0], str) and not is_number(cell):
            data = data.iloc[:, 1:].set_axis(data.iloc[:, 0])
        if options.columns:
            names = list(map(str, data.columns))
            data = data.iloc[:, options.resolve_columns(source, names, len(names))]
        row_names, column_names = (tuple(map(str, axis)) for axis in data.axes)
    try:
        if np.iscomplexobj(data):
            raise TypeError
        convert = sparse.csr_array if sparse.issparse(data) else np.asarray
        values = convert(data, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(
            f"{source} ({type(data).__name__}) is not a table of real numbers with equal rows"
        ) from None
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"{source} has the shape {values.shape}; expected rows and columns")
    if options.columns and column_names is None:
        values = values[:, options.resolve_columns(source, (), values.shape[1])]
    table = Table(source, values, None, row_names, column_names)
    if not np.isfinite(values.data if sparse.issparse(values) else values).all():
        cells = sparse.coo_array(values)
        index = np.isfinite(cells.data).argmin()
        raise InputError(
            f"{table.locate(cells.row[index])}, column {cells.col[index] + 1}: "
            f"{cells.data[index]} is not a finite number"
        )
    return table
