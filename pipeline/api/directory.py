"""A study's directory, with the checks that protect other studies and a user's files."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout
from pydantic_core import to_jsonable_python

from pipeline.api.config_files import read_stored_config
from pipeline.api.loading import format_config, get_input_settings, load_study
from pipeline.api.plugin_records import CORRUPTION_ERRORS, read_plugins, write_plugin_records
from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.core.paths import expand_home
from pipeline.core.plugins import Plugin
from pipeline.core.samples import Samples
from pipeline.core.settings import ParameterScope
from pipeline.core.stage import Stage
from pipeline.core.study import Input, Study
from pipeline.execution.shards import Shard
from pipeline.storage.atomic_files import (
    confine_writes,
    is_inside,
    remove_temporary_files,
    write_atomically,
)
from pipeline.storage.batch import Batch, StoredArrays, pack_batch
from pipeline.storage.locks import Notify, hold_lock, is_locked
from pipeline.storage.record_store import Store

#: Of the layout of samples/. Raise it only together with a migration.
FORMAT = 1
#: Of the chains that a seed gives. Studies of another stream open, but cannot be extended.
STREAM = 2
#: A study may write these, so a new output directory must not contain them.
_RESERVED_NAMES = (
    *("config.yaml", "summary.zarr", "summary.csv", "report.html", "figures", "samples/[!.]*"),
    "samples.zarr",
)
_OUTPUT_HINT = "choose another directory with --output"
_RUN_LOCK_SECONDS = 0.5  # `is_running` holds the lock for an instant
_PUBLISH_LOCK_SECONDS = 600.0


class StudyDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = expand_home(path).absolute()
        self.samples_path = self.path / "samples"
        # Stored twice, because it is the only file that a run cannot restore.
        self._manifest_paths = (
            self.samples_path / "manifest.json",
            self.samples_path / "manifest.copy.json",
        )
        self._input_path, self.config_path = (
            self.samples_path / "input.zarr.zip",
            self.path / "config.yaml",
        )
        self._lock_path, self._runtime_ratio_path = (
            self.samples_path / ".lock",
            self.samples_path / ".pace.json",
        )
        self._shard_path = self.samples_path / "shard.txt"
        self._input_settings_path = self.samples_path / "input.json"

    def has_study(self) -> bool:
        return any(path.exists() for path in self._manifest_paths)

    def read_manifest(self) -> dict[str, Any]:
        if not self.has_study():
            raise InputError(f"{self.path} holds no study")
        for path in self._manifest_paths:
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                manifest = dict(json.loads(path.read_bytes()))
                if manifest["format"] > FORMAT:
                    break
                if manifest.keys() >= {"stream", "axes"} and "input" in manifest["physics"]:
                    return manifest
        else:
            raise InputError(f"{self._manifest_paths[0]} is damaged; restore it from a backup")
        raise InputError(f"{self.path} was written by a later spinsweep; upgrade to open it")

    def check_study(self, study: Study) -> None:
        """Raise `InputError` unless `study` can run in this directory. Nothing is written."""
        if not self.has_study():
            if self.path.is_file():
                raise InputError(f"{self.path} is a file; {_OUTPUT_HINT}")
            stages = [stage for stage in study.stages.values() if isinstance(stage, Stage)]
            patterns = [*_RESERVED_NAMES, *(name for s in stages for name in s.file_patterns)]
            if conflicts := [path for pattern in patterns for path in self.path.glob(pattern)]:
                conflict = conflicts[0].relative_to(self.path)
                raise InputError(
                    f"{self.path} holds no study, but has its own {conflict}; {_OUTPUT_HINT}"
                )
            return
        self.check_stream()
        if change := _compare_manifests(self.read_manifest(), _build_manifest(study)):
            raise InputError(f"{self.path} holds a study with {change}; {_OUTPUT_HINT}")

    def check_stream(self) -> None:
        if (stream := self.read_manifest()["stream"]) != STREAM:
            raise InputError(
                f"{self.path} was sampled with random stream {stream}, and this version samples "
                f"stream {STREAM}, so it cannot be extended or merged. `report`, `status` and "
                "`check` still read it. To sample it again, run the command with a new --output"
            )

    def is_starting(self) -> bool:
        """Whether a run has created the directory, but has stored neither config nor records."""
        has_content = self.config_path.exists() or (self.samples_path / "batches").exists()
        return self.samples_path.is_dir() and not has_content

    def is_running(self) -> bool:
        return is_inside(self._lock_path, self.path) and is_locked(self._lock_path)

    def raise_if_running(self, notify: Notify | None = None) -> None:
        if self.is_running():
            self._acquire_run_lock(notify).close()  # an abandoned lease is taken over here

    def _acquire_run_lock(self, notify: Notify | None) -> ExitStack:
        stack = ExitStack()
        try:
            confine_writes(self.samples_path)
            self.samples_path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(hold_lock(self._lock_path, _RUN_LOCK_SECONDS, notify))
        except Timeout:
            advice = "give each shard its own --output" if self.read_shard() else _OUTPUT_HINT
            raise InputError(
                f"another run is writing to {self.path}; wait for it, or {advice}"
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        return stack

    @contextmanager
    def lock_for_run(
        self, study: Study, shard: Shard | None = None, notify: Notify | None = None
    ) -> Iterator[None]:
        """Lock the directory for one run, and record the run's config."""
        with self._acquire_run_lock(notify):
            self.check_study(study)
            for directory in (self.samples_path, self.samples_path / "batches"):
                remove_temporary_files(directory)
            manifest = self.read_manifest() if self.has_study() else _build_manifest(study)
            content = json.dumps(manifest, indent=1).encode()
            for path in self._manifest_paths:
                if not path.exists() or path.read_bytes() != content:
                    write_atomically(path, content)
            if study.data and not self.read_input():
                write_atomically(self._input_path, pack_batch([], [study.data.arrays]))
            if shard:
                write_atomically(self._shard_path, str(shard).encode())
            else:
                self._shard_path.unlink(missing_ok=True)
            self.write_config(study)
            yield

    def read_shard(self) -> Shard | None:
        """The shard of the latest run, if it had one."""
        with suppress(FileNotFoundError, InputError, UnicodeError):
            return Shard.parse(self._shard_path.read_text(encoding="utf-8"))
        return None

    def write_config(self, study: Study) -> None:
        remove_temporary_files(self.path, self.config_path.name)
        write_plugin_records(study, self.samples_path)
        write_atomically(self.config_path, format_config(study).encode())
        if study.data:
            write_atomically(
                self._input_settings_path, json.dumps(get_input_settings(study)).encode()
            )

    def read_input_settings(self) -> dict[str, Any] | None:
        """Return the settings with which the stored input was read; config.yaml may differ."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            return dict(json.loads(self._input_settings_path.read_bytes()))
        return None

    @contextmanager
    def lock_for_publishing(self, notify: Notify | None = None) -> Iterator[None]:
        """Serialize writers, so that a concurrent report cannot replace a run's results."""
        self.read_manifest()
        confine_writes(self.samples_path)
        with ExitStack() as stack:
            lock = self.samples_path / ".publishing"
            try:
                stack.enter_context(hold_lock(lock, _PUBLISH_LOCK_SECONDS, notify))
            except Timeout:
                raise InputError(
                    f"another process has been writing the results in {self.path} for "
                    f"{_PUBLISH_LOCK_SECONDS:.0f} s; wait for it or end it, then try again"
                ) from None
            remove_temporary_files(self.path, "summary.*")
            yield

    def write_runtime_ratio(self, runtime_ratio: float, thread_count: int) -> None:
        write_atomically(
            self._runtime_ratio_path, json.dumps([runtime_ratio, thread_count]).encode()
        )

    def read_runtime_ratio(self) -> tuple[float, int]:
        """Return the latest long run's runtime ratio and thread count; (1, 0) if there was none."""
        try:
            runtime_ratio, thread_count = json.loads(self._runtime_ratio_path.read_bytes())
            return float(runtime_ratio), int(thread_count)
        except OSError, ValueError, TypeError:
            return 1.0, 0

    def read_input(self) -> Input | None:
        with suppress(*CORRUPTION_ERRORS):
            data = Input(dict(StoredArrays(Batch(self._input_path), 0)))
            if data.digest == self.read_manifest()["physics"]["input"]:
                return data
        return None

    def open_samples(
        self, following: bool = False, plugins: Collection[Plugin] = ()
    ) -> Samples[Study]:
        """Open the study as last run. Stubs replace the code that `plugins` lacks."""
        manifest = self.read_manifest()
        remedy = "the command that ran the study will restore it"
        try:
            with registry.activate_plugins(read_plugins(self.samples_path, plugins)):
                study = load_study([read_stored_config(self.config_path)])
        except InputError as error:
            raise InputError(f"{self.config_path} is unusable ({error}); {remedy}") from None
        if manifest["physics"]["input"]:
            if not (data := self.read_input()):
                raise InputError(f"{self._input_path} is damaged; {remedy}")
            study = study.model_copy(update={"data": data})
        if change := _compare_manifests(manifest, _build_manifest(study)):
            raise InputError(f"{self.config_path} was changed: the samples have {change}; {remedy}")
        if manifest["stream"] != STREAM:
            study = study.restore_stream(manifest["stream"])
        return Samples(study, Store(self.samples_path, following))


