"""The checks of a stored study. Nothing here samples or writes."""

from pathlib import Path

from pipeline.api.directory import StudyDirectory
from pipeline.api.plugins import PluginFiles, load_plugins
from pipeline.api.reporting import build_summary
from pipeline.core.checks import CheckResults, run_all_checks


def check(folder: str | Path, plugins: PluginFiles = ()) -> CheckResults:
    """Repeat a study's checks on its stored samples.

    Parameters
    ----------
    folder : str or Path
        The study directory.
    plugins : path or list of paths
        Python files that define the study's plugins. Without them, a plugin's stage is skipped.

    Returns
    -------
    CheckResults
        A tuple of checks with `name`, `passed` and `detail`. It is true if all have passed.
    """
    samples = StudyDirectory(folder).open_samples(plugins=load_plugins(plugins))
    return run_all_checks(build_summary(samples), samples)
