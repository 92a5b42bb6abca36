"""Registration and loading of plugins. Only the caller names code to load; a config cannot."""

import hashlib
import inspect
import logging
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import entry_points
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
lazy import cloudpickle

from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home
from pipeline.core.plugins import Observable, Plugin
from pipeline.core.settings import Settings
from pipeline.core.stage import Stage
from pipeline.core.study import Study
lazy from pipeline.models.custom import CustomModel
lazy from pipeline.samplers.simple import SimpleSampler

PluginFiles = str | Path | Iterable[str | Path]
_Registrations = dict[tuple[str, str], Any]
_ENTRY_POINT_GROUP = "spinsweep.plugins"

#: From scripts and imported modules. A plugin file registers for one call only.
_process_registrations: _Registrations = {}
_file_registrations: ContextVar[_Registrations] = ContextVar("file_registrations")


def register_observable(function: Observable) -> Observable:
    """Decorate a function to be measured in equilibrium studies, under the function's name.

    Parameters
    ----------
    function : callable
        ``function(spins)`` takes an int8 array of shape (chain, *lattice shape), or (chain, site)
        for a graph, and returns one number for each chain.

    Returns
    -------
    callable
        `function`, unchanged.
    """
    _register_target("observable", function.__name__, function)
    return function


def register_model(name: str) -> Callable[[Any], Any]:
    """Decorate a subclass of `CustomModel`, so that ``model=NAME`` selects it.

    Parameters
    ----------
    name : str
        An identifier that no built-in model has.

    Returns
    -------
    callable
        The class decorator.
    """
    return partial(_register_class, "model", name, CustomModel)


def register_sampler(name: str) -> Callable[[Any], Any]:
    """Decorate a subclass of `SimpleSampler`, so that ``sampler=NAME`` selects it.

    Parameters
    ----------
    name : str
        An identifier that no built-in sampler has.

    Returns
    -------
    callable
        The class decorator.
    """
    return partial(_register_class, "sampler", name, SimpleSampler)


def register_stage(name: str) -> Callable[[Any], Any]:
    """Decorate a subclass of `Stage`, so that ``stages.NAME={}`` runs it after the built-in stages.

    Parameters
    ----------
    name : str
        An identifier that no built-in stage has.

    Returns
    -------
    callable
        The class decorator.
    """
    return partial(_register_class, "stage", name, Stage)


def _register_class(group: str, name: str, base: type[Settings], cls: Any) -> Any:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{group} {name!r} must be a subclass of pipeline.{base.__name__}")
    if inspect.isabstract(cls):
        raise InputError(f"{group} {name!r} must define {', '.join(cls.__abstractmethods__)}")
    cls.model_rebuild()  # a worker could not resolve the annotations
    _register_target(group, name, cls)
    return cls


def _register_target(group: str, name: str, target: Any) -> None:
    _check_name(group, name)
    _file_registrations.get(_process_registrations)[group, name] = target


def _check_name(group: str, name: Any) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or name.startswith("_"):
        raise InputError(f"{group} name must be an identifier without a leading _, got {name!r}")
    if name in registry.load_builtin_options(group):
        raise InputError(f"{group} {name!r} is built in; choose another name")


def load_plugins(
    files: PluginFiles = (), observables: Mapping[str, Observable] | None = None
) -> list[Plugin]:
    """Return the installed and registered plugins, overridden by `files` and `observables`."""
    _load_entry_points()
    requested: dict[str, Plugin] = {}
    for plugin in _iterate_requested_plugins(files, observables or {}):
        if (other := requested.setdefault(plugin.key, plugin)) != plugin:
            raise InputError(
                f"{plugin.group} {plugin.name!r} is defined in {other.source} and {plugin.source}"
            )
    registered = (_build_plugin(*key, target) for key, target in _process_registrations.items())
    plugins = {plugin.key: plugin for plugin in registered} | requested
    return [plugins[key] for key in sorted(plugins)]


def _iterate_requested_plugins(
    files: PluginFiles, observables: Mapping[str, Observable]
) -> Iterator[Plugin]:
    for file in [files] if isinstance(files, str | Path) else files:
        path = expand_home(file).absolute()
        try:
            source = path.read_bytes().replace(b"\r\n", b"\n")
        except OSError as error:
            raise InputError(f"plugin {file}: {error.strerror}") from None
        yield from _execute_file(path, source)
    for name, function in observables.items():
        _check_name("observable", name)
        if not callable(function):
            raise InputError(f"observables[{name!r}] must be a function, got {function!r}")
        yield _build_plugin("observable", name, function)


