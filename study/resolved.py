"""A study as it was run, with every default filled in and every file read, so that it stands alone."""

from collections.abc import Mapping
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np

from coseed.family import Context
from coseed.files import Arrays
from coseed.loading import Arm, Study
from coseed.validation import validate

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


def resolve(study: Study, batches: list[int]) -> tuple[dict[str, Any], Arrays]:
    """The study as JSON values, and the large matrices that it refers to. `batches` are the sizes chosen."""
    inputs: Arrays = {}
    arms = [
        {"name": arm.name, "variant": arm.variant, "sweep": arm.sweep, "batch": batch}
        | {"spec": _storable(arm.spec.model_dump(), inputs)}
        for arm, batch in zip(study.arms, batches, strict=True)
    ]
    versions = {"python": python_version()} | {name: version(name) for name in _LIBRARIES}
    header = {"format": FORMAT, "name": study.name, "folder": str(study.context.folder), "versions": versions}
    return header | {"arms": arms}, inputs


def restore(document: Mapping[str, Any], inputs: Arrays) -> Study:
    context = Context(Path(document["folder"]), {("file", f"{INPUTS}:{name}"): M for name, M in inputs.items()})
    arms = [Arm(arm["name"], arm["variant"], arm["sweep"], validate(arm["spec"], context)) for arm in document["arms"]]
    return Study(document["name"], arms, context)
