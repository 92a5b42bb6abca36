"""Every use of Numba's private API. tests/simd/test_kernel_cache.py fails if one changes."""

import hashlib
import pickle
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.cpython.unsafe.numbers import trailing_zeros

__all__ = ["NO_REFCOUNT", "cgutils", "cpu_target", "enable_cache", "trailing_zeros"]

#: JIT options that disable reference counting, and with it the allocation of arrays.
NO_REFCOUNT: dict[str, Any] = {"_nrt": False}

_CONFIG_LOCK = threading.Lock()


def enable_cache(dispatcher: Any, directory: Path) -> None:
    """Cache the dispatcher's machine code under `directory`, or where Numba finds write access."""
    with _CONFIG_LOCK:
        user_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
        try:
            with suppress(RuntimeError, OSError):  # nothing is writable: compile in every process
                dispatcher._cache = _SharedCache(dispatcher.py_func)
        finally:
            numba.config.CACHE_DIR = user_directory


class _SharedCache(FunctionCache):
    """A cache that many machines may share, in which an I/O error costs one compilation.

    Numba numbers the data files of an index without a lock, so two processes that add different
    signatures at once can load each other's machine code. Here each signature has its own index.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # NFS raises ESTALE if another node replaces the file; a crash can truncate it.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self._select_index(sig, target_context.codegen())
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._select_index(sig, data.codegen)
            self.flush()  # the index may be corrupt
            super().save_overload(sig, data)

    def _select_index(self, sig: Any, codegen: Any) -> None:
        """Numba holds its global compiler lock around each load and save."""
        digest = hashlib.sha256(repr(self._index_key(sig, codegen)).encode()).hexdigest()[:16]
        self._cache_file = IndexDataCacheFile(
            self.cache_path,
            f"{self._impl.filename_base}.{digest}",
            self._impl.locator.get_source_stamp(),
        )
