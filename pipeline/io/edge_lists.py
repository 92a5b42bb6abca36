"""Edge lists in delimited text: plain, G-set, qbsolv, DIMACS, and tables with a header."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.io.cells import (
    SPREADSHEET_ERROR,
    is_default_header,
    is_missing,
    is_number,
    parse_number,
    trim_row,
)
from pipeline.io.edge_columns import (
    check_first_column,
    choose_columns,
    describe_columns,
    find_end_columns,
    resolve_edge_columns,
)
from pipeline.io.edge_layout import Counts, Preamble, names_edge_columns
from pipeline.io.options import AmbiguityError
from pipeline.io.rows import Rows
from pipeline.io.separators import split_line
from pipeline.io.terms import (
    MAX_VARIABLE_COUNT,
    Terms,
    check_indices,
    index_names,
    index_numbers,
    merge_pairs,
)
from pipeline.io.text import TextTable

#: Digit strings that do not survive a round trip through a float.
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")


def read_edge_list(table: TextTable, preamble: Preamble) -> Terms:
    start, width, names, counts, _ = preamble
    rows, columns = table.read_rows(start), _choose_columns(table, preamble)
    if not rows.texts and counts is None:
        raise table.head.make_error(start - 1, "no edges follow this header")
    if names:
        _check_total_row(rows, columns)
    ends, values = _parse_edges(table, rows, width, columns, has_counts=counts is not None)
    labels: NDArray[Any]
    if ends.dtype == object:
        ends, labels = index_names(ends)
        _check_named_first_rows(table, preamble, ends, labels)
    else:
        if not names and counts is None and table.options.header is None:
            _check_default_header(table, start, ends)
            if counts := _find_counts_among_edges(table, start, ends, values):
                rows, ends, values = rows.select(1), ends[1:], values[1:]
        if counts:
            ends, labels = _index_counted(table, rows, ends, counts)
        else:
            ends, labels = index_numbers(ends, rows.locate)
    terms = merge_pairs(rows.source, ends, values, labels, rows.locate)
    if counts:
        _check_counts(table, counts, terms, len(values))
    first_line = f" from line {rows.line_numbers[0]}" if rows.texts else ""
    layout = f"{len(values):,} edges{first_line}, {describe_columns(names, columns)}"
    return terms._replace(problem="qubo" if counts and counts.is_qubo else None, layout=layout)


def _choose_columns(table: TextTable, preamble: Preamble) -> list[int]:
    start, width, names, counts, titles = preamble
    options, source = table.options, table.head.source
    sample = [(cells + [""] * width)[:width] for cells in table.head_cells[start:]]
    if names:
        return choose_columns(source, names, sample, options)
    if options.columns:
        return resolve_edge_columns(source, names, width, options)
    # Programs that write an index separate with something other than spaces, or write a header.
    may_have_index = table.separator or any(len(table.head_cells[row]) == 2 for row in titles)
    if width == 3 and counts is None and may_have_index:
        check_first_column(source, sample, options)
    columns = [column for column in range(width) if column < 2 or any(r[column] for r in sample)]
    if len(columns) > 3:
        raise table.head.make_error(
            start, f"expected `i j value`, not {width} cells; model.columns selects them"
        )
    return columns if sample else list(range(min(width, 3)))


def _check_total_row(rows: Rows, columns: list[int]) -> None:
    """A spreadsheet's sums would read as an edge if their caption is in an ignored column."""
    first = split_line(rows.texts[-1], rows.separator)[0] if rows.texts else ""
    if 0 not in columns and first.lower().rstrip(":") in ("total", "totals", "sum"):
        raise rows.make_error(-1, "this is a row of totals, not an edge; remove it")


