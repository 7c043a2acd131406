"""The switching family."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from coseed.analysis.measures import REGRET, TOTAL_COST
from coseed.attrdict import jsonable
from coseed.config.context import Context
from coseed.family import CheckedArm, Family
from coseed.storage.files import Arrays
from coseed.switching.inputs import inputs
from coseed.switching.results import SwitchingArmResult, SwitchingSolution, SwitchingSummary, measurements
from coseed.switching.spec import SwitchingSpec

if TYPE_CHECKING:
    from coseed.analysis.results import ArmResult, Results, Solution
    from coseed.reporting.drawing import Chart
    from coseed.switching.pettingzoo_env import SwitchingEnv


class SwitchingFamily(Family[SwitchingSpec]):
    """Switchers that learn which agent of a team should be in control."""

    name = "switching"
    spec = SwitchingSpec
    unit, length_key = "episode", "episodes"
    summary, arm_result, solutions = SwitchingSummary, SwitchingArmResult, (SwitchingSolution,)
    measures = MappingProxyType({TOTAL_COST: "total cost", REGRET: "regret"})
    completed_from = ("cost",)
    figure_names = (
        *("without-fees", "road", "control"),
        *("optimal-by-costs", "learned-by-control-cost", "learned-by-switch-cost"),
    )
    inputs, measurements = staticmethod(inputs), staticmethod(measurements)

    def check_arms(self, specs: Sequence[SwitchingSpec], context: Context) -> None:
        from coseed.switching.checks import refuse_unused

        refuse_unused(specs, context)

    def solve(self, spec: SwitchingSpec, context: Context) -> SwitchingSolution:
        from coseed.switching.build_plant import build_problem
        from coseed.switching.log_solving import describe_log
        from coseed.switching.solving import describe

        if spec.environment.log is not None:
            return describe_log(spec, spec.environment.log)
        return SwitchingSolution.from_json(jsonable(describe(build_problem(spec, context))))

    def solution_lines(self, solution: Solution) -> Iterable[str]:
        from coseed.switching.log_text import log_lines

        return log_lines(solution) if isinstance(solution, SwitchingSolution) and "log" in solution else ()

    def check(self, spec: SwitchingSpec, context: Context) -> CheckedArm:
        from coseed.switching.checks import check_arm

        return check_arm(spec, context)

    def completed(self, arrays: Arrays) -> Arrays:
        return {TOTAL_COST: arrays["cost"].sum(axis=1)} | arrays

    def figures(self, results: Results, arms: Sequence[ArmResult]) -> Iterable[Chart]:
        from coseed.switching.report import figures

        return figures(results, arms)

    def pettingzoo_env(self, spec: SwitchingSpec, context: Context, team: int) -> SwitchingEnv:
        from coseed.switching.build_plant import build_team
        from coseed.switching.pettingzoo_env import SwitchingEnv

        return SwitchingEnv(*build_team(spec, context, team))
