"""Learners, which choose the model or the gain that the built-in agent plays in an episode."""
