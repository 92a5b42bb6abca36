"""Plan, run, reduce."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from pipeline.api.completion import format_count, format_excess_sweeps_warning
from pipeline.api.config_sources import DEFAULT_WORKFLOW
from pipeline.api.directory import StudyDirectory
from pipeline.api.execution import Execution, Failures
from pipeline.api.inputs import Overrides, configure_study
from pipeline.api.plugin_records import check_plugins
from pipeline.api.plugins import PluginFiles, is_registered_in_process, load_plugins
from pipeline.api.reporting import Results
from pipeline.api.resources import check_memory, estimate_run_memory
from pipeline.core import registry
from pipeline.core.errors import InputError, PointsFailedError
from pipeline.core.grid import Point, ReplicaGroupId, format_point
from pipeline.core.plugins import Observable
from pipeline.core.samples import Samples
from pipeline.core.study import Input, Study
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.execution.driver import Observer
from pipeline.execution.shards import Shard, select_groups, select_items
from pipeline.execution.task import WorkItem
from pipeline.execution.work_queue import list_missing_items
from pipeline.storage.record_store import Store
lazy from pipeline.execution.clusters import Client


@dataclass
class RunPlan:
    directory: StudyDirectory
    samples: Samples[Study]
    items: list[WorkItem]
    shard: Shard | None = None
    shard_groups: set[ReplicaGroupId] | None = None


def plan_run(
    workflow: str | Path,
    overrides: Overrides,
    output: str | Path | None,
    input_data: Any,
    mask: Any,
    shard: Shard | None = None,
    plugins: PluginFiles = (),
    observables: Mapping[str, Observable] | None = None,
) -> RunPlan:
    """Validate the arguments and list the missing work. Nothing is written."""
    with registry.activate_plugins(load_plugins(plugins, observables)):
        study = configure_study(workflow, overrides, input_data, mask)
    if observables and not study.measures_observables:
        raise InputError(f"observables: study={study.study} does not measure them")
    check_plugins(study)
    if study.refine:
        study.check_refinable()
    if shard and not isinstance(study.cluster, LocalClusterSettings):
        cluster = LocalClusterSettings(name="local", workers=None)  # a shard submits no jobs
        study = study.model_copy(update={"cluster": cluster})
    name = Path(workflow).stem
    default_output = f"outputs/{name}-shards/{shard.shard_index}" if shard else f"outputs/{name}"
    directory = StudyDirectory(output or default_output)
    if directory.has_study():
        study = _drop_new_observables(study, directory)
    directory.check_study(study)
    samples = Samples(study, Store(directory.samples_path))
    group_ids = select_groups(samples.grid, shard) if shard else None
    items = select_items(list_missing_items(samples.grid, samples.store), group_ids)
    return RunPlan(directory, samples, items, shard, group_ids)


def _drop_new_observables(study: Study, directory: StudyDirectory) -> Study:
    """Keep an existing study usable after a package or script has registered an observable."""
    recorded, plugins = directory.read_manifest()["physics"], []
    for plugin in study.plugins:
        is_new = plugin.group == "observable" and f"plugins.{plugin.key}" not in recorded
        if is_new and is_registered_in_process(plugin):
            logging.getLogger("spinsweep").warning(
                "%s is not measured, because %s was started without it", plugin.name, directory.path
            )
        else:
            plugins.append(plugin)
    return study.model_copy(update={"plugins": tuple(plugins)})


def execute_plan(
    plan: RunPlan, client: Client | None, observer: Observer
) -> tuple[Results | None, Failures]:
    """A shard has no results: its stages would see only a part of the grid."""
    samples, items = plan.samples, plan.items
    check_memory(estimate_run_memory(samples.study, items, client is not None))
    with Execution(plan.directory, samples.study, client, observer) as execution:
        if items:  # first, so that a cluster that fails to start leaves the directory unchanged
            execution.connect_pool()
        if execution.acquire_directory(samples.store, plan.shard):
            items = select_items(list_missing_items(samples.grid, samples.store), plan.shard_groups)
        if text := format_excess_sweeps_warning(samples):
            observer.report_message(text)
        failures = execution.sample_items(samples, items)
        if plan.shard:
            return None, failures
        if not failures:
            samples, failures = execution.refine_grid(samples)
        return execution.publish_results(samples), failures


def raise_if_failed(failures: Sequence[tuple[Point, str]]) -> None:
    if failures:
        points = {format_point(point): message for point, message in failures}
        name, message = min(points.items())
        count = format_count(len(points), "point")
        raise PointsFailedError(f"{count} raised, and the rest are stored; at {name}: {message}")


def run(
    workflow: str | Path = DEFAULT_WORKFLOW,
    overrides: Overrides = (),
    output: str | Path | None = None,
    input: Any = None,
    mask: Any = None,
    client: Client | None = None,
    shard: str | tuple[int, int] | None = None,
    plugins: PluginFiles = (),
    observables: Mapping[str, Observable] | None = None,
) -> xr.Dataset:
    """Sample the missing points of a study, reduce them, and write the report.

    After an interrupt, the same call resumes.

    Parameters
    ----------
    workflow : str or Path
        The name of a built-in workflow, or a YAML file.
    overrides : mapping or sequence of str
        Values by dotted key, or ``key=value`` strings.
    output : str or Path, optional
        The study directory; by default ``outputs/WORKFLOW``.
    input : path, list of paths, or array_like, optional
        The data of a workflow that reads some.
    mask : path or array_like, optional
        Marks the missing pixels of an image.
    client : distributed.Client, optional
        Its workers replace those of the `cluster` setting.
    shard : str or tuple of int, optional
        "I/N" or (I, N): sample only that part of the replica groups, for `merge`. No summary is
        stored, and the returned one has the estimates of that part alone.
    plugins : path or list of paths
        Python files that register observables, models, samplers or stages for this call.
    observables : mapping of str to callable, optional
        Functions to measure, by name. See `register_observable`.

    Returns
    -------
    xarray.Dataset
        The summary.

    Raises
    ------
    InputError
        Before anything is written.
    PointsFailedError
        After the other points have been stored and reduced.
    """
    parsed_shard = None if shard is None else Shard.parse(shard)
    plan = plan_run(
        workflow, overrides or (), output, input, mask, parsed_shard, plugins, observables
    )
    results, failures = execute_plan(plan, client, Observer())
    raise_if_failed(failures)
    summary = results.summary if results else plan.samples.reduce_grid()
    return _restore_labels(summary, plan.samples.study.data)


def _restore_labels(summary: xr.Dataset, data: Input | None) -> xr.Dataset:
    """The input's own Python objects as coordinates, where the stored summary has their text."""
    labels = data.coordinates if data else {}
    names = labels.keys() & summary.dims
    return summary.assign_coords(
        {name: (name, labels[name], summary[name].attrs) for name in names}
    )
