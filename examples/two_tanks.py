"""A pump fills an upper tank, which drains into a lower one. All is in SI units. Run it with two_tanks.toml."""

from math import sqrt

GRAVITY = 9.81


class TwoTanks:
    def __init__(self, area=0.5, outlet=5e-4, height=2.0, seconds=20):
        self.area, self.outlet, self.height, self.seconds = area, outlet, height, seconds

    def reset(self, rng):
        self.rng, self.levels = rng, rng.uniform(0.2, 0.4, 2).tolist()
        return self.levels

    def step(self, u):
        (upper, lower), (pump,) = self.levels, u.tolist()
        splashes = self.rng.normal(0, 1.25e-4, 2).tolist()  # other flows, in m³/s
        for _ in range(self.seconds):  # Euler steps of a second, with Torricelli's law
            between, out = self.outlet * sqrt(2 * GRAVITY * upper), self.outlet * sqrt(2 * GRAVITY * lower)
            upper = min(max(upper + (pump + splashes[0] - between) / self.area, 0), self.height)
            lower = min(max(lower + (between + splashes[1] - out) / self.area, 0), self.height)
        self.levels = [upper, lower]
        return self.levels

    def state(self):
        return self.levels

    def restore(self, state):
        self.levels = state
