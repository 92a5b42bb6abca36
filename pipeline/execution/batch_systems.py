"""The commands of Slurm and PBS that submit, list and cancel jobs.

Run as a script, this file is the process that submits a driver's jobs. It cancels them when its
standard input closes, which happens however the driver ends. It therefore imports only the
standard library.
"""

import getpass
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

#: `sbatch` itself retries for two minutes while the controller is busy.
_SUBMIT_TIMEOUT_SECONDS, _COMMAND_TIMEOUT_SECONDS = 180, 60
_CANCEL_RETRY_SECONDS = (0, 1, 4)


class BatchJob(NamedTuple):
    job_id: str
    cluster: str  #: a Slurm cluster or a PBS server; empty for the default one


class CommandError(Exception):
    pass


class UnknownJobError(CommandError):
    """The submission succeeded, but its output has no job ID."""


class BatchSystem(ABC):
    submit_command: ClassVar[str]

    def submit_job(self, script: str) -> BatchJob:
        with tempfile.TemporaryDirectory() as private_directory:  # the script holds the TLS key
            path = Path(private_directory, "spinsweep.sh")
            path.write_text(script)
            output = _run_command([self.submit_command, str(path)], _SUBMIT_TIMEOUT_SECONDS)
        if job := self.parse_submission(output, script):
            return job
        raise UnknownJobError(
            f"{self.submit_command} printed no job ID, so a job may be left in the queue: "
            f"{' '.join(output.split())}"
        )

    @abstractmethod
    def parse_submission(self, output: str, script: str) -> BatchJob | None:
        """Sites print banners around the ID, so a match must be a whole line."""

    @abstractmethod
    def list_jobs(self, cluster: str, job_ids: Sequence[str]) -> dict[str, str]:
        """Map at least the active jobs among `job_ids` to the reason why each is pending."""

    @abstractmethod
    def build_cancel_command(self, cluster: str, job_ids: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def cancel_by_name(self, job_name: str, clusters: Sequence[str]) -> None:
        """Cancel a submission that reported an error or no ID, but may have been queued."""

    def cancel_jobs(self, cluster: str, job_ids: Sequence[str]) -> None:
        """The cancel command also fails on jobs that have ended, so the listing decides."""
        for delay_seconds in _CANCEL_RETRY_SECONDS:
            time.sleep(delay_seconds)
            command = self.build_cancel_command(cluster, job_ids)
            try:
                _run_command(command)
                return
            except CommandError as error:
                reason = str(error)
            with suppress(CommandError):
                if not (job_ids := sorted(self.list_jobs(cluster, job_ids).keys() & set(job_ids))):
                    return
        raise CommandError(f"{reason}. To cancel the remaining jobs, run: {shlex.join(command)}")


class SlurmSystem(BatchSystem):
    submit_command = "sbatch"

    def parse_submission(self, output: str, script: str) -> BatchJob | None:
        default_format = r"^Submitted batch job (\d+)(?: on cluster (\S+))?\s*$"
        parsable_format = r"^(\d+)(?:;(\S+))?\s*$"
        for pattern in default_format, parsable_format:
            if matches := re.findall(pattern, output, re.MULTILINE):
                return BatchJob(*matches[-1])
        return None

    def list_jobs(self, cluster: str, job_ids: Sequence[str]) -> dict[str, str]:
        command = ["squeue", "--noheader", "--all", "--format=%i %T %r"]
        output = _run_command(
            [*command, "--user", getpass.getuser(), *self._select_cluster(cluster)]
        )
        return dict(re.findall(r"^ *(\d+)\S*(?: +PENDING +(?!None$)(.*))?", output, re.MULTILINE))

    def build_cancel_command(self, cluster: str, job_ids: Sequence[str]) -> list[str]:
        return ["scancel", *self._select_cluster(cluster), *job_ids]

    def cancel_by_name(self, job_name: str, clusters: Sequence[str]) -> None:
        filters = f"--name={job_name}", f"--user={getpass.getuser()}"
        for cluster in clusters:
            _run_command(self.build_cancel_command(cluster, filters))

    def _select_cluster(self, cluster: str) -> list[str]:
        return [f"--clusters={cluster}"] if cluster else []


class PbsSystem(BatchSystem):
    submit_command = "qsub"

    def parse_submission(self, output: str, script: str) -> BatchJob | None:
        job_ids = re.findall(r"^(\d+)(?:\.[A-Za-z][\w.@-]*)?\s*$", output, re.MULTILINE)
        destinations = ["", *re.findall(r"^#PBS\b.* -q +(\S+)", script, re.MULTILINE)]
        return BatchJob(job_ids[-1], destinations[-1].partition("@")[2]) if job_ids else None

    def list_jobs(self, cluster: str, job_ids: Sequence[str]) -> dict[str, str]:
        server = ["-q", f"@{cluster}"] if cluster else []
        output = _run_command(["qselect", "-u", getpass.getuser(), *server])
        reasons = dict.fromkeys(set(re.findall(r"(?<!\S)\d+", output)) & set(job_ids), "")
        with suppress(CommandError):  # a job may have ended since
            details = reasons and _run_command(["qstat", "-f", *self._format_ids(cluster, reasons)])
            for section in (details or "").replace("\n\t", "").split("Job Id: ")[1:]:
                pattern = r"(\d+).*?job_state = [QHW]\n.*?comment = ([^\n]*)"
                if match := re.match(pattern, section, re.DOTALL):
                    reasons[match[1]] = match[2]
        return reasons

    def build_cancel_command(self, cluster: str, job_ids: Sequence[str]) -> list[str]:
        return ["qdel", *self._format_ids(cluster, job_ids)]

    def cancel_by_name(self, job_name: str, clusters: Sequence[str]) -> None:
        for cluster in clusters:
            server = ["-q", f"@{cluster}"] if cluster else []
            command = ["qselect", "-u", getpass.getuser(), "-N", job_name, *server]
            if job_ids := _run_command(command).split():
                _run_command(["qdel", *job_ids])

    def _format_ids(self, cluster: str, job_ids: Iterable[str]) -> list[str]:
        return [f"{job_id}.{cluster}@{cluster}" if cluster else job_id for job_id in job_ids]


BATCH_SYSTEMS: dict[str, BatchSystem] = {"slurm": SlurmSystem(), "pbs": PbsSystem()}


def group_by_cluster(jobs: Iterable[BatchJob]) -> dict[str, list[str]]:
    job_ids: dict[str, list[str]] = {}
    for job in jobs:
        job_ids.setdefault(job.cluster, []).append(job.job_id)
    return job_ids


def _run_command(command: Sequence[str], timeout: float = _COMMAND_TIMEOUT_SECONDS) -> str:
    """Return the standard output. The command runs in a new session, so Ctrl-C spares it."""
    # These variables would filter the jobs, or make scancel ask for confirmation.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=timeout,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandError(str(error)) from None
    if result.returncode:
        output = " ".join((result.stderr + result.stdout).split())
        raise CommandError(output or f"{command[0]} exited with {result.returncode}")
    return result.stdout


def serve_submissions(system: BatchSystem, job_name: str) -> None:
    """Submit each script, a line of JSON, and reply with a line. An empty line ends the service."""
    for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(signal_number, lambda *_: None)  # SIG_IGN would pass to the commands
    jobs, has_failed = [], False
    try:
        with suppress(BrokenPipeError, json.JSONDecodeError):
            for line in sys.stdin:
                try:
                    jobs.append(system.submit_job(json.loads(line)))
                    reply: object = {"job": jobs[-1]}
                except CommandError as error:
                    has_failed = True
                    reply = {"error": str(error), "is_fatal": isinstance(error, UnknownJobError)}
                os.write(1, f"{json.dumps(reply)}\n".encode())
    finally:
        ids_by_cluster = group_by_cluster(jobs)
        for cluster, job_ids in ids_by_cluster.items():
            try:
                system.cancel_jobs(cluster, job_ids)
            except CommandError as error:
                with suppress(OSError):  # the terminal may be gone
                    print(f"spinsweep: {error}", file=sys.stderr)
        if has_failed:
            with suppress(CommandError):
                system.cancel_by_name(job_name, list(ids_by_cluster) or [""])


if __name__ == "__main__":
    serve_submissions(BATCH_SYSTEMS[sys.argv[1]], sys.argv[2])
