"""Kernels that no cache holds are compiled by other processes, or else here."""

import sys

import pytest

from tests.processes import Command, on_python_path

KERNELS = """
from coseed.numerics.jit import kernel

@kernel
def double(x): return 2 * x

@kernel
def halve(x): return x / 2
"""
SCRIPT = """
import sys, psutil
from coseed.numerics.jit import bind
from coseed.runtime import compiling
from pair import double, halve

compiling.free_cores, compiling.available_memory = lambda: 2, lambda: 2**40
compiling._HELPER = sys.argv[1] or compiling._HELPER
with compiling.compiled_side_by_side():
    early = bind(double, 1)
    bind(double, 1.0), bind(halve, 1.0)
    assert not double.overloads and early(4) == 8
assert not psutil.Process().children()
print(sum(len(each.stats.cache_misses) for each in (double, halve)), len(double.overloads), halve(3.0))
"""


@pytest.mark.parametrize(("helper", "compiled_here"), [("", 1), ("raise SystemExit", 3)], ids=["helped", "unhelped"])
def test_all_are_ready_after_the_block(tmp_path, helper, compiled_here):
    (tmp_path / "pair.py").write_text(KERNELS)
    env = on_python_path(tmp_path) | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with Command([sys.executable, "-c", SCRIPT, helper], env=env) as command:
        assert (command.finish(), command.errors) == (0, "")
    assert command.output.split() == [str(compiled_here), "2", "1.5"]
