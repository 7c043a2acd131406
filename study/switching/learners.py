"""From the keys of [learner] to a switcher that learns, for a study and for a user's own loop alike."""

from collections.abc import Callable
from functools import partial

from coseed.agents.switching.practical import PracticalSwitcher
from coseed.agents.switching.psrl import SamplingSwitcher
from coseed.agents.switching.switcher import LearningSwitcher, Schedule, SwitcherConfig
from coseed.agents.switching.ucrl import OptimisticSwitcher, Radii
from coseed.numerics.arrays import Words
from coseed.switching.spec import LearnerSpec

_GROWTH = 0.02


def schedule_of(learner: LearnerSpec) -> Schedule:
    """Unless told otherwise, the paper's radii plan every episode, and other learners at 2% growth."""
    if learner.replan_every is not None or learner.replan_growth is not None:
        return Schedule(learner.replan_every or 1, learner.replan_growth or 0.0)
    return Schedule(growth=_GROWTH if learner.name == "psrl-mc" or learner.radii == "practical" else 0.0)


def learning_switcher(
    learner: LearnerSpec, config: SwitcherConfig, keys: Words, episodes: int
) -> Callable[[], LearningSwitcher]:
    """What builds the switcher for a run of this many `episodes`, with a replica for each of the `keys`."""
    schedule = schedule_of(learner)
    if learner.name == "psrl-mc":
        return partial(SamplingSwitcher, config, keys, schedule)
    layers = 1 if learner.name == "ucrl2" else 2
    if learner.radii == "practical":
        return partial(
            PracticalSwitcher, config, len(keys), schedule, episodes, learner.multiplier, layers, learner.detect_changes
        )
    radii = Radii(learner.radii, episodes, learner.delta, learner.multiplier)
    return partial(OptimisticSwitcher, config, len(keys), schedule, radii, layers)
