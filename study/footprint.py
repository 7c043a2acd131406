"""Refusing a study whose arms fit in memory one by one, but not together."""

from collections.abc import Sequence

from coseed.family import Experiment
from coseed.runtime.memory import available_memory, require_memory


class Preparation:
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
                limit=self._room - size,
            )


def check_unwritten(experiments: Sequence[Experiment]) -> None:
    """Without a results folder, every arm's arrays stay in memory."""
    require_memory(
        sum(experiment.result_bytes for experiment in experiments),
        f"out: the results of {len(experiments):,} arms",
        "Name a folder as out, or split the study.",
    )
