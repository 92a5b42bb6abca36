"""Edge lists in special formats: dimod COO, .qs, networkx and DIMACS."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd

from pipeline.core.errors import InputError
from pipeline.io.cells import is_number, parse_number
from pipeline.io.edge_layout import parse_preamble
from pipeline.io.edge_lists import read_edge_list
from pipeline.io.graph_objects import extract_weights
from pipeline.io.options import TableOptions
from pipeline.io.terms import (
    DIMOD_SPIN_OBJECTIVE,
    Terms,
    check_indices,
    encode_labels,
    index_names,
    index_numbers,
    merge_pairs,
)
from pipeline.io.text import TextFile, TextTable

_MAX_PREAMBLE_LINES = 1000
PROBLEM_LINE = re.compile(r"\W*p\W+(qubo|edges?|col)\W+\w+\W+\d", re.IGNORECASE)
VARTYPE_LINE = re.compile(r"\s*#.*?vartype[:=][ \t]*([-\w.]+)")
QS_LINE = re.compile(r"\s*#\s*(?:ObjectiveOffset\b|Vars\s+Non-zeros)", re.IGNORECASE)
_OFFSET_LINE = re.compile(r"\s*#\s*ObjectiveOffset\b[\s:=]*(\S*)", re.IGNORECASE)
_DIMACS_COMMENT = re.compile(r'\s*"?c\b', re.IGNORECASE)
#: `u v {attributes}`, where a node may be a tuple such as (0, 1).
NETWORKX_LINE = re.compile(r"\s*(\(.*?\)|[^#].*?|#\S.*?)([ \t,;|])(\(.*?\)|.+?)\2(\{.*\})\s*$")
_WEIGHT_ATTRIBUTE = re.compile(r"\{'weight': (-?\d+\.?\d*(?:e[-+]\d+)?)\}")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def find_line(file: TextFile, pattern: re.Pattern[str]) -> re.Match[str] | None:
    return next(filter(None, map(pattern.match, file.first_lines[:_MAX_PREAMBLE_LINES])), None)


def read_dimacs(file: TextFile, options: TableOptions) -> Terms:
    """qbsolv and DIMACS files have a line `p`, comments `c`, and may mark their edges with `e`."""
    table = TextTable(
        file, options, lambda line: "" if _DIMACS_COMMENT.match(line) else line.lstrip("eE")
    )
    return read_edge_list(table, parse_preamble(table))


def read_coo(file: TextFile, options: TableOptions, vartype: str) -> Terms:
    """Read as dimod does: repeated pairs add up, and spins have E = +Σ J s s' + Σ h s."""
    if vartype not in ("BINARY", "SPIN"):
        raise InputError(f"{file.name}: vartype must be BINARY or SPIN, got {vartype}")
    rows = TextTable(file, options).read_rows(0)
    numbers = rows.load_numbers(3)
    if numbers is None:
        numbers = rows.parse_numbers(rows.split_cells(3), range(3))
    labels, ends = np.unique(check_indices(numbers[:, :2], rows.locate), return_inverse=True)
    values = numbers[:, 2] if vartype == "BINARY" else -numbers[:, 2]
    terms = merge_pairs(file.name, ends.reshape(-1, 2), values, labels, rows.locate, True)
    layout = f"dimod COO, {vartype}, {len(values):,} lines `i j bias`"
    if vartype == "BINARY":
        return terms._replace(problem="qubo", layout=layout)
    return terms._replace(problem="ising", layout=layout, objective=DIMOD_SPIN_OBJECTIVE)


def read_symmetric_triangle(file: TextFile, options: TableOptions) -> Terms:
    """Biq Mac and .qs: `n m`, then one triangle of the symmetric Q of xᵀQx + offset."""
    table = TextTable(file, options)
    terms = read_edge_list(table, parse_preamble(table))
    offset = match[1] if (match := find_line(file, _OFFSET_LINE)) else "0"
    if not is_number(offset):
        raise InputError(f"{file.name}: ObjectiveOffset must be a finite number, got {offset!r}")
    return terms._replace(
        offset=parse_number(offset),
        problem="qubo",
        symmetric=True,
        mirrored=None,
        layout=f"one triangle of a symmetric Q, {terms.layout}",
    )


def _rewrite_networkx_line(line: str) -> str:
    """Rewrite `line` as tab-separated cells, keeping a leading comment marker visible."""
    if not (match := NETWORKX_LINE.match(line)):
        return line
    source, target, attributes = match[1], match[3], match[4]
    if match[2] in target and not target.startswith("("):
        return line
    return f"{source}\t{target}\t{attributes.replace('\t', ' ')}\n"


def read_networkx(file: TextFile, options: TableOptions) -> Terms:
    """Read the default format of `networkx.write_edgelist`: `u v {'weight': 2}`."""
    rows = TextTable(file, options, _rewrite_networkx_line).read_rows(0)
    cell_rows = [text.rstrip("\n").split("\t") for text in rows.texts]
    for row, cells in enumerate(cell_rows):
        if len(cells) != 3:
            raise rows.make_error(row, "expected `u v {attributes}`, with no separator in a name")
    cells_array = np.array(cell_rows, object)
    codes, texts = pd.factorize(cells_array[:, 2])
    attributes = list(map(_parse_attributes, texts))
    if None in attributes:
        row = int((codes == attributes.index(None)).argmax())
        raise rows.make_error(row, "the attributes are not a dict of literals")
    values, layout = extract_weights([attributes[code] for code in codes], options, rows.locate)
    ends, labels = index_names(cells_array[:, :2])
    if (numbers := encode_labels(file.name, labels.tolist())).dtype != object:
        if numbers.max() < 2**53:
            ends, numbers = index_numbers(numbers[ends].astype(np.float64), rows.locate)
        labels = numbers
    terms = merge_pairs(file.name, ends, values, labels, rows.locate)
    return terms._replace(layout=f"networkx edge list, {len(values):,} edges, {layout}")


def _parse_attributes(text: str) -> Any:
    if match := _WEIGHT_ATTRIBUTE.fullmatch(text):
        return {"weight": float(match[1])}
    try:
        attributes = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return None
    return attributes if isinstance(attributes, dict) else None
