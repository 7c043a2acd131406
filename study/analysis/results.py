"""What users are handed: the results of a study and of its arms, and a solution."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from coseed.analysis.comparisons import Comparison, Finals, compare_pairs
from coseed.analysis.measures import Scoring, shared
from coseed.analysis.standing import Standing
from coseed.analysis.summary import ArmSummary, StudySummary, pairing
from coseed.analysis.text_tables import TextTables
from coseed.attrdict import AttrDict
from coseed.config.loading import select_arms
from coseed.config.sections import Spec
from coseed.errors import InputError
from coseed.family import Family, family_of
from coseed.formatting import Swept, arm_label
from coseed.storage.files import Arrays
from coseed.storage.stored_study import StoredSpec, StoredStudy

if TYPE_CHECKING:
    from coseed.reporting.drawing import Chart


class Solution(AttrDict):
    """The answer to a study's problem when its parameters are known: the keys that every kind of study has.

    Attributes
    ----------
    optimal_cost
        The optimal cost J: the long-run cost of a step or, for switching, that of an episode summed over the teams.
    arm
        The name of the arm that was solved.
    """

    optimal_cost: float
    arm: str


@dataclass(frozen=True, repr=False)
class ArmResult:
    """The results of one arm: its summary, its settings and its arrays.

    An array is reached by key or as an attribute, so ``arm["regret"]`` is ``arm.regret``, and ``"regret" in arm`` says
    whether there is one. `LinearArmResult` and `SwitchingArmResult` list the arrays that their kinds add. In the
    shapes, R counts the replicas, and P the recorded points, which are fewer than 200 whatever the horizon.

    Attributes
    ----------
    name
        The arm's full name.
    variant
        Its name under `[arms]`.
    sweep
        Its swept values, by dotted key.
    spec
        Its study, with every default filled in.
    summary
        Its estimates and counts.
    steps : ndarray of shape (P,)
        The steps or episodes at which the curves are recorded, counted from 1.
    regret : ndarray of shape (R, P)
        The running total of the cost less that of the optimum, or else of the yardstick. It is infinite once the
        replica has diverged, and is missing if the arm has neither.
    optimal_cost : ndarray of shape (R,)
        Each replica's optimal cost J. It is missing if there is no exact optimum.
    hash : ndarray of shape (R,)
        The hash of each replica's trajectory.
    seconds, restarts : ndarray of shape ()
        As in the summary.
    processes : ndarray
        The processes that held agents or the plant, by host name and id.
    warnings : ndarray
        What was said while the arm ran. It is there only if anything was.
    """

    name: str
    variant: str
    sweep: dict[str, Swept]
    spec: StoredSpec
    summary: ArmSummary
    _source: Callable[[Sequence[str]], Arrays] | Arrays = field(compare=False)

    @property
    def label(self) -> str:
        """The name in short, as tables and legends show it."""
        return arm_label(self.name, self.variant, self.sweep)

    @property
    def measures(self) -> list[str]:
        """The costs that the arm has, as summary keys and as curves, such as "regret". Its ruin goes by the last."""
        return Scoring.of(self.summary, family_of(self.spec.kind).measures).measures

    @cached_property
    def arrays(self) -> Arrays:
        """A dict of all the arrays by name. They are read from the folder on first use, and then kept."""
        return self.read()

    def read(self, names: Sequence[str] = ()) -> Arrays:
        """Read arrays without keeping them, so that a large study need not fit in memory.

        Parameters
        ----------
        names
            The arrays that the returned dict must hold. The default is all.
        """
        return self._source(names) if callable(self._source) else self._source

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name.startswith("_") or name not in self.arrays:  # pickle and notebooks probe for private names
            raise AttributeError(f"the arm has no array {name!r}. dir(arm) lists those that it has.")
        return self.arrays[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.arrays]

    def __repr__(self) -> str:
        return f"<ArmResult {self.name!r}>"

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()


@dataclass(frozen=True, repr=False)
class Results:
    """The results of a study, which `run`, `resume` and `open_results` return.

    ``results["name"]`` is the `ArmResult` of that name. Iterating gives the arms in order, ``len`` counts them, and
    ``in`` takes a name or an arm. A notebook shows the tables of costs and comparisons.

    Attributes
    ----------
    path
        The results folder, or None if nothing was written.
    study
        The study as it was run, which study.json holds.
    summary
        The summary of every arm, and the comparisons.
    arms
        The results of each arm, in the order of the study.
    missing
        How far each unfinished arm has got. It is empty once the run has finished. Until then, `arms` and `summary`
        hold the finished arms, and of the others their first finished replicas, or their size before an extension.
    under_way
        By the name of an unfinished arm, the `steps` and the costs of its first unfinished batch, up to its last
        checkpoint. A live simulator's also has `measured_x` and `applied_u`.
    """

    path: Path | None
    study: StoredStudy
    summary: StudySummary
    arms: list[ArmResult]
    missing: list[Standing] = field(default_factory=list)
    under_way: dict[str, Arrays] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The study's `kind`, such as "lq"."""
        return self.study.arms[0].spec.kind

    @property
    def family(self) -> Family[Spec]:
        """The problem family that `kind` names."""
        return family_of(self.kind)

    @property
    def unit(self) -> str:
        """What the curves' `steps` count: "step" or "episode"."""
        return self.family.unit

    def compare(self, arm: str, reference: str) -> Comparison:
        """Compare any two arms, replica by replica.

        Parameters
        ----------
        arm, reference
            The names of the two arms. They must have the same seed, replicas and length, and both or neither must be
            `apart`.

        Returns
        -------
        Comparison
            As in ``summary.comparisons``, but with the verdict of a study that makes no other comparison.
        """
        pair = self[arm], self[reference]
        if len({pairing(each.spec.seed, each.summary) for each in pair}) > 1:
            raise InputError(
                f"{arm!r} and {reference!r} are not paired. Compare arms that have the same seed, replicas and "
                "length, and are scored against the same optimum."
            )
        sides = {each.name: self.study.side_of_fix(index) for index, each in enumerate(self.study.arms)}
        ours, theirs = (Finals.of(each.name, each.arrays, self.family.measures, sides[each.name]) for each in pair)
        return compare_pairs([(ours, theirs)])[0]

    def figures(self, arms: Sequence[str] = (), *, column: bool = False) -> "dict[str, Chart]":
        """Draw the report's figures.

        Parameters
        ----------
        arms
            The names of the arms or variants whose curves are drawn. The default is all. Of more than ten, it takes the
            variants at the sweep's first point if they are six to ten, or else the first arm and five from the best to
            the worst.
        column
            Whether they are laid out for a paper's column, 3.4 inches wide, with their panels one above the other.

        Returns
        -------
        dict of str to Chart
            The figures by name. A notebook shows each as a picture, and its `figure` is Matplotlib's.
        """
        from coseed.reporting.charts import draw, featured

        return {chart.name: chart for chart in draw(self, featured(self, arms), column=column)}

    def latex(self, arms: Sequence[str] = ()) -> str:
        """Write the table of costs in LaTeX, as the report does into summary.tex.

        Parameters
        ----------
        arms
            The names of the arms or variants that it lists. The default is all.

        Returns
        -------
        str
            A `table*` for each thing that the arms are scored against. It needs the package booktabs. Names stay text,
            and a character that LaTeX's usual fonts lack is spelt as Python escapes it.
        """
        from coseed.reporting.latex import latex_tables

        return latex_tables(self, selected(self, arms))

    def __iter__(self) -> Iterator[ArmResult]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    def __contains__(self, arm: object) -> bool:
        return any(arm is each or arm == each.name for each in self.arms)

    def __getitem__(self, name: str) -> ArmResult:
        for arm in self.arms:
            if arm.name == name:
                return arm
        if any(name == each.arm for each in self.missing):
            raise KeyError(f"the arm {name!r} has no finished replica yet. `missing` says how far it has got.")
        raise KeyError(f"there is no arm {name!r}. Give one of the names {[arm.name for arm in self.arms[:10]]}.")

    def __repr__(self) -> str:
        return f"<Results of {self.study.name!r}: {tables_of(self).headline()}>"

    def _repr_html_(self) -> str:
        return tables_of(self).html(self.study.name)


def selected(results: Results, names: Sequence[str]) -> list[ArmResult]:
    """The arms or variants named, or else all."""
    return select_arms(results.arms, [names] if isinstance(names, str) else names) if names else results.arms


def tables_of(results: Results) -> TextTables:
    return TextTables(results.family, results.summary, results.study.arms, results.missing)


def shared_by(arms: Iterable[ArmResult]) -> Scoring:
    """What all these arms can be compared by."""
    return shared([Scoring.of(arm.summary, family_of(arm.spec.kind).measures) for arm in arms])
