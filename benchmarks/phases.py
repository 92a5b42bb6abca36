"""python -m benchmarks.phases run ... is `spinsweep run ...`, and says where the time went.

Its last line is JSON: the seconds spent in each phase, summed over threads, and the peak memory.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from numba.core import event

from pipeline.api import execution, reporting
from pipeline.cli.main import main
from pipeline.execution import task
from pipeline.storage import record_store as store

spent: Counter[str] = Counter()


def _watch(owner: Any, name: str, phase: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            spent[phase] += time.perf_counter() - start

    setattr(owner, name, timed)


if __name__ == "__main__":
    _watch(execution, "run_jobs", "sampling")
    _watch(task, "pack", "storage")
    _watch(store.Store, "add", "storage")
    _watch(execution, "publish", "reduction")
    _watch(reporting, "_draw", "report")
    with event.install_timer("numba:compile", lambda seconds: spent.update(compilation=seconds)):
        code = main(sys.argv[1:])
    spent["reduction"] -= spent["report"]
    # Not getrusage, which counts the memory of the process that started this one.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps({**spent, "megabytes": int(peak) / 1024}))
    sys.exit(code)
