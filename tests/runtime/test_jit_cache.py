import subprocess
import sys

MODULE = """
import resource
from coseed.runtime.jit import kernel

@kernel
def twice(x):
    return 2 * x

resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # from here on every write fails, as on a full disk
print(twice(21))
"""


SCALED = """
from coseed.runtime.jit import kernel
from coseed.factors import FACTOR

@kernel
def scaled(x):
    return FACTOR * x

print(scaled(21))
"""


def test_a_kernel_is_compiled_again_when_an_imported_constant_changes(tmp_path):
    (tmp_path / "scaled.py").write_text(SCALED)
    code = f"import coseed; coseed.__path__.append({str(tmp_path)!r}); import coseed.scaled"
    for factor in (2, 3):
        (tmp_path / "factors.py").write_text(f"FACTOR = {factor}")
        command, env = [sys.executable, "-B", "-c", code], {"XDG_CACHE_HOME": str(tmp_path)}
        assert subprocess.run(command, env=env, capture_output=True, text=True).stdout == f"{21 * factor}\n"


def test_a_kernel_runs_when_its_cache_cannot_be_written(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    command, env = [sys.executable, tmp_path / "module.py"], {"XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.run(command, env=env, capture_output=True, text=True).stdout == "42\n"
    assert not list(tmp_path.rglob("*.nbc"))
