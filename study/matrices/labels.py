"""Matrices whose rows and columns have labels, and the rules that put them in order.

1. Labels that are the names of the states or inputs, in any order, are put in the order of those names.
2. Labels that differ only by a number, such as 2, 0, 1 or x2, x1, are sorted by it.
3. All others are read by position, unless they resemble the known labels as much in another order.

A title or a comment is never read as labels, but it is refused if it lists two or more of them in other places.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import mode
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from coseed.numerics.arrays import Floats

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Labels = tuple[str, ...]
Order = tuple[int, ...]  # the rows to take, or () if they are in order
UNIT = re.compile(r"\s*(\[(?!\d+\])[^][]*\]|\((?!\d+\))[^()]*\))")  # but not the number in x[0]
_INDEX = re.compile(r"#|index|idx|unnamed: 0[.\d]*|\.\.\.1|rows?|states?|nr\.?|no\.", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix as its source has it. Only text and pandas give more than `values`, which are yet to be checked."""

    values: Floats  # or a SciPy sparse matrix
    rows: Labels = ()
    columns: Labels = ()
    heading: str = ""  # above the labels of the rows
    flat: bool = False  # one row or column stands for a list, and one cell for a number
    comments: tuple[Labels, ...] = ()  # the words of each line above the numbers, if there is no header
    lines: Sequence[int] = ()  # of the rows
    others: tuple["Table", ...] = ()  # the other readings of its text
    doubt: str = ""  # what to say if this reading fits beside another
    is_refused: bool = False  # even if it alone fits, since it may lose data

    def settled(self, fits: Callable[[Floats], bool]) -> "Table":
        """The one reading that `fits` its key, or the first if none does. Raises ValueError if several do."""
        fitting = [one for one in (self, *self.others) if fits(one.values)] or [self]
        if len(fitting) > 1 or fitting[0].is_refused:
            raise ValueError(next(one.doubt for one in fitting if one.doubt))
        return fitting[0]

    def taken(self, down: Order = (), across: Order = ()) -> Floats:
        """The values, with their rows and columns in these orders."""
        values = self.values[list(down)] if down else self.values
        values = values[:, list(across)] if across else values
        return values.squeeze() if self.flat else values


def label(cell: str | float) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(cell).strip())


def index_columns(header: Sequence[str]) -> list[int]:
    """The columns whose headings say that they label the rows. One column is always left for the numbers."""
    named = [place for place, name in enumerate(header) if _INDEX.fullmatch(name) or not (name or place)]
    return named[: len(header) - 1]


def is_frame(value: object) -> "TypeGuard[DataFrame | Series]":
    return hasattr(value, "iloc")


def frame_table(value: "DataFrame | Series") -> Table:
    frame = value.to_frame() if value.ndim == 1 else value
    frame = frame.reset_index() if frame.index.nlevels > 1 else frame
    header = [label(name) for name in frame.columns]
    labelling = index_columns(header)
    index = frame.iloc[:, labelling[-1]] if labelling else frame.index
    kept = [place for place in range(len(header)) if place not in labelling]
    values = frame.iloc[:, kept].to_numpy()
    values = np.array(values.tolist()) if values.dtype == object else values
    columns = tuple(header[place] for place in kept)
    return Table(values, tuple(map(label, index)), columns, label(index.name or ""), flat=value.ndim == 1)


def shown(labels: Sequence[str]) -> str:
    return ", ".join(name[:30] for name in labels[:6]) + ", ..." * (len(labels) > 6)


def _bare(labels: Sequence[str]) -> list[str]:
    """The labels without units and in lower case, unless only those tell them apart, as in T(room) or T and t."""
    bare = list(labels)
    for simpler in (lambda name: UNIT.sub("", name), str.casefold):
        tried = list(map(simpler, bare))
        if len(set(tried)) == len(set(labels)):
            bare = tried
    return bare


