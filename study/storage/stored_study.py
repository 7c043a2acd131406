"""A study as it was run, with every default filled in and every file read, so that it stands alone."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from platform import python_version

import numpy as np
from pydantic import BaseModel

from coseed.attrdict import AttrDict
from coseed.config.context import Context
from coseed.config.loading import LARGEST_INLINE, Arm, Study
from coseed.config.validation import validate
from coseed.errors import InputError
from coseed.family import family_of
from coseed.formatting import Swept
from coseed.storage.files import Arrays, read_arrays, read_json, to_json
from coseed.storage.layout import INPUTS, STUDY, SUMMARY, arm_file, batch_files, fork_file

FORMAT = 2
_LIBRARIES = ("coseed", "numpy", "scipy", "numba", "llvmlite", "msgpack", "ray")
_version = cache(version)  # reading the libraries' metadata is a quarter of a short run's time


class StoredSpec(AttrDict):
    """One arm's study, with every default filled in and every file read.

    It has the keys of a study file, so ``spec.learner.name`` is the arm's learner. A matrix is a list of rows or, if it
    has over 400 entries, a reference into inputs.npz.

    Attributes
    ----------
    kind, replicas, seed
        As in the study file.
    """

    kind: str
    replicas: int
    seed: int


class StoredArm(AttrDict):
    """One arm of a stored study.

    Attributes
    ----------
    name, variant, sweep
        As in the arm's summary.
    batch
        How many replicas ran together.
    spec
        The arm's study.
    marks, apart, warnings, yardstick
        As in the arm's summary, for a run that has not finished. Format 1 lacks them.
    firsts, kept, earlier
        If the arm was extended: the first replica of each batch, how many replicas the last extension left as they
        were, and the lengths that the arm went on from.
    format
        It is 1 if the arm is from a folder of that format, to which others were added.
    """

    name: str
    variant: str
    sweep: dict[str, Swept]
    batch: int
    spec: StoredSpec
    marks: list[str]
    apart: bool
    warnings: list[str]
    yardstick: str | None
    firsts: list[int]
    kept: int
    earlier: list[int]
    format: int

    @property
    def length(self) -> int:
        """Its steps or episodes."""
        return int(self.spec[family_of(self.spec.kind).length_key])

    @property
    def batches(self) -> list[range]:
        """The replicas of each batch."""
        firsts = self.get("firsts") or range(0, self.spec.replicas, self.batch)
        return [range(*ends) for ends in pairwise([*firsts, self.spec.replicas])]

    @property
    def has_facts(self) -> bool:
        return "marks" in self

    @property
    def is_continuable(self) -> bool:
        return self.has_facts and "format" not in self


class StoredStudy(AttrDict):
    """A study as it was run, which study.json holds.

    Attributes
    ----------
    format
        The version of the folder's format, which is 2.
    name
        The study's name.
    folder
        The folder of the study file, where its modules are looked for.
    versions
        The versions of Python and of the libraries.
    code
        The checksums of your modules.
    revisions
        For each arm, a number that rises with each fix that changes its learner's results. Early folders lack it.
    seal
        A checksum of `arms`, by which `resume` notices an edit.
    arms
        The arms, in order.
    data
        The checksums of the data files that your code read. It is there only if there were any.
    mended
        The indices of the arms that `resume` began again after such a fix. It is there only if there were any.
    outdated
        Beside `mended`, the indices of the arms that had been finished by a learner from before the fix.
    newer
        Beside `outdated`, the indices of the arms that `extend` added afterwards, with a learner that has been mended.
    tables
        What the arms were made from, as JSON text, or None. Format 1 lacks it.
    """

    format: int
    name: str
    folder: str
    versions: dict[str, str]
    code: dict[str, str]
    revisions: list[int]
    seal: str
    arms: list[StoredArm]
    data: dict[str, str]
    mended: list[int]
    outdated: list[int]
    newer: list[int]
    tables: str | None

    def side_of_fix(self, arm: int) -> int:
        """-1 if the `arm` of this index is `outdated`, 1 if it is `mended` or `newer`, and otherwise 0."""
        return (arm in [*self.get("mended", ()), *self.get("newer", ())]) - (arm in self.get("outdated", ()))


def _storable(value: object, inputs: Arrays) -> object:
    if isinstance(value, np.ndarray):
        if value.size <= LARGEST_INLINE:
            return value.tolist()
        name = "m" + blake2b(repr(value.shape).encode() + value.tobytes(), digest_size=8).hexdigest()
        inputs[name] = value
        return f"{INPUTS}:{name}"
    if isinstance(value, Mapping):
        return {key: _storable(part, inputs) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(part, inputs) for part in value]
    if isinstance(value, np.generic):
        return value.item()
    return f"{value.__module__}:{value.__qualname__}" if isinstance(value, type) else value


def storable(table: BaseModel) -> object:
    """A spec or one of its tables, as it would be read from study.json."""
    return json.loads(to_json(_storable(table.model_dump(), {})))


def _has_tables(values: list[object]) -> bool:
    return any(isinstance(value, Mapping) for value in values[:1])


def differences(one: object, other: object, key: str = "") -> Iterator[str]:
    """The dotted keys in which two stored specs differ. A key that only one has is from a later version."""
    if isinstance(one, Mapping) and isinstance(other, Mapping) and not key.endswith(".options"):
        for name in filter(other.__contains__, one):
            yield from differences(one[name], other[name], f"{key}.{name}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other) and _has_tables(one):
        yield from differences(dict(enumerate(one)), dict(enumerate(other)), key)
    elif one != other:
        yield key[1:]


def _has_inputs(stored: StoredStudy) -> bool:
    return re.search(rf'"{INPUTS}:m[0-9a-f]{{16}}"', json.dumps(stored.get("arms"), default=str)) is not None


def versions() -> dict[str, str]:
    return {"python": python_version()} | {name: _version(name) for name in _LIBRARIES if find_spec(name)}


def upgrades(stored: StoredStudy) -> list[str]:
    """Each library that has another version than when the run began, in words."""
    then = stored.versions
    return [f"{name} {then[name]} is now {now}" for name, now in versions().items() if then.get(name, now) != now]


def seal(arms: object) -> str:
    return blake2b(json.dumps(json.loads(to_json(arms)), sort_keys=True).encode(), digest_size=8).hexdigest()


def resolve(
    study: Study, facts: Sequence[Mapping[str, object]], revisions: list[int], code: dict[str, str]
) -> tuple[StoredStudy, Arrays]:
    """The study as JSON values, and the large matrices that it refers to. Each list has an entry an arm."""
    inputs: Arrays = {}
    arms = [
        {"name": arm.name, "variant": arm.variant, "sweep": arm.sweep, **its}
        | {"spec": _storable(arm.spec.model_dump(), inputs)}
        for arm, its in zip(study.arms, facts, strict=True)
    ]
    header = {"format": FORMAT, "name": study.name, "folder": str(study.context.folder), "versions": versions()}
    rest = {"code": code, "revisions": revisions, "seal": seal(arms), "arms": arms, "tables": study.tables}
    return StoredStudy.from_json({**header, **rest}), inputs


def restore(stored: StoredStudy, inputs: Arrays) -> Study:
    """The study that `resolve` stored. Its modules are looked for where they were, or else where we are."""
    if stored.get("seal") != seal(stored.get("arms")):
        raise InputError(
            "study.json: it was changed after the run began, so the rest would not match what is done. "
            "Undo the change, or start a new run. `coseed resume --set` changes keys of [runtime]."
        )
    folder = Path(stored.folder) if Path(stored.folder).is_dir() else Path.cwd()
    context = Context(folder, {f"{INPUTS}:{name}": M for name, M in inputs.items()})
    arms = [Arm(arm.name, arm.variant, arm.sweep, *validate(arm.spec.to_dict(), context)) for arm in stored.arms]
    # The saved states are those of the first engine's groups.
    arms = [replace(arm, spec=arm.spec.with_runtime(agents_per_actor=arm.spec.runtime.packing)) for arm in arms]
    return Study(stored.name, arms, context, stored.get("tables"))


def run_files(stored: StoredStudy) -> list[str]:
    """All that the run of this study may write before its report."""
    names = [STUDY, SUMMARY, *[INPUTS] * _has_inputs(stored)]
    for index, arm in enumerate(stored.arms):
        names.append(arm_file(index))
        for batch in arm.batches:
            names += [*batch_files(index, batch.start), *[fork_file(index, batch.start)] * arm.is_continuable]
    return names


def read_study(folder: Path) -> StoredStudy:
    study = read_json(folder / STUDY) if (folder / STUDY).is_file() else None
    if not isinstance(study, Mapping) or not isinstance(study.get("format"), int) or "versions" not in study:
        raise InputError(
            f"{folder}: this is not a results folder of coseed. Name the folder that `coseed run` printed."
        )
    if study["format"] > FORMAT:
        raise InputError(f"{folder}: it has format {study['format']}, from a newer coseed. Upgrade coseed.")
    return StoredStudy.from_json(study)


def can_resume(folder: Path) -> bool:
    """False if a live arm has not finished, since its plant has moved on."""
    arms = enumerate(read_study(folder).arms)
    return all((folder / arm_file(index)).exists() for index, arm in arms if arm.spec.get("live"))


def read_inputs(folder: Path, stored: StoredStudy) -> Arrays:
    return read_arrays(folder / INPUTS) if _has_inputs(stored) else {}
