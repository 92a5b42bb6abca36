"""From the arguments of a run to a `Study` that holds its input."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.api.config_files import (
    ConfigLayer,
    list_workflow_files,
    read_stored_config,
    read_yaml,
)
from pipeline.api.config_sources import build_override_layer, parse_override, read_layers
from pipeline.api.directory import StudyDirectory
from pipeline.api.loading import get_input_settings, load_study
from pipeline.core.errors import InputError
from pipeline.core.study import Input, Study

Overrides = Mapping[str, Any] | Sequence[str]


def configure_study(
    workflow: str | Path, overrides: Overrides, input_data: Any, mask: Any
) -> Study:
    """`input_data` and `mask` are paths or Python objects, and replace the config's files."""
    values = dict(overrides if isinstance(overrides, Mapping) else map(parse_override, overrides))
    sources = [Path(source) if _is_path(source) else source for source in _list_sources(input_data)]
    if sources:
        values["input"] = sources if all(map(_is_path, sources)) else None
    if mask is not None:
        values["mask"] = Path(mask) if _is_path(mask) else None

    if (directory := _find_study_directory(workflow)) is None:
        return _read_input(load_study(read_layers(workflow, values)), sources, mask)

    stored_layer = ConfigLayer(read_stored_config(directory.config_path), directory.path)
    study = load_study([stored_layer, override_layer := build_override_layer(values)])
    if "cluster" not in override_layer:
        _warn_of_ignored_cluster(directory.config_path)
    if not directory.read_manifest()["physics"]["input"] or "input" in values:
        return _read_input(study, sources, mask)
    # A study of version 0.1.0 has no record of these settings but config.yaml itself.
    recorded = directory.read_input_settings() or get_input_settings(load_study([stored_layer]))
    is_unchanged = get_input_settings(study) == recorded and "mask" not in values
    if is_unchanged and (data := directory.read_input()):
        description = f"Input: the copy stored in {directory.path}"
        return study.model_copy(update={"data": replace(data, description=description)})
    if not study.input:
        reason = "is corrupt" if is_unchanged else "was read with other settings"
        raise InputError(f"the input stored in {directory.path} {reason}; give --input")
    return _read_input(study, sources, mask)


def _read_input(study: Study, sources: Sequence[Any], mask: Any) -> Study:
    if (data := study.read_input(study.input or sources, study.mask or mask)) is None:
        return study
    return study.model_copy(update={"data": data if isinstance(data, Input) else Input(data)})


def _find_study_directory(workflow: str | Path) -> StudyDirectory | None:
    """The study whose own config.yaml `workflow` is."""
    if workflow in list_workflow_files():
        return None
    directory = StudyDirectory(Path(workflow).parent)
    is_stored_config = Path(workflow).name == directory.config_path.name and directory.has_study()
    return directory if is_stored_config else None


def _warn_of_ignored_cluster(path: Path) -> None:
    cluster = read_yaml(path).get("cluster")
    if cluster and not (isinstance(cluster, dict) and cluster.get("name") == "local"):
        logging.getLogger("spinsweep").warning(
            "The cluster settings in %s are not used; give cluster=... to run elsewhere", path
        )


def _is_path(source: Any) -> bool:
    return isinstance(source, str | Path)


def _list_sources(input_data: Any) -> list[Any]:
    """A list of paths or of arrays is several inputs; a list of rows of numbers is one."""
    is_several = isinstance(input_data, list | tuple) and all(
        _is_path(source) or getattr(source, "ndim", 0) > 1 for source in input_data
    )
    return [] if input_data is None else list(input_data) if is_several else [input_data]
