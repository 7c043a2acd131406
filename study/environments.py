"""A study of either kind as a PettingZoo environment."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.lq.spec import FamilySpec as LinearSpec


def pettingzoo_env(
    study: Source | Study, *, arm: str | None = None, team: int = 0, set: Mapping[str, Any] | None = None
) -> Any:
    """The plant of an arm, by default the first, for agents that you drive yourself.

    An `lq` study gives a `ParallelEnv`, and one `team` of a `switching` study an `AECEnv`.
    """
    if not find_spec("pettingzoo"):
        raise InputError("PettingZoo is not installed. Run: pip install pettingzoo")
    loaded = load(study, set)
    spec = (loaded.select([arm]) if arm else loaded).arms[0].spec
    if not isinstance(spec, LinearSpec):
        from coseed.switching import switching_env

        return switching_env(loaded, team, arm)
    if team:
        raise InputError(f"there is no team {team}. An lq study has one; leave it out.")
    from coseed.lq.pettingzoo_env import LinearEnv

    return LinearEnv(spec, loaded.context)
