"""A driver of your own, written as a class, in a team with the lane task's machine."""

import coseed
from coseed.plant.switching.lane_states import CELL_COSTS, STATES


class Drowsy:
    """Takes the cheapest cell ahead, but now and then nods off and goes straight."""

    def __init__(self, lapse):
        self.lapse = lapse

    def act(self, state, rng):
        return 1 if rng.random() < self.lapse else self.cheapest(state)

    def probabilities(self, state):
        """Makes costs and regret exact. Without it they rest on an estimate from calls of `act`."""
        chances = [0, self.lapse, 0]
        chances[self.cheapest(state)] += 1 - self.lapse
        return chances

    def cheapest(self, state):
        costs = [CELL_COSTS.get(cell, float("inf")) for cell in STATES[state].ahead]
        return costs.index(min(costs))


human = {"name": "human", "policy": Drowsy, "options": {"lapse": 0.1}, "cost": 0.2}
study = {
    "kind": "switching",
    "episodes": 5_000,
    "replicas": 2,
    "switch_cost": 0.1,
    "environment": {"name": "lane"},
    "teams": [{"agents": [{"name": "machine", "policy": "machine", "known": True}, human]}],
}

(team,) = coseed.solve(study)["teams"]
(arm,) = coseed.run(study, engine="local")  # without `engine`, Drowsy runs in a process of its own
for name, cost in team["alone"].items():
    print(f"{name} alone: {cost:.3f}")
print(f"optimal switching: {team['optimal_cost']:.3f}")
print(f"learned switching: {arm['last_cost'].mean():.3f}")
