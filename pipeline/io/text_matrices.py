"""A matrix in delimited text, with or without titles, a header and a column of row labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.errors import InputError
from pipeline.io.cells import (
    count_numbers,
    is_counter,
    is_index_name,
    is_mostly_words,
    is_number,
    is_title,
    is_word,
    normalize_label,
    parse_number,
    trim_row,
)
from pipeline.io.options import AmbiguityError
from pipeline.io.text import TextTable

_CLASS_NAMES = "label", "class", "target"
#: A longer first row 0, 1, 2, ... is too improbable to be data.
_MAX_AMBIGUOUS_COUNTER_LENGTH = 4


class TextMatrix(NamedTuple):
    values: NDArray[np.float64]
    line_numbers: list[int]
    row_names: tuple[str, ...] | None
    column_names: tuple[str, ...] | None
    layout: str


class _Body(NamedTuple):
    """Everything below the first row. The first column stays text, as it may hold labels."""

    labels: list[str]
    blocks: list[NDArray[np.float64]]
    line_numbers: list[int]

    def is_binary(self, column: int | slice = slice(None)) -> bool:
        return all(np.isin(block[:, column], (-1, 0, 1)).all() for block in self.blocks)


def read_text_matrix(table: TextTable, square: bool, blank: float) -> TextMatrix:
    options, head = table.options, table.head
    start = _skip_titles(table)
    first = table.head_cells[start]
    rows = [row for row in table.head_cells[start:] if len(row) == table.padded_width]
    width = max((len(trim_row(row)) for row in rows), default=table.width)
    if _lacks_corner(table, start, width):
        first = ["", *first]
    elif len(first) < width and is_title(first) and start + 1 < len(head.texts):
        start += 1
        first = table.head_cells[start]
    first = (first + [""] * width)[:width]

    columns = list(range(width))
    if options.columns:
        columns = options.resolve_columns(head.source, first, width)
    body = _read_body(table, start + 1, width, [column for column in columns if column], blank)
    has_header = options.header
    if has_header is None:
        has_header = options.has_column_names() or _has_header(table, start, first, body, square)
    if not options.columns and width > 1:
        columns = columns[_has_row_labels(table, first, has_header, body, square) :]

    labels, line_numbers = body.labels, body.line_numbers
    if not has_header:
        row = head.select(start, start + 1)
        others = [column for column in columns if column]
        body.blocks.insert(0, row.parse_numbers(row.split_cells(width), others, blank))
        labels, line_numbers = [first[0], *labels], row.line_numbers + line_numbers
    if not labels:
        raise InputError(f"{head.source} holds no numbers")
    values = np.empty((len(labels), len(columns)))
    if 0 in columns:
        cells = np.array(labels, object)[:, None]
        first_column = head._replace(line_numbers=line_numbers).parse_numbers(cells, [0], blank)
        values[:, columns.index(0)] = first_column[:, 0]
    _move_blocks(body.blocks, values, np.flatnonzero(columns))

    layout = [f"data from line {line_numbers[0]}"]
    layout += [f"header on line {head.line_numbers[start]}"] * has_header
    layout += ["labels in column 1"] * (0 not in columns)
    layout += [f"{len(columns):,} of {width:,} columns"] * bool(options.columns)
    row_names = None if 0 in columns else tuple(labels)
    column_names = tuple(first[column] for column in columns) if has_header else None
    return TextMatrix(values, line_numbers, row_names, column_names, ", ".join(layout))


def _skip_titles(table: TextTable) -> int:
    """Return the index of the first row that may be a header or data."""
    width = table.padded_width
    for index, (cells, next_cells) in enumerate(pairwise(table.head_cells)):
        is_single_cell = sum(map(bool, cells)) == 1 < width - 1 or len(trim_row(cells)) == 1 < width
        has_other_width = len(cells) < width - 1 or len(trim_row(cells)) > width
        labels = [row[0] for row in table.head_cells[index + 2 :]]
        is_above_header = len(next_cells) >= width - 1 and (
            is_mostly_words(next_cells[1:] or next_cells)
            or (
                not is_number(next_cells[0]) and _have_same_labels(trim_row(next_cells)[1:], labels)
            )
        )
        if not (is_title(cells) and (is_single_cell or has_other_width or is_above_header)):
            return index
    return len(table.head_cells) - 1


def _lacks_corner(table: TextTable, start: int, width: int) -> bool:
    """Whether this row is a header with no cell above the row labels, as R writes it."""
    cells = table.head_cells[start]
    names = trim_row(cells)
    labels = [row[0] for row in table.head_cells[start + 1 :]]
    if table.options.header is False or len(names) != width - 1 or not labels or not all(names):
        return False
    if len(cells) >= width and not is_mostly_words(names):
        return False
    is_quoted = table.head.texts[start + 1].startswith('"')
    has_labels = is_quoted or is_mostly_words(labels) or (len(labels) > 1 and is_counter(labels))
    is_header = table.options.header or not count_numbers(names) or is_counter(names)
    return bool(has_labels and is_header) or _have_same_labels(names, labels)


def _read_body(table: TextTable, start: int, width: int, columns: list[int], blank: float) -> _Body:
    body = _Body([], [], [])
    for rows in table.read_blocks(start):
        labels: list[str] = []

        def collect_label(cell: str, labels: list[str] = labels) -> float:
            labels.append(cell.strip())
            return 0.0

        values = rows.load_numbers(width, converters={0: collect_label})
        if values is None or any(label.startswith('"') for label in labels):
            cells = rows.split_cells(width)
            labels, values = cells[:, 0].tolist(), rows.parse_numbers(cells, columns, blank)
        else:
            values = values[:, columns]
        body.labels.extend(labels)
        body.blocks.append(values)
        body.line_numbers.extend(rows.line_numbers)
    return body


def _move_blocks(
    blocks: list[NDArray[np.float64]], values: NDArray[np.float64], columns: NDArray[np.intp]
) -> None:
    """Each block is freed once it is copied, so that the matrix is never in memory twice."""
    stop = len(values)
    while blocks:
        block = blocks.pop()
        values[stop - len(block) : stop, columns] = block
        stop -= len(block)


def _have_same_labels(names: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether these are the same distinct labels, and not the first row and column of numbers."""
    keys = [
        [parse_number(cell) if is_number(cell) else normalize_label(cell) for cell in cells]
        for cells in (names, labels)
    ]
    if not all(names) or set(keys[0]) != set(keys[1]) or len(set(keys[0])) < max(len(names), 2):
        return False
    numbers = [key for key in keys[0] if isinstance(key, float)]
    return len(numbers) < len(names) or numbers == sorted(numbers) or not np.any(np.mod(numbers, 1))


