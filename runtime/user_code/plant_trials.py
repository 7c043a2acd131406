"""A trial in which the plant runs users' code too.

A replica that is in the first batch gets the same actions in all, so its hashes differ only if the plant is at fault.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from coseed.runtime.protocols import Plant
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.user_code.opened_files import FilesOpened
from coseed.runtime.user_code.trials import REPEATED, UNREPEATABLE, Comparison, TrialPlant, Verdict
from coseed.runtime.user_code.watch import PLANT
from coseed.runtime.wire.codec import decode, encode


class UsersTrialPlant(TrialPlant):
    """Each plant has `hashes`, one a replica. `modules` and `rebuilt_at` are as for `Copies`."""

    def __init__(
        self,
        factories: Sequence[Callable[[], Plant]],
        batches: Sequence[range],
        comparisons: Sequence[Comparison],
        steps: int | None,
        modules: Mapping[str, ModuleType],
        rebuilt_at: int | None,
    ) -> None:
        self._modules, self._originals = modules, {name: sys.modules[name] for name in modules}
        self._last_factory, self._rebuilt_at, self._files = factories[-1], rebuilt_at, FilesOpened()
        with self._running():
            super().__init__(factories, batches, [each for each in comparisons if each.agent != PLANT], steps)

    @contextmanager
    def _running(self) -> Iterator[None]:
        sys.modules.update(self._modules)
        try:
            with self._files:
                yield
        finally:
            sys.modules.update(self._originals)

    def _advance(self, step: int, answers: Mapping[int, Any]) -> None:
        with self._running():
            super()._advance(step, answers)
            if step == self._rebuilt_at and (saved := state_of(self._plants[-1])) is not None:
                saved, self._plants[-1] = decode(encode(saved)), self._last_factory()
                restore_to(self._plants[-1], saved)
        first, *others = (getattr(plant, "hashes") for plant in self._plants)  # noqa: B009
        for place, (hashes, (leading, following)) in enumerate(zip(others, self._followed, strict=True), 1):
            if not self._verdict.finding and (first[leading] != hashes[following]).any():
                is_rebuilt = place == len(others) and step > (self._rebuilt_at or step)
                self._verdict = Verdict(UNREPEATABLE if is_rebuilt else REPEATED, PLANT, step)

    def result(self) -> dict[str, object]:
        self._opened.update(self._files)
        return super().result()
