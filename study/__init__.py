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
    from coseed.agents.lq.briefing import Briefing as Briefing
    from coseed.agents.lq.episode import Episode as Episode
    from coseed.agents.lq.learners import Learner as Learner
    from coseed.agents.lq.own import BatchedAgent as BatchedAgent
    from coseed.agents.lq.own import PlainAgent as PlainAgent
    from coseed.environments import pettingzoo_env as pettingzoo_env
    from coseed.json_schema import schema as schema
    from coseed.loading import Study as Study
    from coseed.loading import load as load
    from coseed.results import ArmResult as ArmResult
    from coseed.results import Results as Results
    from coseed.results import open_results as open_results
    from coseed.running import report as report
    from coseed.running import resume as resume
    from coseed.running import run as run
    from coseed.running import solve as solve
    from coseed.runtime import AgentError as AgentError
    from coseed.runtime import InputError as InputError
    from coseed.runtime import RunError as RunError
    from coseed.runtime import ray_session as ray_session

# Names are imported on first use: every actor imports this package, and so does `coseed --help`.
_HOMES = {
    "AgentError": "coseed.runtime",
    "ArmResult": "coseed.results",
    "BatchedAgent": "coseed.agents.lq.own",
    "Briefing": "coseed.agents.lq.briefing",
    "Episode": "coseed.agents.lq.episode",
    "InputError": "coseed.runtime",
    "Learner": "coseed.agents.lq.learners",
    "PlainAgent": "coseed.agents.lq.own",
    "Results": "coseed.results",
    "RunError": "coseed.runtime",
    "Study": "coseed.loading",
    "load": "coseed.loading",
    "open_results": "coseed.results",
    "pettingzoo_env": "coseed.environments",
    "ray_session": "coseed.runtime",
    "report": "coseed.running",
    "resume": "coseed.running",
    "run": "coseed.running",
    "schema": "coseed.json_schema",
    "solve": "coseed.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coseed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