@cache
def _load_entry_points() -> None:
    for entry_point in entry_points(group=_ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:  # studies that do not use it must still run
            logging.getLogger("spinsweep").warning(
                "Cannot load the plugin %s: %r", entry_point.value, error
            )


@cache
def _execute_file(path: Path, source: bytes) -> list[Plugin]:
    digest = _compute_digest([source])
    loader = SourceFileLoader(f"spinsweep_plugin_{digest}", str(path))
    module = module_from_spec(ModuleSpec(loader.name, loader))
    module.__file__, sys.modules[loader.name] = str(path), module
    cloudpickle.register_pickle_by_value(module)
    registrations: _Registrations = {}
    try:
        with _file_registrations.set(registrations):
            exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        location = f"{path}{''.join(lines[-1:])}"
        raise InputError(f"plugin {location}: {type(error).__name__}: {error}") from error
    if not registrations:
        raise InputError(f"plugin {path} registers nothing; use a pipeline.register_* decorator")
    return [Plugin(*key, path.name, digest, target) for key, target in registrations.items()]


def _build_plugin(group: str, name: str, target: Any) -> Plugin:
    """Describe an object of a script or module, where other lines may change without effect."""
    module = inspect.getmodule(target)
    if module and _is_user_module(module):
        cloudpickle.register_pickle_by_value(module)
    digest = _compute_digest(_iterate_fingerprint(target, set()))
    return Plugin(group, name, module.__name__ if module else "__main__", digest, target)


def _is_user_module(module: ModuleType | None) -> bool:
    """Whether workers may lack `module`: it is neither installed nor part of spinsweep."""
    if module is None or module.__name__ == "__main__":
        return True
    path = Path(getattr(module, "__file__", None) or sys.prefix)
    roots = sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])
    return not any(map(path.is_relative_to, roots))


def _iterate_fingerprint(value: Any, visited: set[int]) -> Iterator[bytes]:
    """Yield the code of `value`, and the constants and same-module functions that it uses."""
    if isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes | slice | range | None):
        yield repr(value).encode()
    elif id(value) not in visited:
        for component in _list_components(value):
            yield from _iterate_fingerprint(component, visited | {id(value)})


def _list_components(value: Any) -> Iterable[Any]:
    match value:
        case tuple() | list():
            return value
        case set() | frozenset():
            return sorted(map(repr, value))
        case dict():
            return value.items()
        case CodeType():
            return value.co_code, value.co_names, value.co_consts
        case partial():
            return value.func, value.args, value.keywords
        case property():
            return [value.fget]
        case type() if issubclass(value, Settings):
            bases = (cls for cls in value.__mro__ if not cls.__module__.startswith("pipeline."))
            members = [vars(cls).items() for cls in bases if issubclass(cls, Settings)]
            return [item for items in members for item in items if _is_member(item[0])]
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.isfunction(function := inspect.unwrap(value) if callable(value) else None):
        return function.__code__, function.__defaults__, *_list_referenced_values(function)
    if callable(value) and inspect.isfunction(call := type(value).__call__):
        return call, getattr(value, "__dict__", None)
    return [getattr(value, "__name__", None)]


def _is_member(name: str) -> bool:
    return not name.startswith(("__", "_abc", "model_"))


def _list_referenced_values(function: Any) -> list[Any]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    values = [function.__globals__.get(name) for code in codes for name in code.co_names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    module = function.__module__
    return [function.__kwdefaults__] + [
        value for value in values if getattr(value, "__module__", module) == module
    ]


def _compute_digest(chunks: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(chunks)).hexdigest()[:16]


def select_plugins(study: Study) -> tuple[Plugin, ...]:
    """Return the active plugins that `study` uses."""
    classes = set(map(type, [*study.get_group_options().values(), *study.stages.values()]))
    return tuple(
        plugin
        for plugin in registry.get_active_plugins()
        if (plugin.group == "observable" and study.measures_observables)
        or (plugin.group != "observable" and plugin.target in classes)
    )


def is_registered_in_process(plugin: Plugin) -> bool:
    return _process_registrations.get((plugin.group, plugin.name)) is plugin.target
