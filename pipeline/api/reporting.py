"""From stored samples to the summary, the figures and the page. Nothing here samples."""

import json
import logging
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pipeline import __version__
from pipeline.api.completion import list_incomplete_points, list_status_items
from pipeline.api.directory import FORMAT, StudyDirectory
from pipeline.api.loading import format_config
from pipeline.api.outputs import (
    compute_digest,
    remove_outdated_report,
    write_file_set,
    write_report,
)
from pipeline.api.plugins import PluginFiles, load_plugins
from pipeline.api.traces import refresh_export
from pipeline.core.samples import Samples
from pipeline.core.stage import Stage
from pipeline.core.study import Study
from pipeline.core.variables import assign_attributes
from pipeline.reporting.commands import format_run_command
from pipeline.reporting.content import SummaryItem, escape_formula
from pipeline.storage.atomic_files import write_atomically
from pipeline.storage.zarr_stores import write_zarr
lazy from pipeline.reporting.page import disable_latex, render_report


class Results(NamedTuple):
    directory: Path
    summary: xr.Dataset
    summary_items: list[SummaryItem]
    has_report: bool


def list_stages(study: Study) -> list[Stage]:
    return [stage for stage in study.stages.values() if isinstance(stage, Stage)]


def _has_results(summary: xr.Dataset) -> bool:
    return any(summary[name].notnull().any() for name in summary if name != "finished")


def build_summary(samples: Samples[Any]) -> xr.Dataset:
    summary, study = samples.reduce_grid(), samples.study
    for plugin in study.plugins:
        if plugin.group == "stage" and not plugin.is_loaded:
            logging.getLogger("spinsweep").warning(
                "The stage %s is skipped; to run it, give --plugin %s", plugin.name, plugin.source
            )
    if _has_results(summary):
        for stage in list_stages(study):
            summary = stage.extend_summary(summary, samples)
    else:
        names = [name for name, variable in study.variables.items() if not variable.dims]
        blank = summary.finished.dims, np.full(summary.finished.shape, np.nan)
        summary = assign_attributes(summary.assign(dict.fromkeys(names, blank)), study.variables)
    libraries = {name: version(name) for name in ("numba", "numpy")}
    return summary.assign_attrs(
        workflow=samples.study.workflow,
        config=format_config(samples.study, exclude=["cluster"]),
        format=FORMAT,
        versions={"spinsweep": __version__, **libraries},
    )


def publish_results(directory: StudyDirectory, samples: Samples[Any], with_report: bool) -> Results:
    summary = build_summary(samples)
    stages = list_stages(samples.study) if _has_results(summary) else []
    digest, encoded = compute_digest(samples), _encode_attributes(summary)
    remove_outdated_report(directory.path, digest)
    write_zarr(encoded, directory.path / "summary.zarr")
    write_atomically(
        directory.path / "summary.csv", format_summary_csv(summary, samples.study.axes).encode()
    )
    files = {
        name: data for stage in stages for name, data in stage.build_files(summary, samples).items()
    }
    write_file_set(directory.path, files)
    refresh_export(directory.path, samples, digest)
    summary_items = [
        *list_status_items(summary, samples),
        *(item for stage in stages for item in stage.list_summary_items(summary)),
    ]
    if with_report:
        _build_report(directory, samples, summary, stages, summary_items, digest)
    return Results(directory.path, encoded, summary_items, with_report)


def _encode_attributes(summary: xr.Dataset) -> xr.Dataset:
    """NetCDF has no mappings or booleans as attributes, so they become JSON and integers."""
    encoded = summary.copy()
    for attributes in (encoded.attrs, *(variable.attrs for variable in encoded.variables.values())):
        for name, value in attributes.items():
            if isinstance(value, dict) or value is None:
                attributes[name] = json.dumps(value, default=lambda number: number.item())
            elif isinstance(value, bool | np.bool_):
                attributes[name] = int(value)
    return encoded


def format_summary_csv(summary: xr.Dataset, axes: Collection[str]) -> str:
    """Format one row for each point, with the scalar variables."""
    flat = summary.drop_dims(set(summary.dims) - set(axes))
    flat = flat.assign(
        {
            name: _escape_strings(variable)
            for name, variable in flat.variables.items()
            if variable.dtype.kind in "OU"
        }
    )
    if not axes:
        return str(flat.expand_dims("point").to_dataframe().to_csv(index=False))
    return str(flat.to_dataframe(list(axes)).to_csv())


def _escape_strings(names: xr.Variable) -> tuple[Any, Any]:
    return names.dims, np.vectorize(escape_formula, [object])(names.values)


def _build_report(
    directory: StudyDirectory,
    samples: Samples[Any],
    summary: xr.Dataset,
    stages: list[Stage],
    summary_items: list[SummaryItem],
    digest: str,
) -> None:
    study, command = samples.study, format_run_command([], "reproduced")
    with disable_latex():
        sections = [
            section for stage in stages for section in stage.build_sections(summary, samples)
        ]
        sections += list_incomplete_points(summary)
        page, files = render_report(
            study.workflow,
            study.description,
            summary_items,
            sections,
            command,
            summary.config,
            digest,
        )
    write_report(directory.path, page, files)


def rebuild_results(path: str | Path, plugins: PluginFiles = ()) -> Results:
    directory, loaded_plugins = StudyDirectory(path), load_plugins(plugins)
    with directory.lock_for_publishing():
        samples = directory.open_samples(following=True, plugins=loaded_plugins)
        return publish_results(directory, samples, with_report=True)


def report(folder: str | Path, plugins: PluginFiles = ()) -> xr.Dataset:
    """Rebuild a study's summary and report from its stored samples.

    Parameters
    ----------
    folder : str or Path
        The study directory.
    plugins : path or list of paths
        Python files that define the study's plugins. Without them, a plugin's stage is skipped.

    Returns
    -------
    xarray.Dataset
        The summary.
    """
    return rebuild_results(folder, plugins).summary
