"""The cache of compiled kernels, on a shared file system too, and Numba's private API."""

import builtins
import errno
import importlib
import pickle
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.extending import intrinsic

from pipeline.simd import jit as jit_module
from pipeline.simd.jit import jit
from pipeline.simd.numba_internals import cgutils, cpu_target, trailing_zeros

KERNEL_SOURCE = """
from pipeline.simd.jit import jit
{statement}
FACTOR = {expression}

@jit
def scale(x):
    return FACTOR * x
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """load_kernel(factor) writes a small package and imports its kernel as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def unload_package():
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        jit_module._compute_fingerprint.cache_clear()
        jit_module._read_module.cache_clear()
        importlib.invalidate_caches()

    def load(factor, statement="from toy.units.scales import VALUE", expression="VALUE"):
        sources = {
            "__init__.py": "",
            "constants.py": f"VALUE = {factor}",
            "units/__init__.py": "",
            "units/scales.py": "from toy.constants import VALUE",
            "kernels/__init__.py": "",
            "kernels/scale.py": KERNEL_SOURCE.format(statement=statement, expression=expression),
        }
        for name, source in sources.items():
            path = tmp_path / "toy" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_text() != source:
                path.write_text(source)
        unload_package()
        return importlib.import_module("toy.kernels.scale").scale

    yield load
    unload_package()


def count_hits(kernel):
    return sum(kernel.stats.cache_hits.values())


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("from toy.units.scales import VALUE", "VALUE"),
        ("lazy from toy.units.scales import VALUE", "VALUE"),
        ("from toy.units import (\n    scales as renamed,\n)", "renamed.VALUE"),
        ("import toy.units.scales", "toy.units.scales.VALUE"),
        ("from ..units import scales", "scales.VALUE"),
    ],
)
def test_a_change_in_an_indirect_import_from_another_subpackage_recompiles(
    load_kernel, statement, expression
):
    assert load_kernel(2, statement, expression)(10) == 20
    unchanged = load_kernel(2, statement, expression)
    assert (unchanged(10), count_hits(unchanged)) == (20, 1)
    assert load_kernel(3, statement, expression)(10) == 30


def test_the_fingerprint_reads_the_source_of_every_module_that_uses_simd():
    root = Path(jit_module.__file__).parents[2]
    sources = {
        ".".join(path.relative_to(root).with_suffix("").parts): source
        for path in (root / "pipeline").rglob("*.py")
        if "from pipeline.simd.jit import" in (source := path.read_text(encoding="utf-8"))
    }
    assert any(name.startswith("pipeline.samplers.") for name in sources)
    for name, source in sources.items():
        hashed_source, imported_names = jit_module._read_module(name)
        assert hashed_source == source
        assert "pipeline.simd.jit" in imported_names


def test_each_signature_has_its_own_index(load_kernel, tmp_path):
    kernel = load_kernel(2)
    assert (kernel(1), kernel(1.25)) == (2, 2.5)
    entry_counts = []
    for path in tmp_path.rglob("*.nbi"):
        with path.open("rb") as file:
            pickle.load(file)  # Numba's version
            entry_counts.append(len(pickle.load(file)[1]))
    assert entry_counts == [1, 1]
    kernel = load_kernel(2)
    assert (kernel(1.25), kernel(1), count_hits(kernel)) == (2.5, 2, 2)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_stale_file_handle_recompiles(load_kernel, monkeypatch, suffix):
    def open_stale(path, *arguments, open_file=open, **options):
        if str(path).endswith(suffix):
            raise OSError(errno.ESTALE, "Stale file handle")
        return open_file(path, *arguments, **options)

    load_kernel(2)(1)
    kernel = load_kernel(2)
    monkeypatch.setattr(builtins, "open", open_stale)
    assert (kernel(4), count_hits(kernel)) == (8, 0)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_truncated_cache_file_is_replaced(load_kernel, tmp_path, suffix):
    load_kernel(2)(1)
    [path] = tmp_path.rglob(f"*{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    for expected_hits in (0, 1):
        kernel = load_kernel(2)
        assert (kernel(4), count_hits(kernel)) == (8, expected_hits)


def test_a_kernel_without_reference_counting_cannot_allocate(load_kernel):
    def allocate():
        return np.empty(3).size

    assert jit(allocate, variant="counted")() == 3
    with pytest.raises(numba.NumbaError):
        jit(allocate, variant="uncounted", refcount=False)()


def test_the_private_code_generation_helpers_work():
    word = cpu_target.target_context.get_value_type(numba.int64)

    @intrinsic
    def count_first_bits(typing_context, pair):
        def generate(context, builder, signature, arguments):
            function_type = ir.FunctionType(word, [word])
            ctpop = cgutils.get_or_insert_function(builder.module, function_type, "llvm.ctpop.i64")
            return builder.call(ctpop, cgutils.unpack_tuple(builder, arguments[0])[:1])

        return numba.int64(pair), generate

    kernel = numba.njit(lambda x: (count_first_bits((x, x)), trailing_zeros(x)))
    assert kernel(0b1011000) == (3, 3)
