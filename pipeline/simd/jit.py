"""The one module that sets Numba's options and selects the cache directory of a kernel."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from platformdirs import user_cache_dir

from pipeline.simd.numba_internals import NO_REFCOUNT, enable_cache

Kernel = Callable[..., Any]

#: Captures the base module, if any, and the imported names. `ast` would add to every start-up.
_IMPORT_STATEMENT = re.compile(
    r"^[ \t]*(?:lazy )?(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE
)


def jit(function: Kernel, variant: str = "", refcount: bool = True, **options: Any) -> Kernel:
    """Compile `function` on first use, without the GIL, and cache the result on disk.

    A closure must name its `variant`, which makes its symbol name unique. With `refcount=False`
    the kernel does no reference counting and cannot allocate arrays.
    """
    if variant:
        function.__qualname__ = f"{function.__name__}_{variant}"
    if not refcount:
        options |= NO_REFCOUNT
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    root = numba.config.CACHE_DIR or user_cache_dir("spinsweep")
    enable_cache(dispatcher, Path(root, _compute_fingerprint(function.__module__)))
    return dispatcher


def inline(function: Kernel) -> Kernel:
    """Mark `function` for inlining into the kernels that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)


@cache
def _compute_fingerprint(module: str) -> str:
    """Hash the target and every source file that can affect the module's machine code.

    Numba itself checks only the file that defines a function, not its callees or constants.
    """
    packages = {module.partition(".")[0], __name__.partition(".")[0]}
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources and name.partition(".")[0] in packages:
            sources[name], imported_names = _read_module(name)
            pending += imported_names
    target = [
        numba.__version__,
        os.environ.get("NUMBA_CPU_NAME") or llvmlite.binding.get_host_cpu_name(),
        os.environ.get("NUMBA_CPU_FEATURES"),
    ]
    return hashlib.sha256(repr((target, sorted(sources.items()))).encode()).hexdigest()[:16]


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    """Return the source and the dotted names that it imports; both empty if `name` is no module."""
    top_level, *parts = name.split(".")
    top_file = Path(getattr(sys.modules.get(top_level), "__file__", None) or "")
    if not parts:
        path = top_file
    elif (directory := top_file.parent.joinpath(*parts)).is_dir():
        path = directory / "__init__.py"
    else:
        path = directory.with_suffix(".py")
    if not path.is_file():
        return "", []
    source = path.read_text(encoding="utf-8")
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    imported_names = []
    for base, clause in _IMPORT_STATEMENT.findall(source):
        names = re.findall(r"\w[\w.]*", clause)
        if base:
            base = resolve_name(base, package)
            names = [base, *(f"{base}.{member}" for member in names)]
        imported_names += names
    return source, imported_names
