"""Studies with a simulator, for the tests."""

import numpy as np

import coseed
from coseed.config.overrides import merged
from coseed.numerics.keys import derive_keys
from tests.lq_studies import apart
from tests.study.test_resume import interrupt

A, B = np.array([[1, 0.1], [-0.1, 0.95]]), np.array([[0], [0.1]])  # a damped cart, in steps of 0.1
STEPS = 16


def study(simulator, changes=None, model=False):
    unknown = {"A": A, "B": B} if model else {"states": 2, "inputs": 1}
    tables = {"kind": "lq", "horizon": STEPS, "replicas": 3, "unknown": unknown | {"noise": 0.01}}
    tables |= {"simulator": simulator, "runtime": apart(), "record": {"trace": [0, 1, 2]}}
    return merged(tables, changes or {})


def run(simulator, changes=None, model=False):
    (arm,) = coseed.run(study(simulator, changes, model))
    return arm


def generator(replica, seed=0):
    return np.random.default_rng(derive_keys(seed, [replica], "noise")[0].tolist())


def steps_after_resume(tables, out):
    """How many steps `resume` takes after an interruption halfway. It must end with the undisturbed results."""
    legs = []
    interrupt(merged(tables, {"runtime.checkpoint_every": 1e-9}), out, 0.5)
    (resumed,), (whole,) = coseed.resume(out, progress=legs.append), coseed.run(tables)
    assert resumed.summary["digest"] == whole.summary["digest"]
    np.testing.assert_array_equal(resumed["cost"], whole["cost"])
    if "regret" in whole:
        np.testing.assert_array_equal(resumed["regret"], whole["regret"])
    return len(legs) - 1
