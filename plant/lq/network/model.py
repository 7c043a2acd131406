"""What everybody knows of a network: all of it but the unknown systems' rows of [A B]."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.model import Model, Sparse
from coseed.plant.lq.network.graph import Graph


class Hidden(NamedTuple):
    """An unknown system's part of [A B]. Its `columns` are its own states, its own inputs, and then its parents'."""

    system: int
    rows: Ints
    columns: Ints


@dataclass(frozen=True)
class Network:
    """The `model` has zeros in the rows of the `unknown` systems. Every coupling has a path of delay 0 or 1.

    A vector of *parameters* holds those rows: each unknown system's block in turn, row by row. A vector of *models*
    goes on with their gains on the first `learned` signals, in the same order.
    """

    model: Model
    graph: Graph
    unknown: Sequence[Hidden]
    learned: int = 0

    @cached_property
    def bounds(self) -> Ints:
        """Where each unknown system's parameters begin, followed by the number of all."""
        return np.cumsum([0, *(len(hidden.rows) * len(hidden.columns) for hidden in self.unknown)])

    @cached_property
    def places(self) -> Ints:
        """A row with each parameter's row in [A B], and a row with its column."""
        grids = [np.meshgrid(hidden.rows, hidden.columns, indexing="ij") for hidden in self.unknown]
        return np.hstack([np.empty((2, 0), np.int64), *(np.reshape(grid, (2, -1)) for grid in grids)])

    @cached_property
    def model_places(self) -> Ints:
        """Like `places`, for a vector of models and [A B G]."""
        rows, signals = np.unique(self.places[0]), sum(self.model.B.shape) + np.arange(self.learned)
        return np.hstack([self.places, np.reshape(np.meshgrid(rows, signals, indexing="ij"), (2, -1))])

    @cached_property
    def blocks(self) -> Sequence[Ints]:
        """For each unknown system, where a vector of models has the entries of its rows, as a matrix."""
        rows = self.model_places[0]
        return [np.array([np.flatnonzero(rows == row) for row in hidden.rows]) for hidden in self.unknown]

    def dynamics(self, parameters: Floats) -> Sparse:
        """The whole [A B] for these parameters."""
        known = sparse.hstack([self.model.A, self.model.B], format="csr")
        return known + sparse.csr_array((parameters, self.places), known.shape)
