"""Which agents of an LQ arm run code of the user's."""

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.hooks import has_batched_hook
from coseed.family import UsersAgent
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_agents.recipes import AgentRecipe


def _described(recipe: AgentRecipe) -> UsersAgent:
    if not recipe.whole:
        rounds, advice = has_batched_hook(recipe.kind), "Keep state in episode.notes, and draw from episode.rng."
    elif recipe.batched:
        rounds, advice = True, "Keep state on self, a row for each replica, and draw from briefing.normals."
    else:
        rounds, advice = False, "Keep state on self, and draw from briefing.rng."
    return UsersAgent(recipe.kind, recipe.options, advice, rounds=rounds)


def users_agents(plan: AgentPlan) -> dict[int, UsersAgent]:
    theirs = {recipe: _described(recipe) for recipe in plan.played if recipe.kind not in LEARNERS.values()}
    choices = (plan.recipe(group.start) for group in plan.groups) if theirs else ()
    return {index: theirs[recipe] for index, recipe in enumerate(choices) if recipe in theirs}
