"""Systems on a directed graph with delays, and the optimal team for them."""
