"""A JSON Schema of the study file, for editors. It is made from the specs, so it knows the keys that they know."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from coseed.config.errors import suggestion
from coseed.errors import InputError
from coseed.family import FAMILIES, family_of

Schema = dict[str, Any]
_POSITION = r"\d+"


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _closed(properties: Schema, patterns: Schema) -> Schema:
    table = {"type": "object", "properties": properties, "additionalProperties": False}
    return table | ({"patternProperties": patterns} if patterns else {})


class _Quiet(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


class _Family:
    """Every key gets a definition under its dotted path, and one each for its use in an arm and in a sweep."""

    def __init__(self, kind: str) -> None:
        texts = tomllib.loads(files("coseed").joinpath("descriptions.toml").read_text("utf-8"))
        self._texts = texts["common"] | texts[kind]
        source = family_of(kind).spec.model_json_schema(schema_generator=_Quiet)
        self._kind, self._models = kind, source.pop("$defs")
        self.definitions: Schema = {}
        tables = self._resolved(source)
        self._define("", tables)
        root, (arm, sweep) = self.definitions.pop(kind), (_reference(f"{kind}-{use}") for use in ("arm", "sweep"))
        root["properties"] |= {
            "arms": {"description": self._texts["arms"], "type": "object", "additionalProperties": arm},
            "sweep": {"description": self._texts["sweep"], "allOf": [sweep]},
        }
        # An arm or a sweep may supply what the rest leaves out.
        varied = {"anyOf": [{"required": ["arms"]}, {"required": ["sweep"]}]}
        self.root = root | {"required": ["kind"], "if": varied, "else": _required(tables)}

    def _resolved(self, node: Any) -> Any:
        """Without references and without null, which TOML lacks, in the words of draft 7."""
        if not isinstance(node, Mapping):
            return [self._resolved(part) for part in node] if isinstance(node, list) else node
        node = {key: part for key, part in node.items() if part is not None}
        if name := node.pop("$ref", "").rpartition("/")[2]:
            return self._resolved(self._models[name] | node)
        branches = [branch for branch in node.pop("anyOf", []) if branch != {"type": "null"}]
        if len(branches) == 1:
            return self._resolved(branches[0] | node)
        node |= {"anyOf": branches} if branches else {}
        return {
            "items" if key == "prefixItems" else key: self._resolved(part)
            for key, part in node.items()
            if key not in ("title", "description") and not (key == "default" and isinstance(part, dict))
        }

    def _define(self, path: str, node: Schema) -> None:
        name, table = f"{self._kind}.{path}".rstrip("."), _table_of(node)
        text = self._texts.get(path) or self._texts.get(f"*.{path.rpartition('.')[2]}")
        described = {"description": text} if text else {}
        value, arm, sweep = _reference(name), _reference(f"{name}-arm"), _reference(f"{name}-sweep")
        values = {"type": "array", "minItems": 1, "items": arm}
        if table is None:
            free = node.get("type") == "object"
            self.definitions[name], self.definitions[f"{name}-arm"] = described | node, value
            self.definitions[f"{name}-sweep"] = described | (values | {"type": ["array", "object"]} if free else values)
            return
        for key, child in table["properties"].items():
            self._define(f"{path}.{key}".lstrip("."), child)
        whole = _closed({key: _reference(f"{name}.{key}") for key in table["properties"]}, {})
        self.definitions[name] = described | (whole if table is node else node | {"items": whole})
        for use, itself, replaced in (("arm", arm, value), ("sweep", sweep, values)):
            keys = {key: _reference(f"{name}.{key}-{use}") for key in table["properties"]}
            patterns = {
                f"^{pattern}$": {} if tail is None else _reference(f"{name}{tail}-{use}")
                for pattern, tail in _dotted(node)
                if pattern not in keys
            }
            changes = _closed(keys, patterns | ({} if table is node else {f"^{_POSITION}$": itself}))
            alone = use == "arm" and table is node
            self.definitions[f"{name}-{use}"] = described | (changes if alone else {"anyOf": [changes, replaced]})


def _table_of(node: Schema) -> Schema | None:
    """The table that a key holds, or holds a list of."""
    table = node["items"] if isinstance(node.get("items"), dict) else node
    return table if "properties" in table else None


def _dotted(node: Schema) -> Iterator[tuple[str, str | None]]:
    """Each dotted key that reaches into a table: its pattern, and its path, or None below a table of options."""
    table = _table_of(node)
    assert table is not None
    position = "" if table is node else rf"({_POSITION}\.)?"
    for key, child in table["properties"].items():
        start, inner = position + re.escape(key), _table_of(child)
        yield start + ("" if inner is None or inner is child else rf"(\.{_POSITION})?"), f".{key}"
        if inner is not None:
            yield from ((rf"{start}\.{pattern}", tail and f".{key}{tail}") for pattern, tail in _dotted(child))
        elif child.get("type") == "object":
            yield rf"{start}\..+", None


def _required(node: Schema) -> Schema:
    if (table := _table_of(node)) is None:
        return {}
    inner = {key: wanted for key, child in table["properties"].items() if (wanted := _required(child))}
    wanted = {key: value for key, value in (("required", table.get("required")), ("properties", inner)) if value}
    return wanted if table is node or not wanted else {"items": wanted}


def schema(kind: str | None = None) -> Schema:
    """The JSON Schema (draft 7) of study files of one kind, or of every kind."""
    if kind is not None and kind not in FAMILIES:
        raise InputError(f"{kind!r} is not a kind of study. {suggestion(kind, list(FAMILIES))}")
    families = [_Family(one) for one in ([kind] if kind else FAMILIES)]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A coseed study",
        **(families[0].root if kind else {"oneOf": [family.root for family in families]}),
        "definitions": {name: one for family in families for name, one in family.definitions.items()},
    }
