"""Measures how far a network's agents agree. Their gains differ by design, so their models are compared."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.messages import EXHAUSTED, GAIN_HASH, REPORTED_COLUMNS, Report
from coseed.plant.lq.recorder import EVENTS, Recorder


class NetworkRecorder(Recorder):
    """A group reports a hash of its model of each unknown system, then its `draws` for each, and last its exhausted
    episodes. It dissents while one of the first two differs from that of the system's owner. A 0 stands for none.
    """

    saved: ClassVar = {**Recorder.saved, "reported": "_reported"}

    def __init__(
        self,
        groups: Sequence[range],
        owners: Sequence[int],
        watched: Sequence[int],
        steps: Ints,
        thetas: Floats,
        diverged_at: Ints,
    ) -> None:
        super().__init__(groups, watched, steps, thetas, diverged_at)
        self._owners = np.searchsorted([group.stop for group in groups], owners, "right")
        self._reported = np.zeros((len(groups), len(diverged_at), 2 * len(owners) + 1), np.int64)

    def note(self, step: int, reports: Mapping[int, Report]) -> None:
        ledgers = {group: ledger for group, (ledger, _, _) in reports.items() if ledger}
        for group, ledger in ledgers.items():
            self._reported[group] = np.frombuffer(ledger, np.int64).reshape(self._reported.shape[1:])
        super().note(step, self._compared() if ledgers else {})

    def _compared(self) -> dict[int, Report]:
        hashes, ledgers = self._reported[:, :, :-1], np.zeros((*self._reported.shape[:2], REPORTED_COLUMNS), np.int64)
        owners = hashes[np.tile(self._owners, 2), :, np.arange(hashes.shape[2])].T
        ledgers[:, :, GAIN_HASH] = np.where((hashes == 0) | (owners == 0), 0, hashes - owners).sum(axis=2)
        ledgers[:, :, EXHAUSTED] = self._reported[:, :, -1]
        return {group: Report(ledger.tobytes(), None) for group, ledger in enumerate(ledgers)}

    def result(self, steps: Ints) -> dict[str, NDArray[np.generic]]:
        if not (arrays := super().result(steps)):
            return {}
        return {name: arrays[name] for name in (*EVENTS, "dissenting_steps")} | {
            "exhausted_total": self._reported[:, :, -1].sum(axis=0),
            "system_dissent": np.repeat(self._dissent, [len(group) for group in self._groups], axis=0).T,
        }
