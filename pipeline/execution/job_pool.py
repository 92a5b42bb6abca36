"""Keeps as many batch jobs queued or running as there is work for, and replaces those that end."""

import itertools
import json
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

lazy from distributed import Client

from pipeline.core.errors import InputError
from pipeline.execution import batch_systems
from pipeline.execution.batch_systems import BATCH_SYSTEMS, BatchJob, CommandError, group_by_cluster
from pipeline.execution.clusters import ClusterConnection
lazy from pipeline.execution.dask_internals import PrivateScheduler

_MAX_FAILED_STARTS = 3
#: The delay after a rejected submission, which may be due to a per-user job limit.
_RESUBMIT_SECONDS = 60.0
_SLOW_COMMAND_SECONDS = 2.0
#: After this time the submitter continues to cancel in the background.
_CLOSE_TIMEOUT_SECONDS = 30.0
_HINTS = {
    "PartitionTimeLimit": "cluster.walltime exceeds the partition's limit",
    "QOSMaxWallDurationPerJobLimit": "cluster.walltime exceeds the limit of the QOS",
    "AssocMaxWallDurationPerJobLimit": "cluster.walltime exceeds the account's limit",
    "PartitionConfig": "the partition cannot provide what the job requests",
}


class JobSpec(NamedTuple):
    system_name: str
    job_name: str  #: unique to this run
    max_job_count: int
    core_count: int
    environment: Mapping[str, str]  #: of the submit command
    build_script: Callable[[str], str]  #: from the worker's name


class BatchConnection(ClusterConnection):
    """A thread runs the commands, so that a slow batch system does not block the driver."""

    def __init__(self, spec: JobSpec, scheduler: PrivateScheduler, client: Client) -> None:
        super().__init__(client, scheduler.secret_path, may_adapt=False)
        self._spec, self._scheduler = spec, scheduler
        self._system = BATCH_SYSTEMS[spec.system_name]
        self._worker_names = (f"worker-{number}" for number in itertools.count())
        self._jobs: dict[str, BatchJob] = {}  # by the worker's name
        self._wait_reasons: dict[BatchJob, str] = {}
        self._connected_names: set[Any] = set()
        self._failed_start_count = 0  # consecutive jobs that ended without their worker connecting
        self._start_time = self._list_time = self._command_time = time.monotonic()
        self._submit_error, self._list_error, self._submit_time = "", "", 0.0
        self._error: Exception | None = None
        self._thread = threading.Thread()
        self._submitter = subprocess.Popen(
            [sys.executable, "-I", batch_systems.__file__, spec.system_name, spec.job_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=spec.environment,
            text=True,
            start_new_session=True,
        )

    def close(self) -> None:
        """Cancel every job, one that is being submitted included."""
        with suppress(OSError):
            self._send_line("")  # a forked child of the driver may hold the pipe open
        with suppress(subprocess.TimeoutExpired):
            self._submitter.wait(_CLOSE_TIMEOUT_SECONDS)

    def get_dashboard_url(self) -> str | None:
        """Dask would give the scheduler's own address, where the dashboard does not listen."""
        link = super().get_dashboard_url()
        return link and link.replace(f"//{self._scheduler.ip}:", "//127.0.0.1:")

    def scale_workers(self, item_count: int) -> None:
        if new_names := self._scheduler.list_worker_names() - self._connected_names:
            self._connected_names, self._failed_start_count = self._connected_names | new_names, 0
        if self._error:
            raise self._error
        if not self._thread.is_alive():
            job_count = min(self._spec.max_job_count, -(-item_count // self._spec.core_count))
            self._command_time = time.monotonic()
            self._thread = threading.Thread(
                target=self._update_jobs, args=(job_count,), daemon=True
            )
            self._thread.start()

    def describe_wait(self) -> list[str]:
        counts = Counter(
            self._wait_reasons.get(job, "")
            for name, job in self._jobs.copy().items()
            if name not in self._connected_names
        )
        reasons = []
        for reason, count in counts.items():
            jobs = f"{count} job{'s' * (count > 1)}"
            hint = f": {_HINTS[reason]}" if reason in _HINTS else ""
            reasons.append(
                f"{jobs} pending ({reason}{hint})"
                if reason
                else f"{jobs} submitted but not yet connected to {self._scheduler.address}"
            )
        seconds = time.monotonic() - self._command_time
        if self._thread.is_alive() and seconds > _SLOW_COMMAND_SECONDS:
            reasons.append(f"{self._spec.system_name} has not responded for {seconds:.0f} s")
        return reasons + [text for text in (self._submit_error, self._list_error) if text]

    def _update_jobs(self, job_count: int) -> None:
        try:
            now = time.monotonic()
            if now > self._list_time + min(1 + (now - self._start_time) / 10, 30):
                self._remove_ended_jobs()
                self._list_time = time.monotonic()
            while (
                len(self._jobs) < job_count
                and self._failed_start_count < _MAX_FAILED_STARTS
                and time.monotonic() > self._submit_time
            ):
                self._submit_job()
            if not self._jobs:
                raise self._make_error(
                    self._submit_error
                    or f"the jobs end before their workers reach {self._scheduler.address}; "
                    "cluster.log_directory=DIR saves their output"
                )
        except Exception as error:  # `scale_workers` raises it in the driver's thread
            self._error = error

    def _submit_job(self) -> None:
        name, self._command_time = next(self._worker_names), time.monotonic()
        self._send_line(json.dumps(self._spec.build_script(name)))
        assert self._submitter.stdout
        if not (line := self._submitter.stdout.readline()):
            raise ChildProcessError("the process that submits the jobs has ended")
        reply = json.loads(line)
        if "job" in reply:
            self._jobs[name], self._submit_error = BatchJob(*reply["job"]), ""
        elif reply["is_fatal"]:
            raise self._make_error(reply["error"])
        else:
            self._submit_error = f"{self._system.submit_command} refused the job: {reply['error']}"
            self._submit_time = time.monotonic() + _RESUBMIT_SECONDS

    def _send_line(self, line: str) -> None:
        assert self._submitter.stdin
        self._submitter.stdin.write(f"{line}\n")
        self._submitter.stdin.flush()

    def _remove_ended_jobs(self) -> None:
        try:
            self._wait_reasons = {
                BatchJob(job_id, cluster): reason
                for cluster, job_ids in group_by_cluster(self._jobs.values()).items()
                for job_id, reason in self._system.list_jobs(cluster, job_ids).items()
            }
        except CommandError as error:
            self._list_error = f"the jobs cannot be listed: {error}"
            return
        self._list_error = ""
        for name, job in list(self._jobs.items()):
            if job not in self._wait_reasons:
                del self._jobs[name]
                self._failed_start_count += name not in self._connected_names
                self._submit_time = 0.0

    def _make_error(self, reason: str) -> InputError:
        return InputError(f"cluster={self._spec.system_name}: {reason}")
