"""Which columns of a table hold the source, the target and the weight of an edge."""

import re
from collections.abc import Sequence

from pipeline.core.errors import InputError
from pipeline.io.cells import count_numbers, is_counter, is_index_name, is_missing
from pipeline.io.options import AmbiguityError, TableOptions, find_name

WEIGHT_NAMES = "weight", "value", "coupling", "w", "j"
_END_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("node1", "node2"),
    ("row", "col"),
    ("row", "column"),
    ("src", "dst"),
    ("source", "destination"),
    ("origin", "destination"),
    ("fromnodeid", "tonodeid"),
)
_LETTER_NAMES = ("i", "j"), ("u", "v")
_END_AFFIX = re.compile(r"[ _.]?\d$|[ _.][ab]$|^(from|to|source|target)[ _.]?")
#: Columns that may be numeric without being weights.
_ATTRIBUTE_NAME = re.compile(r"label|type|kind|key|name|year|date|time.*|.*[ _.]id", re.IGNORECASE)


def find_end_columns(names: Sequence[str]) -> list[int] | None:
    """Return the source and target columns, if `names` is a header that names them."""
    if count_numbers(names):
        return None
    # In a wider header, letters are the labels of a matrix.
    is_narrow = len(names) <= 5 and sum(len(name) == 1 for name in names) <= 3
    for pair in _END_NAMES + (_LETTER_NAMES if is_narrow else ()):
        source, target = (find_name(names, name) for name in pair)
        if source is not None and target is not None:
            return [source, target]
    return None


def _find_paired_names(names: Sequence[str]) -> list[int] | None:
    """Find the only two names that differ just by 1 and 2, a and b, or from and to."""
    stems = [_END_AFFIX.subn("", name.lower(), count=1) for name in names]
    for stem, is_affixed in stems:
        indices = [index for index, other in enumerate(stems) if other == (stem, 1)]
        if stem and is_affixed and len(indices) == 2 and stem not in WEIGHT_NAMES:
            return indices
    return None


def choose_columns(
    location: str, names: Sequence[str], sample: Sequence[Sequence[str]], options: TableOptions
) -> list[int]:
    """Return the source, target and optional weight columns, given the header `names`.

    Where the header does not name the ends, they are the first two columns beside an index and
    the weight. `sample` is the first rows, as wide as `names`.
    """
    if options.columns:
        return resolve_edge_columns(location, names, len(names), options)
    cells = [[row[index] for row in sample] for index in range(len(names))]
    named_ends = ends = find_end_columns(names) or _find_paired_names(names)
    others = [
        index
        for index, name in enumerate(names)
        if index not in (ends or ())
        if (not is_index_name(name) if name else index and any(cells[index]))
    ]
    weight = next((i for name in WEIGHT_NAMES for i in others if names[i].lower() == name), None)
    if ends is None:
        if len(others) == 2:
            return others
        ends = [index for index in others if index != weight][:2]
        if len(ends) < 2:
            raise _make_columns_error(location, names, [0, 1], 2, options)
    if weight is not None:
        return [*ends, weight]

    def may_be_weight(index: int) -> bool:
        if _ATTRIBUTE_NAME.fullmatch(names[index]):
            return count_numbers(cells[index]) > 0 and names[index].lower() != "key"
        return all(map(is_missing, cells[index])) or bool(re.search(r"\d", "".join(cells[index])))

    candidates = [index for index in others if index not in ends and may_be_weight(index)]
    if not candidates:
        return ends
    index = candidates[0]
    is_ambiguous = index < max(ends) or _ATTRIBUTE_NAME.fullmatch(names[index])
    if len(candidates) > 1 or is_ambiguous or (len(sample) > 3 and is_counter(cells[index])):
        raise _make_columns_error(location, names, ends, index, options)
    if not named_ends and ends[0] == 0:
        check_first_column(location, sample, options)
    return [*ends, index]


def resolve_edge_columns(
    location: str, names: Sequence[str], width: int, options: TableOptions
) -> list[int]:
    columns = options.resolve_columns(location, names, width)
    if len(columns) not in (2, 3):
        raise InputError(
            f"{options.key_prefix}columns must give the source, the target and optionally the "
            f"weight, got {len(columns)} columns; for a matrix, set model.format=matrix"
        )
    return columns


def check_first_column(
    location: str, sample: Sequence[Sequence[str]], options: TableOptions
) -> None:
    """Reject three unnamed columns that fit `index, source, target` as well as `i, j, value`."""
    if len(sample) < 3 or any(len(row) < 3 for row in sample):
        return
    first, second, third = ([row[index] for row in sample] for index in range(3))
    has_self_loop = any(map(str.__eq__, second, third, strict=True))
    may_be_targets = all(map(str.isdecimal, third)) and len(set(third)) > 1 and not has_self_loop
    if is_counter(first) and may_be_targets and not is_chain(sample):
        raise AmbiguityError(
            f"{location}: the columns may be `source, target, weight` or `row number, source, "
            f"target`; set {options.format_setting('columns', [1, 2, 3])} or "
            f"{options.format_setting('columns', [2, 3])}"
        )


def is_chain(sample: Sequence[Sequence[str]]) -> bool:
    """Whether each row starts where the one before it ends, as in a path or a ring."""
    first, second = ([row[index] if index < len(row) else "" for row in sample] for index in (0, 1))
    return len(sample) > 1 and second[:-1] == first[1:] and second[-1] not in first[1:]


def _make_columns_error(
    location: str, names: Sequence[str], ends: list[int], index: int, options: TableOptions
) -> AmbiguityError:
    column_numbers = [end + 1 for end in ends]
    return AmbiguityError(
        f"{location}: the header `{','.join(names)[:80]}` does not say which column is the weight; "
        f"set {options.format_setting('columns', [*column_numbers, index + 1])} if it is column "
        f"{index + 1}, or {options.format_setting('columns', column_numbers)} if every weight is 1"
    )


def describe_columns(names: Sequence[str], columns: Sequence[int]) -> str:
    """Format the roles, as in `source 'u', target 'v', every weight 1, ignoring 'id'`."""

    def get_name(index: int) -> str:
        return repr(names[index]) if names and names[index] else f"column {index + 1}"

    roles = zip(("source", "target", "weight"), columns, strict=False)
    parts = [f"{role} {get_name(index)}" for role, index in roles]
    ignored = [get_name(index) for index in range(len(names)) if index not in columns]
    parts += ["every weight 1"] * (len(columns) == 2)
    parts += [f"ignoring {' '.join(ignored[:6])}"] * bool(ignored)
    return ", ".join(parts)
