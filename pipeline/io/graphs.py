"""A user's graph or quadratic problem, from any supported file or Python object."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd

from pipeline.core.errors import InputError
from pipeline.core.settings import ParameterScope
from pipeline.io import graph_formats, graph_objects
from pipeline.io.cells import is_counter, is_default_header, is_number, trim_row
from pipeline.io.edge_layout import Preamble, count_data_columns, names_edge_columns, parse_preamble
from pipeline.io.edge_lists import read_edge_list
from pipeline.io.matrix_market import is_matrix_market
from pipeline.io.options import AmbiguityError, TableOptions
from pipeline.io.tables import BINARY_SUFFIXES, Table, convert_object, load_binary, parse_table
from pipeline.io.terms import Terms, convert_matrix
from pipeline.io.text import TextFile, TextTable

_DEFAULT_PROBLEMS = {".qubo": "qubo", ".sparse": "qubo", ".mc": "maxcut"}
#: A table with more rows than this and at most three columns of data is not square.
_MAX_SMALL_ROWS = 20


class GraphOptions(TableOptions):
    key_prefix: ClassVar[str] = "model."

    format: Annotated[Literal["edges", "matrix", "biqmac"] | None, ParameterScope.RUNTIME] = None


def read_terms(
    source: Any, problem: str | None = None, options: GraphOptions | None = None
) -> Terms:
    """Read `source`. `problem` is the user's setting, which a format may override."""
    options = options or GraphOptions()
    if not isinstance(source, str | Path):
        return _convert_data("input", source, problem, options)
    path = Path(source)
    if (suffix := path.suffix.lower()) in BINARY_SUFFIXES:
        return _convert_data(str(path), load_binary(path), problem, options)
    problem = problem or _DEFAULT_PROBLEMS.get(suffix)
    terms = _read_text(TextFile(path), problem, options)
    return terms._replace(problem=terms.problem or ("qubo" if suffix == ".qubo" else problem))


def _read_text(file: TextFile, problem: str | None, options: GraphOptions) -> Terms:
    suffix = file.path.suffix.lower()
    if is_matrix_market(file.first_lines):
        table = parse_table(file, options)._replace(layout="Matrix Market")
        return convert_matrix(table, problem == "qubo", first_label=1)
    if graph_formats.find_line(file, graph_formats.PROBLEM_LINE):
        return graph_formats.read_dimacs(file, options)
    if options.format is None:
        if vartype := graph_formats.find_line(file, graph_formats.VARTYPE_LINE):
            return graph_formats.read_coo(file, options, vartype[1])
        if suffix == ".coo" and problem in (None, "ising"):
            raise AmbiguityError(
                f"{file.name} has no `# vartype=` line; add `# vartype=SPIN` for dimod's "
                "E = +Σ J s s′, or set model.format=edges for E = −Σ J s s′, or problem=qubo"
            )
        is_qs = suffix == ".qs" or graph_formats.find_line(file, graph_formats.QS_LINE)
        if is_qs or (suffix == ".sparse" and problem == "qubo"):
            return graph_formats.read_symmetric_triangle(file, options)
    if options.format == "biqmac":
        return graph_formats.read_symmetric_triangle(file, options)
    last_line = next((line for line in reversed(file.first_lines) if line.strip()), "")
    if options.format == "matrix":
        return convert_matrix(parse_table(file, options, square=True), problem == "qubo")
    if graph_formats.NETWORKX_LINE.match(last_line[:10_000]):
        return graph_formats.read_networkx(file, options)
    return _read_edges_or_matrix(file, problem, options)


def _read_edges_or_matrix(file: TextFile, problem: str | None, options: GraphOptions) -> Terms:
    text = TextTable(file, options)
    is_undecided = not (options.format or options.columns)
    if is_undecided and _is_labelled_matrix(text):
        return _convert_text_matrix(parse_table(file, options, square=True), problem)
    preamble = parse_preamble(text)
    names = preamble.names
    if not is_undecided or preamble.counts or names_edge_columns(names):
        return read_edge_list(text, preamble)
    if (count_data_columns(names) if names else preamble.width) > 3:
        return _convert_text_matrix(parse_table(file, options, square=True), problem)
    if len(text.head_cells) <= _MAX_SMALL_ROWS:
        try:
            table = parse_table(file, options, square=True)
        except InputError:
            return read_edge_list(text, preamble)
        if table.values.shape[0] == table.values.shape[1]:
            return _choose_interpretation(text, preamble, table, problem)
    return read_edge_list(text, preamble)


