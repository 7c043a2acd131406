"""Writes docs/reference/ from the docstrings, the command line's help and the study file's schema. Run `make docs`."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path

import griffe
import typer
from pydantic.json_schema import JsonSchemaValue as Schema

import coseed
from coseed.cli import app
from coseed.family import FAMILIES, family_of

FOLDER = Path(__file__).parent / "reference"
MISSING = "**Not described.**"  # a test looks for it
MODULES = ("coseed", "coseed.runtime", "coseed.switching")
# Users meet these classes but never import them. Only their described members are shown.
OTHERS = (
    "agents.lq.user.known_system.KnownSystem",
    "agents.lq.config.Log",
    "agents.lq.learners.base.TeamProblem",
    "agents.switching.drivers.UserDriver",
    "lq.pettingzoo_env.LinearEnv",
    "switching.pettingzoo_env.SwitchingEnv",
    "reporting.drawing.Chart",
    "storage.stored_study.StoredStudy",
    "storage.stored_study.StoredArm",
    *(
        f"lq.audit.findings.{name}"
        for name in ["ArmAudit", "Parting", "Strike", "DrawDifference", "Draw", "Difference", "SourceLine"]
    ),
)
TOML_TYPES = {"array": "list", "object": "table", "string": "text"}
SOURCE = griffe.load("coseed", docstring_parser="numpy", docstring_options={"warnings": False})

Described = dict[str, tuple[object, str]]  # the type and the meaning of each name


def one_line(text: str | None) -> str:
    return " ".join((text or MISSING).split())


def code(value: object) -> str:
    return f"`{value}`" if value else ""


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def table_of(what: str, names: Described) -> Iterator[str]:
    """Neighbours with the same type and meaning share a row."""
    groups = groupby(names, lambda name: (code(names[name][0]), names[name][1]))
    if names:
        yield table([what, "Type", "Meaning"], ((", ".join(map(code, group)), *row) for row, group in groups))


def source_of(thing: type) -> griffe.Object:
    return SOURCE.modules_collection[f"{thing.__module__}.{thing.__qualname__}"]


def sections(item: griffe.Object, kind: str) -> list:
    return [section.value for section in item.docstring.parsed if section.kind == kind] if item.docstring else []


def prose(item: griffe.Object) -> str:
    return "\n\n".join(sections(item, "text")) or MISSING


def entries(item: griffe.Object, kind: str) -> Described:
    """A docstring's Parameters or Attributes. One entry may name several, as in "A, B"."""
    listed = (entry for section in sections(item, kind) for entry in section)
    return {name.strip(" *"): (e.annotation, one_line(e.description)) for e in listed for name in e.name.split(",")}


def lineage(cls: griffe.Class) -> list[griffe.Class]:
    """The class after its bases, without the one that only saves it in checkpoints."""
    return [*(base for base in reversed(cls.mro()) if base.name != "Saved"), cls]


def attributes(cls: griffe.Class) -> Described:
    """The public attributes and properties that the class itself adds. `saved` only lists them for checkpoints."""
    found = entries(cls, "attributes")
    for name, member in cls.members.items():
        if member.is_attribute and not name.startswith("_") and name != "saved":
            kind, text = found.get(name, (None, one_line(member.docstring and member.docstring.value)))
            found[name] = (member.annotation or kind, text)
    return found


# The API


def signature(item: griffe.Function | griffe.Class, parameters: list[griffe.Parameter]) -> str:
    words = []
    for each in parameters:
        stars = {"var_positional": "*", "var_keyword": "**"}.get(each.kind.name, "")
        if each.kind.name == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(f"{each.name}={each.default}" if each.default and not stars else stars + each.name)
    return f"```python\n{item.name}({', '.join(words)})\n```"


def definition(item: griffe.Function | griffe.Class) -> Iterator[str]:
    """An argument needs an entry, unless the text explains it by name. A class without any is not built by users."""
    described, text = entries(item, "parameters"), prose(item)
    parameters = [each for each in item.parameters if each.name not in ("self", "cls")]
    is_called = item.is_function or described
    yield from (signature(item, parameters), text) if is_called else [text]
    listed = [each for each in parameters if each.name in described or (is_called and code(each.name) not in text)]
    yield from table_of("Argument", {p.name: (p.annotation, described.get(p.name, ("", MISSING))[1]) for p in listed})
    for kind in ("returns", "yields", "raises"):
        for entry in (entry for section in sections(item, kind) for entry in section):
            yield f"{kind.title()} {code(entry.annotation or entry.name)}: {one_line(entry.description)}"
    yield from (note.description for note in sections(item, "admonition"))
    yield from (f"```python\n{example}\n```" for section in sections(item, "examples") for _, example in section)


def api_entry(item: griffe.Object, title: str, complete: bool = True) -> Iterator[str]:
    yield f"### {title}"
    yield from definition(item)
    if item.is_class:
        found: Described = {}
        for base in lineage(item):
            found |= {name: row for name, row in attributes(base).items() if row[1] != MISSING or name not in found}
        arguments = entries(item, "parameters")
        shown = {name: row for name, row in found.items() if name not in arguments and (complete or row[1] != MISSING)}
        yield from table_of("Attribute", shown)
        members = {name: member for base in lineage(item) for name, member in base.members.items()}
        for name, member in members.items():
            if member.is_function and not name.startswith("_") and (complete or member.docstring):
                yield f"#### {item.name}.{name}"
                yield from definition(member)


