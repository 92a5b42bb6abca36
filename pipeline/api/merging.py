"""One study from shards, or from overlapping runs of the same physics."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from pipeline.api.completion import format_count
from pipeline.api.directory import StudyDirectory, find_physics_difference
from pipeline.api.execution import Execution, Failures
from pipeline.api.loading import format_config
from pipeline.api.plugin_records import require_loaded
from pipeline.api.plugins import PluginFiles, load_plugins
from pipeline.api.reporting import Results
from pipeline.api.running import raise_if_failed
from pipeline.api.study_union import merge_grids
from pipeline.core.errors import InputError
from pipeline.core.grid import ReplicaGroupId
from pipeline.core.records import Progress
from pipeline.core.samples import Samples
from pipeline.core.study import Study
from pipeline.execution.driver import Observer
from pipeline.execution.shards import Shard, assign_shards
from pipeline.execution.task import WorkItem
from pipeline.execution.work_queue import list_missing_items
from pipeline.storage.record_store import Store

_MAX_LISTED_COMMANDS = 32


class _Source(NamedTuple):
    directory: StudyDirectory
    study: Study
    store: Store
    shard: Shard | None


class _RecordCopy(NamedTuple):
    """One source's record of a replica group."""

    length: tuple[int, ...]  #: a revision counts checkpoints, so it cannot compare sources
    progress: Progress
    store: Store


_RecordCopies = Mapping[ReplicaGroupId, Sequence[_RecordCopy]]


class MergeOutcome(NamedTuple):
    results: Results
    failures: Failures  #: of refinement, the only sampling that a merge does
    completion_advice: str  #: empty if the study is complete


def merge_directories(
    paths: Sequence[str | Path], output: str | Path, observer: Observer, plugins: PluginFiles = ()
) -> MergeOutcome:
    destination = StudyDirectory(output)
    store = Store(destination.samples_path)
    sources = _open_sources(paths, destination, observer, plugins)
    _check_physics(sources)
    copies = _list_copies(sources)
    study = _choose_settings([source.study for source in sources], copies)
    destination.check_study(study)
    with Execution(destination, study, None, observer) as execution:
        if execution.acquire_directory(store):  # the compared records are outdated
            raise InputError(f"{destination.path} changed while the merge started; merge again")
        if groups_by_store := _select_records(study, copies, store):
            execution.invalidate_outputs()
        for source_store, group_ids in groups_by_store.items():
            store.copy_records(source_store, group_ids)
        samples = Samples(study, store)
        failures: Failures = []
        items = list_missing_items(samples.grid, store)
        if refining_studies := [source.study for source in sources if source.study.refine]:
            # Rounds start from the original grid, also where a source holds a refined one.
            initial = Samples(_choose_settings(refining_studies, copies), store)
            if not list_missing_items(initial.grid, store):
                refined, failures = execution.refine_grid(initial)
                others = [source.study for source in sources if not source.study.refine]
                samples = Samples(merge_grids([refined.study, *others])[0], store)
                destination.write_config(samples.study)
                items = list_missing_items(samples.grid, store)
        advice = _format_completion_advice(samples, items, sources, destination) if items else ""
        return MergeOutcome(execution.publish_results(samples), failures, advice)


def _open_sources(
    paths: Sequence[str | Path],
    destination: StudyDirectory,
    observer: Observer,
    plugins: PluginFiles,
) -> list[_Source]:
    """A study that is already in `destination` counts as a source."""
    directories = [StudyDirectory(path) for path in paths]
    directories += [destination] * destination.has_study()
    sources, loaded_plugins = [], load_plugins(plugins)
    for directory in {entry.path.resolve(): entry for entry in directories}.values():
        if directory.is_starting():
            observer.report_message(f"Skipped {directory.path}: its run has stored nothing")
            continue
        samples = directory.open_samples(following=True, plugins=loaded_plugins)
        # The union of the grids may need models that this source has not stored.
        require_loaded([p for p in samples.study.plugins if p.group == "model"], "merge")
        directory.check_stream()
        if directory.path.resolve() != destination.path.resolve():
            if directory.is_running():
                observer.report_message(
                    f"{directory.path} is still running; merging what it has stored"
                )
            for path in samples.store.corrupt_paths:
                observer.report_message(f"{path} is corrupt; its records count as missing")
        sources.append(_Source(directory, samples.study, samples.store, directory.read_shard()))
    if not sources:
        raise InputError("merge needs at least one directory that holds a study")
    return sources


def _check_physics(sources: Sequence[_Source]) -> None:
    axis_settings = {
        axis_path for source in sources for axis_path in source.study.axis_paths.values()
    }
    first = sources[0]
    for source in sources[1:]:
        if difference := find_physics_difference(source.study, first.study, axis_settings):
            raise InputError(
                f"cannot merge {source.directory.path} with {first.directory.path}: "
                f"it has {difference}"
            )