def _has_header(table: TextTable, start: int, first: list[str], body: _Body, square: bool) -> bool:
    corner, names = first[0], first[1:]
    has_word_labels = is_mostly_words(body.labels) and bool(names)
    if is_mostly_words(names if has_word_labels else first):
        return True
    if not is_number(corner) and _have_same_labels(names, body.labels):
        return True
    has_index = has_word_labels or (len(body.labels) > 1 and is_counter(body.labels))
    if not corner and has_index and all(names) and len(set(names)) == len(names):
        return has_word_labels or is_counter(names) or any(map(is_word, names))
    numbered = names if has_index and not is_number(corner) else first
    if square:
        is_extra_row = len(body.labels) == len(numbered)
        has_open_class = len(numbered) > 2 and is_word(numbered[-1])  # as in 0, 1, 2+
        return is_extra_row and is_counter(numbered[:-1] if has_open_class else numbered)
    if len(numbered) < 3 or not is_counter(numbered) or not body.labels:
        return False
    if len(numbered) > _MAX_AMBIGUOUS_COUNTER_LENGTH or body.is_binary():
        return True
    raise table.options.make_header_error(table.head.locate(start), first, "a row of data")


def _has_row_labels(
    table: TextTable, first: list[str], has_header: bool, body: _Body, square: bool
) -> bool:
    labels = body.labels if has_header else [first[0], *body.labels]
    has_labels = is_mostly_words(labels) or (
        has_header and (not first[0] or _have_same_labels(first[1:], labels))
    )
    if square:
        is_extra_column = len(labels) == len(first) - 1
        is_named = has_header and is_index_name(first[0])
        is_text = any(map(is_word, labels))
        return has_labels or (is_extra_column and (is_named or is_text or is_counter(labels)))
    has_labels |= has_header and is_index_name(first[0])
    options, width = table.options, len(first)
    for column, name in enumerate(first if has_header else ()):
        if name.lower() not in _CLASS_NAMES and not is_index_name(name):
            continue
        if column == 0:
            has_labels |= not set(map(parse_number, labels)) <= {-1, 0, 1}
        elif not body.is_binary(column - 1):
            raise AmbiguityError(
                f"{table.head.source}: column {column + 1}, {name!r}, may be labels or data; name "
                f"the data columns, as in {options.format_setting('columns', f'1..{column}')}"
            )
    if has_labels or len(labels) < 3 or not is_counter(labels):
        return has_labels
    if body.is_binary():
        return True
    raise AmbiguityError(
        f"{table.head.source}: column 1 may be row numbers or data; set "
        f"{options.format_setting('columns', f'2..{width}')} or "
        f"{options.format_setting('columns', f'1..{width}')}"
    )