def find_physics_difference(
    study: Study, other: Study, axis_settings: Collection[str]
) -> str | None:
    """As "NAME=its value, not the other's". The settings in `axis_settings` may differ."""
    return _compare_manifests(
        _build_manifest(study) | {"axes": axis_settings}, _build_manifest(other)
    )


def _compare_manifests(stored: dict[str, Any], requested: dict[str, Any]) -> str | None:
    names = {*stored["physics"], *requested["physics"]} - {*stored["axes"], *requested["axes"]}
    for name in sorted(names, key=_rank_setting):
        old, new = stored["physics"].get(name), requested["physics"].get(name)
        if old != new and name.startswith("plugins."):
            plugin = name.removeprefix("plugins.").replace(".", " ")
            if old and new:
                return f"other code for the {plugin} (hash {old}, not {new})"
            return f"the {plugin}, which is not loaded" if old else f"no {plugin}"
        if old != new:
            return "another input" if name == "input" else f"{name}={old}, not {new}"
    return None


def _build_manifest(study: Study) -> dict[str, Any]:
    physics = to_jsonable_python(
        study.get_fixed_settings(ParameterScope.IDENTITY, ParameterScope.STORAGE)
    )
    for name, settings in physics.pop("tallies", {}).items():
        physics[f"tallies.{name}"] = settings
    for plugin in study.plugins:
        if plugin.group != "stage":  # a stage does not affect the samples
            physics[f"plugins.{plugin.key}"] = plugin.digest
    for axis in study.get_joint_axes():
        physics[f"grid.{axis}"] = list(study.axes[axis])
    return {
        "format": FORMAT,
        "stream": STREAM,
        "physics": physics,
        "axes": [*study.axis_paths.values()],
    }


def _rank_setting(name: str) -> tuple[bool, bool, str]:
    return name != "study", not name.endswith(".name"), name
