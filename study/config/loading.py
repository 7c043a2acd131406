"""Reading a study, and expanding its arms and its sweep."""

import itertools
import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from coseed.config.arms import each_arm, select_arms
from coseed.config.context import Context
from coseed.config.errors import explain, suggestion
from coseed.config.overrides import merged
from coseed.config.sections import Spec
from coseed.config.validation import validate
from coseed.errors import InputError
from coseed.family import Family, family_of
from coseed.presets import preset_text, presets

MAX_FILE_BYTES = 16 * 2**20
MAX_ARMS = 10_000
Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Arm:
    """`variant` is the name under [arms], and `sweep` the swept keys' values; `name` joins them.

    `sources` are the files, models and labelled tables that the spec holds as bare arrays, by their dotted keys.
    """

    name: str
    variant: str
    sweep: dict[str, Any]
    spec: Spec
    sources: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


def _detached(arms: Iterable[Arm]) -> list[Arm]:
    """The arms with one copy of each source, since the caller may go on to change the original."""
    copies: dict[int, Any] = {}
    return [replace(arm, sources=deepcopy(arm.sources, copies)) for arm in arms]


@dataclass(frozen=True)
class Study:
    name: str
    arms: Sequence[Arm]
    context: Context

    @property
    def family(self) -> Family[Spec]:
        """The problem family that the study's `kind` names."""
        return family_of(self.arms[0].spec.kind)

    def arm(self, name: str | None = None) -> Arm:
        """The first arm with this name or of this variant, or without a name the study's first."""
        return (self.select([name]) if name else self).arms[0]

    def select(self, names: Sequence[str]) -> "Study":
        """Only the arms with these names, or of these variants."""
        return replace(self, arms=select_arms(self.arms, names))

    def changed(self, changes: Mapping[str, Any]) -> "Study":
        """The study with dotted keys set in every arm, whatever the arm had set."""
        context = self.context.for_one_pass()

        def validated(arm: Arm) -> Arm:
            tables = merged(merged(arm.spec.model_dump(), arm.sources), changes)
            return Arm(arm.name, arm.variant, arm.sweep, *validate(tables, context))

        return replace(self, arms=_detached(each_arm(self.arms, validated)))


class _Point(NamedTuple):
    """An arm before it is validated. `values` are the swept ones, and `labels` how they are shown."""

    name: str
    variant: str
    labels: dict[str, Any]
    values: dict[str, Any]


def _read(source: str | os.PathLike[str]) -> tuple[Path, dict[str, Any]]:
    path = Path(source)
    if not path.is_file() and str(source) in presets():
        return presets()[str(source)], tomllib.loads(preset_text(str(source)))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{source}: the file is larger than 16 MiB. Move its matrices to .npz files.")
        return path, tomllib.loads(data.decode("utf-8-sig"))
    except FileNotFoundError:
        choices = [*map(str, sorted(path.parent.glob("*.toml"))[:20]), *presets()]
        hint = suggestion(f"{source}.toml" if f"{source}.toml" in choices else str(source), choices)
        raise InputError(f"{source}: there is no such file or preset. {hint}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}. Name a study file that you can read.") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: the file is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: this is not TOML: {explain(data.decode('utf-8-sig'), error)}") from None


def _axes(sweep: Any, prefix: str = "") -> dict[str, Sequence[Any]]:
    """The sweep's values by dotted key, however the keys were quoted."""
    if isinstance(sweep, Mapping):
        return {k: v for key, part in sweep.items() for k, v in _axes(part, f"{prefix}.{key}").items()}
    values = sweep.tolist() if hasattr(sweep, "tolist") else sweep
    if not prefix or not isinstance(values, list | tuple | range) or not values:
        raise InputError(f'sweep{prefix}: it is not a list of values. Write it like "learner.prior_cov" = [0.1, 1].')
    return {prefix[1:]: values}


def _label(values: Sequence[Any], index: int) -> Any:
    """A swept value as it is shown: itself, or its place in the list if it is a matrix or a table."""
    value = values[index]
    if isinstance(value, type) and [getattr(other, "__name__", other) for other in values].count(value.__name__) == 1:
        return value.__name__
    return value if isinstance(value, str | int | float) else f"#{index + 1}"


def _expand(tables: dict[str, Any], pinned: Sequence[str], context: Context) -> list[Arm]:
    variants = tables.pop("arms", None) or {"default": {}}
    if not isinstance(variants, Mapping) or not all(isinstance(table, Mapping) for table in variants.values()):
        raise InputError("arms: each arm must be a named table. Write it like [arms.NAME], with its keys below.")
    axes = {key: values for key, values in _axes(tables.pop("sweep", {})).items() if key not in pinned}
    count = len(variants) * math.prod(map(len, axes.values()))
    if count > MAX_ARMS:
        raise InputError(f"sweep: it makes {count:,} arms, and the limit is {MAX_ARMS:,}. Split the study.")
    points: dict[str, _Point] = {}
    for variant in variants:
        for indices in itertools.product(*(range(len(values)) for values in axes.values())):
            places = list(zip(axes.items(), indices, strict=True))
            labels = {key: _label(values, index) for (key, values), index in places}
            parts = [f"{key}={label}" for key, label in labels.items()]
            name = " ".join(parts if parts and list(variants) == ["default"] else [variant, *parts])
            if name in points:
                raise InputError(f"sweep: the arm {name!r} comes twice. Remove the repeated value.")
            points[name] = _Point(name, variant, labels, {key: values[index] for (key, values), index in places})

    def validated(point: _Point) -> Arm:
        swept = merged(merged(tables, variants[point.variant]), point.values)
        if swept.get("kind") != tables.get("kind"):
            raise InputError("kind: all arms are of one kind. Set it once, at the top of the file.")
        return Arm(point.name, point.variant, point.labels, *validate(swept, context))

    arms = _detached(each_arm(list(points.values()), validated))
    family_of(arms[0].spec.kind).check_arms([arm.spec for arm in arms], context)
    return arms


def load(source: Source | Study, set: Mapping[str, Any] | None = None) -> Study:
    """Read and validate a study: a file, a preset's name, or a dict with the tables of a file.

    `set` maps dotted keys to values, as `--set` does. It changes the study before arms are applied, and
    takes a key out of the sweep. On a `Study`, whose arms are already made, it changes every arm.
    """
    if isinstance(source, Study):
        return source.changed(set) if set else source
    name, folder, tables = "study", Path.cwd(), source
    if not isinstance(tables, Mapping):
        path, tables = _read(tables)
        name, folder = path.stem, Path.cwd() if path in presets().values() else path.absolute().parent
    context, changes = Context(folder), dict(set or {})
    tables = dict(tables)
    # A sweep's keys hold dots of their own, so they cannot be merged as nested tables.
    swept = {key: changes.pop(key) for key in list(changes) if key.startswith("sweep.")}
    if swept:
        tables["sweep"] = _axes(tables.get("sweep", {})) | {key[6:].strip("\"'"): v for key, v in swept.items()}
    if "sweep" in changes:
        tables["sweep"] = changes.pop("sweep")
    return Study(name, _expand(merged(tables, changes), list(changes), context.for_one_pass()), context)
