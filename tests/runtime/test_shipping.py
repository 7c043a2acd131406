"""Which modules travel with a job, and which the other process must have itself."""

import os
import subprocess
import sys

SHIP = """
import library, mine
from coseed.runtime.user_code.shipping import ship
print(b"LIBRARY" in ship(library.work), b"MINE" in ship(mine.work))
"""


def test_a_library_on_pythonpath_counts_as_installed_but_a_file_beside_it_does_not(tmp_path):
    for name in ("library", "library-1.dist-info"):
        (tmp_path / name).mkdir()
    (tmp_path / "library-1.dist-info/RECORD").write_text("library/__init__.py,,\n")
    (tmp_path / "library/__init__.py").write_text("def work(): return 'LIBRARY'")
    (tmp_path / "mine.py").write_text("def work(): return 'MINE'")
    output = subprocess.check_output([sys.executable, "-c", SHIP], env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert output.split() == [b"False", b"True"]


RECEIVER = """
import pickle
from coseed.runtime.user_code import shipping
from coseed.runtime.user_code import sources
shipping.unship(pickle.dumps((sources.Sources("/studies"), pickle.dumps(None))))
pickle.kept = shipping  # as in a worker, the module outlives the import system
"""


def test_a_process_that_has_received_modules_ends_quietly():
    ended = subprocess.run([sys.executable, "-c", RECEIVER], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
