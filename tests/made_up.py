"""Results of LQ arms whose costs are given, so that the right summary is known."""

from functools import cache
from types import SimpleNamespace

import numpy as np

import coseed
from coseed.analysis.opening import gather
from coseed.analysis.summary import Summarizer
from coseed.storage.stored_study import resolve

TOLD = "the team that is told the model"
STUDY = {"kind": "lq", "horizon": 30, "unknown": {"A": 0.5, "B": 1}, "record": {"disagreement": False}}
_SCORES = ("cost", "regret", "excess", "optimal_cost", "peak", "saturated")


@cache
def _plain(replicas):
    (arm,) = coseed.run(STUDY | {"replicas": replicas}, engine="local")
    return {name: values for name, values in arm.arrays.items() if not name.startswith(_SCORES)}


def arrays(cost, *, yardstick=None, optimal=None, **others):
    """Those of an arm whose replicas add up to these totals at a steady rate."""
    found = _plain(len(cost)) | others
    found["diverged_at"] = np.where(np.isinf(cost), 15, 0)
    share = found["steps"] / 30
    found["cost"] = np.outer(cost, share)
    if yardstick is not None:
        found["yardstick_cost"] = np.outer(yardstick, share)
        with np.errstate(invalid="ignore"):
            found["regret"] = np.where(np.isinf(found["cost"]), np.inf, found["cost"] - found["yardstick_cost"])
    if optimal is not None:
        found["optimal_cost"], found["regret"] = np.full(len(cost), optimal / 30), found["cost"] - optimal * share
        found["excess"] = abs(found["regret"])
    return found


def results_of(arms, sweep=None):
    """`arms` has each variant's arrays or, with a sweep, a list of them."""
    each = [one for part in arms.values() for one in (part if sweep else [part])]
    tables = {"replicas": len(each[0]["cost"]), "arms": {name: {} for name in arms}, "sweep": sweep or {}}
    study = coseed.load(STUDY | tables)
    fixed = {"marks": [], "apart": False, "warnings": []}
    experiments = [SimpleNamespace(**fixed, yardstick=TOLD if "yardstick_cost" in one else None) for one in each]
    summarizer = Summarizer(study, experiments, lambda arm: 0)
    for index, one in enumerate(each):
        summarizer.add(index, one)
    return gather(each, resolve(study, [{"batch": 1}] * len(each), [0] * len(each), {})[0], summarizer.summary())
