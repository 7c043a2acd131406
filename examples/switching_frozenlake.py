"""Who should steer on FrozenLake? Learn it, save the answer, and ask it."""

import tempfile
from pathlib import Path

import coseed
from coseed.switching import SwitchingPolicy, learned_policy

LEFT, DOWN, RIGHT, UP = range(4)
# Each knows the safe way across one half of the lake. The seventeenth state is the end of an episode.
NORTH = [LEFT, UP, UP, UP, LEFT, LEFT, LEFT, LEFT] + [RIGHT] * 9
SOUTH = [DOWN] * 8 + [UP, DOWN, LEFT, LEFT, LEFT, RIGHT, DOWN, LEFT, LEFT]

study = {
    "kind": "switching",
    "episodes": 2_000,
    "replicas": 5,
    "switch_cost": 0.001,
    "environment": {"gymnasium": "FrozenLake-v1", "horizon": 100},
    "teams": [{"agents": [{"name": "north", "policy": NORTH}, {"name": "south", "policy": SOUTH}]}],
}

(team,) = coseed.solve(study)["teams"]
print("A cost is minus the chance of reaching the goal, plus the fees.")
for name, cost in team["alone"].items():
    print(f"{name} alone: {cost:.3f}")
print(f"optimal switching: {team['optimal_cost']:.3f}")

(arm,) = coseed.run(study, engine="local")  # without `engine`, each driver and the switcher get a process
print(f"learned switching: {arm['last_cost'].mean():.3f}")

with tempfile.TemporaryDirectory() as folder:
    learned_policy(arm).save(Path(folder, "lake.npz"))
    policy = SwitchingPolicy.load(Path(folder, "lake.npz"))
print("Beside the goal, control goes to", policy.controller(state=14, step=20, previous="north"))
