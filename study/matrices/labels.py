"""Matrices whose rows and columns have labels, and putting them in the order that the labels say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations, takewhile
from statistics import mode
from typing import Any

import numpy as np

from coseed.matrices.likeness import UNIT, count_alike, misplaced, without_units

Labels = tuple[str, ...]
Order = tuple[int, ...]  # the rows to take, or () if they are in order
_INDEX = re.compile(r"#|index|idx|unnamed: 0[.\d]*|\.\.\.1|rows?|states?|nr\.?|no\.", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix as its source has it. `heading` stands above the labels of the rows. The rest is for text."""

    values: Any
    rows: Labels = ()
    columns: Labels = ()
    heading: str = ""
    flat: bool = False  # one row or column stands for a list, and one cell for a number
    comments: Labels = ()  # the lines above the numbers, where np.savetxt puts its header
    may_have_header: bool = False  # the first row may be pandas' column numbers
    may_have_index: bool = False  # the first column may number the rows
    like_index: bool = False  # the same, but going by its numbers alone

    def taken(self, down: Order = (), across: Order = ()) -> Any:
        values = self.values[list(down)] if down else self.values
        values = values[:, list(across)] if across else values
        return values.squeeze() if self.flat else values


def label(cell: Any) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(cell).strip())


def index_columns(header: Sequence[str]) -> list[int]:
    """The columns whose headings say that they label the rows. One column is always left for the numbers."""
    named = [place for place, name in enumerate(header) if _INDEX.fullmatch(name) or not (name or place)]
    return named[: len(header) - 1]


def is_frame(value: Any) -> bool:
    return hasattr(value, "iloc")


def frame_table(value: Any) -> Table:
    """A pandas DataFrame or Series."""
    frame = value.to_frame() if value.ndim == 1 else value
    frame = frame.reset_index() if frame.index.nlevels > 1 else frame
    header, index = [label(name) for name in frame.columns], frame.index
    labelling = index_columns(header)
    if labelling:
        index = frame.iloc[:, labelling[-1]]
    kept = [place for place in range(len(header)) if place not in labelling]
    values = frame.iloc[:, kept].to_numpy()
    values = np.array(values.tolist()) if values.dtype == object else values
    columns = tuple(header[place] for place in kept)
    return Table(values, tuple(map(label, index)), columns, label(index.name or ""), flat=value.ndim == 1)


