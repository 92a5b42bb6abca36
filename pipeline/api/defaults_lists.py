"""Hydra's defaults lists, for conf/ and for a user's file.

Hydra runs on a repository of its own here. `hydra.compose` would use the process's singletons,
so that the schemas and plugins of a calling Hydra application would change the result.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import Overrides, _create_defaults_list, create_defaults_list
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.api.config_files import (
    ConfigLayer,
    ConfigTree,
    expand_keys,
    list_workflow_files,
    parse_yaml,
    read_text,
    read_yaml,
)
from pipeline.core import registry
from pipeline.core.errors import InputError

# Config names. The user's file has an alias, since its own name need not be one that Hydra takes.
_ROOT, _USER_FILE = "_root_", "_user_file_"


class _Repository(ConfigRepository):
    def __init__(self, source: ConfigSource) -> None:
        self.sources = [source]


@cache
def compose_builtin_defaults(choices: tuple[tuple[str, str], ...]) -> ConfigTree:
    """conf/config.yaml with these options of its groups. The result is shared: do not modify it."""
    repository = _get_builtin_repository()
    overrides = [_make_override(group, option, OverrideType.CHANGE) for group, option in choices]
    config = OmegaConf.create()
    for default in create_defaults_list(repository, "config", overrides, False, False).defaults:
        loaded: Any = repository.load_config(str(default.config_path))
        packaged = {default.package: loaded.config} if default.package else loaded.config
        config.merge_with(packaged)
    tree: Any = OmegaConf.to_container(config)
    return registry.strip_metadata(tree)


@cache
def _get_builtin_repository() -> CachingConfigRepository:
    source = FileConfigSource("main", str(registry.get_resource_directory("conf")))
    return CachingConfigRepository(_Repository(source))


def _make_override(key: str, option: Any, override_type: OverrideType) -> Override:
    group, _, package = key.partition("@")
    value_type = None if option is None else ValueType.ELEMENT
    return Override(override_type, group, value_type, option, package or None, f"{key}={option}")


class _Config(NamedTuple):
    tree: ConfigTree
    package: str | None
    directory: Path | None


class _UserSource(ConfigSource):
    """The files beside a user's file, and then the workflows and the built-in options.

    A built-in option only sets its name here, since its defaults lie below all files.
    """

    def __init__(self, path: Path) -> None:
        super().__init__("main", f"file://{path.parent}")
        self._user_file = path
        self._configs = {_USER_FILE: _read_config(path)}
        self._directories = [path.parent, *_pop_search_path(self._configs[_USER_FILE].tree)]
        self.declare_groups([])

    def declare_groups(self, groups: Sequence[str]) -> None:
        """Give `groups` an empty entry before the user's file, for `override` to replace."""
        defaults = [*({group: None} for group in groups), _USER_FILE, "_self_"]
        self._configs[_ROOT] = _Config({"defaults": defaults}, None, None)

    def find_config(self, config_path: str) -> _Config | None:
        name = config_path.removesuffix(".yaml")
        if name not in self._configs:
            builtin = _find_builtin_config(name)
            files = (directory / f"{name}.yaml" for directory in self._directories)
            file = next(
                (path for path in files if path.is_file() and not path.samefile(self._user_file)),
                None,
            )
            if (config := _read_config(file) if file else builtin) is None:
                return None
            if builtin and "name" in builtin.tree and config.package is None:
                config = config._replace(tree=builtin.tree | config.tree)
            self._configs[name] = config
        return self._configs[name]

    @staticmethod
    def scheme() -> str:
        return "file"

    def available(self) -> bool:
        return True

    def is_config(self, config_path: str) -> bool:
        return self.find_config(config_path) is not None

    def is_group(self, config_path: str) -> bool:
        return bool(self.list(config_path, ObjectType.CONFIG))

    def load_config(self, config_path: str) -> ConfigResult:
        config = self.find_config(config_path)
        assert config is not None
        defaults = OmegaConf.create({"defaults": config.tree.get("defaults") or []})
        return ConfigResult(self.provider, self.path, defaults, {"package": config.package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> Any:
        files = [
            path
            for directory in self._directories
            for path in (directory / config_path).glob("[!.]*.yaml")
        ]
        return sorted({*(file.stem for file in files), *registry.load_options(config_path)})


def _read_config(path: Path) -> _Config:
    text = read_text(path)
    header = ConfigSource._get_header_dict(re.sub(r"(?m)^\s*#\s*@(?!package).*", "", text))
    return _Config(parse_yaml(text, path), header["package"], path.parent)


def _find_builtin_config(name: str) -> _Config | None:
    group, _, option = name.rpartition("/")
    if group in ("", "workflows") and option in list_workflow_files():
        tree = read_yaml(list_workflow_files()[option]) | {"workflow": option}
        return _Config(tree, "_global_" if group else None, None)
    if group not in registry.list_groups() or option not in registry.load_options(group):
        return None
    if group == "study":
        return _Config({"study": option}, "_global_", None)
    return _Config(
        {"name": option} if "name" in registry.get_option(group, option) else {}, None, None
    )


def _pop_search_path(tree: ConfigTree) -> list[Path]:
    """Directories only: Hydra imports the package that a pkg:// entry names."""
    settings = tree.get("hydra")
    if not isinstance(settings, dict) or "searchpath" not in settings:
        return []
    entries = OmegaConf.create([settings.pop("searchpath")])[0]
    if not settings:
        del tree["hydra"]
    paths = [str(entry).removeprefix("file://") for entry in entries or ()]
    if isinstance(entries, str) or any("://" in path for path in paths):
        raise InputError(f"hydra.searchpath: expected a list of directories, got {entries}")
    return [Path(path) for path in paths]


def compose_user_file(
    path: Path, overrides: Mapping[str, Any]
) -> tuple[list[ConfigLayer], ConfigTree]:
    """The layers of the file and its defaults list, and the overrides that select no option."""
    try:
        return _compose_user_file(_UserSource(path), overrides)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path}: its defaults lists include each other") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        text = str(error).partition("Config search path:")[0].replace(_USER_FILE, path.name)
        text = re.sub(rf"^In '?({_ROOT}|{re.escape(path.name)})'?: ", "", text.strip())
        raise InputError(f"{path}: defaults: {' '.join(text.split())}") from None


def _compose_user_file(
    source: _UserSource, overrides: Mapping[str, Any]
) -> tuple[list[ConfigLayer], ConfigTree]:
    repository = _Repository(source)
    candidates = {
        key: _make_override(key, value, OverrideType.DEL if value is None else OverrideType.CHANGE)
        for key, value in overrides.items()
        if _is_option_name(value) and source.is_group(key.partition("@")[0])
    }
    # A first pass finds the groups that the lists have, and those that they only override.
    first_pass = Overrides(repository, list(candidates.values()))
    _create_defaults_list(repository, _ROOT, first_pass, prepend_hydra=False, skip_missing=True)
    overridden = [
        key for key, use in first_pass.override_metadata.items() if use.containing_config_path
    ]
    declared = [
        key for key in overridden if key not in first_pass.known_choices and source.is_group(key)
    ]
    source.declare_groups(declared)

    selections, remaining = [], dict(overrides)
    for key, override in candidates.items():
        group, option = override.key_or_group, overrides[key]
        is_deleted = key in first_pass.deletions and first_pass.deletions[key].used
        if key in first_pass.known_choices or key in declared or is_deleted:
            selections.append(override)
        elif isinstance(option, str) and source.is_config(f"{group}/{option}"):
            # Both, or an `override` entry in a file would replace the appended option.
            selections += [_make_override(key, option, OverrideType.ADD), override]
        else:
            continue
        if not isinstance(option, str) or option not in registry.load_options(key):
            del remaining[key]  # a built-in name stays, to replace one in the body of a file

    layers = []
    for default in create_defaults_list(repository, _ROOT, selections, False, False).defaults:
        config = source.find_config(str(default.config_path))
        assert config is not None
        body = {key: value for key, value in config.tree.items() if key != "defaults"}
        layers.append(ConfigLayer(expand_keys(body, default.package or ""), config.directory))
    return layers, remaining


def _is_option_name(value: Any) -> bool:
    names = value if isinstance(value, list) else [value]
    return value is None or all(isinstance(name, str) and "${" not in name for name in names)
