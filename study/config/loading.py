"""Reading a study, expanding its arms and its sweep, and choosing among the arms."""

import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from coseed.config.context import Context
from coseed.config.errors import explain, suggestion
from coseed.config.overrides import merged
from coseed.config.sections import Spec
from coseed.config.validation import validate, with_runtime
from coseed.errors import InputError
from coseed.family import Family, family_of
from coseed.presets import preset_text, presets

MAX_FILE_BYTES = 16 * 2**20
MAX_ARMS = 10_000
LARGEST_INLINE = 400  # entries of an array that is stored as text
Source = str | os.PathLike[str] | Mapping[str, object]
Label = str | int | float


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def variant(self) -> str: ...


A = TypeVar("A", bound=_Named)
T = TypeVar("T")


def select_arms(arms: Sequence[A], names: Sequence[str]) -> list[A]:
    """The arms that have one of these names, or are of one of these variants."""
    known = list(dict.fromkeys([arm.variant for arm in arms] + [arm.name for arm in arms]))
    for name in names:
        if name not in known:
            raise InputError(f"--arm {name}: the study has no such arm. {suggestion(name, known[:20])}")
    return [arm for arm in arms if arm.name in names or arm.variant in names]


def each_arm(arms: Sequence[A], work: Callable[[A], T]) -> Iterator[T]:
    """`work` of each arm in turn. Where there are several, an InputError gets its arm's name."""
    for arm in arms:
        try:
            yield work(arm)
        except InputError as error:
            if len(arms) == 1:
                raise
            raise InputError(f"{error} (In arm {arm.name!r}.)") from None


@dataclass(frozen=True)
class Arm:
    """One variant of a study, at one point of its sweep.

    Attributes
    ----------
    name
        The variant's name and the swept values, such as `"common horizon=100"`.
    variant
        The name under `[arms]`, or `"default"` in a study without arms.
    sweep
        The value of each swept key. A matrix or a table is shown by its place in the list, such as `"#2"`.
    spec
        The arm's keys with their defaults filled in, as attributes such as `spec.learner.name`.
    sources
        The files, models and labelled tables that `spec` holds as bare arrays, by their dotted keys.
    """

    name: str
    variant: str
    sweep: dict[str, Label]
    spec: Spec
    sources: dict[str, object] = field(default_factory=dict, repr=False, compare=False)


def _detached(arms: Iterable[Arm]) -> list[Arm]:
    """The arms with one copy of each source, since the caller may go on to change the original."""
    copies: dict[int, object] = {}
    return [replace(arm, sources=deepcopy(arm.sources, copies)) for arm in arms]


@dataclass(frozen=True)
class Study:
    """A study whose keys are validated and whose arms and sweep are expanded, as `load` returns it.

    `run` and `solve` take it in place of a file. A plant that has been solved for it is not solved again.

    Attributes
    ----------
    name
        The file's name without its suffix, the preset's name, or `"study"` for a dict.
    arms
        An `Arm` for each variant at each point of the sweep. They are in the file's order, variant by variant.
    context
        The folder in which files and modules are looked up, and the work that the arms share.
    tables
        What the arms were made from, as JSON text, for `extend`. It is None if that holds a model or a large array.
    """

    name: str
    arms: Sequence[Arm]
    context: Context = field(repr=False)
    tables: str | None = field(default=None, repr=False)

    @property
    def family(self) -> Family[Spec]:
        """The problem family that the study's `kind` names."""
        return family_of(self.arms[0].spec.kind)

    def arm(self, name: str | None = None) -> Arm:
        """One of the study's arms.

        Parameters
        ----------
        name
            An arm's name, or a variant's name for its first arm. By default, the study's first arm is returned.
        """
        return (self.select([name]) if name else self).arms[0]

    def select(self, names: Sequence[str]) -> "Study":
        """A study with only some of the arms.

        Parameters
        ----------
        names
            The names of the arms to keep. A variant's name stands for all its arms.
        """
        return replace(self, arms=select_arms(self.arms, names))

    def changed(self, changes: Mapping[str, object]) -> "Study":
        """A study with some keys set in every arm, whatever the arm had set.

        Parameters
        ----------
        changes
            The new values by their dotted keys, such as `{"learner.delta": 0.99}`.
        """
        context = self.context.for_one_pass()

        def placed(arm: Arm) -> Arm:
            return replace(arm, spec=with_runtime(arm.spec, changes))

        def validated(arm: Arm) -> Arm:
            tables = merged(merged(arm.spec.model_dump(), arm.sources), changes)
            return Arm(arm.name, arm.variant, arm.sweep, *validate(tables, context))

        if all(str(key).startswith("runtime.") for key in changes):  # no other key depends on these
            return replace(self, arms=list(each_arm(self.arms, placed)))
        arms = _detached(each_arm(self.arms, validated))
        return replace(self, arms=arms, tables=self.tables and _changed_everywhere(json.loads(self.tables), changes))