def _is_labelled_matrix(text: TextTable) -> bool:
    """Whether the first column repeats the names in a header."""
    size = text.width - 1
    for index, cells in enumerate(map(trim_row, text.head_cells[:_MAX_SMALL_ROWS])):
        labels, names = [row[0] for row in text.head_cells[index + 1 :]], cells[-size:]
        has_corner = len(cells) == size + 1 and not is_number(cells[0])
        is_counts = len(cells) == 2 and cells[1] == "2"  # of two edges
        is_default = size <= 3 and len(names) == size and is_default_header(names)
        if (has_corner or (len(cells) == size and not is_counts)) and not is_default:
            is_complete = len(labels) == size > 1 or len(labels) > _MAX_SMALL_ROWS
            if is_complete and len(set(labels) & set(names)) == len(labels):
                return True
    return False


def _convert_text_matrix(table: Table, problem: str | None) -> Terms:
    """A small asymmetric table is more likely a list of edges, perhaps with an index, than a Q."""
    size = len(table.values)
    is_named = bool(table.match_columns()) and not is_counter(table.row_names or ())
    has_counter = is_counter([str(value) for value in table.values[:, 0]])
    is_matrix = is_named or size > 4 or (size == 4 and not has_counter)
    return convert_matrix(table, problem == "qubo" and is_matrix)


def _choose_interpretation(
    text: TextTable, preamble: Preamble, table: Table, problem: str | None
) -> Terms:
    """Choose between an edge list (no repeated pair, no zero weight) and a symmetric matrix."""
    is_labelled = bool(table.row_names or table.column_names)
    has_zero_diagonal = not table.values.diagonal().any()
    try:
        matrix = _convert_text_matrix(table, problem)
    except InputError:
        ends = table.values[:, :2]
        is_list = is_labelled or ((ends == abs(np.rint(ends))).all() and not has_zero_diagonal)
        if is_list:
            return read_edge_list(text, preamble)
        raise
    if has_zero_diagonal:
        return matrix
    try:
        if read_edge_list(text, preamble).upper.nnz < len(table.values):
            return matrix
    except AmbiguityError:
        pass
    except InputError:
        return matrix
    raise AmbiguityError(
        f"{table.source} can be read as an edge list or as a matrix; "
        "set model.format=edges or model.format=matrix"
    )


def _convert_data(source: str, data: Any, problem: str | None, options: GraphOptions) -> Terms:
    if hasattr(data, "to_numpy_vectors"):
        return graph_objects.convert_dimod(data)
    if hasattr(data, "is_multigraph"):
        return graph_objects.convert_networkx(data, options)
    if isinstance(data, Mapping):
        return graph_objects.convert_mapping(data, problem)
    if options.format != "matrix" and (frame := _get_edge_frame(data, options)) is not None:
        return graph_objects.convert_edge_frame(source, frame, options)
    terms = convert_matrix(convert_object(data, source, options), problem == "qubo")
    if isinstance(data, pd.DataFrame) and data.shape[0] == data.shape[1]:
        return terms._replace(objects=graph_objects.make_object_array(data.index))
    return terms


def _get_edge_frame(data: Any, options: GraphOptions) -> pd.DataFrame | None:
    """Return `data` as a frame of edges, or None if it is to be read as a matrix."""
    is_rows = isinstance(data, list | tuple) and all(isinstance(row, list | tuple) for row in data)
    if is_rows and len(set(map(len, data))) == 1:
        has_names = any(isinstance(cell, str | tuple) for row in data for cell in row[:2])
        frame = pd.DataFrame(list(data))
        if has_names:
            return frame
    elif isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind != "c":
        frame = pd.DataFrame(data, copy=False)
    elif isinstance(data, pd.DataFrame):
        frame, names = data, list(map(str, data.columns))
        if set(frame.index) != set(frame.columns) and names_edge_columns(names):
            return frame
    else:
        return None
    height, width = frame.shape
    is_narrow = width in (2, 3) and height != width
    return frame if options.format or options.columns or is_narrow else None
