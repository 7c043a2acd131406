"""A study of either kind as a PettingZoo environment."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from coseed.config.loading import Source, Study, load
from coseed.errors import InputError


def pettingzoo_env(
    study: Source | Study, *, arm: str | None = None, team: int = 0, set: Mapping[str, Any] | None = None
) -> Any:
    """The plant of an arm, by default the first, for agents that you drive yourself.

    An `lq` study gives a `ParallelEnv`, and one `team` of a `switching` study an `AECEnv`.
    """
    if not find_spec("pettingzoo"):
        raise InputError("PettingZoo is not installed. Run: pip install pettingzoo")
    loaded = load(study, set)
    return loaded.family.pettingzoo_env(loaded.arm(arm).spec, loaded.context, team)
