"""Lemma 1: the optimal team and its cost, for a known parameter of system 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, product
from coseed.numerics.riccati.solve import TOLERANCE, solve_riccati
from coseed.numerics.sparse import Rows, rows_of
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.assumptions import MAX_DENSE, UnsolvableError, broken_assumption, irreducible, unsolvable
from coseed.plant.lq.optimal.planning import regulator
from coseed.plant.lq.optimal.reduction import Coordinates, dense_coordinates, with_identity, with_movable_modes
from coseed.plant.lq.optimal.regulators import LocalRegulators, local_regulators
from coseed.plant.lq.optimal.truncation import MAX_RANK, reduced_coordinates
from coseed.plant.lq.scoring import ScoringModel

_WORTH_REDUCING = 0.75  # of the dense path's states and inputs


@dataclass(frozen=True)
class Optimum:
    """The optimal team for one [A B] of system 1, `theta`.

    `gain` is in planning coordinates, transposed, and `P` is the planning model's cost-to-go. `cost` is J, which is
    `auxiliary_cost` plus the known systems' own costs. A controller that sees all states has `centralized_cost`.
    """

    theta: Floats
    gain: Floats
    P: Floats
    cost: float
    auxiliary_cost: float
    centralized_cost: float


class Problem:
    """The team's control problem, with all that can be worked out from public knowledge, once for every episode.

    It holds no true parameter, so agents can be built from it alone.

    Parameters
    ----------
    model
        All of the plant but system 1's [A B].
    nominal
        A solvable [A B] of system 1, such as a draw from the prior, at which the reduction is checked. It decides
        how many coordinates are kept, and so the last bits of every gain. Zero is a poor choice: its gain vanishes,
        so a reduction may fail the check that it would pass elsewhere.
    key_of
        From a system's index to its name in an error.
    path
        Whether to plan on the whole state or on a reduction. "auto" reduces where that is accurate and pays.

    Attributes
    ----------
    local
        The known systems' own regulators.
    coordinates
        The coordinates in which agents plan.
    known_costs
        Each known system's cost under its own noise.
    """

    def __init__(
        self,
        model: Model,
        nominal: Floats,
        key_of: Callable[[int], str] = lambda system: f"system {system + 1}",
        path: Literal["auto", "dense", "reduced"] = "auto",
    ) -> None:
        self.model, self._key_of = model, key_of
        self.coordinates = self._choose_coordinates(local_regulators(model, key_of), nominal, path)
        self.local = self.coordinates.local
        self.known_costs: Floats = np.add.reduceat((self.local.P * model.noise).sum(axis=1), model.states[:-1])[1:]

    def _choose_coordinates(self, local: LocalRegulators, theta: Floats, path: str) -> Coordinates:
        model = self.model
        states, inputs = model.B.shape
        fits, coupled = max(states, inputs) <= MAX_DENSE, model.known_costs_are_coupled()
        forced = path == "reduced" or not fits
        if not coupled and (forced or (path == "auto" and states - model.d > 2)):
            most = MAX_RANK if forced else min(MAX_RANK, states - model.d)
            worthwhile = np.inf if forced else _WORTH_REDUCING * (states - model.d + inputs - model.m)
            try:
                if reduced := reduced_coordinates(model, local, theta, most, worthwhile):
                    return reduced
            except UnsolvableError:
                if error := self._broken_assumption(local, theta):
                    raise error from None
                if not fits:
                    raise
        if not fits:
            cause = f"known: the systems reach system 1's cost through more than {MAX_RANK} combinations of states"
            raise irreducible() if coupled else irreducible(cause)
        return dense_coordinates(model, local)

    def coordinates_for(self, delta: float) -> Coordinates:
        """The coordinates of agents that accept a sample only if its closed loop's radius is below `delta`."""
        return with_movable_modes(self.model, self.coordinates, delta)

    def optimum(self, theta: Floats) -> Optimum:
        """The optimal team if system 1's [A B] is `theta`. Raises InputError where Assumption 1 fails."""
        found = regulator(self.coordinates.planning, theta)
        if not found.solved:
            raise self._broken_assumption(self.local, theta) or unsolvable(self._key_of(0))
        P, (auxiliary, centralized) = found.P, self._costs(found.P)
        if not np.array_equal(P, found.refined_P):  # correlated noise can magnify an error within the tolerance
            refined = self._costs(found.refined_P)
            if not np.allclose((auxiliary, centralized), refined, rtol=TOLERANCE, atol=0):
                P, (auxiliary, centralized) = found.refined_P, refined
        cost = auxiliary + float(self.known_costs.sum())
        return Optimum(theta, as_float_array(found.K.T), P, cost, auxiliary, centralized)

    def _costs(self, P: Floats) -> tuple[float, float]:
        """The auxiliary and the centralized cost."""
        P0, noise, d = self.coordinates.P0, self.model.noise, self.model.d
        auxiliary = np.sum(P[:d, :d] * noise[:d, :d].toarray())  # P0 is zero for system 1
        return float(auxiliary), float((P0 * noise).sum() + np.sum(P * self._planning_noise))

    @cached_property
    def _planning_noise(self) -> Floats:
        T = with_identity(self.model.d, self.coordinates.V)
        return product(T, self.model.noise @ T.T)

    def _broken_assumption(self, local: LocalRegulators, theta: Floats) -> UnsolvableError | None:
        """The error if system 1's own modes break Assumption 1. Those of the known systems have passed."""
        d, m = self.model.d, self.model.m
        A, B, Q, R = theta[:, :d], theta[:, d:], local.Q[:d, :d].toarray(), local.R[:m, :m].toarray()
        alone = solve_riccati(A[None], B[None], Q[None], R[None])
        return None if alone.solved[0] else broken_assumption(self._key_of(0), A, B, Q)

    def radius(self, optimum: Optimum) -> float:
        """The spectral radius of the optimal closed loop A + BK, less the modes that a reduction leaves out."""
        d, m, K = self.model.d, self.model.m, optimum.gain.T
        top = optimum.theta[:, d:] @ K[:m]
        top[:, :d] += optimum.theta[:, :d]
        loop = np.vstack([top, self.coordinates.dynamics.T @ np.vstack([np.eye(len(K.T)), K])])
        return float(abs(np.linalg.eigvals(loop)).max())

    @cached_property
    def local_gain(self) -> Rows:
        """From the known states to the known inputs, by each system's own regulator."""
        return rows_of(self.local.K[self.model.m :, self.model.d :])

    @cached_property
    def _scoring(self) -> ScoringModel:
        """What does not depend on system 1's parameter."""
        model, coordinates = self.model, self.coordinates
        d, m = model.d, model.m
        return ScoringModel(
            cost=rows_of(sparse.block_diag([model.Q, model.R])),
            setpoint=rows_of(sparse.csr_array((0, 0))),
            public_x0=np.zeros(model.states[-1]),
            local_gain=self.local_gain,
            local_loop=rows_of(self.local.A[d:, d:]),
            input_weight=rows_of(model.R + model.B.T @ coordinates.P0 @ model.B),
            summary=as_float_array(coordinates.V),
            corrections=as_float_array(coordinates.L.T),
            moves=as_float_array(with_identity(m, (model.B[d:, m:].T @ coordinates.V.T)).T),
            gain=np.empty((0, 0, 0)),
            move_weight=np.empty((0, 0, 0)),
            optimal_cost=np.zeros(1),
            miss=np.empty((0, 0)),
        )

    def scoring_model(self, optima: list[Optimum], centralized: bool) -> ScoringModel:
        """What the plant scores replicas against: one optimum for all, one each, or none."""
        if not optima:
            return self._scoring
        d, m = self.model.d, self.model.m
        effect = with_identity(m, np.eye(len(self.coordinates.V)))[m:]
        effect[:, :m] = self.coordinates.planning.B[d:, :m]
        weights = []
        for optimum in optima:
            whole = np.vstack([np.pad(optimum.theta[:, d:], ((0, 0), (0, len(effect)))), effect])
            weights.append(product(whole.T, optimum.P, whole).T)
        return self._scoring._replace(
            gain=as_float_array([optimum.gain.T for optimum in optima]),
            move_weight=as_float_array(weights),
            optimal_cost=as_float_array([one.centralized_cost if centralized else one.cost for one in optima]),
        )
