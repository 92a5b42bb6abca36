"""`spinsweep merge`"""

from argparse import Namespace

from pipeline.api.merging import merge_directories
from pipeline.api.running import raise_if_failed
from pipeline.cli.display import console, print_results
from pipeline.cli.progress import show_progress


def main(arguments: Namespace) -> None:
    with show_progress() as observer:
        outcome = merge_directories(
            arguments.directories, arguments.output, observer, arguments.plugin
        )
    print_results(outcome.results)
    if outcome.completion_advice:
        console.print(outcome.completion_advice, style="yellow")
    raise_if_failed(outcome.failures)
