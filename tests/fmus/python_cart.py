"""The cart of cart.c for PythonFMU, which makes FMI 2. At each step it reads its stiffness from its resources."""

from pathlib import Path

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Integer, Real


class PythonCart(Fmi2Slave):
    def __init__(self, **keys):
        super().__init__(**keys)
        self.position, self.speed, self.force, self.damping, self.seed = 1.0, 0.0, 0.0, 0.5, 0
        self.wind = 0.0
        parameter = {"causality": Fmi2Causality.parameter, "variability": Fmi2Variability.tunable}
        self.register_variable(Real("position", causality=Fmi2Causality.output))
        self.register_variable(Real("speed", causality=Fmi2Causality.output))
        self.register_variable(Real("force", causality=Fmi2Causality.input))
        self.register_variable(Real("wind", causality=Fmi2Causality.input))
        self.register_variable(Real("damping", **parameter))
        self.register_variable(Integer("seed", **parameter))

    def do_step(self, time, step):
        stiffness, noise = float(Path(self.resources, "stiffness.txt").read_text()), 0.0
        if self.seed:
            self.seed = (self.seed * 1664525 + 1013904223) % 2**32
            noise = self.seed / 2**32 - 0.5
        push = self.force - stiffness * self.position - self.damping * self.speed + noise + self.wind
        self.position, self.speed = self.position + step * self.speed, self.speed + step * push
        return True
