"""A summary item that holds a command for the study that it describes."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from pipeline.reporting.content import SummaryItem


def format_run_command(overrides: Sequence[str], output_directory: str = ".") -> str:
    """Format a command with paths relative to the study directory, so that it can move."""
    return shlex.join(["spinsweep", "run", "config.yaml", *overrides, "--output", output_directory])


class CommandItem(SummaryItem):
    """A summary item whose value comes from `format_run_command`."""

    def resolve_paths(self, study_directory: Path) -> SummaryItem:
        """Return the item with a command that runs from any working directory."""
        argv = shlex.split(self.value)
        for index in (2, -1):
            argv[index] = str(study_directory / argv[index])
        return SummaryItem(self.label, shlex.join(argv))
