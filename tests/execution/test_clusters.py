"""Every cluster type gives identical results, and rejects unauthenticated connections."""

import os
import re
import socket
import ssl
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, default_client
from execution.support import (
    ON_LOOPBACK,
    SMALL,
    RecordingObserver,
    Walks,
    format_overrides,
    list_listening_ports,
    load_cluster,
    load_summary,
    read_line_until,
    run_grid,
    to_bytes,
    wait_until,
)

import pipeline
from pipeline.execution import clusters, worker_pool
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.studies.equilibrium.sampling.experiment import EquilibriumExperiment

GROUPS = SMALL | {"chains": 200}
SHORT_CONNECT_TIMEOUT = (
    "from pipeline.execution import clusters; clusters._CONNECT_TIMEOUT_SECONDS = 3"
)


def run_command(command, *overrides):
    return command("run", "report=false", *format_overrides(GROUPS), *overrides, "--output=study")


@pytest.fixture
def single_thread_result(tmp_path):
    settings = GROUPS | {"report": False, "cluster.workers": 1}
    return to_bytes(pipeline.run("phase_diagram", settings, tmp_path / "one"))


def test_a_default_run_opens_no_network_socket(driver, tmp_path):
    audit_hook = """
import os, socket, sys
def exit_on_socket(event, arguments):
    if event in ("socket.bind", "socket.connect") and arguments[0].family != socket.AF_UNIX:
        os._exit(77)
sys.addaudithook(exit_on_socket)"""
    assert driver(*format_overrides(SMALL), setup_code=audit_hook).wait(120) == 0
    assert (
        driver(*format_overrides(SMALL), "cluster.dashboard=true", setup_code=audit_hook).wait(120)
        == 77
    )


