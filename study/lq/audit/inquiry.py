"""Why two agents parted. Each suspect is tried out on copies of the two, which are sent the recorded observations."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise, zip_longest
from types import FrameType
from typing import TypeVar

from coseed.errors import FAILURES
from coseed.family import Experiment
from coseed.lq.audit.findings import Difference, Draw, DrawDifference, Parting, SourceLine, Strike
from coseed.lq.audit.record import Drawn, Record, Since, Snapshot, Split, differ
from coseed.lq.audit.taps import WHOLE, Claims, Tap, WholeInsides, numbers_of
from coseed.lq.build_agents.roster import Roster
from coseed.lq.spec import LinearSpec
from coseed.runtime.draw_log import GENERATOR
from coseed.runtime.user_code.lines import Line, UsersLines
from coseed.runtime.user_code.watch import global_randomness, used_since

T = TypeVar("T")
_SIDES = range(2)  # the dissenter, and the other agent
_GAINS = ("gain", "self.gain")
_MOST_STEPS = 3  # whose numbers are shown, beside the last


def _source(line: Line | None) -> SourceLine | None:
    return line and SourceLine(file=line.file, number=line.number, code=line.code)


def _at(line: SourceLine | None) -> str:
    return f" at {line.file}:{line.number}" if line else ""


def _when(step: int) -> str:
    return f"at step {step:,}" if step else "while being built"


def _is_bystander(draw: DrawDifference, number: Difference) -> bool:
    """A draw after all the common ones of its step shifts none of them, so another line may be to blame."""
    made = draw.agent or draw.other
    return (
        draw.step == number.step and not (draw.agent and draw.other) and made is not None and made.line != number.line
    )


def _parting_line(traces: Sequence[list[tuple[Line | None, Snapshot]]], name: str) -> tuple[int, Line | None]:
    """The first change of that number that the two agents did not make alike, with its place in the trace."""
    changes = [
        [
            (place, line, now[name])
            for place, ((_, last), (line, now)) in enumerate(pairwise(trace))
            if now[name] != last[name]
        ]
        for trace in traces
    ]
    for one, other in zip_longest(*changes):
        if not (one and other and one[2] == other[2]):
            place, line, _ = one or other
            return 2 * place + bool(one), line  # a change that was left out comes before what follows from that
    return 0, None


class Inquiry:
    """The case of one `split`."""

    def __init__(self, spec: LinearSpec, experiment: Experiment, split: Split) -> None:
        self._spec, self._split, self._system = spec, split, split.topic.system
        self._job = job = experiment.job(range(split.replica, split.replica + 1))
        self._lines, before = UsersLines(user.kind for user in experiment.users_agents.values()), global_randomness()
        self._record = Record(job, split, self._lines)
        self._is_unseeded = bool(used_since(before))
        indices, roster = (split.agent, split.other), Roster(spec, experiment.groups[-1].stop)
        self._factories, self._names = [job.agents[i] for i in indices], [job.names[i] for i in indices]
        firsts = [experiment.groups[index].start for index in indices]
        self._faults = [roster.faults.get(first, []) for first in firsts]
        self._is_set_apart = roster.overrides.get(firsts[0]) != roster.overrides.get(firsts[1])
        self._insides = [tap.insides[self._system] for tap in self._record.pair if self._system in tap.insides]

    def parting(self) -> Parting:
        split, record = self._split, self._record
        found = Parting(
            replica=split.replica,
            step=record.step or split.step,
            agent=self._names[0],
            other=self._names[1],
            what=split.topic.what,
            cause="unrepeatable",
            explanation="they did not part when the replica was run by itself. So replicas share some state, rows of "
            "a batch are mixed, or the code reads the clock or draws numbers without a seed.",
            strikes=[],
            draw=None,
            draw_counts={self._job.names[index]: count for index, count in record.counts.items()},
            observation=None,
            numbers=[],
        )
        if record.step:
            found.strikes, (found.numbers, labels) = self._strikes(), self._numbers()
            found.observation = record.observed and _difference(record.observed, None)
            found.draw, has_other_seed = self._draw({number.step for number in found.numbers})
            found.cause, found.explanation = self._cause(found, has_other_seed)
            found.numbers += labels
        return found

    def _cause(self, found: Parting, has_other_seed: bool) -> tuple[str, str]:
        draw, number = found.draw, found.numbers[0] if found.numbers else None
        if guilty := [strike for strike in found.strikes if strike.matters]:
            named = (f"faults.{s.fault}, a {s.kind} that first struck {s.agent} at step {s.first:,}" for s in guilty)
            return "fault", f"the study's {' and '.join(named)}. Without faults they agree at this step."
        if unseeded := self._unseeded():
            return "unseeded", unseeded
        if self._strays:
            name = self._names[next(iter(self._strays))]
            return "unrepeatable", (
                f"{name} did not repeat its {found.what} when it was run again on the same observations. So its code "
                "reads the clock or a file, or keeps changing values in its class or module, which replicas share."
            )
        is_draw_first = draw is not None and (number is None or draw.step <= number.step)
        if is_draw_first and has_other_seed:
            return "seeds", "[seeds] gives them unequal seeds."
        is_of_two_classes = len({insides.kind for insides in self._insides}) > 1
        if self._is_set_apart and (self._system != WHOLE or is_of_two_classes or (number and not number.step)):
            return "settings", "[[agents]] gives them unequal learners, priors or options."
        if draw and is_draw_first and not (number and _is_bystander(draw, number)):
            ours, theirs = (f"{made.call}{_at(made.line)}" if made else "nothing" for made in (draw.agent, draw.other))
            if ours == theirs:
                return "draw", f"{_when(draw.step)}, both called {ours}, but took unequal amounts of random numbers."
            return "draw", f"{_when(draw.step)}, {found.agent} called {ours} where {found.other} called {theirs}."
        if number:
            return "number", f"{number.name} came to differ{_at(number.line)} {_when(number.step)}."
        return "number", f"their {found.what} differed before any number that the audit can see."

    def _alone(self, side: int, steps: int, without: Sequence[int] = ()) -> Tap:
        """A copy of that agent after so many steps, without the faults at these places among its own."""
        tap = Tap(self._factories[side])
        if tap.link:
            tap.link.faults = [fault for place, fault in enumerate(tap.link.faults) if place not in without]
        for observation in self._record.observations[side][:steps]:
            tap.act(observation)
        return tap

    def _has_changed(self, side: int, claims: Claims) -> bool:
        return bool(claims[self._split.topic][0] != self._record.pair[side].claims[self._split.topic][0])

    @cached_property
    def _strays(self) -> dict[int, Tap]:
        """By side, the copies that end up unlike their originals, though nothing was changed for them."""
        copies = {side: self._alone(side, self._record.step) for side in _SIDES}
        return {side: copy for side, copy in copies.items() if self._has_changed(side, copy.claims)}

    def _strikes(self) -> list[Strike]:
        """Faults are the cause if the two agree without them. Of several, those matter that do so by themselves."""
        step, struck = self._record.step, {}
        for side, tap in enumerate(self._record.pair):
            for place, fault in enumerate(tap.link.faults if tap.link else ()):
                if steps := fault.strikes(0, step):
                    index, name = self._faults[side][place], self._names[side]
                    struck[side, place] = Strike(
                        fault=index, kind=fault.kind, agent=name, first=steps[0], times=len(steps), matters=False
                    )
        if struck:
            spared = [self._alone(side, step, range(len(self._faults[side]))).claims for side in _SIDES]
            if not differ(spared[0], spared[1], self._split.topic):
                felt = [key for key in struck if self._has_changed(key[0], self._alone(key[0], step, key[1:]).claims)]
                for key in felt or struck:
                    struck[key].matters = True
        return sorted(struck.values(), key=lambda strike: strike.first)

    def _draw(self, changing: set[int]) -> tuple[DrawDifference | None, bool]:
        """The first that differs and matters, and whether it comes from another seed.

        In a stream, every draw matters. A keyed one does only in a step in which something else came to differ.
        """
        ours, theirs = self._record.draws
        steps = sorted(ours.keys() & theirs.keys())
        for step in steps:
            both = ours[step], theirs[step]
            has_other_seed = all(both) and both[0][0].key != both[1][0].key
            if step not in changing and step != steps[-1] and not (has_other_seed and step):
                both = self._in_stream(both[0]), self._in_stream(both[1])
            if [drawn.address for drawn in both[0]] != [drawn.address for drawn in both[1]]:
                return self._first_unlike(step, *both), has_other_seed
        return None, False

    def _in_stream(self, draws: list[Drawn]) -> list[Drawn]:
        """An episode's generator is seeded from the stream, and is no part of it."""
        if self._spec.seeds.sampler != "stream":
            return []
        return [drawn for drawn in draws if self._system == WHOLE or not drawn.call.startswith(GENERATOR)]

    def _first_unlike(self, step: int, ours: list[Drawn], theirs: list[Drawn]) -> DrawDifference:
        """A stray draw may take the very numbers that the other agent's next one takes, so the lines count too."""
        is_one_class = self._insides[0].kind is self._insides[1].kind
        number, pair = next(
            (number, (one, other))
            for number, (one, other) in enumerate(zip_longest(ours, theirs), 1)
            if not (one and other and one.address == other.address and (one.line == other.line or not is_one_class))
        )
        one, other = (drawn and Draw(call=drawn.call, line=_source(drawn.line)) for drawn in pair)
        return DrawDifference(step=step, number=number, agent=one, other=other)

    def _numbers(self) -> tuple[list[Difference], list[Difference]]:
        """Those that matter, in order. Apart come the names and counts that each was built with, such as its number."""
        numbers = self._record.numbers
        if self._system == WHOLE:
            numbers = {name: numbers[name] for name in self._felt()}
        steps = sorted({since.step for since in numbers.values()})
        found: tuple[list[Difference], list[Difference]] = [], []
        for step in dict.fromkeys(steps[:_MOST_STEPS] + steps[-1:]):
            for name, line in self._lines_of([name for name in numbers if numbers[name].step == step], step).items():
                is_label = not (step or numbers[name].gap.is_real or self._is_set_apart)
                found[is_label].append(_difference(numbers[name], line))
                if name in _GAINS and step == steps[-1]:  # the rest follows from it
                    break
        return found

    def _felt(self) -> list[str]:
        """The attributes that led to the parting, and those that came to differ with it."""
        record = self._record
        earlier = {name: since.step for name, since in record.numbers.items() if since.step < record.step}
        felt = self._unsteady(earlier) if self._strays else self._persuasive(earlier)
        return felt + [name for name in record.numbers if name not in earlier and self._split.topic.what == "gain"]

    def _unsteady(self, names: Iterable[str]) -> list[str]:
        """Those that a copy does not repeat. Such a copy would seem to feel whatever it was handed."""
        pairs = [(self._insides[side].numbers(), copy.insides[WHOLE].numbers()) for side, copy in self._strays.items()]
        return [name for name in names if any(first.get(name) != again.get(name) for first, again in pairs)]

    def _persuasive(self, earlier: dict[str, int]) -> list[str]:
        """Those that make the other agent change its mind when it is handed the dissenter's."""
        record = self._record
        source, copies = Tap(self._factories[0]), {name: Tap(self._factories[1]) for name in earlier}
        for step, (ours, theirs) in enumerate(zip(*record.observations, strict=True)):
            for name in list(copies):
                copy = copies.pop(name)
                with suppress(*FAILURES):  # what does not even fit into another agent is private
                    taker, giver = copy.insides[WHOLE], source.insides[WHOLE]
                    assert isinstance(taker, WholeInsides) and isinstance(giver, WholeInsides)
                    if step in (earlier[name], record.step - 1):
                        taker.take(name, giver)
                    copy.act(theirs)
                    copies[name] = copy
            source.act(ours)
        return [name for name, copy in copies.items() if self._has_changed(1, copy.claims)]

    def _traced(
        self, side: int, step: int, look: Callable[[Tap | None, FrameType | None], T]
    ) -> list[tuple[Line | None, T]]:
        """The changes that `look` sees in a copy of that agent, in that step or else while it is built."""
        if not step:
            return self._lines.changes(partial(Tap, self._factories[side]), partial(look, None))
        tap = self._alone(side, step - 1)
        return self._lines.changes(partial(tap.act, self._record.observations[side][step - 1]), partial(look, tap))

    def _lines_of(self, names: list[str], step: int) -> dict[str, Line | None]:
        """The line that made each of these numbers differ in that step, in the order in which they ran."""
        built: list[object] = []

        def look(tap: Tap | None, frame: FrameType | None) -> Snapshot:
            if tap:
                numbers = tap.insides[self._system].numbers(frame)
            else:  # nothing holds the user's object yet but its constructor
                if frame and not built and self._system == WHOLE and frame.f_code.co_name == "__init__":
                    built.append(frame.f_locals[frame.f_code.co_varnames[0]])
                numbers = numbers_of(built[0], []) if built else {}
            return {name: numbers.get(name, {}) for name in names}

        traces = []
        for side, insides in enumerate(self._insides):
            built.clear()
            traces.append(self._traced(side, step and step + insides.delay, look))
        places = {name: _parting_line(traces, name) for name in names}
        return {name: places[name][1] for name in sorted(names, key=lambda name: places[name][0])}

    def _unseeded(self) -> str | None:
        """The first use of a generator that the seeds do not govern, by either agent."""
        for side in _SIDES if self._is_unseeded else ():
            before, step = global_randomness(), 0
            tap = Tap(self._factories[side])
            while not (used := used_since(before)) and step < self._record.step:
                tap.act(self._record.observations[side][step])
                step += 1
            if used:
                changes = self._traced(side, step, lambda tap, frame: global_randomness())[1:]
                where = _at(_source(changes[0][0])) if changes else ""
                return f"{self._names[side]} used {used[0]}{where} {_when(step)}. The study's seeds do not govern that."
        return None


def _difference(since: Since, line: Line | None) -> Difference:
    name, ours, theirs, _ = since.gap
    return Difference(name=name, step=since.step, agent=ours, other=theirs, line=_source(line))
