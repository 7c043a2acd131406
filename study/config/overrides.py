"""Changing a study's tables: by an arm's table, or by a dotted key from a sweep or from `--set`."""

import tomllib
from collections.abc import Iterator, Mapping

from coseed.config.errors import remedy_for
from coseed.errors import InputError


def merged(tables: Mapping[str, object], changes: Mapping[str, object], key: str = "") -> dict[str, object]:
    """The tables with the changes made. Tables are merged; anything else is replaced, as are options by `{}`."""
    result = dict(tables)
    for name, change in _undotted(changes):
        result[name] = _changed(result.get(name), change, f"{key}.{name}".lstrip("."))
    return result


def _undotted(changes: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for dotted, value in changes.items():
        name, _, rest = str(dotted).partition(".")
        yield name, {rest: value} if rest else value


def _changed(value: object, changes: object, key: str) -> object:
    """A table of changes to a list is keyed by position from 0, which may be left out if the list has one entry."""
    if not isinstance(changes, Mapping) or (key.endswith(".options") and not changes):
        return changes
    if not isinstance(value, list | tuple):
        return merged(value if isinstance(value, Mapping) else {}, changes, key)
    entries = list(value)
    for name, change in _undotted(changes):
        if name.isdecimal() and int(name) < len(entries):
            entries[int(name)] = _changed(entries[int(name)], change, f"{key}.{name}")
        elif not name.isdecimal() and len(entries) == 1:
            entries[0] = _changed(entries[0], {name: change}, key)
        else:
            raise InputError(
                f"{key}.{name}: {key} has {len(entries)} entries. Name one by its position from 0, as in {key}.0."
            )
    return entries


def parse_assignment(text: str) -> tuple[str, object]:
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
