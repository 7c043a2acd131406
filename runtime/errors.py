"""The ways in which a run is refused or fails."""

import traceback
from collections.abc import Callable
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the key or file, the cause and the remedy."""


class RunError(RuntimeError):
    """A run that started could not finish."""


class AgentError(RunError):
    """An agent raised an exception or got stuck. Running it again would do the same."""


class StuckError(AgentError):
    """No answer came within the deadline."""


class ProcessLostError(RunError):
    """A process of a team died. The team can start again from its checkpoint."""


def result_or_error(who: str, call: Callable[[], Any]) -> Any:
    """What the call returns, or else a RunError that any process can read, whatever was raised."""
    try:
        return call()
    except RunError as error:
        return error
    except Exception:
        return RunError(f"{who} failed:\n{traceback.format_exc().rstrip()}")
