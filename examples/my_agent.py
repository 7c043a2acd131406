"""A plain agent: least squares, certainty equivalence and decaying probing. my_agent.toml runs it."""

import numpy as np
from scipy.linalg import solve_discrete_are

import coseed


class MyAgent(coseed.PlainAgent):
    def __init__(self, briefing, probing=1.0):
        self.briefing, self.probing = briefing, probing
        noise_level = np.trace(briefing.system(1).noise) / briefing.d
        self.precision = noise_level * np.linalg.inv(briefing.prior_cov)
        self.moments = briefing.prior_mean @ self.precision
        self.estimate = np.zeros(briefing.total_states)  # of all states, from what every agent sees
        self.gain = np.zeros((briefing.total_inputs, briefing.total_states))
        self.A, self.B, _, _ = briefing.whole_system(briefing.prior_mean)
        self.replan_at = 2

    def learn(self, step, x1, u1, next_x1):
        z = np.concatenate([x1, u1])
        self.precision += np.outer(z, z)
        self.moments += np.outer(next_x1, z)

    def act(self, step, x1, x):
        briefing, own = self.briefing, self.briefing.own
        if step >= self.replan_at:
            self.replan(np.linalg.solve(self.precision, self.moments.T).T)
            self.replan_at = 1.2 * step
        self.estimate[: briefing.d] = x1
        plan = self.gain @ self.estimate  # every agent works out every input
        plan[: briefing.m] += self.probing * step**-0.5 * briefing.rng.standard_normal(briefing.m)
        action = plan[own.inputs] + own.local_gain @ (x - self.estimate[own.states])
        self.estimate = self.A @ self.estimate + self.B @ plan
        return action

    def replan(self, theta):
        A, B, Q, R = self.briefing.whole_system(theta)
        try:
            P = solve_discrete_are(A, B, Q, R)
        except ValueError:  # this estimate cannot be stabilized, so keep the last gain
            return
        self.A, self.B, self.gain = A, B, -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
