"""The time that each thread spends compiling, loading kernels, or waiting for the compiler."""

import threading
import time
from typing import Any

from numba.core import event


class _ThreadState(threading.local):
    depth = 0
    start_time = total_seconds = 0.0


_state = _ThreadState()


class _LockListener(event.Listener):
    def on_start(self, _: Any) -> None:
        if not _state.depth:
            _state.start_time = time.monotonic()
        _state.depth += 1

    def on_end(self, _: Any) -> None:
        if _state.depth == 1:
            _state.total_seconds += time.monotonic() - _state.start_time
        _state.depth = max(_state.depth - 1, 0)  # the lock may have been held at registration


event.register("numba:compiler_lock", _LockListener())


def get_compile_seconds() -> float:
    """Return the calling thread's total."""
    return _state.total_seconds
