"""The ways in which a run is refused or fails."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message names the key or file, the cause and the remedy."""


class RunError(RuntimeError):
    """A run that started could not finish."""


class AgentError(RunError):
    """An agent raised an exception or got stuck. Running it again would do the same."""


class StuckError(AgentError):
    """No answer came within the deadline."""


class ProcessLostError(RunError):
    """A process died. Its job can start again from its checkpoint."""


def out_of_memory(who: str, error: MemoryError) -> str:
    return (
        f"{who} ran out of memory{f' ({error})' if str(error) else ''}. Free some, lower runtime.batch or "
        "runtime.teams, or raise runtime.agents_per_actor."
    )


@contextmanager
def memory_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise RunError(out_of_memory("the run", error)) from None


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
