"""The files that are derived from a study's samples, and their removal once they are outdated."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pipeline import __version__
from pipeline.api.loading import format_config
from pipeline.core.samples import Samples
from pipeline.core.study import Study
from pipeline.storage.atomic_files import write_atomically
from pipeline.storage.zarr_stores import invalidate_zarr, update_attributes

EXPORT_NAME = "samples.zarr"
_REPORT_NAME, _FIGURES_NAME = "report.html", "figures"
_INDEX_NAME = ".drawn.json"
_OUTDATED_MESSAGE = "Sampling has resumed since this summary was written; run `spinsweep report`"


def compute_digest(samples: Samples[Study]) -> str:
    """Changes with anything that a report or an export shows."""
    config = format_config(samples.study, exclude=["cluster", "report"])
    digest = hashlib.sha256(f"{__version__} {config}".encode())
    for group_id, location in sorted(samples.store.locations.items()):
        digest.update(json.dumps([group_id, location.progress]).encode())
    return digest.hexdigest()[:32]


def write_file_set(directory: Path, files: Mapping[str, bytes], sync: bool = True) -> None:
    """Replace the files of the previous call. An index lists them, so that a user's files stay."""
    index = directory / _INDEX_NAME
    if any(Path(name).name != name for name in files):
        raise ValueError(f"expected plain file names, got {list(files)}")
    with suppress(OSError, ValueError, TypeError):
        outdated = set(json.loads(index.read_bytes())) - set(files)
        for path in directory.iterdir():
            if path.name in outdated:
                path.unlink()
    if files:
        write_atomically(index, json.dumps(list(files)).encode())
    else:
        index.unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(directory / name, content, sync)


def write_report(directory: Path, page: str, figures: Mapping[str, bytes]) -> None:
    figure_directory = directory / _FIGURES_NAME
    if figure_directory.is_symlink():
        figure_directory.unlink()
    figure_directory.mkdir(exist_ok=True)
    write_file_set(figure_directory, figures, sync=False)
    write_atomically(directory / _REPORT_NAME, page.encode())


def remove_outdated_report(directory: Path, digest: str) -> None:
    with suppress(FileNotFoundError):
        if digest.encode() in (directory / _REPORT_NAME).read_bytes():
            return
    _remove_report(directory)


def _remove_report(directory: Path) -> None:
    (directory / _REPORT_NAME).unlink(missing_ok=True)
    figure_directory = directory / _FIGURES_NAME
    if figure_directory.is_symlink():
        figure_directory.unlink()
    elif figure_directory.is_dir():
        write_file_set(figure_directory, {})
        with suppress(OSError):  # it holds a user's files
            figure_directory.rmdir()


def invalidate_outputs(directory: Path) -> None:
    """Before samples are added, since a run that is killed never reaches its report."""
    _remove_report(directory)
    invalidate_zarr(directory / EXPORT_NAME)
    update_attributes(directory / "summary.zarr", outdated=_OUTDATED_MESSAGE)