def numbering(labels: Sequence[str]) -> list[int]:
    """The numbers of labels that differ by nothing else, such as 2, 0, 1 or x1, x2. Of other labels, none."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9})(\D*)", name) for name in _bare(labels)]
    if len({part and part.group(1, 3) for part in parts}) > 1:
        return []
    return [int(part[2]) for part in parts if part]


def _stems(labels: Labels) -> list[str]:
    """The labels less the beginning and the end that all of them share."""
    stems = _bare(labels)
    for _ in ("beginning", "end"):
        shared = len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))])
        stems = [stem[shared:][::-1] for stem in stems]
    return stems


def _parts(name: str) -> set[str]:
    """What a label may be without its affixes: the beginnings and ends of its words. A whole word counts for more."""
    words = re.findall(r"[^\W_]+", name[:100])
    return {part for word in words for cut in range(len(word)) for part in (word[cut:], word[: cut + 1], f" {word} ")}


def _likeness(labels: list[str], others: list[str]) -> list[list[int]]:
    """For each label and each of the others, the parts that they share, or the letters of one that the other holds."""
    mine, theirs = ([(name, _parts(name)) for name in names] for names in (labels, others))
    return [[max(len(parts & its), len(a) * (a in b), len(b) * (b in a)) for b, its in theirs] for a, parts in mine]


def _are_misplaced(labels: Labels, others: Labels, is_comment: bool) -> bool:
    """Whether the two lists are as much alike when they are paired in another order."""
    size = min(len(labels), len(others))
    if labels[:size] == others[:size] or all((n := numbering(one)) and n == sorted(n) for one in (labels, others)):
        return False
    from scipy.optimize import linear_sum_assignment

    each = np.array([_likeness(form(labels)[:size], form(others)[:size]) for form in (_bare, _stems)])
    # A tie goes to the other order, but one letter in common does not pay for a pair with nothing in common.
    scores = np.where(np.eye(size), each.sum(0) - 1e-6, np.where(each[0], each.sum(0), -2.5))
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    moved = [each[:, i, j].max() for i, j in pairs if labels[i] != labels[j] and others[i] != others[j]]
    return sum(shared > 1 for shared in moved) > 1 if is_comment else any(moved)


class Axis:
    """What the matrices so far have called the states, say, of one system. `names`, from `key`, sets their order."""

    def __init__(self, names: Sequence[str] = (), key: str = "") -> None:
        self.names = tuple(names)
        self._labels = {self.names: key} if names else {}
        self._comments: dict[Labels, str] = {}

    @classmethod
    def joined(cls, *parts: "Axis") -> "Axis":
        """The parts one after another, up to the first whose length no labels have shown."""
        known = [*takewhile(lambda part: part._labels, parts)]
        axis = cls([name for part in known for name in part.names or [*part._labels][-1]], "the plant")
        axis.names = axis.names if all(part.names for part in known) else ()
        return axis

    def check(self, labels: Labels, key: str, is_comment: bool = False) -> None:
        """Raises ValueError unless these labels agree in their places with all that came before."""
        for others, source in (self._labels | self._comments).items():
            if _are_misplaced(labels, others, is_comment or others not in self._labels):
                raise ValueError(
                    f"it names {shown(labels)}, but {source} names {shown(others)}, which may be the same in another "
                    "order. Give both the same labels in the same order."
                )
        if labels not in self._labels and is_comment:
            self._comments.setdefault(labels, f"a comment in {key}")
        else:
            self._labels.setdefault(labels, key)

    def order(self, labels: Labels, key: str, defines: bool = False) -> Order:
        """The order in which to take what has these labels. With `defines`, they become the names."""
        positions, distinct = numbering(labels), len(set(labels))
        if distinct < len(labels) and (positions or distinct == 1):
            raise ValueError(
                f"{mode(labels)[:40]!r} is not a number, or as a label comes twice. "
                "Correct it, and put labels that hold spaces in quotes."
            )
        if distinct == len(labels) and sorted(labels) == sorted(self.names):
            places = {name: place for place, name in enumerate(self.names)}
            positions = [places[name] for name in labels]
        elif defines and positions != sorted(positions):
            raise ValueError(
                f"its labels run {shown(labels)}, so the other matrices may follow this order or that of the "
                "numbers. Put them in order."
            )
        order = () if positions == sorted(positions) else tuple(np.argsort(positions).tolist())
        labels = tuple(labels[place] for place in order) or labels
        if not all(map(str.isdecimal, labels)):
            self.check(labels, key)
            self.names = labels if defines else self.names
        return order


def orders(table: Table, key: str, down: Axis, across: Axis, defines: Axis | None = None) -> tuple[Order, Order]:
    """The orders of a table's rows and columns. Its labels along the axis `defines` become that axis's names."""
    if _INDEX.fullmatch(table.heading) and any(re.fullmatch(r"-\d+|-?\d*[.,]\d+\S*", name) for name in table.rows):
        raise ValueError(
            f"its column {table.heading!r} should label the rows, but holds {shown(table.rows)}. Rename it."
        )
    for words in table.comments:
        height, width = table.values.shape
        if len(words) == (width if width > 1 else height) > 1:
            (across if width > 1 else down).check(words, key, is_comment=True)
            if numbering(words):  # which must be in order, as A's labels must
                Axis().order(words, key, defines=True)
    rows, columns = down.order(table.rows, key, defines is down), across.order(table.columns, key, defines is across)
    if down is across and (rows or columns) and sorted(table.rows) != sorted(table.columns):
        raise ValueError(
            f"its labels {shown(table.rows if rows else table.columns)} are out of order, and its "
            f"{'columns' if rows else 'rows'} may or may not follow them. Put them in order, or label both alike."
        )
    return rows, columns
