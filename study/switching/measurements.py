"""A switching arm's own keys in the summary. docs/switching.md lists them."""

from typing import Any

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.storage.files import Arrays


def usage(arrays: Arrays, points: Any) -> tuple[Floats, Floats]:
    """The first team's share of human control and switches per episode, between recorded points (-1: the start)."""

    def gains(totals: Any) -> Any:
        return np.diff(np.insert(totals, 0, 0, axis=0)[np.add(points, 1)], axis=0)

    control, switches = (gains(arrays[name][:, 0].mean(axis=0)) for name in ("control", "switches"))
    share = control[:, arrays["human"]] / np.maximum(control.sum(axis=1), 1e-300)
    return share, switches / gains(arrays["steps"])


def measurements(arrays: Arrays) -> dict[str, Any]:
    steps = arrays["steps"]
    (share,), (switches,) = usage(arrays, [np.searchsorted(steps, 0.9 * steps[-1], "right") - 1, len(steps) - 1])
    control_cost, switch_cost = arrays["fees"]
    return {
        "last_cost": arrays["last_cost"].sum(axis=1).mean(),
        "human": {
            "name": str(arrays["agents"][0, arrays["human"]]),
            "control_cost": control_cost,
            "switch_cost": switch_cost,
            "share": share,
            "switches": switches,
        },
    }
