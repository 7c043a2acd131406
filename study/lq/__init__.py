"""Studies of the linear-quadratic problem."""
