"""Comparing reduced solutions by their responses to a few states, which depend on neither basis nor units."""

from dataclasses import dataclass

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product
from coseed.numerics.riccati.solve import Regulators
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.regulators import LocalRegulators
from coseed.plant.lq.optimal.units import Units, inverse, quasi_random, spread

_PROBES = 4  # known states at which the gain and the cost-to-go are read
_FAINT = 1e-3  # agent 1's own gain is not judged against less than this share of the whole


@dataclass(frozen=True)
class Response:
    """A solution's costs, and the inputs that it gives to the probes.

    `costs` has the auxiliary cost and an estimate of the centralized one, and `terms` what cancels in them.

    `to_noise` has the gain's responses, agent 1's `m` first, to each state of system 1 and then to the probes, all of
    the noise's size. `as_given` has those to states of size one in the study's units, which magnify an error of
    the gain by up to `magnified`.
    """

    costs: Floats
    terms: Floats
    to_noise: Floats
    as_given: Floats
    magnified: float
    m: int

    @property
    def cancellation(self) -> float:
        return _ratio(self.terms, abs(self.costs))

    @property
    def amplification(self) -> float:
        """By how much a relative error of the planning problem may grow in these numbers."""
        return max(1, self.cancellation) * max(1, self.magnified / 3)

    def distance(self, other: "Response") -> float:
        """The largest relative difference in a cost, in the gain on noise or as given, or in agent 1's own gain."""
        error, whole, own = self.to_noise - other.to_noise, _norm(self.to_noise), np.s_[: self.m, :-_PROBES]
        errors = _norm(error), _norm(self.as_given - other.as_given), _norm(error[own])
        sizes = whole, _norm(self.as_given), _norm(self.to_noise[own]) + _FAINT * whole
        return _ratio(np.append(abs(self.costs - other.costs), errors), np.append(abs(self.costs), sizes))


def _norm(M: Floats) -> float:
    return float(np.sqrt(np.sum(M * M)))


def _ratio(parts: Floats, wholes: Floats) -> float:
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.max(parts[parts != 0] / wholes[parts != 0], initial=0))


class Probes:
    """The states at which each solution of one problem is read.

    `imbalance` is the ratio of the most to the least that a known state's noise matters.
    `units` are those of `model`, if they are not the study's. They must be diagonal.
    """

    def __init__(self, model: Model, local: LocalRegulators, theta: Floats, units: Units | None) -> None:
        d, m = model.d, model.m
        pattern = quasi_random((model.states[-1] - d) * _PROBES).reshape(-1, _PROBES)
        noise = np.sqrt(model.noise.diagonal())
        self.imbalance = spread(noise[d:] * inverse(local.state_units[d:]))
        x, u = (units.x.diagonal(), units.per_u.diagonal()) if units else map(np.ones, model.B.shape)
        self._sizes, self._per_u, self._reach = (noise, x), u[:, None], inverse(local.state_units[d:])
        self._states = [pattern * size[d:, None] for size in self._sizes]
        self._own_cost = np.sum(self._states[0] * (local.P[d:, d:] @ self._states[0]))
        self._own_inputs = np.split(local.K[m:, d:] @ np.hstack(self._states), 2, axis=1)
        self._W, self._theta, self._input_sizes = model.noise[:d, :d].toarray(), theta, local.input_sizes[m:]
        self._weights = abs(np.concatenate([local.Q.diagonal()[:d], local.R.diagonal()[:m]]))

    def response(self, V: Floats, L: Floats, found: Regulators) -> Response:
        d, m, P, K = len(self._W), len(found.K) - len(L), found.P, found.K
        own = abs(P.diagonal()[:d]) * (found.state_units[:d] > 0)
        sizes = np.sqrt(self._weights + np.sum(self._theta * self._theta * own[:, None], axis=0) + np.pad(own, (0, m)))
        summaries, inputs = [product(V, states) for states in self._states], []
        for size, s, own_inputs in zip(self._sizes, summaries, self._own_inputs, strict=True):
            plan = np.hstack([K[:, :d] * size[:d], product(K[:, d:], s)])
            inputs.append(np.vstack([plan[:m], product(plan[m:].T, L).T]))
            inputs[-1][m:, d:] += own_inputs
        input_sizes = np.append(sizes[d:], self._input_sizes)
        to_noise, as_given = inputs[0] * input_sizes[:, None], inputs[1] * self._per_u
        auxiliary, given = np.sum(P[:d, :d] * self._W), np.sum(self._weights[:d] * self._W.diagonal())
        shared = self._own_cost + np.sum(summaries[0] * product(P[d:, d:], summaries[0]))
        costs, terms = np.array([[auxiliary, auxiliary + shared], [given, given + self._own_cost]])
        most = np.append(sizes[:d], self._reach).max() * inverse(input_sizes).max()
        return Response(costs, terms, to_noise, as_given, float(most / (_norm(as_given) or np.inf)), m)
