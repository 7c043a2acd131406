"""What a user's agent leaves to the results: its attributes `gain` and `model`, where they are arrays of numbers."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from coseed.agents.lq.user.config import UserAgentConfig
from coseed.numerics.arrays import Floats


def _attributes(agents: Sequence[object], batched: bool, config: UserAgentConfig) -> dict[str, Floats]:
    """An attribute counts if it has the same shape in all replicas. A `model` of another shape is something else."""
    arrays = {}
    for name in ("gain", "model"):
        values = [getattr(agent, name, None) for agent in agents]
        if all(isinstance(value, np.ndarray | list | tuple | float | int) for value in values):
            with suppress(ValueError):  # the shapes differ
                array = np.array(values[0] if batched else values)
                fits = name == "gain" or array.shape[1:] == config.model_shape
                if array.dtype.kind in "iuf" and array.shape[:1] == (len(config.replicas),) and fits:
                    arrays[name] = array.astype(float)
    return arrays


def offered(agents: Sequence[object], batched: bool, config: UserAgentConfig) -> dict[str, Floats]:
    """Agent 1 leaves both. The owner of a network's unknown system leaves its part of `unknown_model`, if only NaN."""
    own, arrays = config.unknown.get(config.agent), {}
    if config.agent != 1 and not own:
        return {}
    found = _attributes(agents, batched, config)
    if config.agent == 1:
        p = config.model.states[1] + config.model.inputs[1]
        arrays = {name: array[:, :, :p] if name == "model" else array for name, array in found.items()}
    if own and own.places is not None:
        size = sum(np.size(each.places) for each in config.unknown.values() if each.places is not None)
        arrays["unknown_model"] = models = np.zeros((len(config.replicas), size))
        models[:, own.places] = np.nan
        models[:, own.places[:, : len(own.columns)]] = found.get("model", np.nan)
    return arrays
