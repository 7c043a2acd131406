"""An arm's entry in the results' summary."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from coseed.files import Arrays


def _describe(values: Any) -> dict[str, Any]:
    return {"mean": np.mean(values), "median": np.median(values)}


def summarize_arm(arrays: Arrays) -> dict[str, Any]:
    entry = {"optimal_cost": arrays["optimal_cost"].mean(), "regret": _describe(arrays["regret"][:, -1])}
    if "excess" in arrays:
        entry["excess"] = _describe(arrays["excess"][:, -1])
        entry["diverged"] = np.count_nonzero(arrays["diverged_at"])
        entry["disagreed"] = np.count_nonzero(arrays["disagreed_at"]) if "disagreed_at" in arrays else None
    entry["digest"] = sha256(arrays["hash"].astype("<u8").tobytes()).hexdigest()[:32]
    return (
        entry
        | {name: arrays[name].item() for name in ("seconds", "restarts")}
        | {"processes": len(arrays["processes"])}
    )


def summarize_study(
    study: dict[str, Any], arms: Sequence[dict[str, Any]], read: Callable[[int], Arrays]
) -> dict[str, Any]:
    return {"arms": list(arms)}
