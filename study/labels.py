"""Matrices whose rows and columns have labels, and putting them in the order that the labels say."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

Labels = tuple[str, ...]
Order = tuple[int, ...]  # the rows to take, or () if they are in order
_INDEX = re.compile(r"index|idx|unnamed: 0[.\d]*|\.\.\.1|rows?|states?|nr\.?|no\.", re.IGNORECASE)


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


def _keys(labels: Sequence[str]) -> list[tuple[str, int]]:
    """Each label with how often it has come so far. Case counts only where nothing else tells labels apart."""
    folded, seen = [name.casefold() for name in labels], Counter[str]()
    keys = []
    for name in folded if len(set(folded)) == len(set(labels)) else labels:
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys


class _Place(NamedTuple):
    position: int
    key: str
    firm: bool


class Axis:
    """What the matrices so far have called the states, say, of one system.

    A matrix that `defines` the axis sets its order, and later ones follow it. Without one, names can only agree or not.
    """

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], _Place] = {}

    @classmethod
    def joined(cls, *parts: "Axis") -> "Axis":
        """The parts one after another, up to the first whose length no labels have shown."""
        axis, start = cls(), 0
        for part in parts:
            if not part._places:
                break
            shifted = {name: place._replace(position=start + place.position) for name, place in part._places.items()}
            axis._places = shifted | axis._places
            start = 1 + max(place.position for place in shifted.values())
        return axis

    def name(self, labels: Sequence[str], key: str, firm: bool = True) -> None:
        for position, name in enumerate(_keys(labels)):
            if not name[0].isdecimal():
                self._places.setdefault(name, _Place(position, key, firm))

    def order(self, labels: Labels, key: str, defines: bool = False) -> Order:
        """Raises ValueError where the labels contradict each other, or those of an earlier matrix."""
        places, numbers = [self._places.get(name) for name in _keys(labels)], numbering(labels)
        positions, distinct = [place.position for place in places if place and place.firm], len(set(labels))
        if distinct < len(labels) and (numbers or distinct == 1):
            repeated = Counter(labels).most_common(1)[0][0]
            raise ValueError(f"{repeated[:40]!r} is not a number, or as a label comes twice. Correct it.")
        if sorted(positions) != list(range(len(labels))) or distinct < len(labels):
            positions = numbers or list(range(len(labels)))
            for position, place in enumerate(places if len(labels) > 1 and not numbers else ()):
                if place and place.position != position:
                    raise ValueError(
                        f"{labels[position]!r} comes in place {position + 1} of {shown(labels)}, but in place "
                        f"{place.position + 1} in {place.key}. Give both the same labels in the same order."
                    )
        order = tuple(np.argsort(positions).tolist())
        self.name([labels[place] for place in order], key, defines or bool(numbers))
        return () if positions == sorted(positions) else order


def orders(table: Table, key: str, down: Axis, across: Axis, defines: Axis | None = None) -> tuple[Order, Order]:
    """The orders of a table's rows and columns. Where both run along one axis, a name must place both."""
    if _INDEX.fullmatch(table.heading) and any(re.fullmatch(r"-\d+|-?\d*[.,]\d+\S*", name) for name in table.rows):
        raise ValueError(
            f"its column {table.heading!r} should label the rows, but holds {shown(table.rows)}. Rename it."
        )
    rows, columns = down.order(table.rows, key, defines is down), across.order(table.columns, key, defines is across)
    if down is across and rows != columns and sorted(_keys(table.rows)) != sorted(_keys(table.columns)):
        axes = {"rows": (rows, table.rows), "columns": (columns, table.columns)}
        for one, other in permutations(axes):
            order, labels = axes[one]
            if order and not (labels[0].isdecimal() and numbering(axes[other][1])):
                raise ValueError(
                    f"its {one} are named {shown(labels)}, which is out of order, and its {other} may or may not "
                    f"follow them. Put them in order, or give the {other} the same labels."
                )
    return rows, columns