def _parse_edges(
    table: TextTable, rows: Rows, width: int, columns: list[int], has_counts: bool
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Return the ends [edge, 2], as floats or as strings, and the values."""
    ends: NDArray[Any]
    numbers = rows.load_numbers(width) if rows.texts else np.empty((0, width))
    if numbers is not None:
        ends = numbers[:, columns[:2]]
        is_index = ((ends >= 0) & (ends < 1e15) & (ends == np.rint(ends))).all()
        if has_counts or (is_index and not _has_leading_zero(rows)):
            return ends, numbers[:, columns[2]] if columns[2:] else np.ones(len(ends))
    cells = rows.split_cells(width, max(columns) + 1 if rows.separator else width)
    if _has_names(table, rows, cells, columns[:2], has_counts):
        ends = cells[:, columns[:2]]
    else:
        ends = rows.parse_numbers(cells, columns[:2])
    values = rows.parse_numbers(cells, columns[2:])[:, 0] if columns[2:] else np.ones(len(ends))
    return ends, values


def _has_leading_zero(rows: Rows) -> bool:
    """One search for each character that may precede a cell: a literal prefix is much faster."""
    text = "".join(["\n", *rows.texts])
    prefixes = {"\n", " ", '"', rows.separator or "\t"}
    return any(
        prefix in text and re.search(rf"{re.escape(prefix)}0\d", text) for prefix in prefixes
    )


def _has_names(
    table: TextTable, rows: Rows, cells: NDArray[np.object_], columns: list[int], has_counts: bool
) -> bool:
    """Whether the ends are names. A word that occurs once among numbers is taken as a typo."""
    codes, spellings = pd.factorize(cells[:, columns].ravel())
    occurrence_counts = np.bincount(codes)
    is_numeric = np.array([is_number(cell) and not cell.isalpha() for cell in spellings])
    is_invalid = np.array([not c or bool(SPREADSHEET_ERROR.fullmatch(c)) for c in spellings])
    options = table.options
    if 2 * occurrence_counts[is_numeric].sum() > len(codes) and not options.columns:
        is_invalid |= ~is_numeric & (
            (occurrence_counts == 1) | np.array(list(map(is_missing, spellings)))
        )
    if is_invalid.any():
        row, column = divmod(int(is_invalid[codes].argmax()), 2)
        cell, number = cells[row, columns[column]], columns[column] + 1
        if not cell or SPREADSHEET_ERROR.fullmatch(cell):
            description = repr(cell) if cell else "an empty cell"
            raise rows.make_error(row, f"{description} in column {number} is not a variable")
        header_hint = f"{options.format_setting('header', True)} if the line is a header, or " * (
            row == 0
        )
        raise AmbiguityError(
            f"{rows.locate(row)}: {cell[:40]!r} in column {number} is not a number like the other "
            f"variables; correct it, or set {header_hint}model.columns if it is a name"
        )
    if not is_numeric.all():
        return True
    if options.columns and any(parse_number(c) < 0 or parse_number(c) % 1 for c in spellings):
        return True
    return not has_counts and any(map(_IDENTIFIER.fullmatch, spellings))


def _check_named_first_rows(
    table: TextTable, preamble: Preamble, ends: NDArray[np.intp], labels: NDArray[Any]
) -> None:
    """Reject ambiguous first rows: only recurring names distinguish an edge from a header."""
    start, width, names, counts, titles = preamble
    options, known_labels = table.options, set(labels)
    for row in titles:
        cells = trim_row(table.head_cells[row])
        is_edge_like = 1 < len(cells) <= width + 1 or (len(cells) > 2 and is_number(cells[-1]))
        if row == start - 1 and is_edge_like and known_labels.intersection(cells):
            raise table.head.make_error(
                row, f"expected an edge of {width} cells; start a title with `# `"
            )
    if options.header is not None or options.has_column_names() or counts:
        return
    location = table.head.locate(start - bool(names))
    if (
        names
        and names[0]
        and not names_edge_columns(names)
        and known_labels.intersection(names[:2])
    ):
        raise options.make_header_error(location, names, "an edge with an invalid value")
    first = trim_row(table.head_cells[start])
    is_isolated = not np.isin(ends[1:], ends[0]).any() or find_end_columns(first)
    may_be_text = table.separator is None or not is_number(first[-1])  # as in `Network of 2024`
    if not names and may_be_text and len(ends) > 1 and is_isolated:
        raise options.make_header_error(location, first, "an edge")


def _check_default_header(table: TextTable, start: int, ends: NDArray[np.float64]) -> None:
    """pandas names the columns of an array 0, 1, 2, which also reads as an edge."""
    first = trim_row(table.head_cells[start])
    if not table.separator or len(ends) < 2 or not is_default_header(first):
        return
    is_path = (ends[:, 0] == np.arange(len(ends))).all() and (ends[:, 1] == ends[:, 0] + 1).all()
    has_float_ends = "." in table.head_cells[start + 1][0]
    if len(first) > 2 or has_float_ends or not (is_path or (ends[1:] == 0).any()):
        raise table.options.make_header_error(table.head.locate(start), first, "an edge")


def _find_counts_among_edges(
    table: TextTable, row: int, ends: NDArray[np.float64], values: NDArray[np.float64]
) -> Counts | None:
    """Find a first line of counts that is as wide as the edges: `n m` or `n n m`."""
    (first, second), edge_count = ends[0], len(ends) - 1
    is_in_range = edge_count and ends[1:].max() <= first <= MAX_VARIABLE_COUNT
    if not is_in_range or first % 1 or second % 1:
        return None
    has_values = table.width > 2
    if has_values and first == second and values[0] == edge_count > 2:
        problem = "this may be counts or a field; write counts as `n m`, or move it down"
        raise AmbiguityError(f"{table.head.locate(row)}: {problem}")
    if not has_values and first > second == edge_count:
        raise table.options.make_header_error(
            table.head.locate(row), table.head_cells[row], "an edge"
        )
    is_counts = not has_values and (second == edge_count or second > first + 1)
    return Counts(row, int(first), int(second)) if is_counts else None


def _index_counted(
    table: TextTable, rows: Rows, numbers: NDArray[np.float64], counts: Counts
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    ends, size = check_indices(numbers, rows.locate), counts.variable_count
    base = 0 if counts.is_qubo and ends.max(initial=0) < size else int(ends.min(initial=1))
    if ends.max(initial=0) >= size + base:
        row = int((ends >= size + base).any(1).argmax())
        raise rows.make_error(
            row,
            f"there is no variable {ends[row].max()}: line {table.head.line_numbers[counts.row]} "
            f"declares {size:,}, and they are numbered from {base}",
        )
    return ends - base, np.arange(size) + base


def _check_counts(table: TextTable, counts: Counts, terms: Terms, row_count: int) -> None:
    pair_count = int((terms.upper.row != terms.upper.col).sum())
    if counts.entry_count not in (None, row_count, terms.upper.nnz, pair_count):
        problem = f"the header declares {counts.entry_count:,} entries, found {row_count:,}"
        raise table.head.make_error(counts.row, problem)
    if counts.variable_count != (size := len(terms.labels)):
        problem = f"the header declares {counts.variable_count:,} variables, found {size:,}"
        raise table.head.make_error(counts.row, problem)
