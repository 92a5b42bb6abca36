"""The preamble of an edge list in a text file: titles, a line of counts and a header."""

from typing import NamedTuple

from pipeline.io.cells import (
    count_numbers,
    is_counter,
    is_default_header,
    is_index_name,
    is_title,
    is_word,
    trim_row,
)
from pipeline.io.edge_columns import WEIGHT_NAMES, find_end_columns, is_chain
from pipeline.io.options import AmbiguityError
from pipeline.io.separators import split_line
from pipeline.io.terms import MAX_VARIABLE_COUNT
from pipeline.io.text import TextTable


class Counts(NamedTuple):
    row: int  #: in the table's `head`, like all rows here
    variable_count: int
    entry_count: int | None = None
    is_qubo: bool = False


class Preamble(NamedTuple):
    start: int  #: the first row of edges
    width: int
    names: list[str]  #: the header, `width` long; empty without one
    counts: Counts | None
    titles: list[int]


def parse_preamble(table: TextTable) -> Preamble:
    rows = [trim_row(cells) for cells in table.head_cells]
    width, options = max(table.width, 2), table.options
    may_have_header = options.header is not False
    counts = None
    titles: list[int] = []
    for index, (cells, next_cells) in enumerate(zip(rows, [*rows[1:], []], strict=True)):
        if counts is None and (counts := _parse_counts(table, index, cells, width)):
            continue
        if may_have_header and (names := _parse_header(table, index, cells, next_cells)):
            return Preamble(index + 1, len(names), names, counts, titles)
        if not _is_edge_title(table, cells, next_cells, has_counts=counts is not None):
            names = table.get_comment_cells(index) if may_have_header and not counts else []
            is_named = len(names) == width and find_end_columns(names)
            return Preamble(index, width, names if is_named else [], counts, titles)
        if _suggests_spaces(table, index) and not _is_known_header(table, next_cells):
            raise table.head.make_error(
                index, f"expected {width} cells like the other rows; start a title with `# `"
            )
        titles.append(index)
    if counts is None:
        raise table.head.make_error(0, "expected lines `i j value`")
    return Preamble(len(rows), width, [], counts, titles)


def _parse_header(
    table: TextTable, index: int, cells: list[str], next_cells: list[str]
) -> list[str]:
    """Return the names of all columns, or [] if the row is not a header."""
    width, options = max(table.width, 2), table.options
    is_known = _is_known_header(table, cells)
    if is_known and len(cells) >= width:
        return cells
    if _is_known_header(table, next_cells):
        return []
    is_above_header = len(next_cells) == width and _is_header(table, next_cells)
    if len(cells) == width:
        is_requested = options.header or options.has_column_names()
        return cells if is_requested or (_is_header(table, cells) and not is_above_header) else []
    if len(cells) == width - 1 > 1 and not count_numbers(cells) and not is_above_header:
        return _complete_header(table, index, cells, is_known)
    return []


def _is_edge_title(
    table: TextTable, cells: list[str], next_cells: list[str], has_counts: bool
) -> bool:
    width = max(table.width, 2)
    if is_title(cells) and (len(cells) != width or not _has_number(table, cells)):
        return table.options.header is not False or len(cells) != width
    is_above_counts = not has_counts and _is_counts_line(next_cells, width)
    is_above_header = _is_known_header(table, next_cells) or (
        len(next_cells) == width and 0 in table.numeric_columns and _is_header(table, next_cells)
    )
    return is_title(cells) and (is_above_counts or is_above_header)


def _suggests_spaces(table: TextTable, index: int) -> bool:
    """Whether a line would be a header or an edge, if the separator were only part of labels."""
    tokens = split_line(table.head.texts[index], None)
    if len(tokens) <= 3 and find_end_columns(tokens):
        return True
    widths = {len(split_line(text, None)) for text in table.head.texts[index:]}
    return len(tokens) > 1 and widths == {len(tokens)} and not table.numeric_columns


def _has_number(table: TextTable, cells: list[str]) -> bool:
    """Whether a row as wide as the table could be data: not all its numeric cells are words."""
    columns = [column for column in table.numeric_columns if column < len(cells)]
    return not columns or not all(is_word(cells[column]) for column in columns)


