"""python -m benchmarks [NAME ...] prints the tables of docs/performance.md."""

import importlib
import os
import pkgutil
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks.harness import HAS_AVX512, BenchmarkRow

_HEADER = "Work", "spinsweep", "Peer", "Ratio", "Goal"
_NOT_BENCHMARKS = "__main__", "harness", "peers", "phases"


def _text(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(row: Sequence[str | float]) -> str:
    if isinstance(row, BenchmarkRow):
        peer, ratio = (
            f"{row.peer} {_text(row.peer_value)}",
            f"{_text(row.speedup)}×" * bool(row.speedup),
        )
        row = (
            row.workload,
            f"{_text(row.value)} {row.unit}".strip(),
            peer.strip(),
            ratio,
            row.target,
        )
    return f"| {' | '.join(map(_text, row))} |"


def main() -> None:
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names = sys.argv[1:] or [name for name in modules if name not in _NOT_BENCHMARKS]
    width = "AVX-512" if HAS_AVX512 else "no AVX-512"
    machine = f"{get_host_cpu_name()}, {width}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}")
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n### {name}\n\n{module.__doc__.strip()}\n")
        header = getattr(module, "HEADER", _HEADER)
        print(f"{_line(header)}\n{'|---' * len(header)}|")
        for row in module.rows():
            print(_line(row), flush=True)


if __name__ == "__main__":
    main()
