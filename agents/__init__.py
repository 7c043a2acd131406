"""Learners and drivers."""
