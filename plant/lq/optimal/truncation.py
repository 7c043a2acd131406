"""The choice of a reduction: in which units it is built, how short it is cut, and whether it is accurate.

Its basis mixes states, which loses those in small units, and completing the square can cancel most digits. So:

1. The span is built in the given units, and cut to the shortest of `_SHARES` whose solution equals the whole span's.
2. That is taken if an estimate of its error is at most `_TOLERANCE`.
3. Otherwise it stays if its costs and its gain prove to be within `_KEPT` of a second solution. That is
   the dense one for a tiny system, and then a reduction in balanced units, where it rounds otherwise.
   A large system first tries one with a shorter span, which is enough to confirm most.
4. If not, the balanced one is taken, provided that its own estimate is small or that a third, made in slightly
   different units, agrees with it. Failing that, there is no reduction.
"""

from dataclasses import dataclass, replace

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array
from coseed.numerics.riccati.solve import TRUSTED, Regulators
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.assumptions import UnsolvableError, ill_conditioned
from coseed.plant.lq.optimal.planning import regulator
from coseed.plant.lq.optimal.probes import Probes, Response
from coseed.plant.lq.optimal.reduction import Coordinates, dense_coordinates, truncations
from coseed.plant.lq.optimal.regulators import LocalRegulators, local_regulators, resummed
from coseed.plant.lq.optimal.subspace import EXACT
from coseed.plant.lq.optimal.units import Units, balanced_units, perturbed_units, spread

MAX_RANK = 600
_TOLERANCE = 1e-9  # a tenth of what is promised: errors are measured at the nominal parameter, and samples differ
_KEPT = 5e-9  # half of what is promised, since a distance is read at a few probes only
_SHARES = (0.66, 0.72, 0.78, 0.84, 0.92)  # of the span, to which it may be cut
_SMALL = 200  # states, up to which the dense path costs so little that a smaller error is reason enough to take it
_TINY = 40  # states, up to which a dense solve is a quicker check than a second reduction
_ROUNDING = 4e-16
_ROUGH = 1e-6  # the tolerance of a solve that only screens a truncation
_WORTH_DROPPING = 100 * EXACT  # a floor that halves the work


@dataclass(frozen=True)
class _Solved:
    """A truncation with its gain K, its response to the probes, and the estimated error of its Riccati solution."""

    coordinates: Coordinates
    K: Floats
    response: Response
    error: float


class _Span:
    """A problem's dominant span, built in the given units or in balanced ones, and its solutions at `theta`.

    `units` are those of `model`, if they are not the study's. Directions below `floor` times the first are dropped.
    """

    def __init__(
        self,
        model: Model,
        local: LocalRegulators,
        theta: Floats,
        most: int,
        balanced: bool,
        units: Units | None = None,
        floor: float = EXACT,
    ) -> None:
        self._model, self._local, self._theta = model, local, theta
        self._probes = Probes(model, local, theta, units)
        self._units = balanced_units(model, local) if balanced else None
        if self._units:  # the known systems are solved anew, since their P then has all its digits in every direction
            model = self._units.model(model)
            local = resummed(model, local_regulators(model, str, refined=True))
        self._truncations = truncations(model, local, most, balanced, floor)
        self.too_large = self._truncations is None
        self.whole = self._solve(self._truncations[0]) if self._truncations else None

    def _solve(self, rank: int) -> _Solved | None:
        assert self._truncations
        cut, units, d, m = self._truncations[1](rank, bool(self._units)), self._units, self._model.d, self._model.m
        if units:
            V, L = as_float_array(cut.V @ units.x[d:, d:]), as_float_array(cut.L @ units.per_u[m:, m:])
            cut = replace(cut, V=V, L=L, P0=self._local.P, local=self._local)
        return self._solved(cut, regulator(cut.planning, self._theta))

    def _may_do(self, rank: int) -> bool:
        """Whether a truncation is worth solving accurately. Refinement takes three times as long as doubling."""
        assert self.whole and self._truncations
        if not self._is_negligible(self.whole.K[:, : self._model.d + rank]):
            return False
        if self.whole.error <= TRUSTED:
            return True
        cut = self._truncations[1](rank, False)
        rough = self._solved(cut, regulator(cut.planning._replace(tolerance=np.array([_ROUGH])), self._theta))
        return bool(rough and self._equals_whole(rough))

    def dense(self) -> _Solved | None:
        """The solution without a reduction, if that is cheap. Like a reduced P, its own leaves out the local one."""
        if self._model.states[-1] > _TINY:
            return None
        whole = dense_coordinates(self._model, self._local)
        found = regulator(whole.planning, self._theta)
        found = found._replace(P=found.refined_P - self._local.P.toarray(), K=found.refined_K)
        return self._solved(whole, found)

    def _solved(self, cut: Coordinates, found: Regulators) -> _Solved | None:
        if not found.solved:
            return None
        return _Solved(cut, found.K, self._probes.response(cut.V, cut.L, found), float(found.error))

    def _equals_whole(self, cut: _Solved) -> bool:
        assert self.whole
        distance = self.whole.response.distance(cut.response)
        if self._units:
            return distance <= _TOLERANCE
        return distance <= 3 * _TOLERANCE and self._is_negligible(cut.K)

    def _is_negligible(self, K: Floats) -> bool:
        """Whether the whole span's gain differs little from K, whose bases are the first rows of its own."""
        assert self.whole
        exact, error, d, m = self.whole.K, self.whole.K.copy(), self._model.d, self._model.m
        error[: len(K), : K.shape[1]] -= K
        in_corner = np.sum(error[:m, :d] ** 2) <= (3 * _TOLERANCE) ** 2 * np.sum(exact[:m, :d] ** 2)
        return bool(in_corner and np.sum(error**2) <= _TOLERANCE**2 * min(1, np.sum(exact**2)))

    def shortest(self) -> _Solved:
        """The shortest of a few truncations whose gain is stable, and whose gain and costs equal the whole span's."""
        assert self.whole
        size = len(self.whole.coordinates.V)
        ranks = sorted({round(share * size) for share in _SHARES} - {size})
        cuts = map(self._solve, ranks if self._units else filter(self._may_do, ranks))
        return next((cut for cut in cuts if cut and self._equals_whole(cut)), self.whole)

    def harmless_floor(self) -> float:
        """The share below which a balanced span may drop directions, by the estimate of `is_surely_accurate`."""
        assert self.whole
        return _TOLERANCE / (max(1, self._probes.imbalance) * self.whole.response.amplification)

    def is_surely_accurate(self) -> bool:
        """By an estimate of the error that costs nothing, and that mostly overstates it."""
        if not (self.whole and self._truncations):
            return False
        model, local, m, response = self._model, self._local, self._model.m, self.whole.response
        error = local.error + self.whole.error + EXACT * self._probes.imbalance
        if not self._units:
            mixed = (local.state_units[model.d :], local.input_sizes[m:], np.sqrt(model.R.diagonal()[m:]))
            error += EXACT * sum(map(spread, mixed)) + _ROUNDING / 4 * model.systems
        if not error * response.amplification <= _TOLERANCE:
            return False
        if self._units:
            return True
        checked = self._truncations[1](self._truncations[0], True)  # the estimate does not cover a misled pivot
        if np.array_equal(checked.planning.offset, self.whole.coordinates.planning.offset):
            return True
        return _agree(self.whole, self._solved(checked, regulator(checked.planning, self._theta)), _TOLERANCE)


