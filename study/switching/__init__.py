"""Studies of switching among agents."""

from coseed.plant.switching.policy import SwitchingPolicy
from coseed.switching.api import learned_policy, optimal_policy, switching_env

__all__ = ["SwitchingPolicy", "learned_policy", "optimal_policy", "switching_env"]
