"""A new, nonlinear plant on coseed.runtime alone: inverted pendulums in a row, joined by springs.

Each agent sees its own pendulum only, and learns how heavy it is while holding it up.
"""

from functools import partial

import numpy as np

from coseed.runtime import Job, Round, Settings, run

DT, SPRING = 0.02, 2.0


class Pendulums:
    def __init__(self, weights, steps, seed):
        self.weights, self.steps, self.rng = np.array(weights), steps, np.random.default_rng(seed)
        self.now, self.angles, self.rates = 1, np.linspace(-1, 1.2, len(weights)), np.zeros(len(weights))

    def observe(self):
        if self.now > self.steps:
            return None
        return Round(self.now, shared=None, own=dict(enumerate(zip(self.angles, self.rates, strict=True))))

    def step(self, answers):
        torques = np.array([answers[index] for index in range(len(self.angles))])
        springs = SPRING * np.diff(np.sin(np.diff(self.angles)), prepend=0, append=0)
        gusts = 0.1 * self.rng.standard_normal(len(torques))
        self.rates = self.rates + DT * (self.weights * np.sin(self.angles) + springs + torques + gusts)
        self.angles = self.angles + DT * self.rates
        self.now += 1

    def result(self):
        return {"angles": self.angles}


class Balancer:
    """Cancels gravity by a least-squares estimate of the weight, and steers what is left."""

    def __init__(self, stiffness):
        self.stiffness, self.moment, self.precision, self.last = stiffness, 0.0, 1e-3, None

    def act(self, observation):
        angle, rate = observation.own
        if self.last is not None:
            lever, old_rate, torque = self.last
            self.moment += lever * ((rate - old_rate) / DT - torque)
            self.precision += lever**2
        torque = -self.moment / self.precision * np.sin(angle) - self.stiffness * (angle + rate)
        self.last = np.sin(angle), rate, torque
        return torque


plant = partial(Pendulums, weights=[9.8, 14.0, 20.0], steps=500, seed=0)
job = Job(plant, agents=[partial(Balancer, stiffness=6.0)] * 3)  # no agent's factory mentions the weights

outcome = run(job, Settings(engine="ray"))
print(f"final angles {outcome.result['angles'].round(3)}, in {len(outcome.processes)} processes")
