"""Comparing reduced solutions by their responses to a few states, which depend on neither basis nor units."""

from dataclasses import dataclass

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, product
from coseed.numerics.riccati.solve import Regulators
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.regulators import LocalRegulators
from coseed.plant.lq.optimal.units import Units, inverse, quasi_random, spread

_PROBES = 4  # known states at which the gain and the cost-to-go are read
# No part of the gain, and no single input, is judged against less than these shares of the whole, in squares.
_FAINT_PART, _FAINT_INPUT = 1e-6, 1e-12


@dataclass(frozen=True)
class Response:
    """A solution's costs, and the inputs that it gives to the probes.

    `costs` has the auxiliary cost and an estimate of the centralized one, and `terms` what cancels in them.

    `inputs` has the gain's responses, agent 1's `m` first, to each state of system 1 and then to the probes, all of
    equal cost. `to_noise` has its responses to states of the noise's size. `as_given` has those to states of size
    one in the study's units, which magnify an error of the gain by up to `magnified`.
    """

    costs: Floats
    terms: Floats
    inputs: Floats
    to_noise: Floats
    as_given: Floats
    magnified: float
    m: int

    @property
    def cancellation(self) -> float:
        return _ratio(self.terms, abs(self.costs))

    def _squares(self, M: Floats) -> Floats:
        """Summed for each input of agent 1 over x1, and over the probes, and for all other inputs together."""
        first, others = np.split(M * M, [self.m])
        return np.hstack([first[:, :-_PROBES].sum(axis=1), first[:, -_PROBES:].sum(axis=1), others.sum()])

    def overall_distance(self, other: "Response") -> float:
        """The largest relative difference in a cost, or in the whole gain, be it on noise or as given."""
        errors = _norm(self.to_noise - other.to_noise), _norm(self.as_given - other.as_given)
        sizes = _norm(self.to_noise), _norm(self.as_given)
        return _ratio(np.append(abs(self.costs - other.costs), errors), np.append(abs(self.costs), sizes))

    def distance(self, other: "Response") -> float:
        """The same, with each part of the gain and each input judged on its own, as other units may stress it."""
        parts, inputs = self._squares(self.inputs), np.sum(self.to_noise * self.to_noise, axis=1)
        by_part = _ratio(self._squares(self.inputs - other.inputs), parts + _FAINT_PART * parts.sum())
        errors = np.sum(np.square(self.to_noise - other.to_noise), axis=1)
        by_input = _ratio(errors, inputs + _FAINT_INPUT * inputs.sum())
        return float(np.max([np.sqrt(by_part), np.sqrt(by_input), self.overall_distance(other)]))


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
        self._noise = np.sqrt(model.noise.diagonal())
        self._states = np.hstack([pattern * size[d:, None] for size in (local.state_units, self._noise)])
        self._own_inputs, noises = local.K[m:, d:] @ self._states, self._states[:, _PROBES:]
        self._own_cost = np.sum(noises * (local.P[d:, d:] @ noises))
        self.imbalance = spread(self._noise[d:] * inverse(local.state_units[d:]))
        x, u = (units.x.diagonal(), units.per_u.diagonal()) if units else map(np.ones, model.B.shape)
        self._given_x1, self._given_z, self._per_u = x[:d], pattern * x[d:, None], u[:, None]
        self._own_given, self._reach = local.K[m:, d:] @ self._given_z, inverse(local.state_units[d:])
        self._W, self._theta, self._input_sizes = model.noise[:d, :d].toarray(), theta, local.input_sizes[m:]
        self._weights = abs(np.concatenate([local.Q.diagonal()[:d], local.R.diagonal()[:m]]))

    def response(self, V: Floats, L: Floats, found: Regulators) -> Response:
        d, m, P, K = len(self._W), len(found.K) - len(L), found.P, found.K
        own = abs(P.diagonal()[:d]) * (found.state_units[:d] > 0)
        sizes = np.sqrt(self._weights + np.sum(self._theta * self._theta * own[:, None], axis=0) + np.pad(own, (0, m)))
        s = product(V, self._states)
        plan = np.hstack([K[:, :d], product(K[:, d:], s)])
        known = product(plan[m:].T, L).T
        known[:, d:] += self._own_inputs
        priced = np.vstack([plan[:m] * sizes[d:, None], known * self._input_sizes[:, None]])
        inputs = np.hstack([priced[:, :d] * inverse(sizes[:d]), priced[:, d:-_PROBES]])
        to_noise = np.hstack([priced[:, :d] * self._noise[:d], priced[:, -_PROBES:]])
        auxiliary, given = np.sum(P[:d, :d] * self._W), np.sum(self._weights[:d] * self._W.diagonal())
        shared = self._own_cost + np.sum(s[:, _PROBES:] * product(P[d:, d:], s[:, _PROBES:]))
        costs, terms = np.array([[auxiliary, auxiliary + shared], [given, given + self._own_cost]])
        as_given = self._as_given(V, L, K)
        most = np.append(sizes[:d], self._reach).max() * inverse(np.append(sizes[d:], self._input_sizes)).max()
        return Response(costs, terms, inputs, to_noise, as_given, float(most / (_norm(as_given) or np.inf)), m)

    def _as_given(self, V: Floats, L: Floats, K: Floats) -> Floats:
        d, m = len(self._W), len(K) - len(L)
        plan = np.hstack([K[:, :d] * self._given_x1, product(K[:, d:], product(V, self._given_z))])
        known = product(plan[m:].T, L).T
        known[:, d:] += self._own_given
        return as_float_array(np.vstack([plan[:m], known]) * self._per_u)
