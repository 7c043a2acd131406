"""The ways in which a run is refused or fails."""

import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
FAILURES = (Exception, SystemExit)  # of users' code, whose sys.exit() would pass for the end of a run
_NO_MEMORY = "ran out of memory"


class InputError(ValueError):
    """Bad input. The message names the key or file, the cause and the remedy."""


class RunError(RuntimeError):
    """A run that started could not finish."""


class AgentError(RunError):
    """An agent or a simulator raised an exception or got stuck. Running it again would do the same."""


class StuckError(AgentError):
    """No answer came within the deadline."""


class ProgramLostError(AgentError):
    """An agent's program has ended or fallen silent. Only a live run, which cannot wait, starts it again."""


class ProcessLostError(RunError):
    """A process died. Its job can start again from its checkpoint."""


def out_of_memory(who: str, error: MemoryError) -> str:
    return (
        f"{who} {_NO_MEMORY}{f' ({error})' if str(error) else ''}. Free some, lower runtime.batch or "
        "runtime.teams, or raise runtime.agents_per_actor."
    )


def would_recur(error: BaseException) -> bool:
    """Whether `resume` would meet it again, whatever the machine and the keys of [runtime]."""
    may_pass = isinstance(error, StuckError) or any(cause in str(error) for cause in (_NO_MEMORY, "runtime.deadline"))
    return isinstance(error, AgentError) and not may_pass


@contextmanager
def memory_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise RunError(out_of_memory("the run", error)) from None


def users_failure() -> BaseException | None:
    """The one of `FAILURES` in hand. The exit of a handler of SIGTERM, such as Ray's, is no failure, and goes on."""
    error, handler = sys.exception(), getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    if isinstance(error, SystemExit) and handler in [at.f_code for at, _ in traceback.walk_tb(error.__traceback__)]:
        raise error
    return error


def users_traceback() -> str:
    """Of the exception in hand, from where the user's code begins, if it has any."""
    kind, error, start = sys.exc_info()
    frames = start
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("coseed."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(kind, error, frames or start)).rstrip()


def result_or_error(who: str, call: Callable[[], T]) -> T | RunError:
    """What the call returns, or else a RunError that any process can read, whatever was raised."""
    try:
        return call()
    except RunError as error:
        return error
    except MemoryError as error:
        return RunError(out_of_memory(who, error))
    except Exception:
        return RunError(f"{who} failed:\n{traceback.format_exc().rstrip()}")
