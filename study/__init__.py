"""Decentralized learning control, with each agent in its own process."""

import os
import sys
from importlib.util import find_spec

from lazy_loader import attach_stub

if sys.platform == "win32" or not find_spec("fcntl"):
    _is_command = any(os.path.basename(word) in ("coseed", "coseed.exe") for word in sys.orig_argv[1:3])
    raise (SystemExit if _is_command else ImportError)(
        "coseed needs Linux or macOS, so on Windows install and run it inside WSL (`wsl --install`)."
    )

# A standard descriptor that is closed would go to the next file that is opened, and child processes would print to it.
while (_descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
    os.set_inheritable(_descriptor, True)
os.close(_descriptor)

# The names in __init__.pyi are imported on first use: every actor imports this package, and so does `coseed --help`.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
