"""What a problem family offers, so that commands, arms, sweeps, results and recovery are written once.

To add a family, subclass `Family` and enter it in `FAMILIES`. Every layer reaches the families through this module,
so it imports them only when asked, and the classes of higher layers only as annotations.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar

from numpy.typing import NDArray

from coseed.formatting import Row
from coseed.runtime.job import Job

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv

    from coseed.analysis.results import ArmResult, Results, Solution
    from coseed.analysis.summary import ArmSummary
    from coseed.config.context import Context
    from coseed.config.sections import Spec
    from coseed.reporting.drawing import Chart

S = TypeVar("S", bound="Spec")


class UsersAgent(NamedTuple):
    """An agent of the runtime, or its plant, that runs a class of the user's, and what is needed to vet it."""

    kind: type
    options: Mapping[str, Any]
    advice: str  # where its state and its randomness belong
    has_actions: bool = True  # its answers begin with its actions, a row a replica, which a trial can compare
    rounds: bool = False  # it computes for many replicas at once, so its last bits may vary with their number
    files: Sequence[str] = ()  # that coseed reads for it, and that a resumed run must find unchanged
    title: str = ""  # what errors call it, if not by the name of its class


class LiveArm(Protocol):
    """What an arm adds if it is run by the wall clock. Each of its replicas is run once, and never rehearsed."""

    recorded: Sequence[str]  # the arrays that a replay needs

    def replay(self, replica: int, record: dict[str, NDArray[Any]]) -> Job:
        """The ordinary job that repeats a replica from its rows of those arrays. It moves nothing real."""


class Experiment(Protocol):
    """One arm, checked and ready to run.

    The plant's `result()` is a dict of arrays with a leading axis of replicas, which the batches' results
    are joined along. It holds the curves (replicas, points) of those of the family's measures that the arm has,
    and `hash`, a uint64 that depends on the replica's whole trajectory. With an exact optimum it holds `optimal_cost`,
    and with a yardstick that team's curves as `yardstick_cost`. While it runs, its `so_far(first)` has the measures'
    curves and their `steps`, from that recorded point on.
    """

    last_step: int  # of the plant's rounds, for the progress bar
    largest_batch: int  # the most replicas that should travel together
    actors: int  # agents' processes in a team
    groups: Sequence[range]  # the study's agents, from 0, that each agent of a job speaks for
    marks: list[str]  # each way in which the arm goes beyond the paper's information structure, as "name: explanation"
    apart: bool  # it is scored against an optimum of its own, so it is compared only with arms that are too
    yardstick: str | None  # the name of what stands in for an exact optimum
    warnings: list[str]
    revision: int  # raised by each fix that changes the arm's bits, so that `resume` never mixes two algorithms
    users_agents: dict[int, UsersAgent]  # by their indices in a job; the plant's is `watch.PLANT`
    occasional_arrays: tuple[str, ...]  # how the names begin of the arrays that only some batches have

    @property
    def live(self) -> LiveArm | None: ...

    def compile(self) -> None:
        """Compile the kernels that the jobs will need, so that no actor has to."""

    def job(self, replicas: range) -> Job: ...

    @property
    def fork_at(self) -> int | None:
        """The step from which on a longer arm would differ, if that is before this one's end."""

    def obstacle(self, shorter: Self, arrays: dict[str, NDArray[Any]], agents: Iterable[object]) -> str | None:
        """Why this arm cannot go on from the forks of a `shorter` one, which left these arrays and agents' states."""

    def go_on_from(self, earlier: Sequence[int]) -> None:
        """Record at steps that the runs of these `earlier` lengths, each continuing the last, have recorded too."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arm's arrays that have no axis of replicas; at least `steps`, the points of the curves."""


class CheckedArm(NamedTuple):
    """An arm that has passed the quick checks, with what it takes as far as its sizes tell."""

    actors: int  # agents' processes in a team
    result_bytes: int  # of the arm's arrays, roughly
    least_seconds: float  # of a fast core's time, roughly
    prepare: Callable[[], Experiment]  # solves its problem, and raises InputError for what shows only then


class PageAdditions(NamedTuple):
    """What a family adds to the report's page: a sentence under three of its headings, and tables of its own."""

    on_summary: str = ""
    on_figures: str = ""
    on_run: str = ""
    tables: Sequence[tuple[str, str, list[Row]]] = ()  # each with its heading and its explanation


