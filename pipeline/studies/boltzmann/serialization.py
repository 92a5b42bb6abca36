"""A fitted Boltzmann machine as a Zarr group, in a directory or a zip file."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from zarr.storage import LocalStore, MemoryStore, ZipStore

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.io.patterns import PatternEncoding
from pipeline.storage.atomic_files import write_atomically
from pipeline.storage.zarr_stores import write_zarr
from pipeline.studies.boltzmann.model import BoltzmannParameters

_FORMAT_TAG = "spinsweep Boltzmann machine, format 1"


class FittedMachine(NamedTuple):
    machine: BoltzmannParameters
    log_odds: Floats  #: of the visible units in the data, where importance sampling starts
    encoding: PatternEncoding
    parameters: dict[str, Any]

    def _build_dataset(self) -> xr.Dataset:
        edges = sparse.triu(self.machine.matrix, 1, "coo")
        variables = {
            "first": ("edge", edges.row),
            "second": ("edge", edges.col),
            "weight": ("edge", edges.data),
            "bias": ("unit", self.machine.biases),
            "log_odds": ("visible", self.log_odds),
        }
        notes = json.dumps([self.encoding, self.parameters], default=lambda each: each.tolist())
        attributes = {"kind": _FORMAT_TAG, "temperature": self.machine.temperature, "notes": notes}
        return xr.Dataset(variables, attrs=attributes)

    def encode_zip(self) -> bytes:
        files: dict[str, Any] = {}
        self._build_dataset().to_zarr(MemoryStore(files), consolidated=False, zarr_format=3)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in sorted(files.items()):
                archive.writestr(zipfile.ZipInfo(name), content.to_bytes())
        return buffer.getvalue()


def save_machine(fitted: FittedMachine, path: Path) -> None:
    """Replaces an earlier machine, and nothing else."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        try:
            load_machine(path)
        except InputError:
            raise InputError(
                f"{path} exists and is no saved machine; choose another name"
            ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".zip":
        write_atomically(path, fitted.encode_zip())
    else:
        write_zarr(fitted._build_dataset(), path)


def load_machine(path: Path) -> FittedMachine:
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    try:
        store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
        with xr.open_zarr(store, consolidated=False, chunks=None) as lazy:
            saved = lazy.load()
        if saved.attrs["kind"] != _FORMAT_TAG:
            raise ValueError
        (shape, *encoding), parameters = json.loads(saved.attrs["notes"])
        ends, units = np.stack([saved["first"], saved["second"]]), saved.sizes["unit"]
        entries = np.tile(saved["weight"], 2), tuple(np.hstack([ends, ends[::-1]]))
        matrix = sparse.csr_array(entries, (units, units))
    except Exception:  # Zarr, xarray and zipfile raise many exception types
        raise InputError(f"{path} holds no saved Boltzmann machine, or a corrupt one") from None
    machine = BoltzmannParameters.from_matrix(
        saved.sizes["visible"], matrix, saved["bias"].values, saved.attrs["temperature"]
    )
    return FittedMachine(
        machine, saved["log_odds"].values, PatternEncoding(tuple(shape), *encoding), parameters
    )
