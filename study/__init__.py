"""Decentralized learning control, with each agent in its own process."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if sys.platform == "win32" or not find_spec("fcntl"):
    _is_command = any(os.path.basename(word) in ("coseed", "coseed.exe") for word in sys.orig_argv[1:3])
    raise (SystemExit if _is_command else ImportError)(
        "coseed needs Linux or macOS, so on Windows install and run it inside WSL (`wsl --install`)."
    )

# A standard descriptor that is closed would go to the next file that is opened, and child processes would print to it.
while (_descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
    os.set_inheritable(_descriptor, True)
os.close(_descriptor)

if TYPE_CHECKING:
    from coseed.agents.lq.learners.base import Learner as Learner
    from coseed.agents.lq.learners.episode import Episode as Episode
    from coseed.agents.lq.user.base import BatchedAgent as BatchedAgent
    from coseed.agents.lq.user.base import PlainAgent as PlainAgent
    from coseed.agents.lq.user.briefing import Briefing as Briefing
    from coseed.analysis.results import ArmResult as ArmResult
    from coseed.analysis.results import Results as Results
    from coseed.analysis.results import open_results as open_results
    from coseed.api import report as report
    from coseed.api import resume as resume
    from coseed.api import run as run
    from coseed.api import solve as solve
    from coseed.config.json_schema import schema as schema
    from coseed.config.loading import Study as Study
    from coseed.config.loading import load as load
    from coseed.environments import pettingzoo_env as pettingzoo_env
    from coseed.runtime import AgentError as AgentError
    from coseed.runtime import InputError as InputError
    from coseed.runtime import RunError as RunError
    from coseed.runtime import ray_session as ray_session

# Names are imported on first use: every actor imports this package, and so does `coseed --help`.
_HOMES = {
    "AgentError": "coseed.runtime",
    "ArmResult": "coseed.analysis.results",
    "BatchedAgent": "coseed.agents.lq.user.base",
    "Briefing": "coseed.agents.lq.user.briefing",
    "Episode": "coseed.agents.lq.learners.episode",
    "InputError": "coseed.runtime",
    "Learner": "coseed.agents.lq.learners.base",
    "PlainAgent": "coseed.agents.lq.user.base",
    "Results": "coseed.analysis.results",
    "RunError": "coseed.runtime",
    "Study": "coseed.config.loading",
    "load": "coseed.config.loading",
    "open_results": "coseed.analysis.results",
    "pettingzoo_env": "coseed.environments",
    "ray_session": "coseed.runtime",
    "report": "coseed.api",
    "resume": "coseed.api",
    "run": "coseed.api",
    "schema": "coseed.config.json_schema",
    "solve": "coseed.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coseed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
