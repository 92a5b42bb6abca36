"""The sources of a study's settings, in order: workflow, user's files, overrides."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from pipeline.api.compose import resolve_setting
from pipeline.api.config_files import (
    NULL_SPELLINGS,
    ConfigLayer,
    TextLoader,
    escape_interpolations,
    expand_keys,
    list_workflow_files,
    read_yaml,
)
from pipeline.api.defaults_lists import compose_user_file
from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home

DEFAULT_WORKFLOW = "phase_diagram"
_FLOW_TOKEN = re.compile(
    r"""('[^']*'|"[^"]*")                                        # a quoted string
    | ((?:[^][\s{},:$]*\$\{(?:[^{}]|\{[^{}]*\})*\})+[^][\s{},]*)  # a word with interpolations
    | (?<=[A-Za-z]):                                             # the colon after a key""",
    re.VERBOSE,
)


def read_layers(source: str | Path, overrides: Mapping[str, Any]) -> list[ConfigLayer]:
    """`source` is a workflow or a file. Files that name a `study` have no workflow below them."""
    if source in list_workflow_files():
        return [*read_workflow(str(source)), build_override_layer(overrides)]
    path = expand_home(source)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        suggestions = difflib.get_close_matches(str(source), list_workflow_files(), 1)
        hint = f"did you mean {suggestions[0]}?" if suggestions else "see `spinsweep workflows`"
        raise InputError(f"there is no workflow {str(source)!r}; {hint}")
    files, overrides = compose_user_file(path, overrides)
    layers = [*files, build_override_layer(overrides)]
    if any("study" in layer for layer in files):
        return [ConfigLayer({"workflow": escape_interpolations(path.stem)}, None), *layers]
    names_workflow = any("workflow" in layer for layer in files)
    workflow = str(resolve_setting(layers, "workflow")) if names_workflow else DEFAULT_WORKFLOW
    if workflow not in list_workflow_files():
        raise InputError(f"{path}: there is no workflow {workflow!r}; see `spinsweep workflows`")
    return [*read_workflow(workflow), *layers]


def read_workflow(workflow: str) -> list[ConfigLayer]:
    tree = expand_keys(read_yaml(list_workflow_files()[workflow]))
    return [ConfigLayer(tree | {"workflow": workflow}, None)]


def build_override_layer(overrides: Mapping[str, Any]) -> ConfigLayer:
    return ConfigLayer(expand_keys(overrides), Path())


def parse_override(text: str) -> tuple[str, Any]:
    """`key=value`, with Hydra's `+key=value` and `~key`.

    Hydra's own grammar refuses accents and `=` in a value, and converts 010 and 1e5 by itself.
    """
    key, _, value = text.partition("=")
    if key.startswith("~"):
        return key[1:], None
    value = value.strip()
    if not value:
        raise InputError(f"{key} has no value")
    if not value.startswith(("[", "{", "'", '"')):
        return key.lstrip("+"), None if value in NULL_SPELLINGS else value

    # YAML needs a space after the colon in {a:1}, and quotes around the interpolation in [${a}].
    def to_yaml(match: re.Match[str]) -> str:
        separator = ": " if value.startswith("{") else ":"
        return match[1] or ("'" + match[2].replace("'", "''") + "'" if match[2] else separator)

    try:
        return key.lstrip("+"), yaml.load(_FLOW_TOKEN.sub(to_yaml, value), TextLoader)
    except yaml.YAMLError:
        raise InputError(f"{key}: cannot read {value}; is a bracket or a quote open?") from None
