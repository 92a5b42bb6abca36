"""Detection of the separator, and splitting of lines into cells."""

import csv
import re
from collections.abc import Sequence
from statistics import median_low

from pipeline.io.cells import count_numbers, is_number, trim_row

#: In order of precedence: a comma may be a decimal mark, or part of a label.
_SEPARATORS = "\t", ";", "|", ","
_MAX_SAMPLE_LENGTH = 2000
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"((?:[^"]|"")*)"')


def split_line(text: str, separator: str | None) -> list[str]:
    """Split into unquoted, stripped cells. A `separator` of None is any white space."""
    if '"' in text:
        text = text.rstrip("\n") if separator else text.replace("\t", " ").strip()
        cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
    elif separator is None:
        return text.split()
    else:
        cells = text.split(separator)
    return [cell.strip() for cell in cells]


def detect_separator(texts: Sequence[str]) -> str | None:
    """Return the separator that splits the majority of `texts` and isolates most numbers."""
    texts = [_QUOTED_CELL.sub(_mask_cell, text[:_MAX_SAMPLE_LENGTH]) for text in texts]
    scores = {}
    for separator in _SEPARATORS:
        rows = [split_line(text, separator) for text in texts]
        split_count = sum(len(row) > 1 for row in rows)
        if 2 * split_count >= len(rows) and any(len(trim_row(row)) > 1 for row in rows):
            number_count = median_low(map(count_numbers, rows))
            scores[separator] = number_count, 0 if number_count else split_count
    best = max(scores, key=scores.__getitem__, default=None)
    return None if best is None or _is_space_separated(texts, best) else best


def _mask_cell(match: re.Match[str]) -> str:
    return "0" if is_number(match[1]) else "x"


def _is_space_separated(texts: Sequence[str], separator: str) -> bool:
    """Whether `separator` is only a decimal comma, part of some labels, or a tab that aligns."""
    rows = [split_line(text, None) for text in texts]
    is_regular = len(set(map(len, rows))) == 1
    is_numeric = all(count_numbers(row) == len(row) for row in rows)
    if is_regular and len(rows[0]) > 1 and not all(separator in text for text in texts):
        return separator == "\t" or not any(c[-1] == separator for row in rows for c in row)
    if separator == "\t":
        tabbed = [trim_row(split_line(text, "\t")) for text in texts]
        has_gaps = not all(map(all, tabbed))
        is_mixed = is_numeric and any(count_numbers(row) < len(row) for row in tabbed)
        return is_regular and (is_mixed or (has_gaps and len({t.count("\t") for t in texts}) > 1))
    in_numbers = all(is_number(cell) for row in rows for cell in row if separator in cell)
    return in_numbers and median_low(map(len, rows)) >= (2 if is_numeric else 3)
