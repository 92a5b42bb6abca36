"""What only a command may do to its process: take the signals, and tune the collector."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_GC_DELAY_SECONDS, _EXIT_TIMEOUT_SECONDS = 2.0, 1.6
_SHOW_CURSOR = "\x1b[?25h\n"


@contextmanager
def configure_process(exit_message: str) -> Iterator[None]:
    """SIGINT, SIGTERM and SIGHUP raise `KeyboardInterrupt`, and the process then ends soon.

    Compiled code and the compiler cannot be interrupted, and every file is written atomically,
    so nothing is gained by waiting for them.
    """
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal_numbers.append(signal.SIGHUP)
    received_signals: list[int] = []
    exit_lock = threading.Lock()

    def exit_process(signal_number: int, has_unwound: bool) -> NoReturn:
        exit_lock.acquire()
        with suppress(OSError, RuntimeError):
            os.write(1, _SHOW_CURSOR.encode() * (not has_unwound and os.isatty(1)))
            os.write(2, os.fsencode(exit_message + "\n"))
        os._exit(128 + signal_number)

    def handle_signal(signal_number: int, _: Any) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:
            raise KeyboardInterrupt

    def enforce_exit_timeout() -> None:
        while (signal_number := reader.recv(1)[0]) not in signal_numbers:
            pass
        time.sleep(_EXIT_TIMEOUT_SECONDS)
        exit_process(signal_number, has_unwound=False)

    # Python runs a handler only between two instructions, but writes to this socket at once.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    threading.Thread(target=enforce_exit_timeout, daemon=True).start()
    for signal_number in signal_numbers:
        signal.signal(signal_number, handle_signal)
    # An interrupt that lands in a finalizer would be printed there.
    sys.unraisablehook = lambda event: None if received_signals else sys.__unraisablehook__(event)
    _defer_garbage_collection()
    try:
        yield
    finally:
        if received_signals:
            exit_process(received_signals[0], has_unwound=True)
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)
        gc.freeze()


def _defer_garbage_collection() -> None:
    """Imports make a million objects that live to the end; searching them finds nothing."""
    timer = threading.Timer(_GC_DELAY_SECONDS, gc.enable)
    timer.daemon = True
    gc.disable()
    timer.start()
