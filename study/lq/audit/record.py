"""One replica run up to its parting, with all that two of its agents draw, see and hold on the way."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from coseed.lq.audit.numbers import Gap, Leaves, gap
from coseed.lq.audit.taps import Claims, LearnerInsides, Topic, tapped
from coseed.runtime.draw_log import listening
from coseed.runtime.job import Job
from coseed.runtime.protocols import Observation
from coseed.runtime.sampler import Sampler
from coseed.runtime.user_code.lines import Line, UsersLines

Snapshot = dict[str, Leaves]


class Split(NamedTuple):
    """Where two agents of a job, given by their indices, first differed in a `topic`."""

    step: int
    replica: int
    topic: Topic
    agent: int
    other: int


class Drawn(NamedTuple):
    call: str
    line: Line | None
    address: Hashable  # equal for equal random numbers, whatever is made of them
    key: bytes


class Since(NamedTuple):
    step: int
    gap: Gap


def differ(ours: Claims, theirs: Claims, topic: Topic) -> bool:
    one, other = ours[topic][0], theirs[topic][0]
    return bool(one and other and one != other)


class Record:
    """Its lists have an entry for the dissenter and one for the other agent.

    The steps of `draws`, `observed` and `numbers` are a learner's own, which on a network may come late. `observed`
    has the first difference in what the two have seen, and `numbers` those that have lasted to the parting. `step` is
    that of the parting, or 0 if there was none.
    """

    def __init__(self, job: Job, split: Split, lines: UsersLines) -> None:
        self._lines, self._system = lines, split.topic.system
        self._heard: defaultdict[int, list[Drawn]] = defaultdict(list)  # by the id of the sampler
        self._waiting: list[dict[int, tuple[Snapshot, Snapshot]]] = [{}, {}]
        self.observations: list[list[Observation]] = [[], []]
        self.draws: list[dict[int, list[Drawn]]] = [{}, {}]
        self.counts, self.step = Counter[int](), 0
        self.observed: Since | None = None
        self.numbers: dict[str, Since] = {}
        with listening(self._hear):
            stepper, self._taps = tapped(job)
            self._indices = split.agent, split.other
            self.pair = [self._taps[index] for index in self._indices]
            self._note(0)
            for step in stepper:
                self._note(step)
                for observations, tap in zip(self.observations, self.pair, strict=True):
                    observations.append(tap.observation)
                if differ(self.pair[0].claims, self.pair[1].claims, split.topic):
                    self.step = step
                    break

    def _hear(self, sampler: object, call: str, address: Hashable) -> None:
        assert isinstance(sampler, Sampler)
        self._heard[id(sampler)].append(Drawn(call, self._lines.running(), address, sampler.cursors[0, :2].tobytes()))

    def _note(self, step: int) -> None:
        for index, tap in enumerate(self._taps):
            if not (insides := tap.insides.get(self._system)):
                continue
            own = max(0, step - insides.delay)
            if step and not own:
                continue
            if own and isinstance(insides, LearnerInsides) and (place := int(insides.agent.control_law.draws[0])):
                key = insides.sampler.cursors[0, :2].tobytes()
                self._heard[id(insides.sampler)].append(Drawn("probing", None, place, key))
            drawn = self._heard[id(insides.sampler)]
            self.counts[index] += len(drawn)
            if index in self._indices:
                side = self._indices.index(index)
                self.draws[side][own], self._waiting[side][own] = drawn, (insides.observed(), insides.numbers())
        self._heard.clear()
        for own in self._waiting[0].keys() & self._waiting[1].keys():
            self._compare(own, *self._waiting[0].pop(own), *self._waiting[1].pop(own))

    def _compare(self, step: int, seen: Snapshot, held: Snapshot, their_seen: Snapshot, their_held: Snapshot) -> None:
        if not self.observed and (unequal := [name for name in seen if seen[name] != their_seen[name]]):
            self.observed = Since(step, gap(seen[unequal[0]], their_seen[unequal[0]]))
        for name in held | their_held:
            ours, theirs = held.get(name, {}), their_held.get(name, {})
            if ours == theirs:
                self.numbers.pop(name, None)
            elif name not in self.numbers:
                self.numbers[name] = Since(step, gap(ours, theirs))
