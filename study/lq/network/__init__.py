"""From the keys of a study whose plant is a network to its graph, its optimum and its agents."""
