"""Changing a study's tables: by an arm's table, or by a dotted key from a sweep or from `--set`."""

import tomllib
from collections.abc import Mapping
from typing import Any

from coseed.config.errors import remedy_for
from coseed.errors import InputError


def merged(base: Any, changes: Any, key: str = "") -> Any:
    """`base` with the changes made. Tables are merged; anything else is replaced, as are options by `{}`.

    A table of changes to a list is keyed by position from 0, which may be left out if the list has one entry.
    """
    if not isinstance(changes, Mapping) or (key.endswith(".options") and not changes):
        return changes
    result: Any = list(base) if isinstance(base, list | tuple) else dict(base) if isinstance(base, Mapping) else {}
    for dotted, value in changes.items():
        name, _, rest = str(dotted).partition(".")
        change, path = {rest: value} if rest else value, f"{key}.{name}".lstrip(".")
        if isinstance(result, dict):
            result[name] = merged(result.get(name), change, path)
        elif name.isdecimal() and int(name) < len(result):
            result[int(name)] = merged(result[int(name)], change, path)
        elif not name.isdecimal() and len(result) == 1:
            result[0] = merged(result[0], {name: change}, key)
        else:
            raise InputError(
                f"{path}: {key} has {len(result)} entries. Name one by its position from 0, as in {key}.0."
            )
    return result


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: there is no KEY=. Write it like --set horizon=1000.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.lstrip().startswith(("[", "{")):
            raise InputError(f"--set {key}: the value is not TOML ({error}). {remedy_for(value)}") from None
        return key.strip(), value.strip()
