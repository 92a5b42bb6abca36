"""Matrix Market files, through `scipy.io.mmread`.

SciPy ignores whatever follows a number, so that it reads `1,5` as 1, and it crashes on a last line
that ends in a space. It therefore gets only lines that have been validated here.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.io import mmread

from pipeline.core.errors import InputError
from pipeline.io.cells import is_number, parse_number
from pipeline.io.text import TextFile

MAX_ROW_COUNT = 2**25
_INDEX, _VALUE = r"[0-9]++", r"-?+[0-9]++(?:\.[0-9]*+)?+(?:[eE][-+]?+[0-9]{1,3}+)?+"


def is_matrix_market(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if line.strip()), "")
    return first.lstrip().lower().startswith("%%matrixmarket")


class _ChunkStream(io.RawIOBase):
    """A stream that stores an error of `chunks` and ends, since SciPy reads in other threads."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks, self._buffer = chunks, io.BytesIO()
        self.error: InputError | None = None

    def read(self, size: int = -1) -> bytes:
        if data := self._buffer.read(size):
            return data
        try:
            self._buffer = io.BytesIO(next(self._chunks, "").encode())
        except InputError as error:
            self.error = error
        return self._buffer.read(size)


def read_matrix_market(file: TextFile) -> Any:
    """Return a `csr_array` for the coordinate layout, or an array for the array layout."""
    stream = _ChunkStream(_read_validated(file))
    try:
        matrix = mmread(stream, spmatrix=False)
    except (ValueError, OverflowError) as error:
        problem = re.sub(r"^Line (\d+)", r"line \1", str(error))
        raise stream.error or InputError(f"{file.name}, {problem}") from None
    except MemoryError:
        raise InputError(f"{file.name}: the declared entries do not fit in memory") from None
    if stream.error:
        raise stream.error
    if not sparse.issparse(matrix):
        return matrix
    compressed = matrix.tocsr()
    if compressed.nnz < matrix.nnz:
        keys, counts = np.unique(
            np.ravel_multi_index(matrix.coords, matrix.shape), return_counts=True
        )
        row, column = divmod(keys[(counts > 1).argmax()], matrix.shape[1])
        raise InputError(f"{file.name}: the entry {row + 1} {column + 1} is listed more than once")
    return compressed


def _read_validated(file: TextFile) -> Iterator[str]:
    """Yield the file in canonical form, preserving the line numbers."""
    size_line, header, cell_count, declared_count = _read_header(file)
    yield header
    cells = [_INDEX] * (2 if cell_count > 1 else 0) + [_VALUE] * (cell_count != 2)
    canonical = re.compile(rf"(?: *+{' ++'.join(cells)} *+\n)*+")
    entry_count = 0
    for first_number, lines in file.read_blocks():
        lines, first_number = (
            lines[max(size_line + 1 - first_number, 0) :],
            max(first_number, size_line + 1),
        )
        if not canonical.fullmatch(text := "".join(lines)):
            lines = [
                _rewrite_entry(f"{file.name}, line {line_number}", line, cell_count)
                for line_number, line in enumerate(lines, first_number)
            ]
            text, entry_count = "".join(lines), entry_count - lines.count("\n")
        entry_count += len(lines)
        if text and entry_count <= declared_count:
            yield text
    if entry_count != declared_count:
        raise InputError(
            f"{file.name}, line {size_line}: "
            f"the header declares {declared_count:,} entries, found {entry_count:,}"
        )


def _read_header(file: TextFile) -> tuple[int, str, int, int]:
    """Return the size line's number, the canonical header, cells per entry, and entry count."""
    nonblank_lines = (
        (line_number, line) for line_number, line in enumerate(file.first_lines, 1) if line.strip()
    )
    line_number, banner = next(nonblank_lines)
    layout, field, symmetry = [*banner.lower().split()[2:], "", "", ""][:3]
    is_coordinate = layout == "coordinate"
    if (
        layout not in ("coordinate", "array")
        or field not in ("real", "double", "integer", "pattern" if is_coordinate else "real")
        or symmetry not in ("general", "symmetric")
    ):
        raise InputError(
            f"{file.name}, line {line_number}: expected a real matrix, general or symmetric"
        )
    line_number, line = next(
        (item for item in nonblank_lines if _split_entry(item[1])), (line_number, "")
    )
    location, cells = f"{file.name}, line {line_number}", _split_entry(line)
    if len(cells) != 2 + is_coordinate or not all(map(str.isdecimal, cells)):
        raise InputError(f"{location}: expected `rows columns{' entries' * is_coordinate}`")
    height, width, *rest = sizes = list(map(int, cells))
    if not 0 < min(height, width) <= max(height, width) <= MAX_ROW_COUNT:
        raise InputError(f"{location}: a matrix may have 1 to {MAX_ROW_COUNT:,} rows and columns")
    if symmetry == "symmetric" and height != width:
        raise InputError(f"{location}: a symmetric matrix must be square")
    array_count = height * width if symmetry == "general" else height * (height + 1) // 2
    field = "pattern" if field == "pattern" else "real"
    banner = f"%%MatrixMarket matrix {layout} {field} {symmetry}\n"
    header = banner + "%\n" * (line_number - 2) + " ".join(map(str, sizes)) + "\n"
    cell_count = (2 if field == "pattern" else 3) if is_coordinate else 1
    return line_number, header, cell_count, rest[0] if is_coordinate else array_count


def _split_entry(line: str) -> list[str]:
    return [] if line.lstrip().startswith(("%", "#")) else line.split()


def _rewrite_entry(location: str, line: str, cell_count: int) -> str:
    if not (cells := _split_entry(line)):
        return "\n"
    if len(cells) != cell_count:
        raise InputError(f"{location}: expected {cell_count} cells, not {len(cells)}")
    for column, cell in enumerate(cells):
        is_index = column < 2 <= cell_count
        if not is_number(cell) or (is_index and not parse_number(cell).is_integer()):
            expected = "an integer" if is_index else "a finite number"
            raise InputError(f"{location}: {cell[:40]!r} in column {column + 1} is not {expected}")
    return " ".join(f"{parse_number(cell):.17g}" for cell in cells) + "\n"
