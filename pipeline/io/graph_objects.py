"""Graphs given as Python objects. dimod and networkx are not imported: objects are duck-typed."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.io.cells import is_default_header
from pipeline.io.edge_columns import WEIGHT_NAMES, choose_columns, describe_columns
from pipeline.io.options import AmbiguityError, TableOptions
from pipeline.io.tables import Table
from pipeline.io.terms import (
    DIMOD_SPIN_OBJECTIVE,
    Locate,
    Terms,
    convert_matrix,
    encode_labels,
    index_numbers,
    merge_pairs,
)

_SOURCE = "input"
_SAMPLE_ROWS = 200


def convert_dimod(model: Any) -> Terms:
    """Convert a model, preserving its energy: +Σ J s s' + Σ h s for spins."""
    variables = list(model.variables)
    linear, (first, second, quadratic), offset = model.to_numpy_vectors(variable_order=variables)
    is_binary, indices = model.vartype.name == "BINARY", np.arange(len(variables))
    values = np.concatenate([linear, quadratic]).astype(np.float64) * (1 if is_binary else -1)
    if not variables or not np.isfinite(np.append(values, float(offset))).all():
        raise InputError("input: a dimod model needs variables, and finite biases")
    rows = np.concatenate([indices, np.minimum(first, second)])
    columns = np.concatenate([indices, np.maximum(first, second)])
    return Terms(
        _SOURCE,
        encode_labels(_SOURCE, variables),
        sparse.coo_array((values, (rows, columns)), (len(indices), len(indices))),
        float(offset),
        "qubo" if is_binary else "ising",
        layout=f"dimod model, {model.vartype.name}",
        objective="" if is_binary else DIMOD_SPIN_OBJECTIVE,
        objects=make_object_array(variables),
    )


def convert_couplings(model: Any) -> Terms:
    """Convert a `Couplings`, such as that of a Boltzmann machine."""
    if model.clamped is not None and model.clamped.any():
        raise InputError("input: couplings with clamped sites are not supported")
    matrix = sparse.csr_array(model.matrix) + sparse.diags_array(model.fields, dtype=np.float64)
    terms = convert_matrix(Table(_SOURCE, matrix), is_asymmetric_allowed=False)
    return terms._replace(offset=float(model.offset), problem="ising", layout="couplings")


def convert_networkx(graph: Any, options: TableOptions) -> Terms:
    edges = list(graph.edges(data=True))
    pairs = [(source, target) for source, target, _ in edges]
    if graph.is_multigraph() and len(set(pairs)) < len(pairs):
        raise InputError("input: the multigraph has parallel edges; merge them into one edge")

    def locate(row: int) -> str:
        return f"input, edge {pairs[row]!r}"

    values, layout = extract_weights([attributes for *_, attributes in edges], options, locate)
    terms = _convert_pairs(pairs, values, locate, nodes=graph.nodes)
    return terms._replace(layout=f"networkx graph, {layout}")


def extract_weights(
    attributes: Sequence[Mapping[Any, Any]], options: TableOptions, locate: Locate
) -> tuple[NDArray[np.float64], str]:
    """Return the edge weights (1 where absent, as in networkx) and their description."""
    names = {key for edge in attributes for key, value in edge.items() if isinstance(value, Real)}
    keys = {str(key).lower(): key for edge in attributes for key in edge}
    name = next((keys[name] for name in WEIGHT_NAMES if name in keys), None)
    if options.columns:
        name = options.columns[2] if len(options.columns) > 2 else None
        if name is not None and name not in names:
            raise InputError(f"model.columns: no edge has a numeric attribute {name!r}")
    elif name is None and names:
        raise AmbiguityError(
            f"{locate(0)}: no attribute is named weight; set model.columns=[source,target,"
            f"{min(map(str, names))}] to use that one, or model.columns=[source,target] for none"
        )
    if name is None:
        return np.ones(len(attributes)), "every weight 1"
    return _convert_values([edge.get(name, 1) for edge in attributes], locate), f"weight {name!r}"


def convert_mapping(mapping: Mapping[Any, Any], problem: str | None) -> Terms:
    """Convert {(u, v): value}. In a QUBO, (u, v) and (v, u) add up, as they do in dimod."""
    pairs = list(mapping)
    if not pairs or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise InputError("input: a dict must map pairs (u, v) to numbers, and cannot be empty")
    if problem is None and any(source == target for source, target in pairs):
        problem = "qubo"

    def locate(row: int) -> str:
        return f"input, key {pairs[row]!r}"

    values = _convert_values(list(mapping.values()), locate)
    terms = _convert_pairs(pairs, values, locate, is_additive=problem == "qubo")
    return terms._replace(problem=problem, layout=f"dict of {len(pairs):,} pairs")


def convert_edge_frame(source: str, frame: pd.DataFrame, options: TableOptions) -> Terms:
    def locate(row: int) -> str:
        return f"{source}, row {row + 1}"

    if not len(frame):
        raise InputError(f"{source} has no rows")
    names = list(map(str, frame.columns))
    if is_default_header(names) and not options.columns:
        if len(names) not in (2, 3):
            raise InputError(f"{source} has {len(names)} columns; model.columns selects the edges")
        names, columns = [], list(range(len(names)))
    else:
        sample = frame.head(_SAMPLE_ROWS).map(str).to_numpy().tolist()
        columns = choose_columns(source, names, sample, options)
    ends = frame.iloc[:, columns[:2]]
    if (is_empty := ends.isna().any(axis=1).to_numpy()).any():
        raise InputError(f"{locate(is_empty.argmax())}: the source or the target is missing")
    values = np.ones(len(frame))
    if columns[2:]:
        values = _convert_values(frame.iloc[:, columns[2]].tolist(), locate)
    is_numeric = all(dtype.kind in "iuf" for dtype in ends.dtypes)
    is_integer = all(dtype.kind in "iu" for dtype in ends.dtypes)
    numbers = ends.to_numpy(np.float64) if is_numeric else None
    if numbers is not None and not (is_integer and not 0 <= numbers.min() <= numbers.max() < 2**53):
        indices, labels = index_numbers(numbers, locate)
        terms = merge_pairs(source, indices, values, labels, locate)
    else:
        terms = _convert_pairs(list(ends.itertuples(index=False, name=None)), values, locate)
    return terms._replace(layout=f"{len(frame):,} edges, {describe_columns(names, columns)}")


def make_object_array(items: Iterable[Any]) -> NDArray[np.object_]:
    """Create a one-dimensional array, even if the items are tuples."""
    return np.fromiter(items, object)


def _convert_values(values: Sequence[Any], locate: Locate) -> NDArray[np.float64]:
    numbers = np.asarray(pd.to_numeric(make_object_array(values), errors="coerce"), np.float64)
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise InputError(f"{locate(row)}: the value {values[row]!r} is not a finite number")
    return numbers


def _convert_pairs(
    pairs: Sequence[tuple[Any, Any]],
    values: NDArray[np.float64],
    locate: Locate,
    nodes: Iterable[Any] = (),
    is_additive: bool = False,
) -> Terms:
    indices = {node: index for index, node in enumerate(nodes)}
    ends = [indices.setdefault(node, len(indices)) for pair in pairs for node in pair]
    if not indices:
        raise InputError("input: the graph has no nodes")
    labels = encode_labels(_SOURCE, list(indices))
    terms = merge_pairs(
        _SOURCE, np.array(ends, np.int64).reshape(-1, 2), values, labels, locate, is_additive
    )
    return terms._replace(objects=make_object_array(indices))
