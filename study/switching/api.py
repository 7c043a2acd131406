"""Policies and PettingZoo environments, from switching studies and their results."""

from typing import TYPE_CHECKING

from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.plant.switching.model import Environment, Team
from coseed.plant.switching.policy import SwitchingPolicy, check_index

if TYPE_CHECKING:
    from coseed.analysis.results import ArmResult
    from coseed.switching.pettingzoo_env import SwitchingEnv
    from coseed.switching.spec import SwitchingSpec


def _spec(study: Study, arm: str | None) -> "SwitchingSpec":
    from coseed.switching.spec import SwitchingSpec

    spec = study.arm(arm).spec
    if not isinstance(spec, SwitchingSpec):
        raise InputError(f'kind: this study is {spec.kind!r}. Give one of kind "switching".')
    return spec


def _team(source: Source | Study, team: int, arm: str | None) -> tuple[Environment, Team]:
    from coseed.switching.build_plant import build_team

    study = load(source)
    return build_team(_spec(study, arm), study.context, team)


def learned_policy(arm: "ArmResult", replica: int = 0, team: int = 0) -> SwitchingPolicy:
    """The policy that a switcher played in its last episode. Its exact cost is `arm["last_cost"][replica, team]`.

    Parameters
    ----------
    arm
        The results of one arm of a switching study, such as `results["declared"]`.
    replica
        The replica, counted from 0.
    team
        The team, counted from 0.
    """
    if arm.spec["kind"] != "switching":
        raise InputError(f'kind: this arm is {arm.spec["kind"]!r}. Give one of kind "switching".')
    policies = arm["policy"]
    check_index("replica", replica, policies.shape[0])
    check_index("team", team, policies.shape[1])
    names = tuple(filter(None, arm["agents"][team].tolist()))
    counted = tuple(arm["counted"][team, : len(names)].tolist()) if "counted" in arm else ()
    states = tuple(arm["observations"].tolist()) if "observations" in arm else ()
    choices = policies[replica, team, :, : len(names) + sum(counted), : len(states) or None].copy()
    return SwitchingPolicy(names, choices, states, counted * any(counted))


def optimal_policy(study: Source | Study, team: int = 0, arm: str | None = None) -> SwitchingPolicy:
    """The best switching policy for a known environment and known agents, or the one that a study's log supports.

    Agents who change are taken as they are in the first episode.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict or a `Study`, of the kind `"switching"`.
    team
        The team, counted from 0.
    arm
        The arm's name. The default is the first arm.
    """
    from coseed.plant.switching.exact import SwitchingMDP
    from coseed.switching.log_solving import supported_policy

    study = load(study)
    if (log := (spec := _spec(study, arm)).environment.log) is not None:
        check_index("team", team, spec.team_count)
        return supported_policy(spec, log)
    problem = SwitchingMDP(*_team(study, team, arm))
    counted = problem.team.seats.counted
    return SwitchingPolicy(problem.team.names, problem.optimal_policy(), counted=counted * any(counted))


def switching_env(study: Source | Study, team: int = 0, arm: str | None = None) -> "SwitchingEnv":
    """One team of a switching study as a PettingZoo `AECEnv`. It needs `pip install pettingzoo`.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict or a `Study`, of the kind `"switching"`.
    team
        The team, counted from 0.
    arm
        The arm's name. The default is the first arm.
    """
    from coseed.switching.pettingzoo_env import SwitchingEnv

    return SwitchingEnv(*_team(study, team, arm))
