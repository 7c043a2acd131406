"""Which agents of an LQ arm run code of the user's."""

from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.hooks import has_batched_hook, learners_attributes
from coseed.family import UsersAgent
from coseed.lq.build_agents.plan import Team
from coseed.lq.build_agents.recipes import Choice


def _described(choice: Choice) -> UsersAgent:
    if not choice.whole:
        rounds, advice = has_batched_hook(choice.kind), "Keep state in episode.notes, and draw from episode.rng."
    elif choice.batched:
        rounds, advice = True, "Keep state on self, a row for each replica, and draw from briefing.normals."
    else:
        rounds, advice = False, "Keep state on self, and draw from briefing.rng."
    return UsersAgent(choice.kind, choice.options, advice, learners_attributes, rounds=rounds)


def users_agents(team: Team) -> dict[int, UsersAgent]:
    theirs = {choice: _described(choice) for choice in team.played if choice.kind not in LEARNERS.values()}
    choices = (team.choice(seat.start) for seat in team.seats) if theirs else ()
    return {index: theirs[choice] for index, choice in enumerate(choices) if choice in theirs}
