"""Image files and arrays as brightness from 0 (black) to 1 (white), as a viewer shows them."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home

Pixels = NDArray[np.float32]

MAX_PIXELS = 2**24
#: Not every format that Pillow knows: some of the others run external programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SUBFILE_TYPE = 254  # the TIFF tag whose lowest bit marks a reduced copy
_HIGH_DEPTH_MODES = ("I", "F")  # the first letter of the modes that `convert` would clip to 8 bits


def read_image(source: Any) -> Pixels:
    """Read a path or an array as [row, column, channel], with 1 (grey) or 3 channels.

    The EXIF orientation is applied, and transparent pixels are composited on white.
    """
    if isinstance(source, str | Path):
        pages = read_pages(source)
        first = next(pages)
        if next(pages, None) is not None:
            raise InputError(f"{source} has several pages; save the one to use as a separate file")
        return first
    return _composite_on_white(_normalize_values(np.asarray(source), "the image"))


def read_pages(path: str | Path) -> Iterator[Pixels]:
    """Yield every page of a TIFF, or frame of an animation, in the form of `read_image`."""
    for values in _decode_pages(expand_home(path)):
        yield _composite_on_white(_normalize_values(values, str(path)))


def convert_to_grey(pixels: Pixels) -> Pixels:
    """Convert a result of `read_image` to luma[row, column]."""
    return pixels[..., 0] if pixels.shape[-1] == 1 else (pixels * _LUMA).sum(-1)


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def _decode_pages(path: Path) -> Iterator[NDArray[Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            file = Image.open(path, formats=_FORMATS)
        with file:
            for index, page in enumerate(ImageSequence.Iterator(file)):
                if index and _is_preview(page):
                    continue
                _check_size(page.height, page.width, str(path))
                with warnings.catch_warnings(action="ignore"):
                    values = _convert_page(ImageOps.exif_transpose(page), path, file.format)
                yield values
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: an image may have {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not an image; save it as PNG or JPEG") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three for corrupt data
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise InputError(f"cannot read {path}: {cause}") from None


def _is_preview(page: Image.Image) -> bool:
    """Cameras and scanners append smaller copies of the image."""
    return page.format == "MPO" or bool(getattr(page, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & 1)


def _convert_page(image: Image.Image, path: Path, file_format: str | None) -> NDArray[Any]:
    if not image.mode.startswith(_HIGH_DEPTH_MODES):
        return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    values = np.asarray(image)
    if image.mode == "I" and values.min() < 0:  # Pillow also wraps unsigned values to int32
        raise InputError(f"{path} has values below 0 or above 2³¹; rescale it to 8 or 16 bits")
    if image.mode == "F" or (image.mode == "I" and file_format == "TIFF"):
        return values
    return np.where(values == image.info.get("transparency", -1), 65535, values).astype(np.uint16)


def _check_size(height: int, width: int, name: str) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} is {width}×{height}; an image may have {MAX_PIXELS:,} pixels")


def _normalize_values(values: NDArray[Any], name: str) -> Pixels:
    """Scale to [0, 1]. White is the maximum of uint8 or uint16, or is inferred from `values`."""
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or values.shape[2] > 4 or not values.size:
        raise InputError(f"{name} must be [row, column] or [row, column, channel]: {values.shape}")
    _check_size(values.shape[0], values.shape[1], name)
    if values.dtype.kind not in "buif" or not np.isfinite(values).all():
        raise InputError(f"{name} must hold finite numbers")
    if values.dtype in (np.uint8, np.uint16):
        white = np.iinfo(values.dtype).max
    else:
        white = 1 if values.max() <= 16 else 255 if values.max() <= 4096 else 65535
        if values.dtype.kind in "iu" and values.max() > white == 65535:
            white = 2 ** int(values.max()).bit_length() - 1
    return values.astype(np.float32) / np.float32(white)


def _composite_on_white(pixels: Pixels) -> Pixels:
    if pixels.shape[2] in (2, 4):
        colour, alpha = pixels[..., :-1], pixels[..., -1:]
        pixels = colour * alpha + (1 - alpha)
    return np.ascontiguousarray(pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels)
