"""A JSON Schema of the study file, for editors.

Pydantic describes each table. Arms and sweeps hold parts of tables, under keys that may have dots, so each table gets
two more definitions: NAME-arm, of the changes that an arm may make to it, and NAME-sweep, of lists of such changes.
"""

from collections.abc import Iterator
from typing import Literal

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from coseed.config.validation import checked_kind
from coseed.family import FAMILIES, family_of

Schema = JsonSchemaValue
Use = Literal["arm", "sweep"]
_ARMS = (
    "Named variants of the study. The tables of an arm are merged into the study's, and its other values replace the "
    "study's. Without arms there is one, named `default`."
)
_SWEEP = (
    'A list of values for each of some dotted keys, such as `"learner.prior_cov" = [0.1, 1]`. Their grid is crossed '
    "with the arms, which may make up to 10,000 arms in all."
)


class _ForToml(GenerateJsonSchema):
    """Without null, which TOML lacks, and without titles, which would only repeat the keys."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        is_plain = isinstance(schema.get("default"), str | int | float | tuple)
        return super().default_schema(schema) if is_plain else self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _table(value: Schema) -> str | None:
    """The reference to the table that a key holds, or holds a list of."""
    reference: str | None = value.get("items", value).get("$ref")
    return reference


def _change(value: Schema, use: Use) -> Schema:
    """What an arm or a sweep may say of a key."""
    table, described = _table(value), {"description": value["description"]}
    if use == "sweep":
        values = {"type": "array", "minItems": 1, "items": _change(value, "arm")}
        deeper = [{"$ref": f"{table}-sweep"}] if table else [value] if value.get("type") == "object" else []
        return described | {"anyOf": [values, *deeper]}
    if table is None:
        return value
    part = {"$ref": f"{table}-arm"}
    return described | {"anyOf": [part, value | {"items": part}] if "items" in value else [part]}


def _dotted_keys(table: str, tables: dict[str, Schema], use: Use) -> Iterator[tuple[str, Schema]]:
    """A pattern for each key that reaches into the table, with what it may hold. Lists may be given a position."""
    for key, value in tables[table]["properties"].items():
        yield key, {"$ref": f"{table}-{use}/properties/{key}"}
        if inner := _table(value):
            yield rf"{key}\.\d+", {"$ref": f"{inner}-{use}"}
            yield from ((rf"{key}\.(\d+\.)?{rest}", held) for rest, held in _dotted_keys(inner, tables, use))
        elif value.get("type") == "object":
            yield rf"{key}\..+", {}


def _changes(table: str, tables: dict[str, Schema], use: Use) -> Schema:
    keys = {key: _change(value, use) for key, value in tables[table]["properties"].items()}
    dotted = {rf"^(\d+\.)?{pattern}$": held for pattern, held in _dotted_keys(table, tables, use)}
    patterns = dotted | {r"^\d+$": {"$ref": f"{table}-{use}"}}
    return {"type": "object", "properties": keys, "patternProperties": patterns, "additionalProperties": False}


def _family(kind: str) -> tuple[Schema, dict[str, Schema]]:
    """The schema of a whole file, and the definitions that it refers to."""
    study = f"#/definitions/{kind}"
    top = family_of(kind).spec.model_json_schema(ref_template=study + ".{model}", schema_generator=_ForToml)
    tables = {f"{study}.{name}": table for name, table in top.pop("$defs").items()} | {study: top}
    changes = {f"{table}-{use}": _changes(table, tables, use) for table in tables for use in ("arm", "sweep")}
    keys = changes[f"{study}-arm"]["properties"] | {
        "arms": {"description": _ARMS, "type": "object", "additionalProperties": {"$ref": f"{study}-arm"}},
        "sweep": {"description": _SWEEP, "allOf": [{"$ref": f"{study}-sweep"}]},
    }
    root = {"type": "object", "properties": keys, "additionalProperties": False, "required": ["kind"]}
    # An arm or a sweep may supply a required key that the rest leaves out.
    root |= {"if": {"anyOf": [{"required": ["arms"]}, {"required": ["sweep"]}]}, "else": {"$ref": study}}
    return root, {reference.rpartition("/")[2]: table for reference, table in (tables | changes).items()}


def schema(kind: str | None = None) -> Schema:
    """The JSON Schema (draft 7) of study files, with which an editor describes each key and rejects typos.

    It does not check the shapes of matrices, which `solve` does.

    Parameters
    ----------
    kind
        `"lq"` or `"switching"`. By default the schema covers both.

    Returns
    -------
    dict
        The schema, ready for `json.dump`.
    """
    roots, definitions = zip(*map(_family, FAMILIES if kind is None else [checked_kind(kind)]), strict=True)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A coseed study",
        **(roots[0] if kind else {"oneOf": list(roots)}),
        "definitions": {name: table for tables in definitions for name, table in tables.items()},
    }
