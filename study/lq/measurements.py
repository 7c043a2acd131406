"""What an LQ arm adds to its summary: divergence, disagreement, exhausted sampling and traffic."""

from typing import Any

import numpy as np

from coseed.storage.files import Arrays

_MOST_BLAMED = 12


def _spread(values: Any) -> dict[str, Any] | None:
    return {"min": values.min(), "median": np.median(values), "max": values.max()} if len(values) else None


def _steps_lived(arrays: Arrays) -> Any:
    return np.where(arrays["diverged_at"] > 0, arrays["diverged_at"], arrays["steps"][-1])


def _disagreement(arrays: Arrays) -> dict[str, Any]:
    first, again = arrays["disagreed_at"], arrays["agreed_again_at"]
    lived = _steps_lived(arrays)
    split = first > 0
    agents, counts = np.unique(arrays["at_fault"][split], return_counts=True)
    blamed = np.argsort(-counts, kind="stable")[:_MOST_BLAMED]
    return {
        "first_step": _spread(first[split]),
        "at_fault": [{"agent": agents[k], "replicas": counts[k]} for k in blamed],
        "agreed_again": np.count_nonzero(again),
        "steps_to_agree": _spread(np.where(again > 0, again - first, np.inf)[split]),
        "at_end": np.count_nonzero(arrays["last_disagreed_at"] == lived),
        "share_of_steps": arrays["disagreeing_steps"].sum() / lived.sum(),
        "episodes_split": np.count_nonzero(arrays["episodes_split_at"]),
    }


def _traffic(arrays: Arrays) -> dict[str, Any]:
    """The mean over replicas and agents. Each agent sends or receives each beacon once."""
    share = _steps_lived(arrays).mean() / arrays["steps"][-1]  # a replica that has diverged falls silent
    per_agent = {name: share * arrays[name].mean() for name in ("messages", "bytes_sent", "bytes_received")}
    return per_agent | {name: arrays[name].mean() for name in ("beacons", "beacon_bytes")}


def measurements(arrays: Arrays) -> dict[str, Any]:
    entry: dict[str, Any] = {"diverged": np.count_nonzero(arrays["diverged_at"])}
    entry |= dict.fromkeys(("disagreed", "disagreement", "exhausted"))
    if "disagreed_at" in arrays:
        exhausted = arrays["exhausted_total"]
        entry["disagreed"], entry["disagreement"] = np.count_nonzero(arrays["disagreed_at"]), _disagreement(arrays)
        entry["exhausted"] = {"replicas": np.count_nonzero(exhausted), "episodes": exhausted.sum()}
    return entry | {"traffic": _traffic(arrays)}
