"""All that an agent of a network is built from: public knowledge, and its own seeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from coseed.agents.lq.agent import LearningAgent
from coseed.agents.lq.config import Reporting
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.network.steady_state import NetworkSteadyStates
from coseed.plant.lq.network.team import TeamPlan


@dataclass(frozen=True)
class NetworkConfig:
    """Unknown systems go by their places in `network.unknown`.

    Attributes
    ----------
    group
        The agents that this object acts for.
    steady_states
        None, unless the plant has signals.
    models
        The first models of all unknown systems, as `Network` lays them out. Those of a told team are the true ones.
    waits
        For each unknown system, the steps after which a model comes into force.
    learners
        For each one that the group sees, the factory of the agent that learns it as a plant of its own.
    heard, sent, held
        Those whose owners send it their models, those whose models it sends, and those that it should agree on.
    """

    network: Network
    plan: TeamPlan
    steady_states: NetworkSteadyStates | None
    waits: Ints
    group: range
    replicas: int
    models: Floats
    learners: Mapping[int, Callable[[], LearningAgent]] = field(default_factory=dict)
    heard: frozenset[int] = frozenset()
    sent: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    input_is_observed: bool = True
    reporting: Reporting = field(default_factory=Reporting)
