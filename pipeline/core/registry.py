"""The options of the config groups: conf/GROUP/NAME.yaml, and the classes of active plugins.

A file gives a class as `_target_`, and its defaults. Keys between underscores are metadata, and
are never taken from a user's file.
"""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BeforeValidator, ValidationError
from pydantic_core import to_jsonable_python

from pipeline.core.errors import InputError
lazy from pipeline.core.plugins import Plugin

PLUGIN_GROUPS = "model", "sampler", "stage"
_PLUGIN_RANK = 1000  # after all built-in stages
_active_plugins: ContextVar[tuple[Plugin, ...]] = ContextVar("active_plugins", default=())
_resolve_name = cache(pkgutil.resolve_name)


def get_resource_directory(name: str) -> Path:
    """Locate conf or workflows: inside an installed package, or beside a checked-out one."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


@contextmanager
def activate_plugins(plugins: Iterable[Plugin]) -> Iterator[None]:
    """Offer the classes of `plugins` as options while a config is composed and validated."""
    token = _active_plugins.set(tuple(plugins))
    try:
        yield
    finally:
        _active_plugins.reset(token)


def get_active_plugins() -> tuple[Plugin, ...]:
    return _active_plugins.get()


@cache
def list_groups() -> frozenset[str]:
    paths = get_resource_directory("conf").iterdir()
    return frozenset(path.name for path in paths if path.is_dir())


@cache
def load_builtin_options(group: str) -> dict[str, dict[str, Any]]:
    if group not in list_groups():
        return {}
    files = sorted((get_resource_directory("conf") / group).glob("[!.]*.yaml"))
    return {file.stem: yaml.safe_load(file.read_bytes()) for file in files}


def load_options(group: str) -> dict[str, dict[str, Any]]:
    plugins = [plugin for plugin in get_active_plugins() if plugin.group == group]
    return load_builtin_options(group) | {plugin.name: _build_option(plugin) for plugin in plugins}


def _build_option(plugin: Plugin) -> dict[str, Any]:
    fields = plugin.target.model_fields
    option = {
        name: to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in fields.items()
        if not field.is_required()
    }
    if "name" in fields:
        option["name"] = plugin.name
    return option | {"_target_": plugin.target, "_rank_": _PLUGIN_RANK}


def get_option(group: str, name: Any) -> dict[str, Any]:
    options = load_options(group)
    if not isinstance(name, str) or name not in options:
        hint = ", or load its file with --plugin" if group in PLUGIN_GROUPS else ""
        raise InputError(f"there is no {group} {name!r}; choose from {', '.join(options)}{hint}")
    return options[name]


def resolve_target(group: str, name: Any) -> Any:
    target = get_option(group, name)["_target_"]
    return _resolve_name(target) if isinstance(target, str) else target


def strip_metadata(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return `entry` without the keys between underscores, at any depth."""
    return {
        key: strip_metadata(value) if isinstance(value, Mapping) else value
        for key, value in entry.items()
        if not key.startswith("_")
    }


def validate_option(group: str) -> BeforeValidator:
    """Build the validator of a setting such as `sampler`, whose `name` selects the class."""

    def build_option(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return resolve_target(group, values.get("name")).model_validate(values)

    return BeforeValidator(build_option)


def validate_options(group: str) -> BeforeValidator:
    """Build the validator of a setting such as `stages`: settings by name, sorted by `_rank_`."""

    def build_options(selection: Any) -> Any:
        if not isinstance(selection, Mapping):
            return selection
        options: dict[str, Any] = {}
        for name in sorted(selection, key=lambda name: get_option(group, name)["_rank_"]):
            try:
                options[name] = None
                if selection[name] is not None:
                    options[name] = resolve_target(group, name).model_validate(selection[name])
            except ValidationError as error:
                raise _prefix_error_location(name, error) from None
        return options

    return BeforeValidator(build_options)


def _prefix_error_location(name: str, error: ValidationError) -> ValidationError:
    details: Any = [{**detail, "loc": (name, *detail["loc"])} for detail in error.errors()]
    return ValidationError.from_exception_data(error.title, details)
