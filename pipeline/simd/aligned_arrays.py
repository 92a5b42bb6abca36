"""Arrays for the vector kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipeline.simd.vector import WORD_BYTES


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate zeros aligned to a cache line: a word that straddles two costs two loads."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    buffer = np.zeros(size + WORD_BYTES, np.uint8)
    start = -buffer.__array_interface__["data"][0] % WORD_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)
