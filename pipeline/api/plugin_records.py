"""What a study stores about its plugins, and the stubs with which it opens without their code.

A stub has the plugin's settings and constants. A model's stub also reads the couplings that the
plugin built. All of this is data: no name in a record is imported or executed.
"""

import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NoReturn

import numpy as np
from pydantic import BeforeValidator, ConfigDict, TypeAdapter, create_model
lazy from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.core.grid import compute_point_key, iterate_points
from pipeline.core.plugins import Plugin
from pipeline.core.settings import ParameterScope, Settings
from pipeline.core.stage import Stage
from pipeline.core.study import Study
from pipeline.storage.atomic_files import write_atomically
from pipeline.storage.batch import Batch, StoredArrays, pack_batch
lazy from pipeline.models.couplings import Couplings
lazy from pipeline.models.settings import ModelSettings
lazy from pipeline.samplers.simple import SimpleSampler

CORRUPTION_ERRORS = zipfile.BadZipFile, EOFError, LookupError, OSError, RuntimeError, ValueError
_RECORDS_NAME = "plugins.json"
#: By JSON Schema type, in the order in which the members of a union are tried.
_SCALAR_TYPES: dict[str, Any] = {
    "null": None,
    "integer": int,
    "number": float,
    "boolean": bool,
    "string": str,
}
_CSR_ARRAYS = "data", "indices", "indptr"


def check_plugins(study: Study) -> None:
    """Raise `InputError` if `study` could not be opened without its plugins."""
    for plugin in study.plugins:
        _build_record(plugin)


def write_plugin_records(study: Study, directory: Path) -> None:
    path = directory / _RECORDS_NAME
    if not study.plugins:
        path.unlink(missing_ok=True)
        return
    if any(plugin.group == "model" for plugin in study.plugins):
        _write_models(study, directory)
    write_atomically(path, json.dumps(list(map(_build_record, study.plugins)), indent=1).encode())


def read_plugins(directory: Path, loaded_plugins: Iterable[Plugin]) -> list[Plugin]:
    """Return the recorded plugins: from `loaded_plugins` if the code is the same, else stubs.

    A stage only reads samples, so its code may have changed.
    """
    path, candidates = directory / _RECORDS_NAME, {plugin.key: plugin for plugin in loaded_plugins}
    plugins = []
    try:
        for record in json.loads(path.read_bytes()) if path.exists() else ():
            stub = Plugin(*(record[key] for key in ("group", "name", "source", "digest")))
            plugin = candidates.get(stub.key)
            if not plugin or (plugin.digest != stub.digest and plugin.group != "stage"):
                plugin = replace(stub, target=_build_stub(record, directory), is_loaded=False)
            plugins.append(plugin)
    except (ValueError, LookupError, TypeError, NameError, AttributeError) as error:
        raise InputError(f"{path} is corrupt ({error!r})") from None
    return plugins


def _build_record(plugin: Plugin) -> dict[str, Any]:
    record: dict[str, Any] = {
        key: getattr(plugin, key) for key in ("group", "name", "source", "digest")
    }
    if plugin.group not in ("model", "sampler"):
        return record
    if not plugin.is_loaded:
        return dict(plugin.target.plugin_record)
    cls, record["settings"] = plugin.target, {}
    for name, schema in cls.model_json_schema()["properties"].items():
        if not _is_supported(schema):
            raise InputError(
                f"{plugin.group} {plugin.name!r}: the setting {name} must be a bool, int, float, "
                "str or None, or a tuple of these"
            )
        metadata = cls.model_fields[name].metadata
        scopes = [item.name for item in metadata if isinstance(item, ParameterScope)]
        record["settings"][name] = {"schema": schema, "scopes": scopes}
    record["constants"] = {name: getattr(cls, name) for name in _list_constants(plugin.group)}
    return record


def _list_constants(group: str) -> list[str]:
    base: Any = SimpleSampler if group == "sampler" else ModelSettings
    names = sorted(base.__class_vars__)
    return [name for name in names if isinstance(getattr(base, name, None), int | float | str)]


def _is_supported(schema: Mapping[str, Any]) -> bool:
    if "anyOf" in schema:
        return all(map(_is_supported, schema["anyOf"]))
    if schema.get("type") == "array":
        return all(map(_is_supported, schema.get("prefixItems") or [schema.get("items", {})]))
    return schema.get("type") in _SCALAR_TYPES


