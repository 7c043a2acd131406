"""Saying in which arm a mistake lies, unless it lies in what all arms share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from coseed.errors import InputError


class Named(Protocol):
    @property
    def name(self) -> str: ...


A = TypeVar("A", bound=Named)
T = TypeVar("T")


def _cause(error: InputError) -> str:
    """The key and the cause. The remedy may differ between arms, with their sizes."""
    return str(error).partition(". ")[0]


def _is_shared(error: InputError, others: Sequence[A], work: Callable[[A], object]) -> bool:
    """Whether none of the others passes, and one of them fails in the same way."""
    causes = set()
    for arm in others:
        try:
            work(arm)
        except InputError as other:
            causes.add(_cause(other))
        else:
            return False
    return _cause(error) in causes


def each_arm(arms: Sequence[A], work: Callable[[A], T], witnesses: int = 30) -> Iterator[T]:
    """`work` of each arm in turn. An InputError gets its arm's name, unless the other arms have the mistake too.

    To keep a refusal quick, at most `witnesses` others are tried, evenly spaced from the last. The last differs
    from the first in its variant and in every swept key.
    """
    for index, arm in enumerate(arms):
        try:
            result = work(arm)
        except InputError as error:
            spacing = -(-(len(arms) - 1) // witnesses)
            if len(arms) == 1 or (index == 0 and _is_shared(error, arms[:0:-spacing], work)):
                raise
            raise InputError(f"{error} (In arm {arm.name!r}.)") from None
        yield result
