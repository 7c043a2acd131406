"""The two-layer MDP of switching among agents: its models, their exact solution, and the simulator."""
