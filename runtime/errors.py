"""The ways in which a run is refused or fails."""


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
