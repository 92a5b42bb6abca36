"""The stored traces as one lazy Dataset."""

import itertools
import math
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
lazy import dask.array as da

from pipeline.api.directory import StudyDirectory
from pipeline.api.outputs import EXPORT_NAME, compute_digest
from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.samples import Samples
from pipeline.core.study import Study
from pipeline.core.variables import Variable, assign_attributes
from pipeline.storage.atomic_files import remove_temporary_files
from pipeline.storage.batch import StoredArrays
from pipeline.storage.record_store import Store
from pipeline.storage.zarr_stores import invalidate_zarr, read_attributes, write_zarr

_TRACE_KEY = "trace.values"
_CHUNK_DRAWS = 2**21
_SWEEP_VARIABLE = Variable("Sweep", "Sweeps since the burn-in when the draw was taken, from 1")


def open_samples(folder: str | Path) -> xr.Dataset:
    """Open a study's stored traces lazily.

    Parameters
    ----------
    folder : str or Path
        The study directory.

    Returns
    -------
    xarray.Dataset
        Dask arrays over the grid axes, `chain` and `draw`, padded with NaN.
    """
    return _build_traces(StudyDirectory(folder).open_samples())


def _build_traces(samples: Samples[Study]) -> xr.Dataset:
    study = samples.study
    chain_count, draw_count = _find_trace_shape(samples)
    shape = (*map(len, study.axes.values()), chain_count, draw_count)
    chunks, capacity = [chain_count, draw_count], _CHUNK_DRAWS // (chain_count * draw_count)
    for length in reversed(shape[:-2]):
        chunks.insert(0, max(1, min(length, capacity)))
        capacity //= length

    def build_lazy_variable(series: int | None, dtype: type) -> tuple[tuple[str, ...], Any]:
        grid = da.core.normalize_chunks(tuple(chunks), shape)
        reader = _TraceReader(samples, series, dtype)
        name = f"trace-{reader.token}"
        array = da.map_blocks(
            reader, chunks=grid, meta=np.empty((0,) * len(shape), dtype), name=name
        )
        return (*study.axes, "chain", "draw"), array

    traces = xr.Dataset(
        {
            name: build_lazy_variable(series, np.float32)
            for series, name in enumerate(study.trace_names)
        },
        {axis: list(values) for axis, values in study.axes.items()}
        | {
            "chain": np.arange(chain_count),
            "draw": np.arange(draw_count),
            "sweep": build_lazy_variable(None, np.float64),
        },
    )
    return assign_attributes(traces, {"sweep": _SWEEP_VARIABLE})


def export_samples(path: str | Path) -> Path:
    """Write the traces as one plain chunked Zarr store."""
    directory = StudyDirectory(path)
    with directory.lock_for_publishing():
        samples = directory.open_samples()
        _write_export(directory.path / EXPORT_NAME, samples, compute_digest(samples))
    return directory.path / EXPORT_NAME


def refresh_export(directory: Path, samples: Samples[Study], digest: str) -> None:
    """If the study has an export, make it current, or else unreadable."""
    path = directory / EXPORT_NAME
    if path.exists() and read_attributes(path).get("digest") != digest:
        invalidate_zarr(path)
        # A store that follows a run could outgrow the shapes in the middle of the export.
        snapshot = Samples(samples.study, Store(samples.store.directory.parent))
        with suppress(InputError):  # the grid has no traces, or a run has replaced some
            _write_export(path, snapshot, digest)


def _write_export(path: Path, samples: Samples[Study], digest: str) -> None:
    remove_temporary_files(path.parent, path.name)
    write_zarr(_build_traces(samples).assign_attrs(digest=digest), path)


def _find_trace_shape(samples: Samples[Study]) -> tuple[int, int]:
    """Return the largest chain count and draw count of any point."""
    batch_names = {}
    shapes: dict[str, tuple[int, int]] = {}
    for point in samples.grid.iterate_points():
        for group_id in samples.grid.list_groups(point):
            if group_id in samples.store.locations:
                batch_names[group_id] = samples.store.locations[group_id].batch_name
    for group_id in sorted(batch_names, key=batch_names.__getitem__):
        arrays = samples.store.read_record(group_id).arrays
        if isinstance(arrays, StoredArrays) and _TRACE_KEY in arrays:
            *_, chain_count, draw_count = arrays.get_shape(_TRACE_KEY) or (0, 0)
            previous = shapes.get(group_id.key, (0, 0))
            shapes[group_id.key] = previous[0] + chain_count, max(previous[1], draw_count)
    if not any(math.prod(shape) for shape in shapes.values()):
        raise InputError(f"{samples.store.directory.parents[1]} holds no traces")
    chain_count, draw_count = map(max, zip(*shapes.values(), strict=True))
    return chain_count, draw_count


class _TraceReader:
    def __init__(self, samples: Samples[Study], series: int | None, dtype: type) -> None:
        self._samples, self._series_index, self._dtype = samples, series, dtype
        self.token = uuid.uuid4().hex  # Dask caches by name, and an `id` can be reused

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, block_info: Any = None) -> NDArray[Any]:
        axes, block = self._samples.study.axes, block_info[None]
        out = np.full(block["chunk-shape"], np.nan, self._dtype)
        spans = [
            values[start:stop]
            for values, (start, stop) in zip(axes.values(), block["array-location"], strict=False)
        ]
        for row, values in zip(
            out.reshape(-1, *out.shape[-2:]), itertools.product(*spans), strict=True
        ):
            self._fill_block(row, self._samples.read_records(dict(zip(axes, values, strict=True))))
        return out

    def _fill_block(self, out: NDArray[Any], records: Sequence[Record]) -> None:
        for _, arrays in records:
            if _TRACE_KEY in arrays:
                _, chain_count, draw_count = arrays[_TRACE_KEY].shape
                sweeps = 1 + arrays["trace.stride"] * np.arange(draw_count)
                out[:chain_count, :draw_count] = (
                    sweeps if self._series_index is None else arrays[_TRACE_KEY][self._series_index]
                )
                out = out[chain_count:]
