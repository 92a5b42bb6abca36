"""`spinsweep report`"""

from argparse import Namespace

from pipeline.api.reporting import rebuild_results
from pipeline.cli.display import print_results


def main(arguments: Namespace) -> None:
    print_results(rebuild_results(arguments.directory, arguments.plugin))
