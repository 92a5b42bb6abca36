"""`spinsweep export`"""

from argparse import Namespace

from pipeline.api.traces import export_samples


def main(arguments: Namespace) -> None:
    print(f"Traces: {export_samples(arguments.directory)}")
