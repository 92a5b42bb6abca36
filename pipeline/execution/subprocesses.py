"""Calls in child processes, for Python-bound work, which the GIL serializes in threads.

`multiprocessing` does not fit: it runs the user's main script again in each child, and a Dask
worker is a daemon, which it forbids to have children. These children have only a pair of pipes,
and exit when those close, so none outlives a killed parent by more than its current call.
"""

import os
import pickle
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

lazy import cloudpickle

from pipeline.execution.memory_limits import limit_process_count

#: About twice the time that a child takes to import the package.
STARTUP_SECONDS = 3.0
#: Long enough for the children that sampled a study to reduce it too.
_IDLE_TIMEOUT_SECONDS = 10.0
_BOOTSTRAP = (
    f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.serve_calls()"
)

_idle_children: list[_ChildProcess] = []
_idle_lock = threading.Lock()


class _ChildProcess:
    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,  # Ctrl-C is for the parent to handle
        )
        self._function: Any = None
        self.idle_timer: threading.Timer | None = None

    def call_function(self, function: Callable[[Any], Any], argument: Any) -> tuple[bool, Any]:
        """Return whether the call succeeded, and its result or exception."""
        request = cloudpickle.dumps((None if function == self._function else function, argument))
        self._function = function
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            self.close()
            raise ChildProcessError(
                f"a worker process ended with exit code {self._process.returncode}; "
                "if that is -9, the system may be out of memory"
            ) from None

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


def call_in_subprocess[Argument, Result](
    function: Callable[[Argument], Result], argument: Argument
) -> Result:
    """Call `function` in an idle child process, which caches it for the next call."""
    with _idle_lock:
        child = _idle_children.pop() if _idle_children else None
    if child and child.idle_timer:
        child.idle_timer.cancel()
    child = child or _ChildProcess()
    succeeded, result = child.call_function(function, argument)
    child.idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _close_if_idle, [child])
    child.idle_timer.daemon = True
    child.idle_timer.start()
    with _idle_lock:
        _idle_children.append(child)
    if not succeeded:
        raise result
    return result


def _close_if_idle(child: _ChildProcess) -> None:
    with _idle_lock:
        if child not in _idle_children:
            return
        _idle_children.remove(child)
    child.close()


def serve_calls() -> None:
    """Run a child's main loop."""
    responses = os.fdopen(os.dup(1), "wb")
    function: Any = None
    os.dup2(2, 1)  # a stray print must not corrupt a response
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            new_function, argument = pickle.load(sys.stdin.buffer)
            function = new_function or function
            try:
                response = True, function(argument)
            except Exception as error:
                response = False, error
            pickle.dump(response, responses)
            responses.flush()
    os._exit(0)


def map_on_cores[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], core_count: int
) -> Iterator[Result]:
    """Map in this process, then in child processes once the timings show them to be faster."""
    durations: list[float] = []
    for index, item in enumerate(items):
        remaining_count = len(items) - index
        # The median, since the first call also imports modules and loads kernels.
        seconds_left = remaining_count * statistics.median_low(durations) if index > 1 else 0
        process_count = min(core_count, remaining_count, int(seconds_left / STARTUP_SECONDS))
        if process_count > 1 and (process_count := limit_process_count(process_count)) > 1:
            executor = ThreadPoolExecutor(process_count)
            try:
                yield from executor.map(
                    partial(call_in_subprocess, function),
                    items[index:],
                    buffersize=4 * process_count,
                )
            finally:
                executor.shutdown(wait=False, cancel_futures=True)
            return
        start_time = time.monotonic()
        result = function(item)
        durations.append(time.monotonic() - start_time)
        yield result
