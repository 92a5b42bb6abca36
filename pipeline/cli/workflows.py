"""`spinsweep workflows`"""

from argparse import Namespace

from pipeline.api.config_files import list_workflow_files, read_yaml


def main(arguments: Namespace) -> None:
    files = list_workflow_files()
    for name, file in files.items():
        print(f"{name:{max(map(len, files))}}  {read_yaml(file)['description']}")
