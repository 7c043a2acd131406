"""Learners for the linear-quadratic problem."""
