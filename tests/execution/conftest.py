"""Real processes: the command, Dask's scheduler and workers, and Slurm. All on loopback."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys

import pytest
from execution.support import LOOPBACK_ONLY, wait_until

#: A child inherits ignored signals, as under nohup or in a shell's background job.
RESET_SIGNALS = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)"""


@pytest.fixture
def spawn(tmp_path, pytestconfig):
    """spawn(*argv) starts Python in a new working directory, and kills it after the test."""
    processes = []
    root = pytestconfig.rootpath

    def start(*argv, path=(root, root / "tests"), **options):
        directory = tmp_path / f"process{len(processes)}"
        directory.mkdir()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        command_line = [sys.executable, *map(str, argv)]
        processes.append(
            subprocess.Popen(command_line, cwd=directory, env=environment, text=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate(timeout=120)


@pytest.fixture
def driver(spawn):
    """driver(*argv, setup_code=CODE) runs CODE and then `spinsweep run` in a new process."""

    def start(*argv, setup_code="", **options):
        main = "from pipeline.cli.main import main\nraise SystemExit(main())"
        code = f"{RESET_SIGNALS}\n{setup_code}\n{main}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return spawn("-c", code, "run", "report=false", *argv, **pipes, **options)

    return start


@pytest.fixture
def scheduler(spawn, tmp_path):
    """The address of a `dask scheduler`, which is given no path to this package."""
    file = tmp_path / "scheduler.json"
    spawn(
        "-m", "dask", "scheduler", *LOOPBACK_ONLY, "--port=0", f"--scheduler-file={file}", path=()
    )
    wait_until(lambda: file.exists() and file.read_text().endswith("}"))
    return json.loads(file.read_text())["address"]


@pytest.fixture
def worker(spawn, scheduler):
    def start(*argv, **options):
        defaults = "--no-nanny", "--no-dashboard", "--nthreads=1"
        return spawn("-m", "dask", "worker", scheduler, *LOOPBACK_ONLY, *defaults, *argv, **options)

    return start


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def slurm_daemons(tmp_path_factory):
    """One node. Debian's packages are slurmctld, slurmd, slurm-client and munge."""
    daemons = [
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
        for name in ("munged", "slurmctld", "slurmd")
    ]
    if not all(daemons) or not shutil.which("sbatch") or os.geteuid():
        pytest.skip("needs Slurm, and root to start it")
    host = socket.gethostname()
    if not socket.gethostbyname(host).startswith("127."):
        pytest.skip("Slurm listens at the address of the machine's name, which is not loopback")
    host, directory = host.partition(".")[0], tmp_path_factory.mktemp("slurm")
    settings = {
        "ClusterName": "spinsweep",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": find_free_port(),
        "SlurmdPort": find_free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={directory}/munge",
        "StateSaveLocation": directory,
        "SlurmdSpoolDir": directory,
        "SlurmctldPidFile": directory / "controller.pid",
        "SlurmdPidFile": directory / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=3 RealMemory=16000",
        "PartitionName": "tests Nodes=ALL Default=YES State=UP MaxTime=1-00:00:00",
    }
    config, key = directory / "slurm.conf", directory / "key"
    config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    key.touch(0o600)
    key.write_bytes(secrets.token_bytes(128))
    environment, processes = os.environ | {"SLURM_CONF": str(config)}, []

    def start(*argv):
        with (directory / "log").open("a") as log:
            processes.append(subprocess.Popen(argv, env=environment, stdout=log, stderr=log))

    def is_idle():
        assert all(process.poll() is None for process in processes), (directory / "log").read_text()
        result = subprocess.run(["sinfo", "-ho", "%t"], env=environment, capture_output=True)
        return result.stdout.strip() == b"idle"

    try:
        files = [f"--{name}-file={directory}/{name}" for name in ("key", "pid", "seed")]
        start(daemons[0], "--foreground", "--force", f"--socket={directory}/munge", *files)
        wait_until((directory / "munge").exists)
        start(daemons[1], "-D")
        start(daemons[2], "-D")
        wait_until(is_idle)
        yield config
        subprocess.run(["scancel", "--partition=tests"], env=environment)
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait(120)


@pytest.fixture
def slurm(slurm_daemons, monkeypatch, pytestconfig):
    """Return a function that lists the job IDs."""
    monkeypatch.setenv("SLURM_CONF", str(slurm_daemons))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    return lambda: subprocess.check_output(["squeue", "-ho", "%i"], text=True).split()
