"""The arms of a study or of its results: choosing them by name, and naming the one that has a mistake."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from coseed.config.errors import suggestion
from coseed.errors import InputError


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
