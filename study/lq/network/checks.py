"""What a network rules out, and which of its agents are bound to believe the same."""

from collections.abc import Callable

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.network.system import graph_for, unknown_systems
from coseed.lq.spec import LinearSpec


def check_keys(spec: LinearSpec) -> None:
    for_a_star = {
        "changes": spec.changes,
        f"{spec.plant_key}.draw": spec.draws_plants,
        "learner.support": spec.learner.support == "oracle",
    }
    for key in filter(for_a_star.get, for_a_star):
        raise InputError(f"{key}: this is for a plant in which only system 1 is unknown and acts on others. Remove it.")


def checked_knowledge(spec: LinearSpec, plant_spec: PlantSpec, context: Context) -> Callable[[int], object]:
    """A function that tells those agents apart who may come to hold different models."""
    check_keys(spec)
    if spec.heal != "off" and spec.learner.input == "inferred":
        raise InputError('learner.heal: on a network, past inputs cannot be worked out again. Use input = "observed".')
    graph, unknown = graph_for(spec, plant_spec, context), set(unknown_systems(spec))
    is_common = spec.seeds.mode in ("common", "state") or not (spec.seeds.mode or spec.seeds.groups)
    if is_common and spec.learner.messages and not (spec.faults or spec.agents):
        return lambda agent: None

    def sources(agent: int) -> object:
        """The unknown systems that it sees, and those that it may hear of."""
        seen = graph.seen_by([agent]).systems.tolist()
        return unknown.intersection(seen), unknown.intersection(graph.seeing(seen).systems.tolist())

    return sources
