"""Slurm and PBS as sites configure them: on a real Slurm where possible, otherwise mocked."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import Security
from execution.support import SMALL, format_overrides, load_cluster, read_line_until, wait_until

import pipeline
from pipeline.execution.batch_systems import BatchJob, PbsSystem, SlurmSystem

BANNER = (
    "Welcome to the Stampede3 Supercomputer\n2027\n--> Verifying valid submit host (login2)...OK"
)
#: A queue in files, with one directory for each cluster. The output formats are Slurm's.
MOCK_SLURM = {
    "sbatch": f"""
cluster=$(sed -n 's/^#SBATCH --clusters=//p' "$1"); mkdir -p "jobs/${{cluster:-main}}"
number=$((4100 + $(cat count))); echo $((number - 4099)) > count
cp "$1" "jobs/${{cluster:-main}}/$number"
while [ -e block ]; do sleep 0.05; done
echo '{BANNER}'
echo "Submitted batch job $number${{cluster:+ on cluster $cluster}}" """,
    "squeue": """
cluster=main; for word; do case $word in --clusters=*) cluster=${word#*=};; esac; done
[ $cluster = main ] || echo "CLUSTER: $cluster"
[ -n "$SQUEUE_PARTITION" ] || ls jobs/$cluster | sed 's/$/ PENDING Priority/'; echo >> listings""",
    "scancel": """
cluster=main; for word; do case $word in
  --clusters=*) cluster=${word#*=};;
  --name=*) grep -l "^#SBATCH -J ${word#*=}$" jobs/$cluster/* | xargs rm -f;;
  [0-9]*) [ -n "$SCANCEL_PARTITION" ] || rm -f jobs/$cluster/$word;;
esac; done""",
}


@pytest.fixture
def install_commands(tmp_path, monkeypatch):
    """install_commands(name=shell code, ...) puts mocks first on PATH. They run in `tmp_path`."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")

    def install(**commands):
        for name, code in commands.items():
            (directory / name).write_text(f"#!/bin/bash\ncd '{tmp_path}'\n{code}\n")
            (directory / name).chmod(0o700)

    return install


@pytest.fixture
def list_mock_jobs(install_commands, tmp_path):
    (tmp_path / "count").write_text("0")
    install_commands(**MOCK_SLURM)
    return lambda: sorted(f"{path.parent.name}/{path.name}" for path in tmp_path.glob("jobs/*/*"))


def scale_until(connection, condition):
    wait_until(lambda: connection.scale_workers(100) or condition())


@pytest.mark.parametrize("cluster", ["main", "other"])
def test_job_ids_are_read_behind_a_banner_and_on_another_cluster(
    list_mock_jobs, monkeypatch, cluster
):
    monkeypatch.setenv("SQUEUE_PARTITION", "unrelated")
    monkeypatch.setenv("SCANCEL_PARTITION", "unrelated")
    directives = ["--clusters=other"] if cluster == "other" else []
    with load_cluster(
        {"cluster": "slurm", "cluster.directives": directives}
    ).open_connection() as connection:
        scale_until(connection, lambda: connection.describe_wait() == ["2 jobs pending (Priority)"])
        assert list_mock_jobs() == [f"{cluster}/4100", f"{cluster}/4101"]
    assert not list_mock_jobs()


@pytest.mark.parametrize(
    ("system", "output", "script", "expected"),
    [
        (SlurmSystem(), f"{BANNER}\n77;other\n", "", ("77", "other")),
        (SlurmSystem(), "Submitted batch job 5\n12\n", "", ("5", "")),
        (SlurmSystem(), "Stampede3 is down until 2027\n", "", None),
        (PbsSystem(), "3 projects found\n1.5\n812.pbs01.site\nBye 2\n", "", ("812", "")),
        (PbsSystem(), "812.pbs02\n", "#PBS -q a@pbs01\n#PBS -q long@pbs02\n", ("812", "pbs02")),
    ],
)
def test_a_job_id_is_a_whole_line(system, output, script, expected):
    assert system.parse_submission(output, script) == (expected and BatchJob(*expected))


@pytest.mark.parametrize(
    ("last_command", "message"),
    [
        ("exit 0", "printed no job ID"),
        ("echo 'Socket timed out on send/recv operation' >&2; exit 1", "Socket timed out"),
    ],
)
def test_a_job_that_is_queued_without_an_id_is_cancelled_by_name(
    list_mock_jobs, install_commands, tmp_path, last_command, message
):
    install_commands(sbatch=f"{{ {MOCK_SLURM['sbatch']}; }} > /dev/null; {last_command}")
    with (
        pytest.raises(pipeline.InputError, match=message),
        load_cluster({"cluster": "slurm"}).open_connection() as connection,
    ):
        scale_until(connection, lambda: False)
    assert (tmp_path / "count").read_text() == "1\n"
    assert not list_mock_jobs()


def test_a_failed_cancellation_is_repeated(list_mock_jobs, install_commands):
    install_commands(scancel=f"[ -e failed ] || {{ touch failed; exit 1; }}{MOCK_SLURM['scancel']}")
    with load_cluster({"cluster": "slurm"}).open_connection() as connection:
        scale_until(connection, lambda: len(list_mock_jobs()) == 2)
    assert not list_mock_jobs()


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_a_job_that_is_being_submitted_when_the_driver_ends_is_cancelled(
    list_mock_jobs, driver, tmp_path, signal_number
):
    (tmp_path / "block").touch()
    process = driver(*format_overrides(SMALL), "cluster=slurm", "cluster.host=127.0.0.1")
    wait_until(list_mock_jobs)
    process.send_signal(signal_number)
    assert process.wait(120) == (
        128 + signal_number if signal_number == signal.SIGHUP else -signal_number
    )
    (tmp_path / "block").unlink()
    wait_until(lambda: not list_mock_jobs())


