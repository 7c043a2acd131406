"""The paper's plant as a PettingZoo environment, under a fixed decentralized rule."""

import coseed

env = coseed.pettingzoo_env("ts-marl", set={"horizon": 1_000})
observations, infos = env.reset(seed=0)
while env.agents:
    # Agent 1 sees x1 and its last input. The others see those, and then their own state.
    actions = {
        agent: -0.5 * seen[:3] if agent == "agent_1" else -0.5 * seen[6:] for agent, seen in observations.items()
    }
    observations, rewards, terminations, truncations, infos = env.step(actions)
print(f"regret after 1,000 steps: {infos['agent_1']['regret']:.0f}")