def test_the_dashboard_is_on_loopback_and_answers_only_under_its_secret_path():
    before = list_listening_ports(os.getpid())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with LocalClusterSettings(
        name="local", workers=1, dashboard=True
    ).open_connection() as connection:
        [(host, port)] = list_listening_ports(os.getpid()) - before
        assert host == "127.0.0.1"
        assert opener.open(connection.get_dashboard_url().split()[0]).status == 200
        for path in ("", "status", "sitemap.json", "info/main/workers.html", "json/identity.json"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                opener.open(f"http://{host}:{port}/{path}")
    assert list_listening_ports(os.getpid()) == before


def test_separate_processes_and_a_users_client_give_the_single_thread_result(
    single_thread_result, command, scheduler, worker, tmp_path
):
    worker(), worker()
    with Client(scheduler, set_as_default=False) as client:
        settings = GROUPS | {"report": False}
        assert (
            to_bytes(pipeline.run("phase_diagram", settings, "user_client", client=client))
            == single_thread_result
        )
        assert client.submit(abs, -1).result() == 1
        with pytest.raises(ValueError, match="No clients"):
            default_client()
    code, stdout, _ = run_command(command, "cluster=remote", f"cluster.address={scheduler}")
    assert code == 0
    assert "Dashboard: http://127.0.0.1:" in stdout
    assert to_bytes(load_summary(tmp_path / "study")) == single_thread_result
    assert not list(tmp_path.glob("process*/*"))


def test_the_groups_of_one_point_are_shared_among_the_workers(study, monkeypatch):
    barrier, original_run = threading.Barrier(2, timeout=60), EquilibriumExperiment.run

    def run_after_barrier(self, seed, saved, interrupted):
        if saved is None:  # the groups may differ in their number of checkpoints
            barrier.wait()
        return original_run(self, seed, saved, interrupted)

    point = {"grid.L": 16, "grid.field": 0, "grid.temperature": 2, "sweeps": 100_000}
    group_size = int(study(point | {"sweeps": 10}).chains.item())
    monkeypatch.setattr(EquilibriumExperiment, "run", run_after_barrier)
    assert study(point | {"chains": 2 * group_size}).chains == 2 * group_size


def test_a_worker_of_another_version_is_refused_and_the_others_do_the_work(
    scheduler, worker, tmp_path, monkeypatch
):
    worker("--preload", "import pipeline; pipeline.__version__ = '0.0.1'")
    grid = Walks().build_grid(range(5))
    with Client(scheduler, set_as_default=False) as client:
        with monkeypatch.context() as patch:
            patch.setattr(worker_pool, "REJECTION_TIMEOUT_SECONDS", 0)
            with pytest.raises(pipeline.InputError, match=r"refused.*it has spinsweep 0\.0\.1"):
                run_grid(grid, tmp_path, client)
        assert not (tmp_path / "batches").exists()
        monkeypatch.setattr(worker_pool, "REJECTION_TIMEOUT_SECONDS", 120)
        worker()
        observer = RecordingObserver()
        store, failures = run_grid(grid, tmp_path, client, observer)
    assert (len(store.locations), failures) == (5, [])
    assert sum("Refused the worker" in message for message in observer.messages) == 1


def test_a_worker_with_another_module_layout_is_refused_as_another_release(
    scheduler, worker, tmp_path, monkeypatch
):
    package = tmp_path / "release" / "pipeline"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    worker(path=[package.parent])
    monkeypatch.setattr(worker_pool, "REJECTION_TIMEOUT_SECONDS", 0)
    with (
        Client(scheduler, set_as_default=False) as client,
        pytest.raises(pipeline.InputError, match=r"refused.*it has another spinsweep release"),
    ):
        run_grid(Walks().build_grid([1]), tmp_path, client)


def test_a_scheduler_that_does_not_answer_is_named_and_nothing_is_written(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(clusters, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        code, _, stderr = run_command(
            command, f"cluster.address=127.0.0.1:{closed_port.getsockname()[1]}"
        )
    assert code == 2
    assert stderr.startswith("spinsweep: cluster.address=127.0.0.1:")
    assert not (tmp_path / "study").exists()


def test_slurm_gives_the_single_thread_result_and_no_job_is_left(
    single_thread_result, slurm, command, tmp_path
):
    code, stdout, _ = run_command(command, "cluster=slurm", *format_overrides(ON_LOOPBACK))
    assert code == 0
    assert re.search(r"Dashboard: http://127.0.0.1:\d+/[0-9a-f]{32}/", stdout)
    assert to_bytes(load_summary(tmp_path / "study")) == single_thread_result
    wait_until(lambda: not slurm())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "study"]


def test_a_slurm_job_that_ends_is_replaced_and_every_port_requires_a_certificate(slurm):
    before = list_listening_ports(os.getpid())
    with load_cluster(
        {"cluster": "slurm", "cluster.dashboard": False}
    ).open_connection() as connection:

        def list_workers():
            connection.scale_workers(1)
            return set(connection.client.nthreads())

        wait_until(list_workers)
        [process] = connection.client.run(os.getpid).values()
        ports = list_listening_ports(process) | list_listening_ports(os.getpid()) - before
        assert [host for host, _ in ports] == ["127.0.0.1"] * 2
        assert "BEGIN" not in " ".join(psutil.Process(process).cmdline())
        anonymous_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        anonymous_context.check_hostname, anonymous_context.verify_mode = False, ssl.CERT_NONE
        for port in ports:
            with (
                anonymous_context.wrap_socket(socket.create_connection(port)) as tls_socket,
                suppress(OSError),
            ):
                assert tls_socket.recv(1) == b""  # an accepted connection would receive a handshake
        first_workers = list_workers()
        subprocess.run(["scancel", *slurm()], check=True)
        wait_until(lambda: list_workers() - first_workers)
        processes = [
            process,
            *connection.client.run(
                os.getpid, workers=list(list_workers() - first_workers)
            ).values(),
        ]
    wait_until(lambda: not slurm() and not any(map(psutil.pid_exists, processes)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cluster.queue=absent", "sbatch refused the job"),
        ("cluster.python=false", "the jobs end before"),
    ],
)
def test_slurm_jobs_that_cannot_start_end_the_run_with_a_message(slurm, command, setting, message):
    code, _, stderr = run_command(
        command, "cluster=slurm", *format_overrides(ON_LOOPBACK), "cluster.workers=3", setting
    )
    assert code == 2
    assert message in stderr


def test_the_batch_script_in_the_manual_runs_on_slurm(slurm, pytestconfig, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs" / "clusters.md").read_text()
    (tmp_path / "study.sh").write_text(re.search(r"```bash\n(#!.*?)```", page, re.DOTALL)[1])
    launcher = tmp_path / "spinsweep"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pipeline "$@"\n')
    launcher.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    argv = ["sbatch", "--cpus-per-task=2", "study.sh", "report=false", *format_overrides(SMALL)]
    subprocess.run(argv, cwd=tmp_path, check=True)
    wait_until(lambda: not slurm())
    assert pipeline.status(tmp_path / "study").done == 4


def test_the_pbs_job_script_requests_its_resources_and_gives_the_single_thread_result(
    single_thread_result, command, tmp_path, monkeypatch, pytestconfig
):
    mocks = {
        "qsub": 'cp "$1" job.sh; '
        "setsid bash job.sh >/dev/null 2>&1 & echo $! > live; echo $!.server",
        "qselect": "cat live",
        "qdel": 'echo "$@" > deleted; kill -- "-$(cat live)"',
    }
    for name, script in mocks.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    requested = {"workers": 1, "cores": 2, "queue": "long", "walltime": "12:00:00"}
    settings = ON_LOOPBACK | {f"cluster.{key}": value for key, value in requested.items()}
    assert run_command(command, "cluster=pbs", *format_overrides(settings))[0] == 0
    script = Path("job.sh").read_text()
    for directive in ("-q long", "-l select=1:ncpus=2:mem=2048MB", "-l walltime=12:00:00"):
        assert f"\n#PBS {directive}\n" in script
    assert " tls://127.0.0.1:" in script
    assert Path("deleted").read_text() == Path("live").read_text()
    assert to_bytes(load_summary(tmp_path / "study")) == single_thread_result


def test_a_batch_system_that_is_absent_is_named_and_nothing_is_written(
    command, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_command(command, "cluster=pbs")[::2] == (
        2,
        "spinsweep: cluster=pbs: this machine has no qsub\n",
    )
    assert not (tmp_path / "study").exists()


def test_a_lost_scheduler_ends_the_run_with_a_message(scheduler, driver):
    with Client(scheduler, set_as_default=False) as client:
        process = psutil.Process(client.run_on_scheduler(os.getpid))
    driver_process = driver(
        *format_overrides(SMALL), f"cluster.address={scheduler}", setup_code=SHORT_CONNECT_TIMEOUT
    )
    read_line_until(driver_process, "Waiting for workers\n")
    process.kill()
    stderr = driver_process.communicate(timeout=120)[1]
    assert driver_process.returncode == 1
    assert stderr == "spinsweep: lost the connection to the Dask scheduler\n"


def test_a_signal_cancels_the_slurm_jobs(slurm, driver):
    hold_directive = "cluster.directives=['--hold']"
    driver_process = driver(*format_overrides(SMALL | ON_LOOPBACK), "cluster=slurm", hold_directive)
    wait_until(slurm)
    driver_process.terminate()
    assert driver_process.communicate(timeout=120)[1].startswith("spinsweep: stopped")
    wait_until(lambda: not slurm())
