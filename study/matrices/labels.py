"""Matrices whose rows and columns have labels, and the rules that put them in order.

1. Labels that are the names of the states or inputs, in any order, are put in the order of those names.
2. Labels that differ only by a number, such as 2, 0, 1 or x2, x1, are sorted by it.
3. All others are read by position. So a word that two lists of labels share must stand in the same place in both.

A comment is never read as labels, but it is refused if it lists two or more of them in other places.
"""

import re
from collections.abc import Sequence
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
_SHORT = re.compile(r"\D?\D?|\d+")  # words that turn up inside others by chance, and so count only alone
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
    may_have_header: bool = False  # the first row may be pandas' column numbers
    doubt: str = ""  # why it may also be read with one column less, and how to settle that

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


def _words(labels: Labels) -> list[list[str]]:
    """Each label's words. The last is its stem: all of them, less the beginning and the end that all labels share."""
    split = [re.findall(r"[^\W_]+", re.sub(r"[\W_]+(?=\d)", "", name)) for name in _bare(labels)]
    joined = stems = ["".join(words) for words in split]
    for _ in ("beginning", "end"):
        shared = len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))])
        stems = [stem[shared:][::-1] for stem in stems]
    return [[*words, whole, stem] for words, whole, stem in zip(split, joined, stems, strict=True)]


def _misplaced(labels: list[list[str]], others: list[list[str]]) -> int:
    """How many labels have a word that `others` hold, but not in the same place."""
    texts = [f" {' '.join(words)} " for words in others]
    everywhere = "\n".join(texts)
    sought = ([f" {word} " if _SHORT.fullmatch(word) else word for word in words] for words in labels)
    pairs = zip(sought, texts, strict=False)
    return sum(any(word not in beside and word in everywhere for word in words) for words, beside in pairs)


def _agree(labels: Labels, others: Labels, is_comment: bool) -> bool:
    """Whether two lists of labels can be read side by side."""
    if sorted(labels) == sorted(others):
        return labels == others
    if all((numbers := numbering(one)) and numbers == sorted(numbers) for one in (labels, others)):
        return True
    mine, theirs = _words(labels), _words(others)
    is_same = [words[-1] for words in mine] == [words[-1] for words in theirs]
    return is_same or max(_misplaced(mine, theirs), _misplaced(theirs, mine)) <= is_comment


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
            if not _agree(labels, others, is_comment or others not in self._labels):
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
    rows, columns = down.order(table.rows, key, defines is down), across.order(table.columns, key, defines is across)
    if down is across and (rows or columns) and sorted(table.rows) != sorted(table.columns):
        raise ValueError(
            f"its labels {shown(table.rows if rows else table.columns)} are out of order, and its "
            f"{'columns' if rows else 'rows'} may or may not follow them. Put them in order, or label both alike."
        )
    return rows, columns
