"""A plant that is given as [unknown], [[known]] and [cost], with its shapes and sizes checked."""

from itertools import pairwise

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.fleets import Fleet
from coseed.lq.build_plant.shapes import Sizes, Weight, dynamics, shaped
from coseed.lq.spec import MAX_KNOWN_SYSTEMS, MAX_SIZE, LinearSpec
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.optimal.assumptions import MAX_DENSE, irreducible
from coseed.runtime.system.memory import require_memory

_FLEET_ENTRY_BYTES = 120  # of a number in a known system's matrices, at the peak of assembling and solving them
_DENSE_ENTRY_BYTES = 56  # of a number in a weight for the whole system, at the peak of checking it


def _couples(M: Floats, bounds: Ints) -> bool:
    """Whether M's symmetric part has an entry between two of the blocks that have these bounds."""
    return any((M[first:stop, stop:] != -M[stop:, first:stop].T).any() for first, stop in pairwise(bounds))


class Blocks:
    """A, B, Q, R, `noise` and `x0` are system 1's. `cost` has those of the whole system's Q and R that are given."""

    def __init__(self, spec: LinearSpec) -> None:
        unknown = spec.unknown
        assert unknown is not None and unknown.A is not None and unknown.B is not None
        self.A, self.B = dynamics("unknown", unknown.A, unknown.B, MAX_SIZE)
        self.sample_time = unknown.sample_time
        d, m = self.B.shape
        self.Q = Weight("unknown.Q", unknown.Q, d, "like A", definite=False)
        self.R = Weight("unknown.R", unknown.R, m, "for the columns of B", definite=True)
        self.noise = Weight("unknown.noise", unknown.noise, d, "like A", definite=False)
        self.x0 = shaped("unknown.x0", unknown.x0.squeeze(), d, 1, "one number a state").ravel()
        self.fleets = fleets = [Fleet(f"known.{index}", known, d, m) for index, known in enumerate(spec.known)]
        if (systems := sum(fleet.count for fleet in fleets)) > MAX_KNOWN_SYSTEMS:
            raise InputError(f"known: there are more than {MAX_KNOWN_SYSTEMS:,} systems. Lower the counts.")
        states = d + sum(fleet.count * fleet.states for fleet in fleets)
        inputs = m + sum(fleet.count * fleet.inputs for fleet in fleets)
        self.sizes = Sizes(d, m, 1 + systems, states, inputs)
        self._matrices = {name: M for name, M in spec.cost if M is not None and M.size > 1}
        self.cost = {
            name: Weight(
                f"cost.{name}",
                M if M.size > 1 else M.reshape(()),
                states if name == "Q" else inputs,
                "for the whole system",
                definite=name == "R",
            )
            for name, M in spec.cost
            if M is not None
        }
        if max(states, inputs) > MAX_DENSE and self._is_coupled():
            raise irreducible()
        self.check_memory()

    def _is_coupled(self) -> bool:
        fleets, counts = self.fleets, [fleet.count for fleet in self.fleets]
        for name, M in self._matrices.items():
            sizes = np.repeat([fleet.states if name == "Q" else fleet.inputs for fleet in fleets], counts)
            if _couples(M, np.cumsum([self.sizes.d if name == "Q" else self.sizes.m, *sizes])):
                return True
        return False

    def check_memory(self) -> None:
        systems, tables = self.sizes.systems - 1, len(self.fleets)
        what = f"known: {systems:,} systems in {tables:,} tables"
        if tables == 1:
            what = f"known.0.count: {systems:,} systems of this size"
        require_memory(_FLEET_ENTRY_BYTES * sum(fleet.entries for fleet in self.fleets), what, "Use fewer.")
        for name, M in self._matrices.items():
            what = f"cost.{name}: its {M.size:,} entries"
            require_memory(_DENSE_ENTRY_BYTES * M.size, what, "Give each system its own block.")
