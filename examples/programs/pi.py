"""The twin of pi.c, which gives the same results to the bit."""

import numpy as np

import coseed


class PI(coseed.BatchedAgent):
    def __init__(self, briefing, gain=0.5):
        self.briefing, self.gain_of_error = briefing, gain
        self.total = np.zeros((briefing.replicas, len(briefing.own.Q)))

    def act(self, step, x1, x):
        error = x - self.briefing.setpoint()
        self.total += error
        return -self.gain_of_error * error - 0.05 * self.total + 0.1 * self.briefing.normals(x.shape[1])

    def restart(self, mask):
        self.total[mask] = 0
