"""From layers of values to a checked `Study`."""

import difflib
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from pipeline.api.compose import Composition
from pipeline.api.config_files import ConfigTree, TextDumper, escape_interpolations
from pipeline.api.plugins import select_plugins
from pipeline.core import axes, registry
from pipeline.core.errors import InputError
from pipeline.core.settings import ParameterScope, format_validation_error
from pipeline.core.study import Study

#: The settings that decide what `Study.read_input` returns, besides all those under `model`.
INPUT_SETTINGS = (
    *("study", "input", "mask", "mask_color", "problem", "threshold", "orientation"),
    *("header", "columns", "comments"),
)
_HINTS = {
    "hydra": "Hydra's own settings are not used: give --output, and grid.NAME=[...] for a sweep",
    "defaults": "a defaults list belongs in a file of your own, outside the study directory",
}


def load_study(layers: Sequence[ConfigTree]) -> Study:
    composition = Composition(layers)
    defaults, grid = composition.defaults, composition.resolve_grid()
    study_class = registry.resolve_target("study", defaults["study"])
    axis_paths, values = {}, {}
    for axis, specification in grid.items():
        if specification is not None:
            axis_paths[axis], adapter = _find_axis_setting(axis, study_class, defaults)
            values[axis] = _parse_axis(axis, specification, adapter)
            _check_unset(axis, axis_paths[axis], layers)
    tree = composition.resolve_config(axis_paths)
    for axis, axis_path in axis_paths.items():
        group, _, name = axis_path.rpartition(".")
        (tree[group] if group else tree)[name] = values[axis][0]
    point_count = math.prod(map(len, values.values()))
    if point_count > axes.MAX_POINTS:
        raise InputError(
            f"grid: {point_count:,} points are too many; a grid may have {axes.MAX_POINTS:,}"
        )
    try:
        study: Study = study_class.model_validate(tree | {"axes": values, "axis_paths": axis_paths})
    except ValidationError as error:
        raise InputError(_describe_config_error(error, defaults)) from None
    return study.model_copy(update={"plugins": select_plugins(study)})


def _find_axis_setting(
    axis: str, study_class: type[Study], defaults: ConfigTree
) -> tuple[str, TypeAdapter[Any]]:
    """The dotted name of the physics setting that an axis stands for, and a check of its values."""
    owners = {"": study_class} | {
        f"{group}.": registry.resolve_target(group, option["name"])
        for group, option in defaults.items()
        if group != "cluster" and isinstance(option, dict) and "name" in option
    }
    fields = {
        name: (prefix + name, field)
        for prefix, owner in reversed(owners.items())
        for name, field in owner.model_fields.items()
        if name not in ("name", "study") and f"{name}." not in owners
        if not any(isinstance(annotation, ParameterScope) for annotation in field.metadata)
    }
    if axis not in fields:
        suggestion = _find_closest_key(axis, list(fields))
        hint = (
            f"did you mean grid.{suggestion}?"
            if suggestion
            else f"axes are {', '.join(sorted(fields))}"
        )
        raise InputError(f"grid.{axis}: no such axis; {hint}")
    axis_path, field = fields[axis]
    value: Any = Annotated[field.annotation, None, *field.metadata]
    return axis_path, TypeAdapter(list[value], config=ConfigDict(allow_inf_nan=False))


def _parse_axis(axis: str, specification: Any, adapter: TypeAdapter[Any]) -> tuple[Any, ...]:
    try:
        values = adapter.validate_python(axes.expand_axis(f"grid.{axis}", specification))
    except ValidationError as error:
        raise InputError(format_validation_error(f"grid.{axis}", error.errors()[0])) from None
    if len(set(map(type, values))) > 1 or not isinstance(values[0], int | float | str):
        raise InputError(f"grid.{axis}: the values of an axis must be all numbers or all names")
    return axes.normalize_coordinates(values)


def _check_unset(axis: str, axis_path: str, layers: Sequence[ConfigTree]) -> None:
    """A value for the setting that an axis stands for would go unused."""
    for layer in reversed(layers):
        if _get_setting(layer, axis_path) is not None:
            raise InputError(f"{axis_path}: this study has the axis grid.{axis}; set that instead")
        if _get_setting(layer, f"grid.{axis}") is not None:
            break


def _get_setting(tree: Any, dotted_name: str) -> Any:
    for key in dotted_name.split("."):
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _iterate_keys(tree: ConfigTree, prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _iterate_keys(value, f"{prefix}{key}.")


def _find_closest_key(unknown_key: str, known_keys: Sequence[str]) -> str | None:
    spellings = {key.rpartition(".")[2].lower(): key for key in known_keys}
    spellings |= {key.lower(): key for key in known_keys}
    for variant in (unknown_key.lower(), unknown_key.lower().rpartition(".")[2]):
        if suggestion := difflib.get_close_matches(variant, spellings, 1, 0.7):
            return spellings[suggestion[0]]
    return next(
        (key for spelling, key in spellings.items() if spelling.startswith(unknown_key.lower())),
        None,
    )


def _describe_config_error(error: ValidationError, defaults: ConfigTree) -> str:
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    key = ".".join(str(name) for name in detail["loc"] if name != "[key]")
    if detail["type"] == "extra_forbidden":
        if key in _HINTS:
            return f"{key}: {_HINTS[key]}"
        suggestion = _find_closest_key(key, list(_iterate_keys(defaults)))
        if suggestion and suggestion.rpartition(".")[2] in ("L", "temperature", "field"):
            suggestion = f"grid.{suggestion.rpartition('.')[2]}"
        hint = f"; did you mean {suggestion}?" if suggestion else ""
        if not suggestion and "." not in key and isinstance(detail["input"], dict):
            hint = "; a file in a config group of your own needs the header `# @package _global_`"
        return f"{key}: no such setting{hint}"
    if detail["type"] == "missing" or detail["input"] is None:
        return f"{key} needs a value"
    return format_validation_error(key, detail)


def get_input_settings(study: Study) -> dict[str, Any]:
    tree = study.model_dump(mode="json", exclude={"grid"})
    names = [*INPUT_SETTINGS, *_iterate_keys(tree.get("model", {}), "model.")]
    values = {name: _get_setting(tree, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def format_config(study: Study, exclude: Collection[str] = ()) -> str:
    """The resolved config without the keys in `exclude`, as a file that `spinsweep run` takes."""
    tree = study.model_dump(mode="json", exclude=set(exclude))
    for axis_path in study.axis_paths.values():
        group, _, name = axis_path.rpartition(".")
        del (tree[group] if group else tree)[name]
    leading = {key: tree[key] for key in ("workflow", "description", "study", "grid")}
    leading["grid"] = {axis: _serialize_axis(study, axis) for axis in study.axes}
    remaining = {key: value for key, value in tree.items() if key not in leading}
    return yaml.dump(
        escape_interpolations(leading | remaining),
        Dumper=TextDumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )


def _serialize_axis(study: Study, axis: str) -> Any:
    """A range stays as it was written."""
    specification = study.grid[axis]
    return (
        specification
        if isinstance(specification, str) and ".." in specification
        else list(study.axes[axis])
    )
