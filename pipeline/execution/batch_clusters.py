"""Workers as the jobs of a batch system: the settings, and the job script.

dask-jobqueue writes the script. Its cluster objects are not used, since they put the keys on a
shared disk, open unauthenticated ports, and wait indefinitely on jobs that cannot start.
"""

import importlib
import ipaddress
import os
import re
import secrets
import shlex
import shutil
import socket
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar
lazy from unittest import mock

from pydantic import AfterValidator, Field
lazy import dask
lazy from distributed import Security

from pipeline.core.errors import InputError
from pipeline.core.settings import PositiveInt
from pipeline.execution.batch_systems import BATCH_SYSTEMS
from pipeline.execution.clusters import Cluster, ClusterConnection
from pipeline.execution.job_pool import BatchConnection, JobSpec
lazy from pipeline.execution.dask_internals import get_ip_interface
lazy from pipeline.execution.local_scheduler import start_scheduler

_MISSING_EXTRA_MESSAGE = (
    'needs dask-jobqueue and cryptography: in the checkout, run pip install ".[cluster]"'
)
_WORKER_NAME = "SPINSWEEP_WORKER_NAME"
#: Keys of Dask's `jobqueue` config that would override `cluster.*`, or that are applied here.
_MASKED_KEYS = "job-cpu", "job-mem", "resource-spec", "log-directory", "job-extra", "env-extra"


def _validate_token(text: str) -> str:
    if not re.fullmatch(r"[\w.,:@+/=-]+", text):
        raise ValueError("must be a single token, without spaces or quotes")
    return text


Token = Annotated[str, AfterValidator(_validate_token)]


class BatchClusterSettings(Cluster):
    """A worker is one job: one process with a thread for each of its cores.

    A setting here takes precedence over Dask's `jobqueue` config, which fills in the null ones.
    """

    job_class: ClassVar[str]
    directive_prefix: ClassVar[str]
    core_variable: ClassVar[str]  #: in a job, the environment variable that counts its cores
    no_log_directives: ClassVar[tuple[str, ...]]

    workers: PositiveInt
    cores: PositiveInt
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[kKMGT]i?B$")]
    walltime: Token
    queue: Token | None
    account: Token | None
    interface: Token | None
    host: Token | None
    python: str | None
    directives: list[str]
    prologue: list[str]
    log_directory: str | None
    dashboard: bool

    def count_threads(self) -> int:
        return self.workers * self.cores

    @abstractmethod
    def format_log_directives(self, directory: Path) -> list[str]: ...

    def get_submit_environment(self) -> dict[str, str]:
        return dict(os.environ)

    def build_script(self, address: str, job_name: str, security: Security) -> str:
        """Build the job script. It embeds the TLS keys, and only its owner can read it."""
        tls = security.get_tls_config_for_role("worker")
        keys = {"CA_FILE": tls["ca_file"], "WORKER__CERT": tls["cert"], "WORKER__KEY": tls["key"]}
        exports = [
            f"export DASK_DISTRIBUTED__COMM__TLS__{key}={shlex.quote(text)}"
            for key, text in keys.items()
        ]
        host = address.partition("://")[2].rpartition(":")[0].strip("[]")
        job_class, interface = self._import_job_class(), self._get_interface()
        is_loopback = not interface and ipaddress.ip_address(host).is_loopback
        user_directives = self._get_dask_setting("job-extra-directives", "job-extra") or []
        user_prologue = self._get_dask_setting("job-script-prologue", "env-extra") or []
        log_directory = self._create_log_directory()
        python = os.path.expanduser(self.python or sys.executable)  # noqa: PTH111 (keeps "./")
        with dask.config.set({f"jobqueue.{self.name}.{key}": None for key in _MASKED_KEYS}):
            job = job_class(
                address,
                _WORKER_NAME,
                job_name=job_name,
                cores=self.cores,
                processes=1,
                nanny=False,
                memory=self.memory,
                walltime=self.walltime,
                queue=self.queue,
                account=self.account,
                interface=interface,
                protocol="tls://",
                python=f"exec {shlex.quote(python)}",
                worker_command="distributed.cli.dask_worker",
                job_extra_directives=[
                    *(self.format_log_directives(log_directory) if log_directory else ()),
                    *self.directives,
                ],
                job_script_prologue=[
                    *user_prologue,
                    *self.prologue,
                    "export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True",
                    *exports,
                ],
                worker_extra_args=[
                    "--worker-class pipeline.execution.dask_internals.JobWorker --no-dashboard",
                    "--memory-limit 0",  # the batch system enforces it; Dask would stay paused
                    # A directive or the site may have changed the allocation.
                    f'--nthreads "${{{self.core_variable}:-{self.cores}}}"',
                    *([f"--host {host}"] if is_loopback else []),
                ],
            )
        # Of two directives for one option the later applies, so these come first.
        defaults = [*(() if log_directory else self.no_log_directives), *user_directives]
        shebang, _, body = job.job_script().partition("\n")
        header = [f"{self.directive_prefix} {directive}" for directive in defaults]
        return "\n".join([shebang, *header, body])

    def _get_dask_setting(self, *keys: str) -> Any:
        """Return the first of `keys` that is set; later ones are deprecated spellings."""
        values = (dask.config.get(f"jobqueue.{self.name}.{key}", None) for key in keys)
        return next(filter(None, values), None)

    def _get_interface(self) -> str | None:
        return self.interface or self._get_dask_setting("interface")

    def _create_log_directory(self) -> Path | None:
        if not (setting := self.log_directory or self._get_dask_setting("log-directory")):
            return None
        directory = Path(setting).expanduser().absolute()
        if "\\" in str(directory) or not str(directory).isprintable():
            raise InputError(
                f"cluster.log_directory: a job directive cannot hold the backslash or control "
                f"character in {str(directory)!r}"
            )
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def _import_job_class(self) -> Any:
        try:
            with mock.patch("signal.signal"):  # on import, dask-jobqueue takes over Ctrl-C
                module = importlib.import_module(f"dask_jobqueue.{self.name}")
            return getattr(module, self.job_class)
        except ImportError:
            raise InputError(f"cluster={self.name} {_MISSING_EXTRA_MESSAGE}") from None

    def _resolve_host(self) -> str:
        """Return the address at which the workers reach this machine."""
        try:
            if (interface := self._get_interface()) and not self.host:
                return str(get_ip_interface(interface))
            return socket.gethostbyname(self.host or socket.gethostname())
        except (OSError, ValueError) as error:
            raise InputError(f"cluster.{'host' if self.host else 'interface'}: {error}") from None

    @contextmanager
    def open_connection(self) -> Iterator[ClusterConnection]:
        self._import_job_class()
        if not shutil.which(command := BATCH_SYSTEMS[self.name].submit_command):
            raise InputError(f"cluster={self.name}: this machine has no {command}")
        try:
            security = Security.temporary()
        except ImportError:
            raise InputError(f"cluster={self.name} {_MISSING_EXTRA_MESSAGE}") from None
        job_name = f"spinsweep{secrets.token_hex(3)}"  # older PBS servers allow 15 characters
        listen_options = {"protocol": "tls", "host": self._resolve_host()}
        with start_scheduler(self.dashboard, 0, security, **listen_options) as (scheduler, client):
            script = self.build_script(scheduler.address, job_name, security)
            spec = JobSpec(
                self.name,
                job_name,
                self.workers,
                self.cores,
                self.get_submit_environment(),
                partial(script.replace, _WORKER_NAME),
            )
            with closing(BatchConnection(spec, scheduler, client)) as connection:
                yield connection


