"""Layers of values over the defaults in conf/, merged and interpolated by OmegaConf."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, MissingMandatoryValue, OmegaConfBaseException

from pipeline.api.config_files import ConfigLayer, ConfigTree, escape_interpolations, expand_keys
from pipeline.api.defaults_lists import compose_builtin_defaults
from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home

_MULTI_OPTION_GROUPS = {"stages": "stage", "tallies": "tally"}
_MAX_LIST_NODES = 1000


class Composition:
    """`defaults` holds the defaults of the chosen study and its group options."""

    def __init__(self, layers: Sequence[ConfigTree]) -> None:
        self._layers = layers
        with _translate_errors():
            user_config = _merge_configs(list(_drop_replaced_options(layers)))
            _check_mandatory_values(user_config)
            # Options are selected before their defaults exist, so it cannot refer to those.
            for key in {*registry.list_groups(), *_MULTI_OPTION_GROUPS} & set(user_config):
                if OmegaConf.is_interpolation(user_config, key):
                    resolved = escape_interpolations(_select_value(user_config, key))
                    user_config[key] = None
                    user_config[key] = expand_keys({key: resolved})[key]
            self.defaults = _compose_defaults(user_config)
            self._config = _merge_configs([self.defaults, user_config])

    def resolve_grid(self) -> ConfigTree:
        with _translate_errors():
            grid = _select_value(self._config, "grid")
        if not isinstance(grid, dict):
            raise InputError("grid: set its axes one by one, as in grid.L=[16,32]")
        return grid

    def resolve_config(self, axis_settings: Mapping[str, str]) -> ConfigTree:
        """Without the settings that axes stand for: an interpolation has one value, not many."""
        config, grid = self._config.copy(), self.resolve_grid()
        config.grid = None
        config.grid = _wrap_long_lists(escape_interpolations(grid))
        for setting in axis_settings.values():
            option, _, name = setting.rpartition(".")
            with suppress(KeyError):
                del (config[option] if option else config)[name]
        with _translate_errors(axis_settings):
            tree = _select_value(config, "")
        # A key that is no setting is a variable if an interpolation uses it, and else a mistake.
        text = repr([_wrap_long_lists(layer) for layer in self._layers])
        fields = registry.resolve_target("study", self.defaults["study"]).model_fields
        for key in tree.keys() - fields.keys():
            if re.search(rf"\$\{{(?:[\w.]+:\s*)?\.*{re.escape(key)}[\s.\[,}}]", text):
                del tree[key]
        if paths := tree["input"]:
            paths = paths if isinstance(paths, list) else [paths]
            tree["input"] = [self._resolve_path("input", path) for path in paths]
        tree["mask"] = self._resolve_path("mask", tree["mask"])
        return dict(tree)

    def _resolve_path(self, key: str, path: Any) -> Any:
        """`path`, from the directory of the layer that sets `key`."""
        layer = next((layer for layer in reversed(self._layers) if key in layer), None)
        if isinstance(path, str) and isinstance(layer, ConfigLayer) and layer.directory:
            return str((layer.directory / expand_home(path)).absolute())
        return path


def resolve_setting(layers: Sequence[ConfigTree], key: str) -> Any:
    """From the layers alone, without the defaults."""
    with _translate_errors():
        return _select_value(_merge_configs(layers), key)


class _LongList:
    """Opaque to OmegaConf, which would take minutes over a node for each of a million values."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _wrap_long_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _wrap_long_lists(item) for key, item in value.items()}
    is_long = isinstance(value, list) and len(value) > _MAX_LIST_NODES
    if is_long and not any(isinstance(item, str) and "${" in item for item in value):
        return _LongList(value)
    return value


def _unwrap_long_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap_long_lists(item) for key, item in value.items()}
    return value.values if isinstance(value, _LongList) else value


def _merge_configs(layers: Sequence[ConfigTree | DictConfig]) -> DictConfig:
    if not OmegaConf.has_resolver("now"):
        setup_globals()
    flags = {"allow_objects": True}
    configs = [OmegaConf.create(_wrap_long_lists(layer), flags=flags) for layer in layers]
    try:
        merged: Any = OmegaConf.unsafe_merge(*configs)
    except TypeError:  # OmegaConf does not name the key
        containers = [dict(_list_containers(layer)) for layer in layers]
        for key in (key for layer in containers for key in layer):
            if len({layer[key] for layer in containers if key in layer}) > 1:
                raise InputError(f"{key}: cannot merge a list with a mapping") from None
        raise
    return merged


