"""Turning one arm's tables into a spec, or into one message that names the key, the cause and the remedy."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from coseed.config.context import Context
from coseed.config.errors import BadKeyError, suggestion
from coseed.config.overrides import merged
from coseed.config.sections import Section, Spec
from coseed.errors import InputError
from coseed.family import FAMILIES, family_of

S = TypeVar("S", bound=Section)
_BARE = (int, float, list, tuple, np.ndarray)  # the forms of a matrix that hold nothing but its numbers


def _path(tables: object, location: tuple[int | str, ...], missing: bool) -> list[str]:
    """The keys of an error's location, less pydantic's names for the branches of a union."""
    path = []
    for index, part in enumerate(location):
        inside = dict(enumerate(tables)) if isinstance(tables, list | tuple) else tables
        if isinstance(inside, Mapping) and part in inside:
            tables = inside[part]
        elif not missing or index < len(location) - 1:
            continue
        path.append(str(part))
    return path


def _where_to_add(tables: Mapping[str, object], key: str) -> str:
    """In TOML, a key that is added at the end of a file lands in the last table."""
    for name, value in tables.items():
        for table in value if isinstance(value, list) else [value]:
            if isinstance(table, Mapping) and key in table:
                return f"It stands in [{name}]; move it above the first table."
    return "Add it above the first table."


def _wish(message: str) -> str:
    """Pydantic writes a bound such as 1e100 out in full."""
    wish = re.sub(r"^\w+ should | after validation", "", message)
    return re.sub(r"\b\d{17,}\b", lambda digits: f"{float(digits[0]):g}", wish)


def _explain(tables: Mapping[str, object], error: ValidationError) -> str:
    problems = error.errors()
    first = problems[0]
    path = _path(tables, first["loc"], first["type"] == "missing")
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):  # which names its key
        return str(cause)
    if isinstance(cause, BadKeyError):
        path.append(cause.key)
    if cause is not None:
        message = str(cause)
    elif first["type"] == "missing":
        message = f"this key is required. {_where_to_add(tables, path[0]) if len(path) == 1 else 'Add it.'}"
    elif first["type"] == "list_type" and isinstance(first["input"], Mapping) and len(path) == 1:
        message = (
            f"it must be a list of tables. Head each with [[{path[0]}]], in double brackets; "
            f"in Python or --set, give {path[0]} a list."
        )
    else:
        wishes = dict.fromkeys(
            "be a table" if problem["type"] == "model_type" else _wish(problem["msg"])
            for problem in problems
            if _path(tables, problem["loc"], False) == path
        )
        given = repr(first["input"])
        shown = given if len(given) <= 60 else f"{given[:57]}..."
        message = f"{shown} is not allowed. It should {', or '.join(wishes)}."
    return f"{'.'.join(path) or 'study'}: {message}"


def _sources(given: object, read: object, kept: object, key: str = "") -> Iterator[tuple[str, object]]:
    """By dotted key, the values that say more than the arrays that they become: files, models and labelled tables.

    `read` is what the family's `inputs` made of `given`, and `kept` what the spec made of that.
    """
    if given is read:
        if isinstance(kept, np.ndarray) and not isinstance(given, _BARE):
            yield key[1:], given
    elif isinstance(given, Mapping) and isinstance(read, Mapping) and isinstance(kept, Section | Mapping):
        values = dict(kept)
        for name in read:
            yield from _sources(given.get(name), read[name], values.get(name), f"{key}.{name}")
    elif isinstance(given, list | tuple) and isinstance(read, list) and isinstance(kept, list | np.ndarray):
        for index, parts in enumerate(zip(given, read, kept, strict=True)):
            yield from _sources(*parts, f"{key}.{index}")
    elif not isinstance(read, np.ndarray) or read.shape == getattr(kept, "shape", ()):  # or the spec has added to it
        yield key[1:], given


def checked_kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in FAMILIES:
        cause = "this key is required" if kind is None else f"{kind!r} is not a kind of study"
        raise InputError(f"kind: {cause}. {suggestion(str(kind), list(FAMILIES))}")
    return kind


def validated(model: type[S], tables: Mapping[str, object], context: Context | None = None) -> S:
    try:
        return model.model_validate(tables, context=context)
    except ValidationError as error:
        raise InputError(_explain(tables, error)) from None


def validate(tables: Mapping[str, object], context: Context) -> tuple[Spec, dict[str, object]]:
    """The spec, and the changes that put its sources back in place of their arrays."""
    family = family_of(checked_kind(tables.get("kind")))
    read = family.inputs(tables, context)
    spec = validated(family.spec, read, context)
    return spec, dict(_sources(tables, read, spec))


def with_runtime(spec: Spec, changes: Mapping[str, object]) -> Spec:
    """The spec with changes to keys of [runtime]. Its matrices are not read again."""
    common = spec.model_dump(include=set(Spec.model_fields))
    return spec.model_copy(update={"runtime": validated(Spec, merged(common, changes)).runtime})
