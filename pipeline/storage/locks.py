"""Inter-process locks that are released even if their holder is killed.

The kernel releases a flock when its process ends. Some cluster file systems have no flock. There
the lock is a lease: a file that its holder touches regularly, and that expires when it stops.
"""

import errno
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

Notify = Callable[[str], None]
#: All processes must use the same duration, so changing it breaks locking between versions.
LEASE_SECONDS = 30.0
_HEARTBEATS_PER_LEASE = 15
_NOTICE_SECONDS = 1.0
_FLOCK_UNSUPPORTED = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@contextmanager
def hold_lock(path: Path, timeout: float, notify: Notify | None = None) -> Iterator[None]:
    """Raises `filelock.Timeout` if a live process holds the lock for `timeout` seconds."""
    notify = notify or logging.getLogger("spinsweep").warning
    try:
        lock = _acquire_flock(path, timeout, notify)
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED:
            raise
        lock = _acquire_lease(_get_lease_path(path), timeout, notify)
    with lock:
        yield


def is_locked(path: Path) -> bool:
    """Does not wait, so an abandoned lease counts as held until it expires."""
    with suppress(OSError):
        if time.time() - _get_lease_path(path).stat().st_mtime < LEASE_SECONDS:
            return True
    try:
        if path.exists():
            with filelock.FileLock(path, fallback_to_soft=False).acquire(0.1):
                pass
    except OSError as error:  # in a read-only directory the state is unknown
        return isinstance(error, filelock.Timeout)
    return False


def _get_lease_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def _acquire_flock(path: Path, timeout: float, notify: Notify) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(path, fallback_to_soft=False)
    if timeout <= _NOTICE_SECONDS:
        return lock.acquire(timeout)
    with suppress(filelock.Timeout):
        return lock.acquire(_NOTICE_SECONDS)
    notify(f"Waiting up to {timeout:.0f} s for another process to release {path}")
    return lock.acquire(timeout - _NOTICE_SECONDS)


def _acquire_lease(path: Path, timeout: float, notify: Notify) -> filelock.AcquireReturnProxy:
    heartbeat_seconds = LEASE_SECONDS / _HEARTBEATS_PER_LEASE
    lease = filelock.SoftFileLease(
        path, lease_duration=LEASE_SECONDS, heartbeat_interval=heartbeat_seconds
    )
    with suppress(filelock.Timeout):
        return lease.acquire(min(heartbeat_seconds, _NOTICE_SECONDS))
    notify(
        f"Waiting for the lock {path}. If its process was killed, it expires in "
        f"{LEASE_SECONDS:.0f} s"
    )
    start_time, first_heartbeat = time.monotonic(), _read_heartbeat(path)
    while True:
        try:
            return lease.acquire(heartbeat_seconds)
        except filelock.Timeout:
            is_alive = _read_heartbeat(path) != first_heartbeat
            if time.monotonic() - start_time > timeout + (0 if is_alive else 2 * LEASE_SECONDS):
                raise


def _read_heartbeat(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None
