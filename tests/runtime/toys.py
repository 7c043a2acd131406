"""A plant and agents whose result depends on every step, and on which mishaps can be staged."""

import os
import signal
import time
from functools import partial
from pathlib import Path
from typing import ClassVar

from coseed.runtime import Job, Round
from coseed.runtime.state import Saved

MODULUS = 2**31 - 1
BUILT, SAVING = -1, -2  # in place of a step


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hang():
    time.sleep(3600)


def once(flag, mishap):
    """The mishap, for the first process to reach it only."""

    def staged():
        if not Path(flag).exists():
            Path(flag).touch()
            mishap()

    return staged


class Member(Saved):
    def reach(self, step):
        self.mishaps.get(step, lambda: None)()

    def state(self):
        self.reach(SAVING)
        return super().state()


class Mixer(Member):
    saved: ClassVar = {"memory": "memory"}

    def __init__(self, weight, mishaps):
        self.weight, self.mishaps, self.memory = weight, mishaps, 0
        self.reach(BUILT)

    def act(self, observation):
        self.reach(observation.step)
        self.memory = (self.memory * self.weight + observation.shared) % MODULUS
        return self.memory, os.environ.get("TOY_NODE")


class Tally(Member):
    """Its result also says at which step this object began, and on which nodes the team sat."""

    saved: ClassVar = {"total": "total", "steps": "steps"}

    def __init__(self, agents, horizon, mishaps):
        self.agents, self.horizon, self.mishaps = agents, horizon, mishaps
        self.total, self.steps, self.began, self.nodes = 1, 0, None, []
        self.reach(BUILT)

    def observe(self):
        self.began = self.began or self.steps + 1
        if self.steps < self.horizon:
            return Round(self.steps + 1, self.total, dict.fromkeys(range(self.agents)))
        return None

    def step(self, answers):
        self.steps += 1
        self.reach(self.steps)
        self.total = (3 * self.total + sum(answer for answer, _ in answers.values())) % MODULUS
        self.nodes = [os.environ.get("TOY_NODE"), *(answers[index][1] for index in range(self.agents))]

    def result(self):
        return {"total": self.total, "began": self.began, "nodes": self.nodes}


def toy_job(plant=None, agent=None, agents=1, horizon=20):
    """`plant` and `agent` map steps to what befalls the plant and the last agent there."""
    team = [partial(Mixer, 2 + index, (index == agents - 1 and agent) or {}) for index in range(agents)]
    return Job(partial(Tally, agents, horizon, plant or {}), team)


def expected_total(agents=1, horizon=20):
    total, memories = 1, [0] * agents
    for _ in range(horizon):
        memories = [(memory * (2 + index) + total) % MODULUS for index, memory in enumerate(memories)]
        total = (3 * total + sum(memories)) % MODULUS
    return total
