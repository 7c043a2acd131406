"""Which arm `coseed export` is asked for."""

from coseed.analysis.results import Results
from coseed.config.loading import select_arms
from coseed.errors import InputError
from coseed.lq.results import LinearArmResult


def chosen_arm(results: Results, name: str | None) -> LinearArmResult:
    if not results.arms:
        raise InputError(f"{results.path}: no replica has finished yet, so there is no controller to export.")
    arms = results.arms if name is None else [results[name]] if name in results else select_arms(results.arms, [name])
    if not isinstance(arms[0], LinearArmResult):
        raise InputError(f"{results.path}: only an lq study has controllers, and this one is {results.kind}.")
    if len(arms) > 1:
        raise InputError(f"--arm: there are {len(arms):,} arms to choose from. Name one, such as {arms[0].name!r}.")
    return arms[0]
