"""From a study's arms to experiments. Every arm passes the quick checks before the first is solved."""

from dataclasses import replace

from coseed.config.loading import Arm, Study, each_arm
from coseed.errors import InputError
from coseed.family import CheckedArm, Experiment
from coseed.runtime.engines.ray.session import is_connected
from coseed.runtime.scheduler import check_resources
from coseed.runtime.system.cores import free_cores
from coseed.runtime.system.memory import available_memory, require_memory
from coseed.runtime.wire.codec import MAX_ARRAY_BYTES

_TEAM_SECONDS = 1.5  # of work, which is worth starting a process for
_TEAM_BYTES = 2**31


def _checked(study: Study, in_memory: bool) -> dict[str, CheckedArm]:
    runtimes = [arm.spec.runtime for arm in study.arms]
    if len({runtime.address for runtime in runtimes if runtime.engine == "ray"}) > 1:
        raise InputError("runtime.address: the arms on Ray must share one cluster. Set it once, outside [arms].")

    def check(arm: Arm) -> CheckedArm:
        checked, replicas = study.family.check(arm.spec, study.context), arm.spec.replicas
        batch = min(arm.spec.runtime.batch or 1, replicas)
        if batch > (most := max(1, replicas * MAX_ARRAY_BYTES // checked.result_bytes)):
            raise InputError(f"runtime.batch: the result of {batch:,} replicas is over 4 GiB. Lower it to {most:,}.")
        return checked

    arms = list(each_arm(study.arms, check))
    if in_memory:
        what = f"out: the results of {len(arms):,} arms"
        require_memory(sum(arm.result_bytes for arm in arms), what, "Name a folder as out, or split the study.")
    # Whether one team fits on this machine. The number of teams depends on the batches, which are not known yet.
    for runtime, actors in dict.fromkeys(zip(runtimes, (arm.actors for arm in arms), strict=True)):
        if runtime.address is None and not is_connected():
            check_resources(runtime.settings(), actors, 1)
    return {arm.name: checked for arm, checked in zip(study.arms, arms, strict=True)}


def _on_free_cores(study: Study, checked: dict[str, CheckedArm]) -> Study:
    """The study with as many `runtime.teams` as pay for their start, in the local arms that leave the key open."""
    left = {arm.name: arm for arm in study.arms if arm.spec.runtime.engine == "local" and not arm.spec.runtime.teams}
    worth = int(sum(checked[name].least_seconds for name in left) / _TEAM_SECONDS)
    teams = min(worth, sum(arm.spec.replicas for arm in left.values()))
    if teams < 2 or (teams := min(teams, free_cores(), available_memory() // _TEAM_BYTES)) < 2:
        return study
    arms = [replace(arm, spec=arm.spec.with_runtime(teams=teams)) if arm.name in left else arm for arm in study.arms]
    return replace(study, arms=arms)


def prepare(study: Study, in_memory: bool, may_spread: bool) -> tuple[Study, list[Experiment]]:
    """Check and solve every arm. `in_memory` says that there is no results folder, so all arrays must fit at once.

    If it `may_spread` over several processes, the study that is returned says over how many.
    """
    checked, experiments = _checked(study, in_memory), []
    if may_spread and (spread := _on_free_cores(study, checked)) is not study:
        study, checked = spread, _checked(spread, in_memory)
    import psutil

    # Arms share much of their work, so what they take is measured rather than predicted.
    for done, experiment in enumerate(each_arm(study.arms, lambda arm: checked[arm.name].prepare())):
        experiments.append(experiment)
        size = psutil.Process().memory_info().rss
        if not done:  # the first arm also loads the libraries
            base, room = size, available_memory()
        elif size - base > room / 5:  # too much to be a few large arms among small ones
            to_come = (size - base) / done * (len(checked) - len(experiments))
            require_memory(to_come, f"sweep: the models of {len(checked):,} arms", "Split the study.")
    return study, experiments
