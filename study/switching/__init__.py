"""Studies of switching among agents."""
