"""The host of users' own agents."""
