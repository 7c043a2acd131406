"""Runs a plant and its agents in lock step, in one process or in many. Knows no control theory."""

from coseed.runtime.engine import Outcome, run
from coseed.runtime.errors import AgentError, InputError, RunError
from coseed.runtime.job import Job, Settings
from coseed.runtime.keys import derive_keys
from coseed.runtime.protocols import Agent, Observation, Plant, Round
from coseed.runtime.ray_engine.session import ray_session

__all__ = [
    "Agent",
    "AgentError",
    "InputError",
    "Job",
    "Observation",
    "Outcome",
    "Plant",
    "Round",
    "RunError",
    "Settings",
    "derive_keys",
    "ray_session",
    "run",
]
