"""Where the systems of each of a study's tables lie in the whole plant."""

from dataclasses import dataclass

from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.spec import LinearSpec
from coseed.lq.system_spec import DynamicsSpec


@dataclass(frozen=True)
class Place:
    """A table's `count` systems, each of that many states and inputs. [system] counts as one."""

    key: str
    table: DynamicsSpec
    count: int
    states: int
    inputs: int
    first_state: int = 0
    first_input: int = 0


def places_of(spec: LinearSpec, plant_spec: PlantSpec) -> list[Place]:
    sizes = plant_spec.sizes
    if spec.system is not None:
        return [Place("system", spec.system, 1, sizes.states, sizes.inputs)]
    assert spec.unknown is not None
    places, x, u = [Place("unknown", spec.unknown, 1, sizes.d, sizes.m)], sizes.d, sizes.m
    for fleet, table in zip(plant_spec.fleets, spec.known, strict=True):
        if fleet.count:
            places.append(Place(fleet.key, table, fleet.count, fleet.states, fleet.inputs, x, u))
        x, u = x + fleet.count * fleet.states, u + fleet.count * fleet.inputs
    return places
