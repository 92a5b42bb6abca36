"""`spinsweep status`"""

from argparse import Namespace

from pipeline.api.completion import format_count
from pipeline.api.status import status
from pipeline.cli.display import console, format_duration


def main(arguments: Namespace) -> None:
    progress = status(arguments.directory)
    state = "running" if progress.running else "stopped" if progress.left else "finished"
    shard = f", shard {progress.shard}" if progress.shard else ""
    console.print(f"{progress.workflow}{shard}: {state}")
    console.print(f"Done: {progress.done:,} of {format_count(progress.points, 'point')}")
    console.print(f"Left: {progress.left:,}")
    if progress.converged is not None:
        console.print(f"Converged: {progress.converged:,} of the {progress.done:,} done")
    duration = f"roughly {format_duration(progress.seconds_left)}" if progress.left else "none"
    console.print(f"Time left: {duration}")
    for path in progress.damaged:
        console.print(f"Damaged: {path}; a run will repair it", style="bold red")
