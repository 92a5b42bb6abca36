"""Cluster settings, and the connection to a cluster's workers."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

lazy from dask.system import CPU_COUNT
lazy from distributed import Client as Client  # for annotations outside this package

from pipeline.core.errors import InputError
from pipeline.core.settings import ConfigGroupOption, PositiveInt
lazy from pipeline.execution.dask_internals import has_dashboard_plots, silence_logging_cmgr
lazy from pipeline.execution.local_scheduler import start_scheduler

_CONNECT_TIMEOUT_SECONDS = 10


class ClusterConnection:
    """A connected client; subclasses also start and replace the workers."""

    def __init__(self, client: Client, dashboard_path: str = "", may_adapt: bool = True) -> None:
        self.client, self._dashboard_path = client, dashboard_path
        self.may_adapt = may_adapt  #: a user's cluster may scale with the number of waiting tasks

    def scale_workers(self, item_count: int) -> None:
        """Adjust the worker count to `item_count` unfinished items; called at every tick."""

    def describe_wait(self) -> list[str]:
        """Return the known reasons why workers are absent."""
        return []

    def get_address(self) -> str:
        return str(getattr(self.client.scheduler, "address", ""))

    def get_dashboard_url(self) -> str | None:
        """Return the URL of a working dashboard page, or None if the scheduler has none."""
        try:
            root = self.client.dashboard_link.removesuffix("/status") + self._dashboard_path
        except KeyError:
            return None
        if has_dashboard_plots(self.client):
            return f"{root}/status"
        return f"{root}/info/main/workers.html (tables only; its plots need bokeh)"


class Cluster(ConfigGroupOption):
    workers: PositiveInt | None

    @abstractmethod
    def open_connection(self) -> AbstractContextManager[ClusterConnection]:
        """Connect, or raise `InputError` if the cluster cannot provide workers."""

    @contextmanager
    def open_client(self) -> Iterator[Client]:
        with self.open_connection() as connection:
            yield connection.client

    def count_threads(self) -> int:
        """Return the expected thread count, for time estimates."""
        return int(self.workers or CPU_COUNT)


class LocalClusterSettings(Cluster):
    """Threads, since the kernels release the GIL and threads start in a third of the time.

    Scheduler, worker and client communicate through queues. A socket, even on loopback, would let
    every user of the machine run code as this one.
    """

    dashboard: bool = False

    @contextmanager
    def open_connection(self) -> Iterator[ClusterConnection]:
        if self.count_threads() > 4096:
            raise InputError(f"cluster.workers must be at most 4096 threads, got {self.workers}")
        with start_scheduler(self.dashboard, self.count_threads()) as (scheduler, client):
            yield ClusterConnection(client, scheduler.secret_path, may_adapt=False)


class RemoteClusterSettings(Cluster):
    """A scheduler that is already running. Its keys, if it has any, come from Dask's config."""

    address: str

    @contextmanager
    def open_connection(self) -> Iterator[ClusterConnection]:
        try:
            client = Client(self.address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"cluster.address={self.address}: {error}") from None
        with silence_logging_cmgr(logging.CRITICAL), closing(client):  # the driver reports errors
            yield ClusterConnection(client)
