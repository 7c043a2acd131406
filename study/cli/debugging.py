"""What `coseed replay` shows."""

from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager

from coseed.errors import AgentError, RunError
from coseed.execution.replaying import Replay
from coseed.formatting import counted, printable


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
