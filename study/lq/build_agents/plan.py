"""An arm's agents, checked against each other and against the plant's sizes. Nothing here solves the plant."""

from collections.abc import Callable
from functools import cached_property

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.hooks import has_batched_hook
from coseed.agents.lq.learners.thompson import Optimal
from coseed.agents.lq.user.program import ProgramAgent
from coseed.config.context import Context
from coseed.errors import InputError
from coseed.family import UsersAgent
from coseed.lq.build_agents.recipes import AgentRecipe, choose
from coseed.lq.build_agents.roster import Roster
from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.spec import LinearSpec


class AgentPlan:
    """Which recipe each agent follows, and which agents share an object or an actor.

    `recipes_in_use` are the recipes that some agent follows. Agents are counted from 0, and those that differ in
    `knowledge` may come to believe different things.
    """

    def __init__(
        self,
        spec: LinearSpec,
        plant_spec: PlantSpec,
        context: Context,
        knowledge: Callable[[int], object] = lambda agent: None,
    ) -> None:
        self._spec, self._knowledge = spec, knowledge
        self.roster = roster = Roster(spec, plant_spec.sizes.systems)
        tables = dict.fromkeys([(), *map(tuple, roster.overrides.values())])
        self._recipes = {overrides: choose(spec, plant_spec, context.folder, overrides) for overrides in tables}
        someone_is_plain = len(roster.overrides) < roster.agents
        self.recipes_in_use = [recipe for overrides, recipe in self._recipes.items() if overrides or someone_is_plain]
        self._check_restarts()
        self._check_healing()
        self._check_keyframes()

    def recipe(self, agent: int) -> AgentRecipe:
        return self._recipes[tuple(self.roster.overrides.get(agent, ()))]

    @cached_property
    def actors(self) -> list[list[range]]:
        if self._spec.is_centralized:
            return [[range(self.roster.agents)]]
        return self.roster.actors(lambda agent: self.recipe(agent).is_users_agent, self._knowledge)

    @property
    def learns(self) -> bool:
        """Whether some built-in agent does."""
        return any(recipe.kind is not Optimal and not recipe.is_users_agent for recipe in self.recipes_in_use)

    @cached_property
    def groups(self) -> list[range]:
        return [group for actor in self.actors for group in actor]

    @cached_property
    def users_agent_count(self) -> int:
        """The number of groups that hold a user's plain or batched agent."""
        return sum(self.recipe(group.start).is_users_agent for group in self.groups)

    def _check_restarts(self) -> None:
        for agent, faults in self.roster.faults.items():
            recipe = self.recipe(agent)
            restarts = [index for index in faults if self._spec.faults[index].kind == "restart"]
            if restarts and recipe.batched and not hasattr(recipe.kind, "restart"):
                raise InputError(
                    f"faults.{restarts[0]}.kind: {recipe.kind.__name__} is batched and cannot restart some replicas. "
                    "Give it a method restart(self, mask), which resets those rows."
                )

    def _check_healing(self) -> None:
        spec, theirs = self._spec, [recipe.kind.__name__ for recipe in self.recipes_in_use if recipe.is_users_agent]
        for key, is_set in {"learner.heal": spec.heal != "off", "seeds.mode": spec.seeds.mode == "state"}.items():
            if is_set and theirs:
                raise InputError(
                    f"{key}: this is done by the built-in agent, and {theirs[0]} is a whole agent of your own. "
                    "Write it as a coseed.Learner, or remove the key."
                )
        if spec.heal == "input" and (spec.beacon_every or spec.learner.input == "inferred"):
            reason = "a beacon is a message" if spec.beacon_every else "an inferred input carries nothing"
            raise InputError(
                f'learner.heal: "input" sends keyframes in the observed input, but {reason}. Use "message".'
            )

    def _check_keyframes(self) -> None:
        """They carry the leader's notes, which mean nothing to another learner."""
        leader, key = self.recipe(0), "beacon" if self._spec.heal == "off" else "heal"
        if leader.is_users_agent or (key == "beacon" and not self._spec.beacon_every):
            return
        for recipe in [recipe for recipe in self.recipes_in_use if not recipe.is_users_agent]:
            if recipe.kind is not leader.kind:
                raise InputError(
                    f"learner.{key}: agent 1 runs {leader.kind.__name__}, whose belief an agent that runs "
                    f"{recipe.kind.__name__} cannot take over. Give them one learner, or remove the key."
                )
            watches = [each.options.get("detect_changes", True) for each in (leader, recipe)]
            if (recipe.prior.std is None) != (leader.prior.std is None) or watches[0] != watches[1]:
                raise InputError(
                    f"learner.{key}: agents that differ in having prior_std or detect_changes cannot take over each "
                    "other's beliefs. Make them alike in that, or remove the key."
                )

    def marks(self, is_exact: bool) -> list[str]:
        """Without an exact optimum, nothing is called optimal."""
        told, own = ("optimal", "against its own optimum") if is_exact else ("told", "apart")
        learner, centralized = self._spec.learner, self._spec.is_centralized
        hooked, heal = self.users_agent_count < len(self.groups), self._spec.heal
        marks = {
            "oracle support: agents test samples on the true plant": learner.support == "oracle" and hooked,
            f"{told}: agents are told the true plant": any(recipe.kind is Optimal for recipe in self.recipes_in_use),
            f"centralized: one learner sees every state, and is scored {own}": centralized,
            "beacon: agent 1 sends its belief to the others": self._spec.beacon_every > 0
            and not self.recipe(0).is_users_agent
            and heal == "off",
            "healing by message: the agent of an unknown system sends its belief and seed": heal == "message",
            "healing by input: the low bits of an unknown system's input carry its agent's belief and seed": heal
            == "input",
        }
        return [mark for mark, applies in marks.items() if applies]


def _described(recipe: AgentRecipe) -> UsersAgent:
    if recipe.kind is ProgramAgent:
        command, advice = recipe.options["command"], "Keep and save state for each row apart, and draw from normals."
        return UsersAgent(recipe.kind, recipe.options, advice, rounds=True, files=[*command.files], title=str(command))
    if not recipe.is_users_agent:
        rounds, advice = has_batched_hook(recipe.kind), "Keep state in episode.notes, and draw from episode.rng."
    elif recipe.batched:
        rounds, advice = True, "Keep state on self, a row for each replica, and draw from briefing.normals."
    else:
        rounds, advice = False, "Keep state on self, and draw from briefing.rng."
    return UsersAgent(recipe.kind, recipe.options, advice, rounds=rounds)


def users_agents(plan: AgentPlan) -> dict[int, UsersAgent]:
    theirs = {recipe: _described(recipe) for recipe in plan.recipes_in_use if recipe.kind not in LEARNERS.values()}
    recipes = (plan.recipe(group.start) for group in plan.groups) if theirs else ()
    return {index: theirs[recipe] for index, recipe in enumerate(recipes) if recipe in theirs}