def numbering(labels: Sequence[str]) -> list[int]:
    """The numbers of labels that differ by nothing else, such as 2, 0, 1 or x1, x2. Of other labels, none."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9})(\D*)", name.lower()) for name in without_units(labels)]
    if len({part and part.group(1, 3) for part in parts}) > 1:
        return []
    return [int(part[2]) for part in parts if part]


def shown(labels: Sequence[str]) -> str:
    return ", ".join(name[:30] for name in labels[:6]) + ", ..." * (len(labels) > 6)


def _folded(labels: Sequence[str]) -> Labels:
    """Case counts only where nothing else tells labels apart."""
    folded = tuple(name.casefold() for name in labels)
    return folded if len(set(folded)) == len(set(labels)) else tuple(labels)


def _check_places(names: Labels, earlier: Labels, source: str) -> None:
    if len(names) > 1 and names != earlier and (places := misplaced(names, earlier)):
        here, there = places
        other = f"{earlier[there]!r} " * (earlier[there] != names[here])
        raise ValueError(
            f"{names[here]!r} comes in place {here + 1} of {shown(names)}, but {other}in place "
            f"{there + 1} in {source}. Give both the same labels in the same order."
        )


class Axis:
    """What the matrices so far have called the states, say, of one system.

    `names` sets their order, and a matrix with the same names is put in it. Other names may only agree in their places.
    """

    def __init__(self, names: Sequence[str] = (), key: str = "") -> None:
        self.names = _folded(names)
        self._seen = {self.names: key}
        self._comments: dict[Labels, str] = {}  # which may be labels, or just words

    @classmethod
    def joined(cls, *parts: "Axis") -> "Axis":
        """The parts one after another, up to the first whose length no labels have shown."""
        known = [*takewhile(lambda part: any(part._seen), parts)]
        axis = cls([name for part in known for name in part.names or [*part._seen][-1]], "the systems' own matrices")
        axis.names = axis.names if all(part.names for part in known) else ()
        return axis

    def _check_comments(self, names: Labels) -> None:
        for comment, source in self._comments.items():
            if count_alike(comment, names) == len(comment):  # any two titles may share some words
                _check_places(names, comment, f"the comment of {source}")

    def recognizes(self, comment: Labels, key: str) -> bool:
        """Whether a comment's words are labels that are known. If not, they are kept, since later ones may match."""
        names = _folded(comment)
        if any(count_alike(names, earlier) > 1 for earlier in self._seen):
            return True
        self._check_comments(names)
        self._comments.setdefault(names, key)
        return False

    def order(self, labels: Labels, key: str, defines: bool = False) -> Order:
        """Raises ValueError where the labels contradict each other, or those of an earlier matrix."""
        names, positions, distinct = _folded(labels), numbering(labels), len(set(labels))
        if distinct < len(labels) and (positions or distinct == 1):
            raise ValueError(
                f"{mode(labels)[:40]!r} is not a number, or as a label comes twice. "
                "Correct it, and put labels that hold spaces in quotes."
            )
        if distinct == len(labels) and sorted(names) == sorted(self.names):
            places = {name: place for place, name in enumerate(self.names)}
            positions = [places[name] for name in names]
        elif positions and (own := numbering(self.names)) != sorted(own) and not labels[0].isdecimal():
            positions = []  # a model that runs x2, x1 is not in the order of the numbers
        order = tuple(np.argsort(positions).tolist())
        names = tuple(names[place] for place in order) or names
        for earlier, source in () if positions else self._seen.items():
            _check_places(names, earlier, source)
        self._check_comments(names)
        if not all(map(str.isdecimal, names)):
            self._seen.setdefault(names, key)
            self.names = names if defines else self.names
        return () if positions == sorted(positions) else order


def _commented(table: Table, key: str, down: Axis, across: Axis) -> Table:
    """The table with the header that np.savetxt writes as a comment, also above a list that runs down."""
    for comment in table.comments:
        text = re.sub(r"^[#%\s]*(.*:)?", "", UNIT.sub("", comment))
        names = tuple(name.strip(" '\"") for name in re.split(r"[,;|\t]", text.strip()))
        names = names if len(names) > 1 else tuple(text.split())
        rows, columns = table.values.shape
        if len(set(names)) == len(names) > 1 and all(re.match(r"\W*[^\W\d]", name) for name in names):
            if len(names) == columns and not table.columns and across.recognizes(names, key):
                return replace(table, columns=names)
            if (len(names), 1) == (rows, columns) and not table.rows and down.recognizes(names, key):
                return replace(table, rows=names)
    return table


def orders(table: Table, key: str, down: Axis, across: Axis, defines: Axis | None = None) -> tuple[Order, Order]:
    """The orders of a table's rows and columns. Where both run along one axis, a name must place both."""
    if _INDEX.fullmatch(table.heading) and any(re.fullmatch(r"-\d+|-?\d*[.,]\d+\S*", name) for name in table.rows):
        raise ValueError(
            f"its column {table.heading!r} should label the rows, but holds {shown(table.rows)}. Rename it."
        )
    table = _commented(table, key, down, across)
    rows, columns = down.order(table.rows, key, defines is down), across.order(table.columns, key, defines is across)
    if down is across and rows != columns and sorted(_folded(table.rows)) != sorted(_folded(table.columns)):
        axes = {"rows": (rows, table.rows), "columns": (columns, table.columns)}
        for one, other in permutations(axes):
            order, labels = axes[one]
            if order and not (labels[0].isdecimal() and numbering(axes[other][1])):
                raise ValueError(
                    f"its {one} are named {shown(labels)}, which is out of order, and its {other} may or may not "
                    f"follow them. Put them in order, or give the {other} the same labels."
                )
    return rows, columns