class SlurmSettings(BatchClusterSettings):
    job_class = "SLURMJob"
    directive_prefix = "#SBATCH"
    core_variable = "SLURM_CPUS_PER_TASK"
    no_log_directives = ("-o /dev/null",)

    def format_log_directives(self, directory: Path) -> list[str]:
        pattern = f"{str(directory).replace('%', '%%')}/spinsweep-%J"
        return [f"-e {shlex.quote(f'{pattern}.err')}", f"-o {shlex.quote(f'{pattern}.out')}"]

    def get_submit_environment(self) -> dict[str, str]:
        """`SBATCH_*` variables override directives: remove those that contradict a setting."""
        suffixes = ["TIMELIMIT", "MEM_PER_NODE", "MEM_PER_CPU", "JOB_NAME", "WAIT", "ARRAY_INX"]
        suffixes += ["PARTITION"] if self.queue else []
        suffixes += ["ACCOUNT"] if self.account else []
        suffixes += ["OUTPUT", "ERROR"] if self.log_directory else []
        # A driver that is itself a job must not pass on its own core count.
        removed = {self.core_variable, *(f"SBATCH_{suffix}" for suffix in suffixes)}
        return {name: value for name, value in os.environ.items() if name not in removed}


class PbsSettings(BatchClusterSettings):
    job_class = "PBSJob"
    directive_prefix = "#PBS"
    core_variable = "NCPUS"
    no_log_directives = ("-o /dev/null", "-e /dev/null")

    def format_log_directives(self, directory: Path) -> list[str]:
        return [f"{option} {shlex.quote(f'{directory}/')}" for option in ("-e", "-o")]
