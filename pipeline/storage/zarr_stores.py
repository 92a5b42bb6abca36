"""Zarr stores that can be replaced while readers hold them open.

A lazy reader keeps the metadata that it opened, and reads chunks by path. Two rules give it an
error, never a wrong value, once the contents have changed:

- Each generation of a store has its own chain of codecs, which no other generation can decode.
- No chunk's path ever disappears, since Zarr reads a missing chunk as NaN. A tombstone replaces it.
"""

import ctypes
import hashlib
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr
lazy from zarr.codecs import Crc32cCodec, GzipCodec, ZstdCodec
lazy from zarr.storage import LocalStore

from pipeline.storage.atomic_files import (
    make_temporary_path,
    name_write_errors,
    remove_path,
    write_atomically,
)

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_METADATA_NAME = "zarr.json"
_TOMBSTONE = b"This chunk belonged to an earlier version of the store.\n"
#: The codecs after Zstandard are the digits of the generation, in bijective base 2.
_DIGITS = {"crc32c": 1, "gzip": 2}
# With "/", the chunk c/0 of one shape would be a directory of another.
_CHUNK_KEYS = {"name": "default", "separator": "."}
_INVALIDATED_NAME = "OUTDATED.json"


def write_zarr(dataset: xr.Dataset, path: Path) -> None:
    """Write in-memory arrays as one chunk each. Readers stay valid if the values are unchanged."""
    if not any(variable.chunks for variable in dataset.variables.values()):
        dataset = dataset.assign_attrs(digest=_compute_digest(dataset))
    codecs = _make_codecs(_choose_generation(path, dataset.attrs.get("digest")))
    encoding: dict[Any, dict[str, Any]] = {}
    for name, variable in dataset.variables.items():
        encoding[name] = {"compressors": codecs, "chunk_key_encoding": _CHUNK_KEYS}
        if variable.chunks is None:
            encoding[name]["chunks"] = tuple(max(1, length) for length in variable.shape)
    strings = {
        name: variable.astype(object)
        for name, variable in dataset.variables.items()
        if variable.dtype.kind == "U"
    }
    staging = make_temporary_path(path)
    try:
        with name_write_errors(path), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # readers warn without it
            dataset.assign(strings).to_zarr(
                LocalStore(staging),  # a path would be parsed as a URL, and end at "#" or "?"
                encoding=encoding,
                consolidated=True,
                zarr_format=3,
                write_empty_chunks=True,
                chunkmanager_store_kwargs={"scheduler": "threads"},  # not a caller's cluster
            )
            _replace_store(staging, path)
    finally:
        with suppress(OSError):  # after a failed write, Zarr's other threads may still be writing
            remove_path(staging)


def invalidate_zarr(path: Path) -> None:
    """Leave tombstones only, so that the store can neither be opened nor read."""
    if (path / _METADATA_NAME).exists():
        staging = make_temporary_path(path)
        try:
            with name_write_errors(path):
                staging.mkdir()
                marker = json.dumps({"generation": _read_generation(path)})
                (staging / _INVALIDATED_NAME).write_text(marker)
                _replace_store(staging, path)
        finally:
            remove_path(staging)


def read_attributes(path: Path) -> dict[str, Any]:
    """Return the root attributes; {} if `path` is not a readable store."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads((path / _METADATA_NAME).read_bytes())["attributes"])
    return {}


def update_attributes(path: Path, **attributes: Any) -> None:
    if not path.is_symlink() and read_attributes(path):
        group = json.loads((path / _METADATA_NAME).read_bytes())
        group["attributes"] |= attributes
        write_atomically(path / _METADATA_NAME, json.dumps(group).encode())


def _compute_digest(dataset: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for name, variable in sorted(dataset.variables.items()):
        values = variable.values
        digest.update(f"{name} {variable.dims} {values.dtype} {values.shape}".encode())
        digest.update(
            repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
        )
    return digest.hexdigest()[:32]


def _make_codecs(generation: int) -> list[Any]:
    codecs: list[Any] = []
    while generation:
        generation, remainder = divmod(generation - 1, 2)
        codecs.append(GzipCodec(level=0) if remainder else Crc32cCodec())
    return [ZstdCodec(), *codecs, Crc32cCodec()]


def _read_generation(path: Path) -> int:
    """Decode the generation from the codecs; -1 if `path` is not a store."""
    errors = OSError, ValueError, LookupError, TypeError, AttributeError
    with suppress(*errors):
        group = json.loads((path / _METADATA_NAME).read_bytes())
        array, *_ = group["consolidated_metadata"]["metadata"].values()
        digits = [_DIGITS[codec["name"]] for codec in array["codecs"] if codec["name"] in _DIGITS]
        return sum(digit << index for index, digit in enumerate(digits[:-1]))
    with suppress(*errors):
        return int(json.loads((path / _INVALIDATED_NAME).read_bytes())["generation"])
    return -1


def _choose_generation(path: Path, digest: str | None) -> int:
    is_unchanged = digest is not None and digest == read_attributes(path).get("digest")
    return max(_read_generation(path) + (not is_unchanged), 0)


def _list_files(directory: Path) -> Iterator[Path]:
    """Yield paths relative to `directory`. A symbolic link counts as a file."""
    for parent, _, names in directory.walk():
        yield from (parent.relative_to(directory) / name for name in names)


def _replace_store(staging: Path, path: Path) -> None:
    """Move the store at `staging` to `path`. The caller deletes what remains at `staging`."""
    if not path.is_dir(follow_symlinks=False):
        path.unlink(missing_ok=True)
        staging.rename(path)
        return
    old_files = list(_list_files(path))
    for file in old_files:
        is_chunk = len(file.parts) > 1 and file.parts[1].partition(".")[0] == "c"
        if is_chunk and not (staging / file).exists():
            with suppress(FileExistsError, NotADirectoryError):  # a scalar's chunk is named c
                (staging / file).parent.mkdir(parents=True, exist_ok=True)
                (staging / file).write_bytes(_TOMBSTONE)
    if not _exchange_directories(staging, path):
        _move_files(staging, path, old_files)


def _exchange_directories(first: Path, second: Path) -> bool:
    """Swap two directories atomically; return False if the platform does not support it."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    arguments = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE
    return rename is not None and rename(*arguments) == 0


def _move_files(staging: Path, path: Path, old_files: list[Path]) -> None:
    """Replace file by file: between two directory renames, every chunk would be missing.

    The root's metadata moves first, so that a writer after a crash takes a later generation.
    """
    new_files = set(_list_files(staging))
    for file in old_files:
        if (path / file).is_symlink():
            (path / file).unlink()
    for file in sorted(new_files, key=lambda file: len(file.parts)):
        if (path / file).is_dir():
            remove_path(path / file)
        (path / file).parent.mkdir(parents=True, exist_ok=True)
        (staging / file).replace(path / file)
    for file in set(old_files) - new_files:
        if (path / file).is_file():
            (path / file).unlink()
