"""Preparing a study's arms, checking users' code, and running the batches."""

from collections.abc import Callable

Progress = Callable[[float], None]  # is told the share of the work that is done
