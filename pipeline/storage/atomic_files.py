"""Atomic writes: a concurrent reader, or one after a crash, sees the old or the new content.

Files are replaced by renaming, so a symbolic link at the destination is replaced and not followed.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import InputError

_MAX_NAME_CHARACTERS = 48  # of 4 bytes each; with the suffix that is under the usual 255 bytes


def make_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:_MAX_NAME_CHARACTERS]}.{uuid.uuid4().hex}.tmp")


def remove_path(path: Path) -> None:
    """Remove a file, a directory tree or a symbolic link, but never a link's target."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path, pattern: str = "*") -> None:
    """Remove the temporary copies that a killed writer left of the paths matching `pattern`."""
    for path in directory.glob(f".{pattern}.{'[0-9a-f]' * 32}.tmp"):
        remove_path(path)


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is in `directory` after resolving symbolic links."""
    return path.resolve().is_relative_to(directory.resolve())


def confine_writes(samples_directory: Path) -> None:
    """Reject links out of the study directory, and remove links at the paths of lock files."""
    study_directory = samples_directory.parent
    for path in (samples_directory, samples_directory / "batches"):
        if not is_inside(path, study_directory):
            raise InputError(
                f"{path} is a link to {path.resolve()}, outside the study directory; "
                "replace the link with a copy of its target"
            )
    for path in samples_directory.glob(".*"):
        if path.is_symlink():
            path.unlink(missing_ok=True)


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` with `path` as its filename, instead of a temporary file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def write_atomically(path: Path, data: bytes, sync: bool = True) -> None:
    """Without `sync`, a power failure may leave the file empty."""
    temporary = make_temporary_path(path)
    try:
        with name_write_errors(path):
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    with suppress(OSError):  # unsupported on some platforms
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