def _is_known_header(table: TextTable, cells: list[str]) -> bool:
    has_width = table.width - 1 <= len(cells) <= (len(cells) if table.separator else table.width)
    if not has_width or not (ends := find_end_columns(cells)):
        return False
    # `u v` is more likely an edge than a header if the other labels are letters too.
    is_letters = all(len(cells[end]) == 1 for end in ends) and len(cells) == 2
    labels = [cell for row in table.sample for cell in row]
    return not (is_letters and all(len(label) == 1 and label.isalpha() for label in labels))


def _is_header(table: TextTable, cells: list[str]) -> bool:
    """Whether a full-width row that names no source and target is a header nonetheless."""
    if not cells[0] and all(cells[1:]) and all(row[0] for row in table.sample):
        return not count_numbers(cells) or (cells[1] == "0" and is_counter(cells[1:]))
    has_names = not {0, 1} & set(table.numeric_columns)
    if has_names and is_default_header(cells):
        return True
    return not _has_number(table, cells) and not count_numbers(cells)


def _complete_header(table: TextTable, index: int, names: list[str], is_known: bool) -> list[str]:
    """Add the name that R's `write.table` omits above the row numbers; [] for a title."""
    rows, options = table.head_cells[index + 1 :], table.options
    if not rows:
        return []
    is_quoted = [text.startswith('"') for text in table.head.texts[index : index + 2]]
    has_counter = is_counter([cells[0] for cells in rows])
    has_index = has_counter and (table.width > 3 or not is_chain(rows))
    if all(is_quoted) and rows[0][0].isdecimal():
        return ["", *names]
    if (has_counter and is_quoted[0]) or (has_index and (is_known or table.width > 3)):
        return ["", *names]
    if not (is_known or has_index or options.header):
        return []
    if options.columns:
        return [*names, ""]
    numbers = list(range(1, table.width + 1))
    raise AmbiguityError(
        f"{table.head.locate(index)}: the header has {len(names)} names for {table.width} "
        f"columns; set {options.format_setting('columns', numbers[1:4])} if column 1 "
        f"numbers the rows, or {options.format_setting('columns', numbers[:3])} if not"
    )


def names_edge_columns(names: list[str]) -> bool:
    """Whether a header is that of an edge list, and not of a matrix."""
    has_weight = any(name.lower() in WEIGHT_NAMES for name in names if len(name) > 1)
    return bool(find_end_columns(names)) or (has_weight and count_data_columns(names) == 3)


def count_data_columns(names: list[str]) -> int:
    return sum(not is_index_name(name) for name in names)


def _is_counts_line(cells: list[str], width: int) -> bool:
    tokens = " ".join(cells).split()
    return 0 < len(tokens) < min(width, 3) and all(map(str.isdecimal, tokens)) and all(cells)


def _parse_counts(table: TextTable, row: int, cells: list[str], width: int) -> Counts | None:
    """Parse `n`, `n m`, `p edge n m`, or `p qubo topology n diagonals pairs`."""
    tokens = " ".join(cells).lower().split()
    if tokens[:1] == ["p"] and len(tokens) > 3 and tokens[1].isalpha() and tokens[-2].isdecimal():
        is_qubo = tokens[1] == "qubo"
        numbers = tokens[2 + is_qubo :]
        if len(numbers) != 2 + is_qubo or not all(map(str.isdecimal, numbers)):
            raise table.head.make_error(
                row, "expected `p qubo 0 n diagonals pairs` or `p edge n m`"
            )
        counts = Counts(row, int(numbers[0]), sum(map(int, numbers[1:])), is_qubo)
    elif _is_counts_line(cells, width):
        counts = Counts(row, int(tokens[0]), int(tokens[1]) if tokens[1:] else None)
    else:
        return None
    if not 0 < counts.variable_count <= MAX_VARIABLE_COUNT:
        raise table.head.make_error(row, f"there must be 1 to {MAX_VARIABLE_COUNT:,} variables")
    return counts
