"""YAML files and Python mappings as trees of values.

Scalars stay text until a setting reads them: YAML would take 010 for 8 and 12:00:00 for 43200.
"""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from pipeline.core import registry
from pipeline.core.errors import InputError

ConfigTree = dict[str, Any]
NULL_SPELLINGS = ("", "~", "null", "Null", "NULL", "None")
_INTERPOLATION_START = re.compile(r"(\\*)\$\{")


class ConfigLayer(ConfigTree):
    """The settings of one source. Its `input` and `mask` are relative to `directory`, if set."""

    def __init__(self, tree: ConfigTree, directory: Path | None) -> None:
        super().__init__(tree)
        self.directory = directory


class TextLoader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode or value == "<<":
            return super().resolve(kind, value, implicit)
        is_null = implicit[0] and value in NULL_SPELLINGS
        return "tag:yaml.org,2002:null" if is_null else self.DEFAULT_SCALAR_TAG

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return node


class TextDumper(yaml.SafeDumper):
    """Quotes the string "None", which `TextLoader` would read as null."""


TextDumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^None$"), ["N"])


def list_workflow_files() -> dict[str, Path]:
    return {
        file.stem: file
        for file in sorted(registry.get_resource_directory("workflows").glob("[!.]*.yaml"))
    }


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not text in UTF-8") from None


def parse_yaml(text: str, path: Path) -> ConfigTree:
    """`path` names the file in errors."""
    try:
        tree = yaml.load(text, TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not text in UTF-8") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path}, line 1: expected settings written as key: value")
    return tree


def read_yaml(path: Path) -> ConfigTree:
    return parse_yaml(read_text(path), path)


def read_stored_config(path: Path) -> ConfigTree:
    """A study's own config.yaml, as data: it may come from anybody.

    Nothing in it is interpolated, and its cluster, whose settings hold shell commands, is dropped.
    """

    def escape_once(match: re.Match[str]) -> str:
        return match[0] if len(match[1]) % 2 else _escape_match(match)

    tree = expand_keys(read_yaml(path))
    tree.pop("cluster", None)
    return dict(_map_strings(lambda text: _INTERPOLATION_START.sub(escape_once, text), tree))


def escape_interpolations(value: Any) -> Any:
    """`value` with each `${` escaped, so that its strings resolve to themselves."""
    return _map_strings(lambda text: _INTERPOLATION_START.sub(_escape_match, text), value)


def _escape_match(match: re.Match[str]) -> str:
    return 2 * match[1] + "\\${"


def _map_strings(function: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(function, item) for item in value]
    return function(value) if isinstance(value, str) else value


def expand_keys(values: Mapping[Any, Any], package: str = "") -> ConfigTree:
    """Dotted keys become branches of `package`; `sampler: x` becomes `sampler: {name: x}`."""
    tree: ConfigTree = {}
    for dotted_key, value in values.items():
        first, *rest = (
            f"{package}.{dotted_key}".split(".") if package else str(dotted_key).split(".")
        )
        branch = _convert_to_builtin(value)
        for key in reversed(rest):
            branch = {key: branch}
        is_option = isinstance(branch, str) and "${" not in branch and branch != "???"
        if is_option and first != "study" and first in registry.list_groups():
            branch = {"name": branch}
        tree = _merge_trees(tree, {first: branch})
    return tree


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, Path):
        return escape_interpolations(str(value))
    if hasattr(value, "__array__"):
        return value.__array__().tolist()
    if hasattr(value, "__iter__") and not isinstance(value, str | bytes):
        return [_convert_to_builtin(item) for item in value]
    return value


def _merge_trees(tree: ConfigTree, addition: ConfigTree) -> ConfigTree:
    merged = dict(tree)
    for key, value in addition.items():
        are_branches = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge_trees(merged[key], value) if are_branches else value
    return merged
