"""Checksums of the user's modules that a study names, so that a run is not finished with other code than it began."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from coseed.runtime.shipping import is_users_own

_REFERENCE = re.compile(r"([\w.]+):[\w.<>]+")


def _named(value: Any) -> Iterator[str]:
    if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)):
        yield match[1].removesuffix(".py")
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _named(part)


def _imported(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


def checksums(specs: Any) -> dict[str, str]:
    """For each loaded module that a "module:Class" in these JSON values names, and the user's own that it imports."""
    found: dict[str, str] = {}
    names = set(_named(specs))
    while names:
        name = names.pop()
        if name not in found and name in sys.modules and is_users_own(name, module := sys.modules[name]):
            source = Path(str(module.__file__)).read_bytes()
            found[name] = blake2b(source, digest_size=8).hexdigest()
            names.update(_imported(source, module.__package__))
    return dict(sorted(found.items()))
