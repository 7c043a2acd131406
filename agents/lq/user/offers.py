"""What a user's agent 1 leaves to the results: its attributes `gain` and `model`, where they are arrays of numbers."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from coseed.numerics.arrays import Floats


def offered(agents: Sequence[object], batched: bool, replicas: int, model_shape: tuple[int, int]) -> dict[str, Floats]:
    """An attribute counts if it has the same shape in all replicas. A `model` of another shape is something else."""
    arrays = {}
    for name in ("gain", "model"):
        values = [getattr(agent, name, None) for agent in agents]
        if all(isinstance(value, np.ndarray | list | tuple | float | int) for value in values):
            with suppress(ValueError):  # the shapes differ
                array = np.array(values[0] if batched else values)
                fits = name == "gain" or array.shape[1:] == model_shape
                if array.dtype.kind in "iuf" and array.shape[:1] == (replicas,) and fits:
                    arrays[name] = array.astype(float)
    return arrays
