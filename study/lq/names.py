"""What users call their states and inputs. Names never change a result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coseed.errors import InputError
from coseed.formatting import counted

if TYPE_CHECKING:
    from coseed.analysis.results import ArmResult
    from coseed.lq.build_plant.systems import PlantSpec
    from coseed.lq.spec import LinearSpec


class Names(NamedTuple):
    """Those of one system."""

    states: list[str]
    inputs: list[str]


def check_names(spec: "LinearSpec", plant_spec: "PlantSpec") -> None:
    """That each table names all of its states or none, and likewise its inputs."""
    sizes = plant_spec.sizes
    own = (sizes.d, sizes.m) if spec.system is None else (sizes.states, sizes.inputs)
    tables = [(spec.plant_key, getattr(spec, spec.plant_key), own)]
    fleets = zip(plant_spec.fleets, spec.known, strict=True)
    tables += [(fleet.key, table, (fleet.states, fleet.inputs)) for fleet, table in fleets]
    for key, table, counts in tables:
        for noun, count in zip(("state", "input"), counts, strict=True):
            if (names := getattr(table, f"{noun}_names")) is not None and len(names) != count:
                owner = "each system of this table" if key.startswith("known") else f"[{key}]"
                raise InputError(
                    f"{key}.{noun}_names: it has {counted(len(names), 'name')}, but {owner} has "
                    f"{counted(count, noun)}. Give one name for each."
                )


def _numbered(letter: str, system: int, count: int) -> list[str]:
    return [f"{letter}{system}" + f"[{index}]" * (count > 1) for index in range(count)]


def _names(arm: "ArmResult", system: int, noun: str, letter: str) -> list[str]:
    spec, key, sizes = arm.spec, f"{noun}_names", arm[f"system_{noun}s"]
    count = int(sizes[system - 1])
    if spec.system is not None:
        given: Sequence[str] = (spec.system.get(key) or ())[int(sizes[: system - 1].sum()) :][:count]
    elif system == 1:
        given = spec.unknown.get(key) or ()
    else:
        counts = arm["known_counts"]
        table = int(np.searchsorted(np.cumsum(counts), system - 1))
        given = spec.known[table].get(key) or ()
        others = [spec.unknown, *(other for index, other in enumerate(spec.known) if index != table)]
        if counts[table] > 1 or any({*given} & {*(other.get(key) or ())} for other in others):
            given = [f"{name} (system {system})" for name in given]
    return list(given) or _numbered(letter, system, count)


def names_of(arm: "ArmResult", system: int = 1) -> Names:
    """The names in a system, which is counted from 1. One that several systems have gets the system's number."""
    return Names(_names(arm, system, "state", "x"), _names(arm, system, "input", "u"))
