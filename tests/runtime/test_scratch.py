import subprocess
import sys
from pathlib import Path

from tests.processes import wait_until

HOLD = "from coseed.runtime.system.scratch import ScratchFolder as S; s = S(); print(s.path, flush=True); input()"


def test_a_scratch_folder_goes_when_its_process_is_killed():
    with subprocess.Popen([sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        folder = Path(holder.stdout.readline().decode().strip())
        (folder / "file").write_text("")
        holder.kill()
    wait_until(lambda: not folder.exists(), 10)