def api() -> Iterator[str]:
    yield "# Python API"
    links = {cls.path: f"results.md#{cls.name.lower()}" for classes in result_classes().values() for cls in classes}
    for module in map(import_module, MODULES):
        yield from (f"## {module.__name__}", module.__doc__)
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            item, title = source_of(getattr(module, name)), f"{module.__name__}.{name}"
            if item.path in links and name != "ArmResult":  # which has methods too
                yield f"### {title}\n\nSee [`{name}`]({links[item.path]})."
            else:
                links[item.path] = "#" + title.replace(".", "").lower()
                yield from api_entry(item, title)
    yield "## Other classes that your code meets"
    for path in OTHERS:
        yield from api_entry(SOURCE[path], SOURCE[path].name, complete=False)


# The commands


def commands() -> Iterator[str]:
    yield "# Commands"
    for name, command in typer.main.get_command(app).commands.items():
        usage, rows = ["coseed", name], []
        for each in command.params:
            is_option = each.param_type_name == "option"
            usage += [] if is_option else [each.metavar]
            words = [*each.opts, each.metavar or ""] if is_option else [each.metavar]
            rows.append((code(" ".join(words).strip()), one_line(each.help)))
        yield from (f"## {' '.join(usage)}", one_line(command.help), table(["Argument", "Meaning"], rows))


# The study file


def type_of(value: Schema) -> str:
    if "anyOf" in value:
        return " or ".join(map(type_of, value["anyOf"]))
    if "enum" in value or "const" in value:
        return ", ".join(code(json.dumps(choice)) for choice in value.get("enum", [value.get("const")]))
    if isinstance(value["type"], list):
        return "matrix" if "items" in value else " or ".join(TOML_TYPES.get(each, each) for each in value["type"])
    return f"list of {type_of(value['items'])}" if "items" in value else TOML_TYPES.get(value["type"], value["type"])


def study_table(node: Schema, path: str, definitions: Schema) -> Iterator[str]:
    """A table's own keys, and then the tables within it."""
    rows, within = [], []
    for key, value in node["properties"].items():
        text, is_required = one_line(value.get("description")), key in node.get("required", ())
        if reference := value.get("items", value).get("$ref"):
            within.append(f"### `[[{path}{key}]]`" if "items" in value else f"### `[{path}{key}]`")
            within.append(f"{text} This table is required." if is_required else text)
            within += study_table(definitions[reference.rpartition("/")[2]], f"{path}{key}.", definitions)
        else:
            default = code(json.dumps(value["default"])) if "default" in value else ""
            rows.append((code(key), type_of(value), "required" if is_required else default, text))
    yield from (table(["Key", "Type", "Default", "Meaning"], rows), *within)


def study_file() -> Iterator[str]:
    yield "# Keys of the study file"
    for kind in FAMILIES:
        schema = coseed.schema(kind)
        top = schema["definitions"][kind]
        varying = {key: schema["properties"][key] | {"type": "object"} for key in ("arms", "sweep")}
        yield f"## Kind `{kind}`"
        yield from study_table(top | {"properties": top["properties"] | varying}, "", schema["definitions"])


# The results


def with_its_parts(cls: griffe.Class) -> Iterator[griffe.Class]:
    """A class's bases and the class itself, each followed by the classes of its keys."""
    for each in filter(attributes, lineage(cls)):
        yield each
        for kind, _ in attributes(each).values():
            for part in kind.iterate(flat=True) if isinstance(kind, griffe.Expr) else ():
                if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("coseed."):
                    named = SOURCE.modules_collection[part.canonical_path]
                    yield from with_its_parts(named) if named.is_class else ()


def result_classes() -> dict[str, list[griffe.Class]]:
    families = [family_of(kind) for kind in FAMILIES]
    roots = {
        "The summary": [SOURCE["analysis.summary.StudySummary"], *(source_of(each.summary) for each in families)],
        "The arrays of an arm": [source_of(each.arm_result) for each in families],
        "What `solve` returns": [source_of(kind) for each in families for kind in each.solutions],
    }
    first = {part.path: title for title in reversed(roots) for cls in roots[title] for part in with_its_parts(cls)}
    paths = dict.fromkeys(part.path for classes in roots.values() for cls in classes for part in with_its_parts(cls))
    return {title: [SOURCE.modules_collection[path] for path in paths if first[path] == title] for title in roots}


def results() -> Iterator[str]:
    yield "# Keys and arrays of the results"
    for title, classes in result_classes().items():
        yield f"## {title}"
        for cls in classes:
            yield from (f"### {cls.name}", prose(cls))
            for base in filter(attributes, cls.mro()):
                yield f"It also has the keys of [`{base.name}`](#{base.name.lower()})."
            yield from table_of("Key", attributes(cls))
            for name, member in cls.members.items() if cls.name == "LinearArmResult" else ():
                if member.is_function:
                    yield from (f"#### {cls.name}.{name}", *definition(member))


def pages() -> dict[str, str]:
    note = "<!-- Written by `make docs`. To change it, edit the descriptions in the source. -->"
    writers = {"api.md": api, "commands.md": commands, "study-file.md": study_file, "results.md": results}
    texts = {name: "\n\n".join([note, *write()]) + "\n" for name, write in writers.items()}
    return {name: re.sub("(?<!`)``(?!`)", "`", text) for name, text in texts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
