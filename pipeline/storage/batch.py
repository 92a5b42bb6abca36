"""The batch format: several records in one zipped Zarr group.

The array NAME.DTYPE of the group concatenates the flattened arrays of that name and dtype from all
records. The attributes list the entries and the shapes. A batch is named by its content hash,
because Zarr raises no error for a corrupt or missing chunk.

Chunks are encoded with Blosc directly: a `zarr.Array` would hold the GIL for 3 ms, in every task.
"""

import hashlib
import io
import json
import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from pipeline.core.grid import Point, ReplicaGroupId
from pipeline.core.records import Progress

_MAX_CHUNK_LENGTH = 2**22
_BLOSC = Blosc("zstd", 1, Blosc.BITSHUFFLE)


class BatchEntry(NamedTuple):
    """Stored by entry_index, so the field order is part of the storage format."""

    group_id: ReplicaGroupId
    point: Point
    revision: int  #: increases with each checkpoint of the group
    progress: Progress


def compute_batch_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()[:24]}.zarr.zip"


def pack_batch(
    entries: Sequence[BatchEntry], records: Sequence[Mapping[str, NDArray[Any]]]
) -> bytes:
    columns: dict[tuple[str, Any], list[Any]] = defaultdict(lambda: [None] * len(records))
    for entry_index, record in enumerate(records):
        for name, array in record.items():
            columns[name, array.dtype][entry_index] = array
    shapes: dict[str, dict[str, Any]] = defaultdict(dict)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for (name, dtype), arrays in columns.items():
            shapes[name][dtype.name] = [None if array is None else array.shape for array in arrays]
            flattened = [array.ravel() for array in arrays if array is not None]
            column = flattened[0] if len(flattened) == 1 else np.concatenate(flattened)
            for path, content in _encode_array(column):
                archive.writestr(zipfile.ZipInfo(f"{name}.{dtype.name}/{path}"), content)
        attributes = {"records": entries, "shapes": shapes}
        archive.writestr(zipfile.ZipInfo("zarr.json"), _encode_node("group", attributes=attributes))
    return buffer.getvalue()


def _encode_node(node_type: str, **fields: Any) -> bytes:
    node = {"zarr_format": 3, "node_type": node_type, **fields}
    return json.dumps(node, separators=(",", ":"), default=lambda array: array.tolist()).encode()


def _encode_array(values: NDArray[Any]) -> Iterator[tuple[str, bytes]]:
    chunk_count = -(-len(values) // _MAX_CHUNK_LENGTH)
    length = -(-len(values) // chunk_count) if chunk_count else 1
    blosc = {"cname": _BLOSC.cname, "clevel": _BLOSC.clevel, "shuffle": "bitshuffle"}
    metadata = _encode_node(
        "array",
        shape=values.shape,
        data_type=values.dtype.name,
        chunk_grid={"name": "regular", "configuration": {"chunk_shape": [length]}},
        chunk_key_encoding={"name": "default"},
        fill_value=values.dtype.type(0),
        codecs=[
            {"name": "bytes", "configuration": {"endian": "little"}},
            {
                "name": "blosc",
                "configuration": blosc | {"typesize": values.itemsize, "blocksize": 0},
            },
        ],
    )
    yield "zarr.json", metadata
    for index in range(chunk_count):
        chunk = values[index * length : (index + 1) * length]
        padded = chunk if len(chunk) == length else np.pad(chunk, (0, length - len(chunk)))
        yield f"c/{index}", _BLOSC.encode(padded)


class Batch:
    """A batch reader. Arrays are unpacked on first access, and verified by the ZIP checksums."""

    def __init__(self, data: bytes | Path) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data) if isinstance(data, bytes) else data)
        attributes = json.loads(self._archive.read("zarr.json"))["attributes"]
        self.entries = [
            BatchEntry(ReplicaGroupId(*group_id), *fields)
            for group_id, *fields in attributes["records"]
        ]
        self.shapes: dict[str, dict[str, list[list[int] | None]]] = attributes["shapes"]
        self._unpacked: dict[str, dict[int, NDArray[Any]]] = {}
        self.nbytes = len(data) if isinstance(data, bytes) else 0

    def read_array(self, name: str, entry_index: int) -> NDArray[Any] | None:
        if name not in self._unpacked:
            self._unpacked[name] = dict(self._unpack_arrays(name))
        return self._unpacked[name].get(entry_index)

    def _unpack_arrays(self, name: str) -> Iterator[tuple[int, NDArray[Any]]]:
        for dtype, shapes in self.shapes[name].items():
            size = sum(math.prod(shape) for shape in shapes if shape is not None)
            column = self._decode_chunks(f"{name}.{dtype}", np.empty(size, dtype))
            self.nbytes += column.nbytes
            start = 0
            for entry_index, shape in enumerate(shapes):
                if shape is not None:
                    stop = start + math.prod(shape)
                    yield entry_index, column[start:stop].reshape(shape)
                    start = stop

    def _decode_chunks(self, array_name: str, out: NDArray[Any]) -> NDArray[Any]:
        """A missing chunk raises `KeyError`. The last chunk may be padded."""
        offset = index = 0
        while offset < len(out):
            encoded = self._archive.read(f"{array_name}/c/{index}")
            chunk = np.frombuffer(_BLOSC.decode(encoded), out.dtype)[: len(out) - offset]
            out[offset : offset + len(chunk)] = chunk
            offset, index = offset + len(chunk), index + 1
        out.flags.writeable = False
        return out


class StoredArrays(Mapping[str, NDArray[Any]]):
    """One record's arrays, read-only."""

    def __init__(self, batch: Batch, entry_index: int) -> None:
        self._batch, self._entry_index = batch, entry_index

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self._batch.read_array(name, self._entry_index)
        if array is None:
            raise KeyError(name)
        return array

    def __contains__(self, name: object) -> bool:
        return self.get_shape(str(name)) is not None

    def get_shape(self, name: str) -> list[int] | None:
        columns = self._batch.shapes.get(name, {}).values()
        shapes = (column[self._entry_index] for column in columns)
        return next((shape for shape in shapes if shape is not None), None)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._batch.shapes if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
