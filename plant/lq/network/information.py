"""Who sees what on a network, and who must be told of a system that it cannot see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Ints
from coseed.plant.lq.network.model import Network


def spans(bounds: Ints, systems: Ints) -> tuple[Ints, Ints]:
    """The places of these systems' states or inputs, and for each the position of its system in `systems`."""
    sizes = bounds[systems + 1] - bounds[systems]
    owners = np.repeat(np.arange(len(systems)), sizes)
    return np.arange(sizes.sum()) + (bounds[systems] - np.cumsum(sizes) + sizes)[owners], owners


class Sight(NamedTuple):
    """What a group of agents sees of the row (x, u): the first `states` of the `columns` are in x.

    At step t it is sent each state of step t - delay. It is sent each input of that step too, but only once it has
    been applied. So a column has an `age` in the plant's row, which holds the current state and the last input.
    """

    columns: Ints
    delays: Ints
    states: int

    @staticmethod
    def of(network: Network, group: range) -> "Sight":
        (systems, delays), model = network.graph.seen_by(group), network.model
        (x, of_x), (u, of_u) = spans(model.states, systems), spans(model.inputs, systems)
        return Sight(np.concatenate([x, model.states[-1] + u]), delays[np.concatenate([of_x, of_u])], len(x))

    @property
    def ages(self) -> Ints:
        is_input = np.arange(len(self.columns)) >= self.states
        return np.maximum(self.delays - is_input, 0)

    def find(self, columns: Ints) -> Ints:
        return np.searchsorted(self.columns, columns)


class Audience(NamedTuple):
    """The agents whose law depends on an unknown system: the `learners` see it, and the `recipients` do not.

    A model of it comes into force `wait` steps after its last data, when all learners have it too.
    """

    learners: Ints
    recipients: Ints
    wait: int

    def learns(self, group: range) -> bool:
        return _meets(self.learners, group)

    def hears(self, group: range) -> bool:
        return _meets(self.recipients, group) and not self.learns(group)


def _meets(agents: Ints, group: range) -> bool:
    first, stop = np.searchsorted(agents, [group.start, group.stop])
    return bool(stop > first)


def audiences(network: Network, has_signals: bool) -> Sequence[Audience]:
    """A gain depends on the systems with which its agent shares an ancestor. A steady state may depend on any."""
    graph, found = network.graph, []
    for hidden in network.unknown:
        learners, delays = graph.seeing([hidden.system])
        ancestors = graph.seen_by([hidden.system]).systems.tolist()
        concerned = np.arange(graph.systems) if has_signals else graph.seeing(ancestors).systems
        found.append(Audience(learners, np.setdiff1d(concerned, learners), int(delays.max()) + 1))
    return found
