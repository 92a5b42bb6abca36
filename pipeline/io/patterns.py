"""A user's binary patterns: the rows of a table, or images of one size."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home
from pipeline.io.images import convert_to_grey, read_pages
from pipeline.io.options import TableOptions
from pipeline.io.tables import Table, load_binary, read_table

Bits = NDArray[np.bool_]

MAX_VALUES = 2**31
_IMAGE_SUFFIXES = ".bmp .gif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp"


class PatternEncoding(NamedTuple):
    """The user's representation of patterns, which cues and results share."""

    shape: tuple[int, ...]
    off_value: int  #: 0 or -1; on is 1
    threshold: float | None = None

    def decode_patterns(self, data: Any, name: str, graded: bool = False) -> NDArray[np.float64]:
        """Return [pattern, unit] as ±1, or 0 if unknown; `graded` allows intermediate values."""
        unit_count = math.prod(self.shape)
        try:
            values = np.asarray(data, np.float64)
        except TypeError, ValueError:
            raise InputError(f"{name} must be numbers in rows of equal length") from None
        has_valid_shape = (
            values.shape[-1:] == (unit_count,) or values.shape[-len(self.shape) :] == self.shape
        )
        if not values.size or not has_valid_shape:
            raise InputError(
                f"{name} has the shape {values.shape}; a pattern has {unit_count} values"
            )
        values = values.reshape(-1, unit_count)
        # The network's outputs are already 0/1, and must survive a round trip.
        if self.threshold is not None and ((values != 1) & (abs(values) > 0)).any():
            spins = np.where(values > self.threshold, 1.0, -1.0)
        else:
            spins = values if self.off_value else 2 * values - 1
        spins = np.where(np.isnan(values), 0.0, spins)
        is_invalid = abs(spins) > 1 if graded else (abs(spins) != 1) & (abs(values) > 0)
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(
                f"{name}, row {row + 1}, column {column + 1}: {values[row, column]:g} is not "
                f"{self.off_value} or 1, as the patterns were, nor NaN for unknown"
            )
        return spins

    def format_size(self) -> str:
        return "×".join(map(str, self.shape[::-1]))

    def encode_spins(self, spins: NDArray[Any]) -> NDArray[Any]:
        """Invert `decode_patterns`. Integers stay integers."""
        if self.off_value:
            return spins
        return (spins + 1) / 2 if spins.dtype.kind == "f" else (spins + 1) // 2


class Patterns(NamedTuple):
    bits: Bits  #: [pattern, unit]
    encoding: PatternEncoding


def convert_to_spins(bits: Bits) -> NDArray[np.int8]:
    return np.asarray(2 * bits.astype(np.int8) - 1)


def read_patterns(sources: Sequence[Any], threshold: float | None = None) -> Patterns:
    return read_described_patterns(sources, threshold)[0]


def read_described_patterns(
    sources: Sequence[Any], threshold: float | None = None, options: TableOptions | None = None
) -> tuple[Patterns, str]:
    """Read image directories, images, tables and arrays; also return a one-line description.

    A number is on above `threshold`; without one it must be 0/1 or ±1. A pixel is on if it is
    brighter than `threshold`, or than ½. Several arrays are taken as one pattern each.
    """
    if len(sources) > 1 and all(hasattr(source, "shape") for source in sources):
        if len({source.shape for source in sources}) > 1:
            raise InputError("the arrays of the input differ in shape; patterns must have one size")
        sources = [np.stack(sources)]
    files = [file for source in sources for file in _list_files(source)]
    chunks = _read_sources(files, threshold, options)
    _, (bits, encoding), name = next(chunks)
    arrays, value_count = [bits], bits.size
    for file, (bits, other_encoding), _ in chunks:
        if other_encoding.shape != encoding.shape:
            raise InputError(
                f"{file} has the size {other_encoding.format_size()}, but {files[0]} has "
                f"{encoding.format_size()}; patterns must have one size"
            )
        if (value_count := value_count + bits.size) > MAX_VALUES:
            raise InputError(f"{file}: the patterns may hold {MAX_VALUES:,} values in all")
        arrays.append(bits)
    bits = np.concatenate(arrays)
    rule = "on is 1" if threshold is None else f"on is above {threshold:g}"
    if threshold is None and _is_image(files[0]):
        rule = "on is brighter than 0.5"
    others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    size = encoding.format_size()
    description = f"Read {name}{others}: {len(bits):,} patterns of {size} units; {rule}"
    return Patterns(bits, encoding), description


def _read_sources(
    files: Sequence[Any], threshold: float | None, options: TableOptions | None
) -> Iterator[tuple[Any, Patterns, str]]:
    """Yield the source, patterns and description of each table, image or page."""
    for file in files:
        if not _is_image(file):
            yield file, *_convert_table(file, threshold, options)
            continue
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"threshold={threshold:g}: a pixel runs from 0 (black) to 1 (white)")
        for pixels in map(convert_to_grey, read_pages(file)):
            bits = pixels > (0.5 if threshold is None else threshold)
            encoding = PatternEncoding(pixels.shape, 0, threshold)
            yield file, Patterns(bits.reshape(1, -1), encoding), str(file)


def _is_image(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in _IMAGE_SUFFIXES.split()


def _list_files(source: Any) -> list[Any]:
    """Expand a directory to its images, with 2.png before 10.png."""
    if not isinstance(source, str | Path):
        return [source]
    if not (path := expand_home(source)).is_dir():
        return [path]
    files = [file for file in path.glob("[!.]*") if _is_image(file)]
    if not files:
        raise InputError(f"{source} holds no images ({_IMAGE_SUFFIXES})")
    return sorted(files, key=lambda f: (re.sub(r"\d+", lambda n: n[0].zfill(20), f.name), f.name))


def _convert_table(
    source: Any, threshold: float | None, options: TableOptions | None
) -> tuple[Patterns, str]:
    name = str(source) if isinstance(source, Path) else "input"
    if name.lower().endswith(".npy"):
        source = load_binary(source)
    is_numeric = isinstance(source, np.ndarray) and source.dtype.kind in "buif" and source.size
    if is_numeric and not (options and options.columns):
        # Not through read_table, whose floats would take eight times the memory.
        source = np.atleast_2d(source)
        shape, table = source.shape[1:], Table(name, source.reshape(len(source), -1))
    else:
        table = read_table(source, options)
        shape = table.values.shape[1:]
    if math.prod(table.values.shape) > MAX_VALUES:
        raise InputError(f"{name}: the patterns may hold {MAX_VALUES:,} values in all")
    values = table.to_dense()
    if threshold is not None:
        _reject_invalid(table, ~np.isfinite(values), "is not a finite number")
        return Patterns(values > threshold, PatternEncoding(shape, 0, threshold)), table.describe()
    bits, zeros, negatives = values == 1, values == 0, values == -1
    hint = "set threshold to say above what a value is on"
    _reject_invalid(table, ~(bits | zeros | negatives), f"is not binary (0/1 or ±1); {hint}")
    if zeros.any() and negatives.any():
        minority = min(zeros, negatives, key=np.count_nonzero)
        _reject_invalid(table, minority, f"is not binary, as the data hold both 0 and -1; {hint}")
    return Patterns(bits, PatternEncoding(shape, 0 if zeros.any() else -1)), table.describe()


def _reject_invalid(table: Table, is_invalid: Bits, problem: str) -> None:
    if is_invalid.any():
        row, column = divmod(int(is_invalid.argmax()), is_invalid.shape[1])
        value = table.values[row, column]
        raise InputError(f"{table.locate(row)}, column {column + 1}: {value:g} {problem}")
