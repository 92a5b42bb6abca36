"""Arguments and exit codes. The commands are imported late, so that `--help` is quick."""

import argparse
import errno
import importlib
import shlex
import sys
from collections.abc import Sequence

from pipeline import __version__
from pipeline.cli.process import configure_process
from pipeline.core.errors import InputError, PointsFailedError

#: Each has a module of its name in this package, with a function `main(arguments)`.
_DIRECTORY_COMMANDS = {
    "status": "show what is done, left and converged; works while a run is going",
    "report": "reduce again and redraw from the stored samples",
    "check": "compare with exact results; exit 1 if a check fails",
    "export": "write the traces as one plain Zarr store, DIR/samples.zarr",
}
_EXAMPLE = """example:
  spinsweep run phase_diagram grid.L=[16,32,64] grid.temperature=1.5..3.5/41 sweeps=1e5"""
_MULTIRUN_MESSAGE = (
    "--multirun is not needed: a sweep is one study with a grid. "
    "In place of `-m seed=1,2`, write grid.seed=[1,2]"
)


def _build_parser() -> argparse.ArgumentParser:
    help_options = {"epilog": _EXAMPLE, "formatter_class": argparse.RawDescriptionHelpFormatter}
    description = "Fast, checked Monte Carlo sweeps of the Ising family."
    parser = argparse.ArgumentParser("spinsweep", description=description, **help_options)  # type: ignore[arg-type]
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    run = commands.add_parser(
        "run",
        help="sample what is missing, reduce and report",
        usage="spinsweep run [WORKFLOW | FILE.yaml] [key=value ...] [options]",
        **help_options,  # type: ignore[arg-type]
    )
    run.add_argument("--output", metavar="DIR", help="default: outputs/WORKFLOW")
    run.add_argument("--input", action="append", metavar="FILE", help="may be given twice")
    run.add_argument("--mask", metavar="FILE", help="an image that marks missing pixels")
    run.add_argument("--dry-run", action="store_true", help="show config, points, time, memory")
    run.add_argument("--shard", metavar="I/N", help="sample part I of N (from 0), for merge")
    text = "join shards, or overlapping runs, into one study"
    merge = commands.add_parser("merge", help=text, description=text)
    merge.add_argument("directories", nargs="+", metavar="DIR", help="only read")
    merge.add_argument("--output", metavar="DIR", required=True, help="new, or a study to add to")
    for name, text in _DIRECTORY_COMMANDS.items():
        commands.add_parser(name, help=text, description=text).add_argument(
            "directory", metavar="DIR"
        )
    for name in ("run", "merge", "report", "check"):
        commands.choices[name].add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="FILE.py",
            help="load observables, models, samplers and stages; may be repeated",
        )
    commands.add_parser("workflows", help="list the built-in workflows")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Without `argv`, read `sys.argv` and install the signal handlers."""
    parser = _build_parser()
    arguments, extra_arguments = parser.parse_known_args(argv)
    arguments.extra_arguments = extra_arguments
    unrecognized = [
        argument
        for argument in arguments.extra_arguments
        if argument.startswith("-") or arguments.command != "run"
    ]
    if arguments.command == "run" and {"-m", "--multirun"} & {*unrecognized}:
        return _report_error(_MULTIRUN_MESSAGE, 2)
    if unrecognized:
        parser.error(f"unrecognized arguments: {' '.join(unrecognized)}")
    if argv is not None:
        return _dispatch_command(arguments)
    exit_message = "stopped"
    if arguments.command == "merge" or (arguments.command == "run" and not arguments.dry_run):
        command_line = shlex.join(["spinsweep", *sys.argv[1:]])
        exit_message += (
            f"; what was done is stored. To resume, run the same command again:\n  {command_line}"
        )
    with configure_process(f"spinsweep: {exit_message}"):
        return _dispatch_command(arguments)


def _dispatch_command(arguments: argparse.Namespace) -> int:
    try:
        command = importlib.import_module(f"pipeline.cli.{arguments.command}")
        return int(command.main(arguments) or 0)
    except InputError as error:
        return _report_error(str(error), 2)
    except PointsFailedError as error:
        return _report_error(str(error), 1)
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        advice = "raise the memory limit, lower cluster.workers or run a smaller study"
        return _report_error(f"out of memory{cause}; what is stored is safe: {advice}", 1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cause += "; what is stored is safe: make room, and the same command goes on"
        return _report_error(cause, 1)


def _report_error(message: str, code: int) -> int:
    print(f"spinsweep: {message}", file=sys.stderr)
    return code