def test_nohup_keeps_its_effect(driver):
    code = """
import os, signal, pipeline.cli.run
signal.signal(signal.SIGHUP, signal.SIG_IGN)
pipeline.cli.run.main = lambda arguments: os.kill(os.getpid(), signal.SIGHUP)"""
    assert driver(setup_code=code).wait(120) == 0


def test_pbs_lists_and_cancels_on_the_queues_server_and_shows_the_comment(
    install_commands, tmp_path
):
    details = (
        "Job Id: 812.pbs02\n    job_state = Q\n    queue = long\n"
        "    comment = Not Running: Insufficient amount of res\n\tource: ncpus\n    etime = 0\n"
    )
    install_commands(
        qsub="echo 'Project 7 is valid'; echo 812.pbs02",
        qselect='[ "${*: -2}" = "-q @pbs02" ] && echo 812.pbs02',
        qstat=f"echo '{details}'",
        qdel='echo "$@" > deleted',
    )
    settings = {"cluster": "pbs", "cluster.queue": "long@pbs02", "cluster.workers": 1}
    expected = ["1 job pending (Not Running: Insufficient amount of resource: ncpus)"]
    with load_cluster(settings).open_connection() as connection:
        scale_until(connection, lambda: connection.describe_wait() == expected)
    assert (tmp_path / "deleted").read_text() == "812.pbs02@pbs02\n"


def test_pbs_settings_take_precedence_over_dasks_config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "my home"))
    user_config = {
        "resource-spec": "select=1:ncpus=2:mem=1GB",
        "queue": "from_dask",
        "account": "from_dask",
        "log-directory": "~/logs",
        "job-extra-directives": ["-m n"],
        "job-script-prologue": ["module load site"],
    }
    settings = {"cores": 8, "account": "mine", "directives": ["-r n"], "prologue": ["cd"]}
    cluster = load_cluster({"cluster": "pbs"} | {f"cluster.{k}": v for k, v in settings.items()})
    with dask.config.set({f"jobqueue.pbs.{key}": value for key, value in user_config.items()}):
        script = cluster.build_script("tls://127.0.0.1:1", "name", Security.temporary())
    assert re.findall(r"^#PBS (.*)", script, re.MULTILINE) == [
        "-m n",
        "-N name",
        "-q from_dask",
        "-A mine",
        "-l select=1:ncpus=8:mem=2048MB",
        "-l walltime=01:00:00",
        f"-e '{tmp_path}/my home/logs/'",
        f"-o '{tmp_path}/my home/logs/'",
        "-r n",
    ]
    assert "\nmodule load site\ncd\n" in script


@pytest.mark.parametrize(("directives", "core_count"), [([], 2), (["--cpus-per-task=3"], 3)])
def test_slurm_applies_the_precedence_and_threads_match_the_allocation(
    slurm, tmp_path, monkeypatch, directives, core_count
):
    """The paths have a tilde, a space, a quote and a percent sign."""
    home = tmp_path / "user's 100%j home"
    (home / "bin").mkdir(parents=True)
    (home / "bin" / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (home / "bin" / "python").chmod(0o700)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SBATCH_TIMELIMIT", "7")
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__LIFETIME__DURATION", "1h")
    user_config = {
        "job-cpu": 1,
        "job-mem": "100M",
        "job-extra-directives": ["--comment=site", "--cpus-per-task=1"],
        "job-script-prologue": ["echo site"],
    }
    settings = {
        "cluster": "slurm",
        "cluster.workers": 1,
        "cluster.cores": 2,
        "cluster.python": "~/bin/python",
        "cluster.log_directory": "job logs",
        "cluster.prologue": ["echo mine"],
        "cluster.directives": directives,
    }
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in user_config.items()}),
        load_cluster(settings).open_connection() as connection,
    ):
        scale_until(connection, connection.client.nthreads)
        assert list(connection.client.nthreads().values()) == [core_count]
        assert not any(connection.client.run(lambda dask_worker: dask_worker.lifetime).values())
        job = subprocess.check_output(["squeue", "-ho", "%C %m %l %k"], text=True)
        assert job.split() == [str(core_count), "2G", "1:00:00", "site"]
    wait_until(lambda: not slurm())
    [log] = Path("job logs").glob("*.out")
    assert log.read_text() == "site\nmine\n"


def test_slurms_reason_is_shown_and_sighup_cancels_the_jobs(slurm, driver):
    settings = {"cluster.host": "127.0.0.1", "cluster.walltime": "3-00:00:00"}
    process = driver(*format_overrides(SMALL | settings), "cluster=slurm")
    expected = "pending (PartitionTimeLimit: cluster.walltime exceeds"
    read_line_until(process, expected)
    assert slurm()
    process.send_signal(signal.SIGHUP)
    assert process.communicate(timeout=120)[1].startswith("spinsweep: stopped")
    assert process.returncode == 128 + signal.SIGHUP
    assert not slurm()
