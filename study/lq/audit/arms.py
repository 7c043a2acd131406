"""Running an arm's replicas in this process, to find those in which its agents part."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from coseed.config.loading import Arm, Study, each_arm
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.batches import batch_size
from coseed.family import Experiment
from coseed.lq.audit.findings import ArmAudit, Audit
from coseed.lq.audit.inquiry import Inquiry
from coseed.lq.audit.record import Split
from coseed.lq.audit.taps import Tap, Topic, tapped
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Ints


def _pair(words: Sequence[int], voters: Sequence[int], learns: Sequence[bool], sizes: Sequence[int]) -> tuple[int, int]:
    """A dissenter and one of the majority, as the recorder has them. Learners go before those who only hear a model."""
    votes = Counter[int]()
    for word, voter in zip(words, voters, strict=True):
        votes[word] += sizes[voter] if word else 0
    leading, count = votes.most_common(1)[0]
    majority = leading if 2 * count > votes.total() else next(filter(None, words))
    ranked = sorted(zip(voters, words, strict=True), key=lambda each: not learns[each[0]])
    dissenter = next(voter for voter, word in ranked if word not in (0, majority))
    return dissenter, next(voter for voter, word in ranked if word == majority)


class _Search:
    """The `splits` of the replicas that have been run, and the topics that could be `compared` in them."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._sizes = experiment, [len(group) for group in experiment.groups]
        self.splits: dict[int, Split] = {}
        self.compared: set[str] = set()

    def run(self, batch: range, on_step: Callable[[int], None]) -> None:
        stepper, taps = tapped(self._experiment.job(batch))
        is_open, last = np.ones(len(batch), bool), dict[Topic, bytes]()
        for step in stepper:
            is_open &= taps[0].running
            for topic, voters, words in self._tables(taps):
                if last.get(topic) == (bits := words.tobytes()):
                    continue
                last[topic], has_word = bits, words != 0
                if (np.array(self._sizes)[voters] @ has_word > 1).any():
                    self.compared.add(topic.what)
                first = words[has_word.argmax(axis=0), np.arange(len(batch))]
                for row in np.flatnonzero(is_open & (has_word & (words != first)).any(axis=0)).tolist():
                    learns = [topic.system in tap.insides for tap in taps]
                    pair = _pair(words[:, row].tolist(), voters, learns, self._sizes)
                    self.splits[batch[row]], is_open[row] = Split(step, batch[row], topic, *pair), False
            on_step(step)
            if not is_open.any():
                break

    @staticmethod
    def _tables(taps: Sequence[Tap]) -> Iterator[tuple[Topic, list[int], Ints]]:
        """Draws come last, since a gain that differs says more."""
        voters: dict[Topic, list[int]] = {}
        for index, tap in enumerate(taps):
            for topic in tap.claims:
                voters.setdefault(topic, []).append(index)
        for topic in sorted(voters, key=lambda topic: topic.what == "draws"):
            yield topic, voters[topic], np.array([taps[index].claims[topic] for index in voters[topic]])


def _audit(name: str, spec: LinearSpec, experiment: Experiment, replicas: range, progress: Progress) -> ArmAudit:
    search, size = _Search(experiment), batch_size(spec, experiment, 1)

    def on_step(step: int) -> None:
        progress((done + len(batch) * step / experiment.last_step) / len(replicas))

    for done in range(0, len(replicas), size):
        search.run(batch := replicas[done : done + size], on_step)
    parting = Inquiry(spec, experiment, min(search.splits.values())).parting() if search.splits else None
    progress(1.0)
    compared = sorted(search.compared, key=lambda what: (what == "draws", what))
    return ArmAudit(name=name, replicas=len(replicas), parted=len(search.splits), compared=compared, parting=parting)


def audit_arms(study: Study, replica: int | None, progress: Progress) -> Audit:
    """The study's own recorder must be off, because the audit takes the agents' reports in its place."""
    arms: list[ArmAudit] = []

    def audit(arm: Arm) -> ArmAudit:
        spec = arm.spec.with_runtime(agents_per_actor=arm.spec.runtime.agents_per_actor or 1)
        replicas = range(spec.replicas)
        assert isinstance(spec, LinearSpec)
        if spec.live:
            raise InputError(
                "live: an audit runs without a clock, and repeats steps. Audit a model of the plant without this table."
            )
        if replica is not None and replica not in replicas:
            raise InputError(f"--replica: there is no replica {replica}. Name one from 0 to {replicas[-1]:,}.")
        replicas = replicas if replica is None else range(replica, replica + 1)
        experiment = study.family.prepare(spec, study.context)
        return _audit(
            arm.name, spec, experiment, replicas, lambda share: progress((len(arms) + share) / len(study.arms))
        )

    for found in each_arm(study.arms, audit):
        arms.append(found)
    return Audit(arms=arms)
