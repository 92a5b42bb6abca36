"""`spinsweep check`"""

from argparse import Namespace

from pipeline.api.checking import check
from pipeline.cli.display import console


def main(arguments: Namespace) -> int:
    checks = check(arguments.directory, arguments.plugin)
    width = max(len(name) for name, _, _ in checks)
    for name, passed, detail in checks:
        line = f"{'passed' if passed else 'FAILED'}  {name:{width}}  {detail}"
        console.print(line, style=None if passed else "bold red")
    failed_count = sum(not result.passed for result in checks)
    console.print(
        f"{failed_count} of {len(checks)} checks failed." if failed_count else "All checks passed."
    )
    return int(failed_count > 0)
