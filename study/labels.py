"""Matrices whose rows and columns have labels, and putting them in the order that the labels say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, takewhile
from statistics import mode
from typing import Any

import numpy as np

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
    comment: str = ""  # the line above the numbers, where np.savetxt puts its header
    may_have_header: bool = False  # the first row may be pandas' column numbers
    may_have_index: bool = False  # the first column may number the rows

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
    parts = [re.fullmatch(r"(\D*)(\d{1,9})(\D*)", name.lower()) for name in labels]
    if len({part and part.group(1, 3) for part in parts}) > 1:
        return []
    return [int(part[2]) for part in parts if part]


def shown(labels: Sequence[str]) -> str:
    return ", ".join(name[:30] for name in labels[:6]) + ", ..." * (len(labels) > 6)


def _folded(labels: Sequence[str]) -> Labels:
    """Case counts only where nothing else tells labels apart."""
    folded = tuple(name.casefold() for name in labels)
    return folded if len(set(folded)) == len(set(labels)) else tuple(labels)


class Axis:
    """What the matrices so far have called the states, say, of one system.

    `names` sets their order, and a matrix with the same names is put in it. Other names may only agree in their places.
    """

    def __init__(self, names: Sequence[str] = (), key: str = "") -> None:
        self.names = _folded(names)
        self._seen = {self.names: key}

    @classmethod
    def joined(cls, *parts: "Axis") -> "Axis":
        """The parts one after another, up to the first whose length no labels have shown."""
        known = [*takewhile(lambda part: any(part._seen), parts)]
        axis = cls([name for part in known for name in part.names or [*part._seen][-1]], "the systems' own matrices")
        axis.names = axis.names if all(part.names for part in known) else ()
        return axis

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
        order = tuple(np.argsort(positions).tolist())
        names = tuple(names[place] for place in order) or names
        for earlier, source in self._seen.items() if len(names) > 1 and not positions else ():
            known = set(earlier)
            for place, name in enumerate(names):
                if name in known and earlier[place : place + 1] != (name,):
                    raise ValueError(
                        f"{labels[place]!r} comes in place {place + 1} of {shown(labels)}, but in place "
                        f"{earlier.index(name) + 1} in {source}. Give both the same labels in the same order."
                    )
        if not all(map(str.isdecimal, names)):
            self._seen.setdefault(names, key)
            self.names = names if defines else self.names
        return () if positions == sorted(positions) else order


def orders(table: Table, key: str, down: Axis, across: Axis, defines: Axis | None = None) -> tuple[Order, Order]:
    """The orders of a table's rows and columns. Where both run along one axis, a name must place both."""
    if _INDEX.fullmatch(table.heading) and any(re.fullmatch(r"-\d+|-?\d*[.,]\d+\S*", name) for name in table.rows):
        raise ValueError(
            f"its column {table.heading!r} should label the rows, but holds {shown(table.rows)}. Rename it."
        )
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
