import os
import subprocess
import sys
from importlib import import_module
from unittest import mock

import pytest

from coseed.numerics import kernel_cache
from tests.namespaces import require_namespaces

KERNEL = """
from coseed.numerics.jit import kernel

@kernel
def twice(x):
    return x + x
"""
# Both processes have read the cache's index, unless a lock keeps one out, before either writes to it.
RACER = """
import pathlib, sys, time
from numba.core.caching import IndexDataCacheFile
write = IndexDataCacheFile._save_index

def late(self, overloads):
    pathlib.Path(sys.argv[1] + ".ready").touch()
    stop = time.monotonic() + 2
    while len(list(pathlib.Path().glob("*.ready"))) < 2 and time.monotonic() < stop:
        time.sleep(0.01)
    write(self, overloads)

IndexDataCacheFile._save_index = late
from doubling import twice
twice(eval(sys.argv[1]))
"""


def test_two_processes_that_compile_at_once_both_leave_their_kernel_in_the_cache(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, value], **options) for value in ("1", "0.25")]
    assert [racer.wait() for racer in racers] == [0, 0]
    check = "from doubling import twice; print(twice(1), twice(0.25), len(twice.stats.cache_hits))"
    assert subprocess.check_output([sys.executable, "-c", check], **options).split() == [b"2", b"0.5", b"2"]


def test_copies_of_a_source_share_their_kernels_whatever_their_folders_and_times(tmp_path):
    command = [sys.executable, "-c", "from doubling import twice; print(twice(1), len(twice.stats.cache_hits))"]
    variables, printed = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, []
    for copy, source in enumerate([KERNEL, KERNEL.replace("x + x", "x - x"), KERNEL]):
        file = tmp_path / str(copy) / "doubling.py"
        file.parent.mkdir()
        file.write_text(source)
        os.utime(file, (copy, copy))
        printed.append(subprocess.check_output(command, cwd=file.parent, env=variables))
    assert printed == [b"2 0\n", b"0 0\n", b"2 1\n"]


def test_a_kernel_that_was_cached_as_a_callee_serves_python_and_other_callers(tmp_path):
    callers = "@kernel\ndef four_times(x): return twice(twice(x))\n@kernel\ndef odd(x): return twice(x) + 1\n"
    (tmp_path / "doubling.py").write_text(KERNEL + callers)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    printed = [
        subprocess.check_output([sys.executable, "-c", f"from doubling import *; print({values})"], **options)
        for values in ("four_times(1), len(twice.signatures)", "twice(1), odd(1), len(twice._callee.stats.cache_hits)")
    ]
    assert printed == [b"4 0\n", b"2 3 1\n"]


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "left"), [("*.nbi", 0), ("*.nbc", 100)])
def test_a_damaged_cache_is_mended(tmp_path, pattern, left):
    (tmp_path / "doubling.py").write_text(KERNEL)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    command = [sys.executable, "-c", "from doubling import twice; print(twice(1), len(twice.stats.cache_hits))"]
    subprocess.check_call(command, **options)
    (file,) = tmp_path.glob(f"cache/**/{pattern}")
    os.truncate(file, left)
    assert [subprocess.check_output(command, **options) for _ in range(2)] == [b"2 0\n", b"2 1\n"]


def test_a_run_without_the_compiler_is_refused():
    command = [sys.executable, "-m", "coseed", "solve", "ts-marl"]
    ended = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert (ended.returncode, "NUMBA_DISABLE_JIT" in ended.stderr, "Traceback" in ended.stderr) == (2, True, False)


@pytest.mark.parametrize(
    "spoil", ["mount -o remount,ro disk", "cat /dev/zero >disk/ballast"], ids=["read-only", "full"]
)
def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, spoil):
    require_namespaces()
    (tmp_path / "disk").mkdir()
    (tmp_path / "doubling.py").write_text(KERNEL)
    script = f"""
    mount -t tmpfs -o size=64k small disk && cp doubling.py disk/ || exit 1
    {spoil}; cd disk && "$@" && find . -name '*.nbc'
    """
    program = [sys.executable, "-c", "from doubling import twice; print(twice(1))"]
    everywhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "disk"))
    command = ["unshare", "--mount", "sh", "-c", script, "-", *program]
    assert subprocess.check_output(command, cwd=tmp_path, env=os.environ | everywhere) == b"2\n"


def edited_callee(folder, caller, **variables):
    """What a kernel returns and how often it came from the cache: twice before its callee is edited, and once after."""
    package = folder / "sums"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "between.py").write_text("from sums.doubling import twice")
    (package / "caller.py").write_text(f"from coseed.numerics.jit import kernel\n{caller}")
    command = [sys.executable, "-B", "-c", "from sums.caller import call; print(call(1), len(call.stats.cache_hits))"]
    for callee in (KERNEL, KERNEL, KERNEL.replace("x + x", "x + x + x")):
        (package / "doubling.py").write_text(callee)
        yield subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True).strip()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "hits"),
    [("NUMBA_CACHE_DIR", "/dev/null/cache", 1), ("NUMBA_CACHE_LOCATOR_CLASSES", "InTreeCacheLocator", 0)],
)
def test_no_kernel_is_stale_where_numba_would_cache_it_elsewhere(tmp_path, variable, value, hits):
    caller = "from sums import between\ncall = kernel(lambda x: between.twice(x))"
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), variable: value}
    assert list(edited_callee(tmp_path, caller, **variables)) == ["2 0", f"2 {hits}", "3 0"]


@pytest.mark.parametrize(
    "line",
    [
        "from sums.callee import one",
        "from sums import callee",
        "import sums.callee",
        "import os, sums.callee as other",
        "from . import (\n    callee as other,\n)",
        "from .callee import *",
        "try:\n    from sums import callee\nexcept ImportError:\n    pass",
    ],
)
def test_the_fingerprint_follows_every_form_of_import(tmp_path, monkeypatch, line):
    (tmp_path / "sums").mkdir()
    (tmp_path / "sums/caller.py").write_text(line)
    monkeypatch.syspath_prepend(tmp_path)
    fingerprints = set()
    for callee in ("one = 1", "one = 1.0"):
        (tmp_path / "sums/callee.py").write_text(f"import sums.caller\n{callee}")
        with mock.patch.dict(sys.modules):
            import_module("sums.caller")
            fingerprints.add(kernel_cache._fingerprint.__wrapped__("sums.caller"))
        kernel_cache._source.cache_clear()
    assert len(fingerprints) == 2
