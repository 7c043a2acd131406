"""A study as it was run, with every default filled in and every file read, so that it stands alone."""

import json
import re
import warnings
from collections.abc import Mapping
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np

from coseed.config.context import Context
from coseed.config.loading import Arm, Study
from coseed.config.validation import validate
from coseed.errors import InputError
from coseed.storage.files import Arrays, to_json
from coseed.user_code.data_files import DataFiles
from coseed.user_code.modules import UsersCode

FORMAT = 1
INPUTS = "inputs.npz"
_LIBRARIES = ("coseed", "numpy", "scipy", "numba", "llvmlite", "msgpack", "ray")
_LARGEST_INLINE = 400


def _storable(value: Any, inputs: Arrays) -> Any:
    if isinstance(value, np.ndarray):
        if value.size <= _LARGEST_INLINE:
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


def has_inputs(document: Mapping[str, Any]) -> bool:
    return re.search(rf'"{INPUTS}:m[0-9a-f]{{16}}"', json.dumps(document.get("arms"), default=str)) is not None


def _versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in _LIBRARIES}


def _seal(arms: Any) -> str:
    return blake2b(json.dumps(json.loads(to_json(arms)), sort_keys=True).encode(), digest_size=8).hexdigest()


def resolve(study: Study, batches: list[int], revisions: list[int], code: UsersCode) -> tuple[dict[str, Any], Arrays]:
    """The study as JSON values, and the large matrices that it refers to. Each list has an entry an arm."""
    inputs: Arrays = {}
    arms = [
        {"name": arm.name, "variant": arm.variant, "sweep": arm.sweep, "batch": batch}
        | {"spec": _storable(arm.spec.model_dump(), inputs)}
        for arm, batch in zip(study.arms, batches, strict=True)
    ]
    header = {"format": FORMAT, "name": study.name, "folder": str(study.context.folder), "versions": _versions()}
    return header | {"code": code.checksums(), "revisions": revisions, "seal": _seal(arms), "arms": arms}, inputs


def restore(document: Mapping[str, Any], inputs: Arrays) -> Study:
    """The study that `resolve` stored. Its modules are looked for where they were, or else where we are."""
    if document.get("seal") != _seal(document.get("arms")):
        raise InputError(
            "study.json: it was changed after the run began, so the rest would not match what is done. "
            "Undo the change, or start a new run. `coseed resume --set` changes keys of [runtime]."
        )
    folder = Path(document["folder"]) if Path(document["folder"]).is_dir() else Path.cwd()
    context = Context(folder, {f"{INPUTS}:{name}": M for name, M in inputs.items()})
    arms = [Arm(arm["name"], arm["variant"], arm["sweep"], *validate(arm["spec"], context)) for arm in document["arms"]]
    return Study(document["name"], arms, context)


def check_same_code(document: Mapping[str, Any], code: UsersCode, folder: Path) -> None:
    """Refuse to go on with an edited module or data file of the user's, and warn of other libraries."""
    if changed := code.changed_since(document["code"]) or DataFiles(folder, document.get("data", {})).changed():
        raise InputError(
            f"{changed[0]}: it was changed after the run began, so the rest might not match what is done. "
            "Undo the change, or start a new run."
        )
    then = document["versions"]
    if changes := [
        f"{name} {then.get(name)} is now {now}" for name, now in _versions().items() if then.get(name) != now
    ]:
        warnings.warn(
            f"since the run began, {', '.join(changes)}. The rest may differ from an undisturbed run.", stacklevel=3
        )
