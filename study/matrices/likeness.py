"""Whether two lists of labels name the same things in another order, under units, prefixes, suffixes or abbreviations.

Likeness is only ever grounds for a refusal: `vel [km/h]` is like `vel [m/s]`, but cannot stand for it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

UNIT = re.compile(r"\s*(\[(?!\d+\])[^][]*\]|\((?!\d+\))[^()]*\))")  # but not the number in x[0]
_LONGEST = 40  # characters of a label that are searched for words


def without_units(labels: Sequence[str]) -> Sequence[str]:
    """Brackets stay where nothing else tells labels apart, as in T(room) and T(wall)."""
    bare = [UNIT.sub("", name) for name in labels]
    return bare if len(set(bare)) == len(set(labels)) else labels


class _Spelling:
    """Each label's `words`, and the `pieces` of it in which another label's word may be found.

    Its stem is what is left without the beginning and the end that all the labels share.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        split = [re.findall(r"[^\W_]+", re.sub(r"[\W_]+(?=\d)", "", name)) for name in without_units(labels)]
        self._texts = stems = ["".join(words) for words in split]
        for _ in ("prefix", "suffix"):
            shared = len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))])
            stems = [stem[shared:][::-1] for stem in stems]
        self.stems = stems
        self.words = [
            {word for word in (*words, text, stem) if word and not word.isdecimal()}
            for words, text, stem in zip(split, self._texts, stems, strict=True)
        ]

    def pieces(self, place: int) -> set[str]:
        """One or two letters turn up inside a word by chance, so they count only as a word, or with a number."""
        text = self._texts[place][:_LONGEST]
        inside = (text[start:end] for end in range(len(text) + 1) for start in range(end - 1))
        return self.words[place] | {piece for piece in inside if len(piece) > 2 or not piece.isalpha()}


def _holders(one: _Spelling, other: _Spelling) -> dict[str, set[int]]:
    """For the words of one list, the places in the other that hold them."""
    wanted, holders = set().union(*one.words), defaultdict(set)
    for place in range(len(other.words)):
        for word in wanted & other.pieces(place):
            holders[word].add(place)
    return holders


def _elsewhere(one: _Spelling, holders: dict[str, set[int]]) -> Iterator[tuple[int, int]]:
    """Each label's place, with the places that hold a word of it that its own place lacks."""
    for here, words in enumerate(one.words):
        lacking = (holders[word] for word in words if here not in holders[word])
        yield from ((here, there) for there in sorted(set().union(*lacking)))


def count_alike(labels: Sequence[str], others: Sequence[str]) -> int:
    """How many of `labels` have a word in common with one of `others`."""
    one, other = _Spelling(labels), _Spelling(others)
    found, paired = _holders(one, other), set().union(*_holders(other, one).values())
    return sum(place in paired or not words.isdisjoint(found) for place, words in enumerate(one.words))


def misplaced(labels: Sequence[str], others: Sequence[str]) -> tuple[int, int] | None:
    """The place of a label, and the other place in `others` where it is, or fits better."""
    one, other = _Spelling(labels), _Spelling(others)
    if one.stems == other.stems:
        return None
    if sorted(one.stems) == sorted(other.stems):
        labels, others = one.stems, other.stems
    known = set(others)
    for place, name in enumerate(labels):
        if name in known and name not in others[place : place + 1]:
            return place, others.index(name)
    forth, back, size = _holders(one, other), _holders(other, one), min(len(labels), len(others))

    def fit(i: int, j: int) -> int:
        return sum(j in forth[word] for word in one.words[i]) + sum(i in back[word] for word in other.words[j])

    pairs = chain(_elsewhere(one, forth), ((i, j) for j, i in _elsewhere(other, back)))
    return next(((i, j) for i, j in pairs if max(i, j) < size and fit(i, j) + fit(j, i) > fit(i, i) + fit(j, j)), None)
