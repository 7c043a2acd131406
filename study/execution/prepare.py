"""From a study's arms to experiments. Every arm passes the quick checks before the first is solved."""

from coseed.config.blame import each_arm
from coseed.config.context import Context
from coseed.config.loading import Study
from coseed.config.sections import Spec
from coseed.errors import InputError
from coseed.family import Experiment, Needs, family_of
from coseed.runtime.engines.ray.session import is_connected
from coseed.runtime.scheduler import check_resources
from coseed.runtime.system.memory import available_memory, require_memory
from coseed.runtime.wire.codec import MAX_ARRAY_BYTES


class _Growth:
    """Watches what prepared arms take. Arms share much of their work, so it is measured rather than predicted."""

    def __init__(self, arms: int) -> None:
        self._arms, self._later, self._base, self._room = arms, -1, 0, 0

    def count_arm(self) -> None:
        import psutil

        self._later += 1
        size = psutil.Process().memory_info().rss
        if not self._later:  # the first arm also loads the libraries
            self._base, self._room = size, available_memory()
        elif (taken := size - self._base) > self._room / 5:  # too much to be a few large arms among small ones
            require_memory(
                taken / self._later * (self._arms - 1 - self._later),
                f"sweep: the models of {self._arms:,} arms",
                "Split the study.",
            )


def _needs(spec: Spec, context: Context) -> Needs:
    needs, batch = family_of(spec.kind).check(spec, context), min(spec.runtime.batch or 1, spec.replicas)
    if batch > (most := max(1, spec.replicas * MAX_ARRAY_BYTES // needs.result_bytes)):
        raise InputError(f"runtime.batch: the result of {batch:,} replicas is over 4 GiB. Lower it to {most:,}.")
    return needs


def _check(study: Study, in_memory: bool) -> None:
    runtimes = [arm.spec.runtime for arm in study.arms]
    if len({runtime.address for runtime in runtimes if runtime.engine == "ray"}) > 1:
        raise InputError("runtime.address: the arms on Ray must share one cluster. Set it once, outside [arms].")
    needs = list(each_arm(study.arms, lambda arm: _needs(arm.spec, study.context)))
    if in_memory:
        require_memory(
            sum(need.result_bytes for need in needs),
            f"out: the results of {len(needs):,} arms",
            "Name a folder as out, or split the study.",
        )
    # Whether one team fits on this machine. The number of teams depends on the batches, which are not known yet.
    for runtime, actors in dict.fromkeys(zip(runtimes, (need.actors for need in needs), strict=True)):
        if runtime.address is None and not is_connected():
            check_resources(runtime.settings(), actors, 1)


def prepare(study: Study, in_memory: bool = False) -> list[Experiment]:
    """`in_memory` says that there is no results folder, so that every arm's arrays must fit at once."""
    _check(study, in_memory)
    experiments, growth = [], _Growth(len(study.arms))
    for experiment in each_arm(study.arms, lambda arm: study.family.prepare(arm.spec, study.context), witnesses=1):
        experiments.append(experiment)
        growth.count_arm()
    return experiments
