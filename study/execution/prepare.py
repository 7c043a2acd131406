"""From a study's arms to experiments. Every arm passes the quick checks before the first is solved."""

from coseed.config.loading import Arm, Study, each_arm
from coseed.errors import InputError
from coseed.family import CheckedArm, Experiment
from coseed.runtime.engines.ray.session import is_connected
from coseed.runtime.scheduler import check_resources
from coseed.runtime.system.memory import available_memory, require_memory
from coseed.runtime.wire.codec import MAX_ARRAY_BYTES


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


def prepare(study: Study, in_memory: bool = False) -> list[Experiment]:
    """Check and solve every arm. `in_memory` says that there is no results folder, so all arrays must fit at once."""
    checked, experiments = _checked(study, in_memory), []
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
    return experiments
