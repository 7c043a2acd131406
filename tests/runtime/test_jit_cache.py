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


def test_a_kernel_runs_when_its_cache_cannot_be_written(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    command, env = [sys.executable, tmp_path / "module.py"], {"XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.run(command, env=env, capture_output=True, text=True).stdout == "42\n"
    assert not list(tmp_path.rglob("*.nbc"))
