"""The linear-quadratic family."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import CheckedArm, Family, PageAdditions
from coseed.formatting import INFINITY, UNKNOWN, Cell, Row, number
from coseed.lq.inputs import inputs
from coseed.lq.live.checks import check_shared_simulators
from coseed.lq.results import LinearArmResult, LinearSummary, completed, measurements
from coseed.lq.solutions import LinearSolution, NetworkSolution
from coseed.lq.spec import LinearSpec

if TYPE_CHECKING:
    from coseed.analysis.results import ArmResult, Results, Solution
    from coseed.analysis.summary import ArmSummary
    from coseed.lq.pettingzoo_env import LinearEnv
    from coseed.reporting.drawing import Chart


class LinearFamily(Family[LinearSpec]):
    """Agents that learn to control coupled linear systems at a quadratic cost."""

    name = "lq"
    spec = LinearSpec
    unit, length_key = "step", "horizon"
    measures = MappingProxyType({"regret": "regret", "cost": "cost", "excess": "excess cost"})
    summary, arm_result, solutions = LinearSummary, LinearArmResult, (LinearSolution, NetworkSolution)
    figure_names = ("graph", "spread", "disagreement", "distances", "learning", "models", "states", "poles")
    heat_map_names = ("disagreement-map",)
    inputs, measurements = staticmethod(inputs), staticmethod(measurements)
    completed, completed_from = staticmethod(completed), ("steps", "regret", "optimal_cost")

    def check_arms(self, specs: Sequence[LinearSpec], context: Context) -> None:
        check_shared_simulators(specs)

    def solve(self, spec: LinearSpec, context: Context) -> Solution:
        from coseed.lq.checks import checked_solution

        if not spec.has_model:
            raise InputError("unknown.A: there is no model to solve, only a simulator. Give A and B, or run the study.")
        solution, notes = checked_solution(spec, context)
        of_model = ["simulator: this is the solution of the matrices, not of the simulator."] * bool(spec.simulator)
        for message in (*notes, *of_model):
            warnings.warn(message, stacklevel=3)
        return solution

    def check(self, spec: LinearSpec, context: Context) -> CheckedArm:
        from coseed.lq.checks import check_arm

        return check_arm(spec, context)

    def diverged(self, summary: ArmSummary) -> int:
        return int(summary.diverged)

    def is_apart(self, spec: Mapping[str, Any]) -> bool:
        return bool(spec["learner"]["name"] == "centralized")

    def cost_columns(self, summary: ArmSummary) -> Row:
        row, missing = Row(), INFINITY if summary.diverged else UNKNOWN
        if summary.peak_x1 is not None:
            row |= {f"peak {what}": Cell(number(summary[f"peak_{what}"], missing)) for what in ("input", "state")}
        if summary.saturation is not None:
            row["saturated"] = Cell(f"{number(100 * summary.saturation)}%", "of steps")
        if summary.get("late") is not None:
            row["late"] = Cell(number(summary.late), "answers")
        if summary.disagreed is not None:
            at_end = summary.disagreement.at_end if summary.disagreement else summary.disagreed
            note = f"{at_end:,} at end" if at_end < summary.disagreed else f"of {summary.replicas:,}"
            row["disagreed"] = Cell(number(summary.disagreed), note)
        return row

    def run_columns(self, summary: ArmSummary) -> Row:
        return {key.replace("_", " "): Cell(number(value)) for key, value in summary.traffic.items()}

    def page_additions(self, results: Results) -> PageAdditions:
        from coseed.lq.report import page_additions

        return page_additions(results)

    def figures(self, results: Results, arms: Sequence[ArmResult]) -> Iterable[Chart]:
        from coseed.lq.report import figures

        return figures(results, arms)

    def pettingzoo_env(self, spec: LinearSpec, context: Context, team: int) -> LinearEnv:
        if team:
            raise InputError(f"there is no team {team}. An lq study has one; leave it out.")
        if spec.simulator:
            raise InputError("simulator: the environment runs only matrices. Step your simulator itself, or remove it.")
        if spec.live:
            raise InputError("live: the environment steps when you call it, and not by the clock. Remove this table.")
        from coseed.lq.build_plant.systems import plant_spec_of
        from coseed.lq.network.pettingzoo_env import NetworkEnv
        from coseed.lq.pettingzoo_env import LinearEnv

        return (LinearEnv if plant_spec_of(spec, context).is_star else NetworkEnv)(spec, context)