def _list_copies(sources: Sequence[_Source]) -> _RecordCopies:
    """For each replica group, its records in all sources, longest first."""
    copies = defaultdict(list)
    for source in sources:
        for group_id, (*_, progress) in source.store.locations.items():
            length = source.study.progress_schema.decode(progress).measure_length()
            copies[group_id].append(_RecordCopy(length, progress, source.store))
    return {
        group_id: sorted(group_copies, key=lambda copy: copy.length, reverse=True)
        for group_id, group_copies in copies.items()
    }


def _choose_settings(studies: Sequence[Study], copies: _RecordCopies) -> Study:
    """The union of the grids, with the settings that request the most sampling.

    A tighter `target_error` need not raise the estimate, but it is the one that the longest
    records have met. The config's text breaks ties, so that the order of the sources is immaterial.
    """
    candidates = {format_config(study): study for study in merge_grids(studies)}

    def compute_rank(text: str) -> tuple[float, int, str]:
        seconds, finished_count = 0.0, 0
        for _, experiment, group_id in candidates[text].build_grid().iterate_groups():
            seconds += experiment.estimate_remaining_seconds(None)
            finished_count += any(
                copy.length == copies[group_id][0].length
                and not experiment.estimate_remaining_seconds(copy.progress)
                for copy in copies.get(group_id, ())
            )
        return seconds, finished_count, text

    return candidates[max(candidates, key=compute_rank) if len(candidates) > 1 else min(candidates)]


def _select_records(
    study: Study, copies: _RecordCopies, destination: Store
) -> dict[Store, list[ReplicaGroupId]]:
    """What to copy: of each group, the longest record that is finished, or else the longest."""
    chosen = {group_id: group_copies[0] for group_id, group_copies in copies.items()}
    if any(len(group_copies) > 1 for group_copies in copies.values()):
        for _, experiment, group_id in study.build_grid().iterate_groups():
            if group_id in copies:
                chosen[group_id] = min(
                    copies[group_id],
                    key=lambda copy: experiment.estimate_remaining_seconds(copy.progress) > 0,
                )
    groups_by_store = defaultdict(list)
    for group_id, copy in chosen.items():
        if copy.progress != destination.get_progress(group_id):
            groups_by_store[copy.store].append(group_id)
    return groups_by_store


def _format_completion_advice(
    samples: Samples[Study],
    items: Sequence[WorkItem],
    sources: Sequence[_Source],
    destination: StudyDirectory,
) -> str:
    run = "spinsweep", "run", str(destination.path / "config.yaml")
    run_here = shlex.join([*run, "--output", str(destination.path)])
    shard_counts = Counter(source.shard.shard_count for source in sources if source.shard)
    if not shard_counts:
        count = format_count(len(items), "replica group")
        return f"{count} unfinished. To complete them:\n  {run_here}"
    shard_count = max(sorted(shard_counts), key=shard_counts.__getitem__)
    assignment = assign_shards(samples.grid, shard_count)
    indices = sorted({assignment[item.group_id] for item in items})
    paths = {source.shard: source.directory.path for source in sources if source.shard}
    lines = [f"Missing or unfinished shards of {shard_count}: {','.join(map(str, indices))}"]
    if len(indices) <= _MAX_LISTED_COMMANDS:
        shards = [Shard(index, shard_count) for index in indices]
        outputs = {shard: str(_choose_shard_path(shard, paths)) for shard in shards}
        commands = [[*run, "--shard", str(shard), "--output", outputs[shard]] for shard in shards]
        commands += [["spinsweep", "merge", *outputs.values(), "--output", str(destination.path)]]
        lines += ["To complete them:", *(f"  {shlex.join(command)}" for command in commands)]
    return "\n".join([*lines, "To complete the study on this machine instead:", f"  {run_here}"])


def _choose_shard_path(shard: Shard, paths: Mapping[Shard, Path]) -> Path:
    """The shard's own directory, or else a sibling of another shard's, named after it."""
    if shard in paths:
        return paths[shard]
    other, path = min(paths.items())
    match = re.fullmatch(rf"(.*?)(?<![0-9])(0*{other.shard_index})", path.name)
    if match and other.shard_count == shard.shard_count:
        return path.with_name(f"{match[1]}{shard.shard_index:0{len(match[2])}}")
    return path.with_name(f"shard-{shard.shard_index}-of-{shard.shard_count}")


def merge(
    directories: Sequence[str | Path], output: str | Path, plugins: PluginFiles = ()
) -> xr.Dataset:
    """Join shards, or overlapping runs, into one study.

    The longer record of each replica group is kept. Points that no source has finished have
    `finished` false, and a warning lists the commands that complete them.

    Parameters
    ----------
    directories : list of paths
        The source studies, which are only read.
    output : str or Path
        A new directory, or a study to add to.
    plugins : path or list of paths
        Python files that define the studies' plugins. Required for a plugin's model.

    Returns
    -------
    xarray.Dataset
        The summary.

    Raises
    ------
    InputError
        Before anything is written, if the physics of the sources differs.
    """
    observer = Observer()
    paths = [directories] if isinstance(directories, str | Path) else list(directories)
    outcome = merge_directories(paths, output, observer, plugins)
    if outcome.completion_advice:
        observer.report_message(outcome.completion_advice)
    raise_if_failed(outcome.failures)
    return outcome.results.summary
