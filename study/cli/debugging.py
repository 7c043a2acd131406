"""What `coseed audit` and `coseed replay` show."""

import os
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager

from coseed.errors import AgentError, RunError
from coseed.execution.replaying import Replay
from coseed.formatting import counted, printable
from coseed.lq.audit.findings import ArmAudit, Audit, Difference, Parting, SourceLine

_DID = {
    "gain": "held another gain",
    "model": "held another model",
    "draws": "drew other random numbers",
    "observation": "had another observation",
}
_MOST_NAMED = 4
_MOST_NUMBERS = 4  # beside the last


def _source(line: SourceLine | None) -> Iterator[str]:
    if line:
        yield f"    {line.file}:{line.number}: {line.code}"


def _difference(found: Parting, each: Difference) -> Iterator[str]:
    when = f"step {each.step:,}" if each.step else "as built"
    yield f"  {when}: {each.name} is {each.agent} in {found.agent}, and {each.other} in {found.other}"
    yield from _source(each.line)


def _parting_lines(found: Parting) -> Iterator[str]:
    yield f"In replica {found.replica} at step {found.step:,}, {found.agent} {_DID[found.what]} than {found.other}."
    yield f"Cause: {found.explanation}"
    for strike in found.strikes:
        struck = f"struck {strike.agent} {counted(strike.times, 'time')} from step {strike.first:,}"
        yield from [f"Not the cause: faults.{strike.fault}, a {strike.kind} that {struck}."] * (not strike.matters)
    if draw := found.draw:
        where = f"step {draw.step:,}" if draw.step else "the constructor"
        yield f"The first draw that differs is number {draw.number} of {where}:"
        for name, made in ((found.agent, draw.agent), (found.other, draw.other)):
            yield f"  {name}: {made.call if made else 'no such draw'}"
            yield from _source(made.line if made else None)
    if any(found.draw_counts.values()):
        alike: dict[int, list[str]] = {}
        for name, count in found.draw_counts.items():
            alike.setdefault(count, []).append(name)
        yield "Draws up to the parting:"
        for count, names in alike.items():
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            yield f"  {count:,} by {', '.join(names[:_MOST_NAMED])}{more}"
    if found.observation:
        yield from ("The first observation that differs:", *_difference(found, found.observation))
    if found.numbers:
        yield "The first numbers that differ:"
        *early, last = found.numbers
        for number in early[:_MOST_NUMBERS]:
            yield from _difference(found, number)
        if skipped := early[_MOST_NUMBERS:]:
            yield f"  ... and {len(skipped):,} more, which --json lists"
        yield from _difference(found, last)


def _arm_lines(arm: ArmAudit) -> Iterator[str]:
    replicas = counted(arm.replicas, "replica")
    if arm.parting:
        yield f"Arm {arm.name!r}: agents parted in {arm.parted:,} of {replicas}."
        yield from _parting_lines(arm.parting)
    elif arm.compared:
        compared = " and ".join(f"{what.removesuffix('s')}s" for what in arm.compared)
        yield f"Arm {arm.name!r}: nobody parted in {replicas}. The agents' {compared} were the same in every step."
    else:
        yield f"Arm {arm.name!r}: nobody parted, as no two agents have anything to compare."
    if "observation" in arm.compared:
        yield "To have a whole agent's numbers compared too, keep what all should agree on in self.gain."


def audit_text(found: Audit) -> str:
    """Files in the working folder go by their paths from there."""
    text = "\n\n".join("\n".join(map(printable, _arm_lines(arm))) for arm in found.arms)
    return text.replace(" " + os.path.join(os.getcwd(), ""), " ") if os.getcwd() != os.sep else text


@contextmanager
def ended_by_debugger() -> Iterator[None]:
    """Quitting the debugger raises an exception in the agent, which is no failure of that agent's."""
    try:
        yield
    except AgentError as error:
        if isinstance(error.__cause__, BdbQuit):
            raise RunError("the debugger was quit before the replay had ended.") from None
        raise


def _replay_lines(found: Replay) -> Iterator[str]:
    subject = f"Replica {found.replica} of arm {found.arm!r}"
    if found.stored_hash is None:
        yield f"{subject} has the hash {found.hash}. The run never finished it, so there is none to compare with."
    elif found.hash == found.stored_hash:
        yield f"{subject} matches the stored run, with the hash {found.hash}."
        if found.batch > 1:
            yield f"It was run in its batch of {found.batch:,}, since your code gives other bits for one replica."
    else:
        yield f"{subject} differs from the stored run. Its hash is {found.hash}, and was {found.stored_hash}."
        when = (
            "The costs agree up to round-off."
            if found.differs_by is None
            else f"The costs differ from the recorded point {found.differs_by:,}."
        )
        yield from (when, "Likely causes:" if len(found.causes) > 1 else "Likely cause:")
        yield from (f"  {cause}" for cause in found.causes)
    if found.agent and found.strayed_at is None:
        yield f"Run alone on {counted(found.calls, 'observation')}, {found.agent} gave the same answers as in the team."
    elif found.agent:
        yield f"Run alone, {found.agent} gave another answer than in the team at step {found.strayed_at:,}."
        yield "It depends on more than its briefing and observations, or it was changed in the debugger."


def replay_text(found: Replay) -> str:
    return "\n".join(map(printable, _replay_lines(found)))
