"""A batched agent for the known systems, beside TS-MARL as agent 1: what is it worth to know about system 1?"""

import coseed


class Selfish(coseed.BatchedAgent):
    """Regulates its own system as if nothing else acted on it."""

    def act(self, step, x1, x):
        return x @ self.briefing.own.local_gain.T


study = {
    "kind": "lq",
    "horizon": 2_000,
    "replicas": 50,
    "unknown": {"A": 0.9, "B": 1},
    "known": [{"A": 0.9, "B": 1, "A1": 2, "count": 2}],
    "learner": {"name": "ts-marl"},
    "arms": {"team": {}, "selfish": {"agents": [{"agent": [2, 3], "name": Selfish}]}},
}

results = coseed.run(study, engine="local")
for arm in results:
    print(f"{arm.name}: median excess cost {arm.summary['excess']['median']:,.0f}")