def _as_text(tables: Mapping[str, object]) -> str | None:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic) and value.size <= LARGEST_INLINE:
            return value.tolist()
        if isinstance(value, type):
            return f"{value.__module__}:{value.__qualname__}"
        raise TypeError

    with suppress(TypeError, ValueError, RecursionError):
        return json.dumps(tables, default=plain)
    return None


def _changed_everywhere(tables: dict[str, Any], changes: Mapping[str, object]) -> str | None:
    with suppress(InputError):  # a change that has a meaning only once the arms are made
        arms = {name: merged(merged({}, table), changes) for name, table in (tables.get("arms") or {}).items()}
        return _as_text(merged(tables, changes) | {"arms": arms})
    return None


class _Point(NamedTuple):
    """An arm before it is validated. `values` are the swept ones, and `labels` how they are shown."""

    name: str
    variant: str
    labels: dict[str, Label]
    values: dict[str, object]


def _read(source: str | os.PathLike[str]) -> tuple[Path, dict[str, object]]:
    """The path and the tables of a study file, or else of the preset of that name."""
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


def _axes(sweep: object, prefix: str = "") -> dict[str, Sequence[object]]:
    """The sweep's values by dotted key, however the keys were quoted."""
    if isinstance(sweep, Mapping):
        return {k: v for key, part in sweep.items() for k, v in _axes(part, f"{prefix}.{key}").items()}
    values = sweep.tolist() if hasattr(sweep, "tolist") else sweep
    if not prefix or not isinstance(values, list | tuple | range) or not values:
        raise InputError(f'sweep{prefix}: it is not a list of values. Write it like "learner.prior_cov" = [0.1, 1].')
    return {prefix[1:]: values}


def _label(values: Sequence[object], index: int) -> Label:
    """A swept value as it is shown: itself, or its place in the list if it is a matrix or a table."""
    value = values[index]
    if isinstance(value, type) and [getattr(other, "__name__", other) for other in values].count(value.__name__) == 1:
        return value.__name__
    return value if isinstance(value, str | int | float) else f"#{index + 1}"


def _expand(tables: dict[str, object], pinned: Sequence[str], context: Context) -> list[Arm]:
    """An arm for each variant at each point of the sweep. The `pinned` keys are not swept."""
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


def load(source: Source | Study, set: Mapping[str, object] | None = None) -> Study:
    """Read a study, validate its keys, and expand its arms and its sweep.

    Parameters
    ----------
    source
        The path of a study file, a preset's name, a dict with the tables of a file, or a `Study`.
    set
        New values by their dotted keys, as `--set` gives them. They change the study before its arms do, and take a
        key out of the sweep. In a `Study`, whose arms are already made, they change every arm.

    Returns
    -------
    Study
        The validated arms. Their plants are checked and solved only by `run` and `solve`.

    Raises
    ------
    InputError
        If the file cannot be read, or a key is unknown, missing or out of range.
    """
    if isinstance(source, Study):
        return source.changed(set) if set else source
    name, folder, tables = "study", Path.cwd(), source
    if not isinstance(tables, Mapping):
        path, tables = _read(tables)
        name, folder = path.stem, Path.cwd() if path in presets().values() else path.absolute().parent
    return from_tables(name, tables, folder, set or {})


def from_tables(name: str, tables: Mapping[str, object], folder: Path, changes: Mapping[str, object]) -> Study:
    context, changes, tables = Context(folder), dict(changes), dict(tables)
    # A sweep's keys hold dots of their own, so they cannot be merged as nested tables.
    swept = {key.partition(".")[2].strip("\"'"): changes.pop(key) for key in list(changes) if key.startswith("sweep.")}
    if swept:
        tables["sweep"] = {**_axes(tables.get("sweep", {})), **swept}
    if "sweep" in changes:
        tables["sweep"] = changes.pop("sweep")
    tables = merged(tables, changes)
    arms = _expand(dict(tables), list(changes), context.for_one_pass())
    sweep = {key: values for key, values in _axes(tables.get("sweep", {})).items() if key not in changes}
    return Study(name, arms, context, _as_text(tables | {"sweep": sweep}))
