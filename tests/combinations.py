"""Studies that combine features at random. Each must give one result however it is run, or be refused at once."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import coseed
from tests.lq_studies import apart

HORIZON, REPLICAS = 90, 3
FAULTS = ("skip", "reseed", "restart", "roundoff", "drop", "delay")
LEARNERS = ("recommended", "ts-marl", "certainty-equivalence", "optimistic")


class Saturating:
    """The matrices, with states that act less as they grow."""

    def __init__(self, A, B):
        self.A, self.B = np.array(A), np.array(B)

    def reset(self, rng):
        self.rng, self.x = rng, np.zeros(len(self.A))
        return self.x

    def step(self, u):
        drift = (self.A * self.x / (1 + abs(self.x) / 50)).sum(axis=1) + (self.B * u).sum(axis=1)
        self.x = drift + self.rng.normal(0, 0.3, len(drift))
        return self.x

    def state(self):
        return self.x

    def restore(self, state):
        self.x = np.array(state)


def _plant(rng, sometimes):
    count, shape = int(rng.integers(2, 5)), rng.choice(["star", "star", "chain", "ring"])
    A, B = np.diag(rng.uniform(0.5, 0.9, count)), np.diag(rng.uniform(0.5, 2, count))
    pairs = [(0 if shape == "star" else n - 1, n) for n in range(1, count)] + [(count - 1, 0)] * int(shape == "ring")
    for source, target in pairs:
        A[target, source] = rng.uniform(-0.3, 0.3)
    system = {"A": A.tolist(), "B": B.tolist(), "noise": 0.09, "states": [1] * count, "inputs": [1] * count}
    if shape != "star":
        system["links"] = [[source + 1, target + 1, int(shape == "ring" or sometimes())] for source, target in pairs]
        system["unknown"] = [n for n in range(1, count + 1) if sometimes()] or [2]
    if sometimes():
        steps = [1, 40][: 1 + sometimes()]
        system["setpoint"] = [{"at": at, "value": rng.uniform(-1, 1, count).tolist()} for at in steps]
    if sometimes():
        system["offset"] = rng.uniform(-0.1, 0.1, count).tolist()
    if sometimes():
        system["input_limits"] = [-2, 2]
    return system, count


def combination(seed):
    rng = np.random.default_rng(seed)

    def sometimes():
        return bool(rng.random() < 0.4)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    system, count = _plant(rng, sometimes)
    study = {"kind": "lq", "horizon": HORIZON, "replicas": REPLICAS, "seed": seed, "system": system}
    study["learner"] = {"name": one_of(*LEARNERS), "heal": one_of("off", "off", "input", "message")}
    study["seeds"] = {"mode": one_of("common", "common", "state", "independent"), "sampler": one_of("keyed", "stream")}
    study["faults"] = [
        {"kind": kind, "agent": int(rng.integers(count)) + 1, "rate": 0.04} for kind in FAULTS if rng.random() < 0.2
    ]
    if rng.random() < 0.2:
        study["learner"]["input"] = "inferred"
    if rng.random() < 0.2:
        study["learner"]["initial_gain"] = [[-0.1]]
    if rng.random() < 0.25:
        study["simulator"] = {"python": f"{__name__}:Saturating", "options": {key: system[key] for key in "AB"}}
    if rng.random() < 0.15:
        study["changes"] = [{"at": 50, "B": 0.4}]
    return study | {"runtime": apart()}


def _interrupt(share):
    if share > 0.6:
        raise KeyboardInterrupt


def trial(seed):
    """The refusal, or None once every agent apart on `local` agrees with a packed run that was finished on `ray`."""
    study, rng = combination(seed), np.random.default_rng([seed, 1])
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        try:
            (whole,) = coseed.run(study, progress=(begun := []).append)
        except coseed.InputError as error:
            assert not begun and str(error).endswith("."), error
            return str(error)
        packing = {"agents_per_actor": int(rng.integers(2, 5)), "batch": int(rng.integers(1, 4))}
        study["runtime"] |= packing | {"checkpoint_every": 1e-9}
        with suppress(KeyboardInterrupt):
            coseed.run(study, out=(out := Path(folder, "out")), progress=_interrupt)
        assert not (out / "results.json").exists()
        (resumed,) = coseed.resume(out, engine="ray", set={"runtime.checkpoint_every": 30})
        assert resumed.summary.digest == whole.summary.digest
        for name in whole.arrays.keys() - {"seconds", "processes"}:
            np.testing.assert_array_equal(resumed[name], whole[name], name)
    return None
