"""Studies of switching among agents."""

from typing import TYPE_CHECKING

from coseed.plant.switching.policy import SwitchingPolicy
from coseed.switching.api import learned_policy, optimal_policy, switching_env

if TYPE_CHECKING:
    from coseed.switching.own_loop import Switcher
else:  # it needs Numba, which loading a study must not wait for
    from lazy_loader import attach

    __getattr__ = attach(__name__, submod_attrs={"own_loop": ["Switcher"]})[0]

__all__ = ["Switcher", "SwitchingPolicy", "learned_policy", "optimal_policy", "switching_env"]
