"""A lazy handle gives the values that it opened, or an error."""

import errno
import os

import numpy as np
import pytest
import xarray as xr
from zarr.storage import LocalStore

from pipeline.storage import zarr_stores
from pipeline.storage.zarr_stores import invalidate_zarr, write_zarr

DECODING_ERRORS = ValueError, RuntimeError, OSError, EOFError


@pytest.fixture(params=["exchange", "file by file"])
def path(request, tmp_path, monkeypatch):
    if request.param != "exchange":
        monkeypatch.setattr(zarr_stores, "_exchange_directories", lambda *paths: False)
    return tmp_path / "summary.zarr"


def make_dataset(value):
    return xr.Dataset({"energy": ("t", [value, 2 * value]), "scalar": value}, {"t": [1, 2]})


def open_lazily(path):
    return xr.open_dataset(path, engine="zarr", cache=False)


def assert_unreadable(handle):
    for name in handle.data_vars:
        with pytest.raises(DECODING_ERRORS):
            handle[name].compute()


def test_no_handle_reads_a_later_generation(path):
    handles = []
    for generation in range(18):
        write_zarr(make_dataset(float(generation)), path)
        for handle in handles:
            assert_unreadable(handle[["energy"]])
        handles.append(open_lazily(path))
        assert handles[-1].energy.values.tolist() == [generation, 2 * generation]
    assert_unreadable(handles[0])


def test_a_rebuild_with_the_same_values_keeps_handles_valid(path):
    write_zarr(make_dataset(0.0), path)
    write_zarr(make_dataset(1.0), path)
    handle = open_lazily(path)
    write_zarr(make_dataset(1.0), path)
    assert handle.energy.values.tolist() == [1, 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda dataset: dataset.drop_vars("energy"),
        lambda dataset: dataset.expand_dims(L=[8]),
        lambda dataset: dataset.isel(t=0),
        lambda dataset: dataset * np.nan,
    ],
    ids=["variable dropped", "axis added", "axis removed", "all fill values"],
)
def test_a_chunk_that_is_gone_does_not_read_as_nan(path, change):
    write_zarr(make_dataset(1.0), path)
    handle = open_lazily(path)
    for value in (2.0, 3.0):
        write_zarr(change(make_dataset(value)), path)
        assert_unreadable(handle)
        assert open_lazily(path).equals(change(make_dataset(value)))


def test_an_invalidated_store_neither_opens_nor_restarts_its_generations(path):
    write_zarr(make_dataset(1.0), path)
    handle = open_lazily(path)
    invalidate_zarr(path)
    assert_unreadable(handle)
    with pytest.raises(FileNotFoundError):
        open_lazily(path)
    write_zarr(make_dataset(2.0), path)
    assert_unreadable(handle)


def test_a_link_inside_a_store_is_not_followed(path, tmp_path):
    write_zarr(make_dataset(1.0), path)
    outside = (path / "energy").rename(tmp_path / "outside")
    (path / "energy").symlink_to(outside)
    before = {file: file.read_bytes() for file in outside.iterdir()}
    write_zarr(make_dataset(2.0), path)
    assert {file: file.read_bytes() for file in outside.iterdir()} == before
    assert open_lazily(path).equals(make_dataset(2.0))


def test_a_full_disk_names_the_store_and_keeps_the_old_one(tmp_path, monkeypatch):
    async def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_zarr(make_dataset(1.0), path := tmp_path / "summary.zarr")
    monkeypatch.setattr(LocalStore, "set", fail)
    with pytest.raises(OSError, match="No space") as caught:
        write_zarr(make_dataset(2.0), path)
    assert caught.value.filename == str(path)
    assert open_lazily(path).equals(make_dataset(1.0))