def _parse_setting(schema: Mapping[str, Any], value: Any) -> Any:
    """Convert the text in config.yaml to the type that the plugin's setting had."""
    members = {member["type"]: member for member in schema.get("anyOf", [schema])}
    if "array" in members and isinstance(value, list | tuple):
        schemas = members["array"].get("prefixItems") or [members["array"]["items"]] * len(value)
        return tuple(map(_parse_setting, schemas, value, strict=True))
    for name in filter(members.__contains__, _SCALAR_TYPES):
        with suppress(ValueError):
            return TypeAdapter(_SCALAR_TYPES[name]).validate_python(value)
    raise ValueError(f"expected {' or '.join(members)}")


class _StageStub(Stage):
    model_config = ConfigDict(extra="allow")


def _build_stub(record: Mapping[str, Any], directory: Path) -> type[Settings] | None:
    group = record["group"]
    if group == "observable":
        return None
    if group == "stage":
        return create_model("StageStub", __base__=_StageStub)

    def raise_not_loaded(*_: Any) -> NoReturn:
        raise InputError(f"{group} {record['name']!r} requires --plugin {record['source']}")

    def read_model(settings: Settings, data: Any, seed: int) -> Couplings:
        return _read_couplings(_get_model_path(directory, settings, seed))

    base: Any = {"model": ModelSettings, "sampler": SimpleSampler}[group]
    namespace: dict[str, Any] = dict.fromkeys(base.__abstractmethods__, raise_not_loaded)
    namespace |= {name: record["constants"][name] for name in _list_constants(group)}
    namespace |= {"build_model": read_model} if group == "model" else {}
    annotations: dict[str, Any] = {"plugin_record": ClassVar[Any]}
    for name, setting in record["settings"].items():
        validator = BeforeValidator(partial(_parse_setting, setting["schema"]))
        annotations[name] = Annotated[
            Any, validator, *(ParameterScope[scope] for scope in setting["scopes"])
        ]
    namespace |= {"__annotations__": annotations, "__module__": __name__, "plugin_record": record}
    return type(f"{group.title()}Stub", (base,), namespace)


def _get_model_path(directory: Path, settings: Settings, seed: int) -> Path:
    key = compute_point_key({"model": settings.model_dump(mode="json"), "seed": seed})
    return directory / "models" / f"{key}.zarr.zip"


def _iterate_model_points(study: Study) -> Iterator[Study]:
    paths = study.axis_paths
    axes = [axis for axis in study.axes if paths[axis].partition(".")[0] in ("model", "seed")]
    return map(study.select_point, iterate_points({axis: study.axes[axis] for axis in axes}))


def _write_models(study: Study, directory: Path) -> None:
    (directory / "models").mkdir(exist_ok=True)
    for point in _iterate_model_points(study):
        settings: Any = point.get_group_options()["model"]
        path = _get_model_path(directory, settings, point.seed)
        try:
            _read_couplings(path)
        except InputError:
            arrays = dict(_iterate_arrays(settings.build_model(point.data, point.seed)))
            write_atomically(path, pack_batch([], [arrays]))


def _iterate_arrays(model: Couplings) -> Iterator[tuple[str, Any]]:
    for field in fields(model):
        if sparse.issparse(value := getattr(model, field.name)):
            yield from ((name, getattr(value.tocsr(), name)) for name in _CSR_ARRAYS)
        elif value is not None:
            yield field.name, np.asarray(value)


def _read_couplings(path: Path) -> Couplings:
    try:
        stored = StoredArrays(Batch(path), 0)
        values: dict[str, Any] = {
            name: array.copy() if array.ndim else array.item() for name, array in stored.items()
        }
        if "matrix" not in values:
            csr_arrays = tuple(values.pop(name) for name in _CSR_ARRAYS)
            values["matrix"] = sparse.csr_array(csr_arrays, (len(values["fields"]),) * 2)
            values["matrix"].check_format()
        return Couplings(**values)
    except (*CORRUPTION_ERRORS, TypeError):
        raise InputError(f"{path} is missing or corrupt; load the model with --plugin") from None


def require_loaded(plugins: Sequence[Plugin], action: str) -> None:
    for plugin in plugins:
        if not plugin.is_loaded:
            raise InputError(
                f"{action} requires the {plugin.group} {plugin.name!r}, unchanged; "
                f"give --plugin {plugin.source}"
            )
