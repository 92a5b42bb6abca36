"""Fixtures that any test may use."""

import itertools

import pytest
from hypothesis import settings

import pipeline
from pipeline.cli.main import main
from pipeline.execution.clusters import LocalClusterSettings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    with LocalClusterSettings(name="local", workers=2).open_client() as local_client:
        yield local_client


@pytest.fixture
def study(tmp_path, client):
    """study(overrides, workflow=...) runs in a new directory, without a report."""
    counter = itertools.count()

    def run_study(overrides=(), workflow="phase_diagram", output=None, **inputs):
        output = output or tmp_path / f"study{next(counter)}"
        overrides = {"report": False, **dict(overrides)}
        return pipeline.run(workflow, overrides, output, client=client, **inputs)

    return run_study


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """command("run", ...) runs in an empty directory; returns the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*argv):
        code = main([str(argument) for argument in argv])
        return code, *capsys.readouterr()

    return run_command


@pytest.fixture
def reference(request):
    """The directory of public reference data beside the checkout; skips if it is absent."""
    directory = request.config.rootpath.parent / "shared" / "reference"
    if not directory.is_dir():
        pytest.skip("no reference data beside the checkout")
    return directory
