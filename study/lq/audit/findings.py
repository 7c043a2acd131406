"""What `audit` returns."""

from coseed.attrdict import AttrDict


class SourceLine(AttrDict):
    """A line of your code.

    Attributes
    ----------
    file, number, code
        Its file, its number from 1, and its text.
    """

    file: str
    number: int
    code: str


class Draw(AttrDict):
    """One call for random numbers from an agent's seed.

    Attributes
    ----------
    call
        Its name, such as "rng.normal", "sample" or "probing".
    line
        The line that made it. It is None if coseed's own code did.
    """

    call: str
    line: SourceLine | None


class DrawDifference(AttrDict):
    """The first draw that differs between two agents, and that bears on their parting.

    Attributes
    ----------
    step, number
        Its step, which is 0 while the agents are built, and its place among that step's draws, from 1.
    agent, other
        What each of the two drew there. It is None for one that made no further draw in that step.
    """

    step: int
    number: int
    agent: Draw | None
    other: Draw | None


class Difference(AttrDict):
    """A number that two agents hold differently.

    Attributes
    ----------
    name
        Its name and its first entry that differs, such as "self.estimate[2]".
    step
        The step from which it differs, which is 0 if it does once the agents are built.
    agent, other
        Its value in each of the two after that step, as text.
    line
        The line that made it differ, or None if no line of yours did.
    """

    name: str
    step: int
    agent: str
    other: str
    line: SourceLine | None


class Strike(AttrDict):
    """One of the study's faults that struck one of two agents before they parted.

    Attributes
    ----------
    fault, kind
        Its place in `[[faults]]`, from 0, and its kind.
    agent
        The name of the agent that it struck.
    first, times
        The step of its first strike, and the number of its strikes.
    matters
        Whether faults are the cause, and this one has a part in that.
    """

    fault: int
    kind: str
    agent: str
    first: int
    times: int
    matters: bool


class Parting(AttrDict):
    """Why two agents parted in one replica.

    Attributes
    ----------
    replica, step
        Where and when they did.
    agent, other
        The names of the agent that dissented, and of one that it is compared with.
    what
        What differed in that step: "gain", "draws", a network's "model", or "observation" for agents without a gain.
    cause
        One of "fault", "unseeded" (a generator that the seeds do not govern), "seeds", "settings", "draw", "number",
        and "unrepeatable" if the replica, or one of the two, did something else when it was run by itself.
    explanation
        The cause, as a sentence.
    strikes
        The faults that had struck either of them.
    draw
        The first draw that differs, or None.
    draw_counts
        How many draws each agent had made by the end of that step, by its name.
    observation
        The first observation that differs, or None.
    numbers
        The first numbers that differ and that led to the parting, in order.
    """

    replica: int
    step: int
    agent: str
    other: str
    what: str
    cause: str
    explanation: str
    strikes: list[Strike]
    draw: DrawDifference | None
    draw_counts: dict[str, int]
    observation: Difference | None
    numbers: list[Difference]


class ArmAudit(AttrDict):
    """The audit of one arm.

    Attributes
    ----------
    name
        The arm's name.
    replicas, parted
        How many replicas were run, and in how many of them agents parted.
    compared
        What two or more agents had that could be compared, in the words of `Parting.what`.
    parting
        The earliest parting, or None if there was none.
    """

    name: str
    replicas: int
    parted: int
    compared: list[str]
    parting: Parting | None


class Audit(AttrDict):
    """Whether a study's agents parted, and why.

    Attributes
    ----------
    arms
        The arms, in order.
    """

    arms: list[ArmAudit]