def _list_containers(tree: Any, prefix: str = "") -> Iterator[tuple[str, type]]:
    tree = OmegaConf.to_container(tree) if OmegaConf.is_config(tree) else tree
    for key, value in tree.items():
        if isinstance(value, dict | list):
            yield prefix + key, type(value)
        if isinstance(value, dict):
            yield from _list_containers(value, f"{prefix}{key}.")


def _check_mandatory_values(config: DictConfig) -> None:
    """Before the merge with the defaults, which would fill in a `???`."""
    for key, value in config.items_ex(resolve=False):
        if OmegaConf.is_missing(config, key):
            _select_value(config, str(key))  # raises, with the full key
        if isinstance(value, DictConfig) and not OmegaConf.is_interpolation(config, str(key)):
            _check_mandatory_values(value)


def _select_value(config: DictConfig, key: str) -> Any:
    value = OmegaConf.select(config, key, throw_on_missing=True)
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return _unwrap_long_lists(value)


@contextmanager
def _translate_errors(axis_settings: Mapping[str, str] | None = None) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} needs a value") from None
    except OmegaConfBaseException as error:
        message = str(error).splitlines()[0]
        if isinstance(error, InterpolationKeyError):
            for axis in axis_settings or ():
                if message.endswith((f"'{axis}' not found", f".{axis}' not found")):
                    message = f"cannot interpolate {axis}, which varies along grid.{axis}"
        raise InputError(f"{error.full_key}: {message}" if error.full_key else message) from None


def _drop_replaced_options(layers: Sequence[ConfigTree]) -> Iterator[ConfigTree]:
    """A layer that chooses another sampler does not inherit the earlier one's options."""

    def get_name(layer: ConfigTree, group: str) -> Any:
        is_option = group in registry.list_groups() and isinstance(layer.get(group), dict)
        return layer[group].get("name") if is_option else None

    for i, layer in enumerate(layers):
        yield {
            key: value
            for key, value in layer.items()
            if not get_name(layer, key)
            or all(get_name(later, key) in (None, get_name(layer, key)) for later in layers[i:])
        }


def _compose_defaults(user_config: DictConfig) -> ConfigTree:
    study = registry.get_option("study", _select_value(user_config, "study"))["study"]
    choices = {"study": study}
    for group, option in compose_builtin_defaults((("study", study),)).items():
        if isinstance(option, dict) and "name" in option and registry.load_options(group):
            choices[group] = _choose_option(group, option["name"], user_config)
    builtin = [
        item for item in choices.items() if item[1] in registry.load_builtin_options(item[0])
    ]
    defaults = dict(compose_builtin_defaults(tuple(builtin)))
    for group, name in choices.items() - builtin:
        defaults[group] = registry.strip_metadata(registry.get_option(group, name))
    for key, group in _MULTI_OPTION_GROUPS.items():
        if key in defaults:
            defaults[key] = _get_member_defaults(group, study, user_config.get(key))
    return defaults


def _choose_option(group: str, default: str, user_config: DictConfig) -> str:
    """The option named, or the one whose `_chosen_by_` settings are in use."""
    option = user_config.get(group) if group in user_config else OmegaConf.create()
    if not isinstance(option, DictConfig):
        raise InputError(f"{group}: choose from {', '.join(registry.load_options(group))}")
    if "name" in option:
        return str(registry.get_option(group, option.name)["name"])
    grid = user_config.get("grid")
    values = dict(option.items_ex(resolve=False))
    values |= dict(grid.items_ex(resolve=False)) if isinstance(grid, DictConfig) else {}
    for name, entry in registry.load_options(group).items():
        if any(values.get(key) is not None for key in entry.get("_chosen_by_", ())):
            return name
    return default


def _get_member_defaults(group: str, study: str, user_config: Any) -> ConfigTree:
    """Of the options that are given, or whose `_default_for_` names this study."""
    names = [
        name
        for name, entry in registry.load_options(group).items()
        if study in entry.get("_default_for_", ())
    ]
    names += list(user_config) if isinstance(user_config, DictConfig) else []
    return {name: registry.strip_metadata(registry.get_option(group, name)) for name in names}
