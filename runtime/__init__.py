"""Runs a plant and its agents in lock step, in one process or in many. Knows no control theory."""

from coseed.errors import AgentError, InputError, RunError
from coseed.numerics.keys import derive_keys
from coseed.runtime.engines.ray.session import ray_session
from coseed.runtime.job import Job, Settings
from coseed.runtime.protocols import Agent, Observation, Plant, Round
from coseed.runtime.scheduler import Outcome, run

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