def _agree(one: _Solved | None, other: _Solved | None, tolerance: float) -> bool:
    """Whether two solutions are within `tolerance`, and cancel too few digits to share a larger error."""
    if not (one and other and _ROUNDING * one.response.cancellation <= _TOLERANCE):
        return False
    return one.response.distance(other.response) <= tolerance


def reduced_coordinates(
    model: Model, local: LocalRegulators, theta: Floats, most: int, worthwhile: float
) -> Coordinates | None:
    """Coordinates that are accurate at `theta`. Raises UnsolvableError if there are none.

    None if the span has more than `most` dimensions, or if more than `worthwhile` states and inputs are left.
    """

    def is_worthwhile(cut: _Solved) -> bool:
        return len(cut.coordinates.V) + len(cut.coordinates.L) <= worthwhile

    given = _Span(model, local, theta, most, balanced=False)
    cut = given.shortest() if given.whole else None
    if (cut and not is_worthwhile(cut)) or (given.too_large and worthwhile < np.inf):
        return None
    if cut and (given.is_surely_accurate() or _agree(cut, given.dense(), _KEPT)):
        return cut.coordinates
    try:
        refined = local_regulators(model, str, refined=True) if local.error > TRUSTED else local
        if cut and model.states[-1] > _SMALL and (floor := given.harmless_floor()) > _WORTH_DROPPING:
            rough = _Span(model, refined, theta, most, balanced=True, floor=floor)
            if _agree(cut, rough.whole, _KEPT - _TOLERANCE):
                return cut.coordinates
        balanced = _Span(model, refined, theta, most, balanced=True)
        if cut and _agree(cut, balanced.whole, _KEPT):
            return cut.coordinates
        if balanced.too_large:
            return None
        tolerance = _TOLERANCE / 3 if model.states[-1] <= _SMALL else 3 * _TOLERANCE
        if balanced.is_surely_accurate() or _agree(balanced.whole, _in_perturbed_units(model, theta), tolerance):
            cut = balanced.shortest()
            return cut.coordinates if is_worthwhile(cut) else None
    except UnsolvableError:  # rounding has left a known system without a solution in the other units
        pass
    raise ill_conditioned()


def _in_perturbed_units(model: Model, theta: Floats) -> _Solved | None:
    units = perturbed_units(model)
    other = units.model(model)
    local = local_regulators(other, str, refined=True)
    return _Span(other, local, units.theta(theta), 2 * MAX_RANK, balanced=True, units=units).whole
