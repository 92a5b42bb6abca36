"""Classification of the cells of a text table: number, missing value or word."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|VALUE!|REF!|NUM!|NAME\?)")
_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|<na>", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|#|unnamed: \d+|index|idx|((edge|row)[ _.]?)?id", re.IGNORECASE)
_BOOLEANS = {"true": 1.0, "false": 0.0}


def parse_number(cell: str) -> float:
    """Parse 0.25, 0,25, 1/4, 25% or TRUE; return NaN for anything else."""
    text = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
    if "_" in text or text.endswith("/") or cell.endswith(","):
        return math.nan
    numerator, _, denominator = text.removesuffix("%").partition("/")
    try:
        value = float(numerator) / float(denominator or 1) / (100 if text.endswith("%") else 1)
    except ValueError, ZeroDivisionError:
        return _BOOLEANS.get(text.lower(), math.nan)
    return value if math.isfinite(value) else math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(parse_number(cell))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell) or SPREADSHEET_ERROR.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def is_mostly_words(cells: Sequence[str]) -> bool:
    return sum(map(is_word, cells)) > count_numbers(cells)


def is_title(cells: Sequence[str]) -> bool:
    """Whether `cells` are text such as `Survey 2024`, and not a malformed row of numbers."""
    nonempty_cells = [cell for cell in cells if cell]
    number_count = count_numbers(nonempty_cells)
    return bool(nonempty_cells) and 2 * number_count < len(nonempty_cells) + is_word(
        nonempty_cells[0]
    )


def is_counter(cells: Sequence[str]) -> bool:
    """Whether `cells` are 0, 1, 2, ... or 1, 2, 3, ..."""
    first = parse_number(cells[0]) if cells else math.nan
    return first in (0, 1) and all(parse_number(c) == first + i for i, c in enumerate(cells))


def is_default_header(cells: Sequence[str]) -> bool:
    """Whether `cells` are 0, 1, 2, ..., as pandas names the columns of an array."""
    return list(cells) == list(map(str, range(len(cells))))


def is_index_name(name: str) -> bool:
    """Whether `name` is a typical header of a column of row numbers."""
    return bool(_INDEX_NAME.fullmatch(name))


def trim_row(cells: list[str]) -> list[str]:
    """Remove the empty cells that a spreadsheet appends to a short row."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def normalize_label(label: str) -> str:
    """Return one key for the composed and decomposed forms of an accented label."""
    return unicodedata.normalize("NFC", label)


def find_ambiguous_number(cells: Sequence[str], separator: str | None) -> str | None:
    """Find a cell such as 1,234 whose mark may group thousands, given the other cells."""
    if "," not in "".join(cells):
        return None
    grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    marks = {mark for cell in cells if not grouped.fullmatch(cell) for mark in ".," if mark in cell}
    decimal_marks = marks or {"," if separator == ";" else "."}
    if len(decimal_marks) == 2:
        decimal_marks = {"."}
    return next((c for c in cells if grouped.fullmatch(c) and c[-4] not in decimal_marks), None)
