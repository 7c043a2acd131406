"""What the labels #1, #2 and so on of a sweep over lists or tables stand for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any

from coseed.formatting import printable, short_keys, short_value
from coseed.storage.stored_study import StoredArm

_LONGEST = 300  # characters of one value


def _at(spec: Any, key: str) -> object:
    """The value of a dotted key, or the table around it if it has been turned into others, as `model` is."""
    for part in key.split("."):
        if (inner := spec[int(part)] if isinstance(spec, list) else spec.get(part)) is None:
            break
        spec = inner
    return spec


def _text(value: object, others: Sequence[object] = ()) -> str:
    """Much as in a study file. A stored table has all its defaults, so only what sets it apart from `others` stays."""
    if isinstance(value, Mapping):
        theirs = {key: [other.get(key) if isinstance(other, Mapping) else None for other in others] for key in value}
        own = (key for key, part in value.items() if part is not None and theirs[key] != [part] * max(1, len(others)))
        return "{" + ", ".join(f"{key} = {_text(value[key], theirs[key])}" for key in own) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return short_value(value) if isinstance(value, float) else "none" if value is None else str(value)


def swept_values(arms: Sequence[StoredArm], shown: Sequence[str]) -> Iterator[str]:
    """A line for each such label of the arms whose names are `shown`."""
    keys, names = list(arms[0].sweep) if arms else [], set(shown)
    for key, short in zip(keys, short_keys(keys), strict=True):
        firsts = {arm.sweep[key]: arm for arm in reversed(arms)}  # which differ in this key alone
        for label in dict.fromkeys(arm.sweep[key] for arm in arms if arm.name in names):
            if re.fullmatch(r"#\d+", str(label)):
                others = [_at(arm.spec, key) for other, arm in firsts.items() if other != label]
                text = shorten(_text(_at(firsts[label].spec, key), others), _LONGEST, placeholder=" …")
                yield printable(f"{short}={label}: {text}")