class Family(ABC, Generic[S]):
    """A kind of study: its keys, how an arm is solved and run, and what it adds to the results.

    A family is imported to validate a study, so each method imports Numba, SciPy and Matplotlib only when called.

    Attributes
    ----------
    name
        The value of `kind` in a study file.
    spec
        The class of one arm's keys.
    unit
        What the points of a curve count, such as "step".
    length_key
        The key of the study that says how many of those there are.
    measures
        The arrays that may hold an arm's cumulative costs, each with its name in prose. Of those that an arm has, the
        last decides the verdicts.
    completed_from
        The arrays that `completed` needs.
    summary, arm_result, solutions
        The classes that declare and describe the family's summary keys, its arrays, and the keys of `solve`.
    figure_names, heat_map_names
        The figures that the family may add to any report, and to that of a study with two dimensions or more.
    """

    name: str
    spec: type[S]
    unit: str
    length_key: str
    measures: Mapping[str, str]
    completed_from: Sequence[str] = ()
    summary: type[ArmSummary]
    arm_result: type[ArmResult]
    solutions: Sequence[type[Solution]]
    figure_names: Sequence[str]
    heat_map_names: Sequence[str] = ()

    @abstractmethod
    def inputs(self, tables: Mapping[str, object], context: Context, /) -> Mapping[str, object]:
        """An arm's tables with arrays in place of models and labelled tables, ready for validation.

        It changes copies of the tables, and leaves all other values as the objects that they are.
        """

    def check_arms(self, specs: Sequence[S], context: Context) -> None:
        """Raise InputError for what shows only when all arms of a study are seen together."""

    @abstractmethod
    def solve(self, spec: S, context: Context) -> Solution:
        """The solution for known parameters, less the arm's name."""

    @abstractmethod
    def check(self, spec: S, context: Context) -> CheckedArm:
        """Raise InputError for whatever shows quickly: shapes, sizes, names and references. It solves nothing."""

    def prepare(self, spec: S, context: Context) -> Experiment:
        """Check an arm and solve its problem."""
        return self.check(spec, context).prepare()

    def completed(self, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """An arm's arrays, with those that an earlier version did not store but that follow from the others."""
        return arrays

    @abstractmethod
    def measurements(self, arrays: dict[str, NDArray[Any]]) -> Mapping[str, object]:
        """The keys that the family adds to an arm's summary, from the arm's arrays."""

    def diverged(self, summary: ArmSummary) -> int:
        """How many of an arm's replicas were stopped, and count as infinite."""
        return 0

    def is_apart(self, spec: Mapping[str, Any]) -> bool:
        """`Experiment.apart` of a stored arm's keys, for a folder of format 1, which has it only in its summary."""
        return False

    def solution_lines(self, solution: Solution) -> Iterable[str]:
        """What `coseed solve` prints, if it is not just the solution's keys and values."""
        return ()

    def cost_columns(self, summary: ArmSummary) -> Row:
        """The cells that the family adds to an arm's row in the table of costs. Arms may differ in which they have."""
        return {}

    def run_columns(self, summary: ArmSummary) -> Row:
        """The cells that the family adds to an arm's row in the report's table of the run."""
        return {}

    def page_additions(self, results: Results) -> PageAdditions:
        """The sentences and tables that the family adds to the report's page."""
        return PageAdditions()

    @abstractmethod
    def figures(self, results: Results, arms: Sequence[ArmResult]) -> Iterable[Chart]:
        """The figures that the family adds to the report. `arms` are those whose curves are drawn."""

    @abstractmethod
    def pettingzoo_env(self, spec: S, context: Context, team: int) -> ParallelEnv | AECEnv:
        """The plant of one team of an arm, as a PettingZoo environment."""


def _lq() -> Family[Any]:
    from coseed.lq.family import LinearFamily

    return LinearFamily()


def _switching() -> Family[Any]:
    from coseed.switching.family import SwitchingFamily

    return SwitchingFamily()


FAMILIES = {"lq": _lq, "switching": _switching}


def family_of(kind: str) -> Family[Spec]:
    """The family that a valid `kind` names."""
    return FAMILIES[kind]()
