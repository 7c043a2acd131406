"""The choice of a reduction: in which units it is built, how short it is cut, and whether it is accurate.

Its basis mixes states, which loses those in small units, and completing the square can cancel most digits. Where a
bound leaves doubt, the whole reduction is made again in other units, where it rounds otherwise, and two must agree.
"""

from dataclasses import dataclass, replace

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.answers import Answer, Questions
from coseed.plant.lq.optimal.assumptions import UnsolvableError, too_delicate
from coseed.plant.lq.optimal.planning import regulator
from coseed.plant.lq.optimal.reduction import Coordinates, truncations
from coseed.plant.lq.optimal.regulators import LocalRegulators, local_regulators, resummed
from coseed.plant.lq.optimal.subspace import EXACT
from coseed.plant.lq.optimal.units import Units, balanced_units, odd_units, spread

MAX_RANK = 600
_TOLERANCE = 1e-9  # a tenth of what is promised: errors are measured at the true parameter, and samples differ from it
_SHARES = (0.66, 0.72, 0.78, 0.84, 0.92)  # of the span, to which it may be cut
_SMALL = 200  # states, up to which the dense path costs so little that less doubt is reason enough to take it
_ROUNDING = 4e-16


@dataclass(frozen=True)
class _Solved:
    """`K` is the gain in the coordinates, and `doubt` that of their Riccati equation."""

    coordinates: Coordinates
    K: Floats
    answer: Answer
    doubt: float


class _Span:
    """A problem's dominant span, built in the given units or in balanced ones, and its solutions at `theta`.

    `units` are those of `model`, if they are not the study's.
    """

    def __init__(
        self, model: Model, local: LocalRegulators, theta: Floats, most: int, balanced: bool, units: Units | None = None
    ) -> None:
        self._model, self._local, self._theta = model, local, theta
        self._questions = Questions(model, local, theta, units)
        self._units = balanced_units(model, local) if balanced else None
        if self._units:  # the known systems are solved anew, since their P then has all its digits in every direction
            model = self._units.model(model)
            local = resummed(model, local_regulators(model, str))
        self._truncations = truncations(model, local, most, by_halves=balanced)
        self.too_large = self._truncations is None
        self.whole = self._solve(self._truncations[0]) if self._truncations else None

    def _solve(self, rank: int) -> _Solved | None:
        assert self._truncations
        cut, units, d, m = self._truncations[1](rank), self._units, self._model.d, self._model.m
        if units:
            cut = replace(
                cut,
                V=as_float_array(cut.V @ units.x[d:, d:]),
                L=as_float_array(cut.L @ units.per_u[m:, m:]),
                P0=self._local.P,
            )
        found = regulator(cut.planning, self._theta)
        return found and _Solved(cut, found.K, self._questions.answer(cut.V, cut.L, found), float(found.doubt))

    def _equals_whole(self, cut: _Solved) -> bool:
        assert self.whole
        if self._units:
            return self.whole.answer.distance(cut.answer) <= _TOLERANCE
        exact, error, d, m = self.whole.K, self.whole.K.copy(), self._model.d, self._model.m
        error[: len(cut.K), : cut.K.shape[1]] -= cut.K  # both bases of a truncation are the whole one's first rows
        return bool(
            np.sum(error**2) <= _TOLERANCE**2 * min(1, np.sum(exact**2))
            and np.sum(error[:m, :d] ** 2) <= (3 * _TOLERANCE) ** 2 * np.sum(exact[:m, :d] ** 2)
            and self.whole.answer.overall_distance(cut.answer) <= 3 * _TOLERANCE
        )

    def shortest(self) -> Coordinates:
        """The shortest of a few truncations whose gain is stable, and whose gain and costs equal the whole span's."""
        assert self.whole
        size = len(self.whole.coordinates.V)
        cuts = map(self._solve, sorted({round(share * size) for share in _SHARES} - {size}))
        return next((cut for cut in cuts if cut and self._equals_whole(cut)), self.whole).coordinates

    def is_beyond_doubt(self) -> bool:
        """By an estimate of the error that costs nothing, and that mostly overstates it."""
        if not self.whole:
            return False
        model, local, m = self._model, self._local, self._model.m
        doubt = local.doubt + self.whole.doubt + EXACT * self._questions.imbalance
        if not self._units:
            mixed = (local.per_state[model.d :], local.push[m:], np.sqrt(model.R.diagonal()[m:]))
            doubt += EXACT * sum(map(spread, mixed)) + _ROUNDING / 4 * model.systems
        return doubt * max(1, self.whole.answer.cancellation) * max(1, self.whole.answer.magnified / 3) <= _TOLERANCE

    def agrees_with(self, other: "_Span") -> bool:
        if not (self.whole and other.whole and _ROUNDING * self.whole.answer.cancellation <= _TOLERANCE):
            return False
        tolerance = _TOLERANCE / 3 if self._model.states[-1] <= _SMALL else 3 * _TOLERANCE
        return self.whole.answer.distance(other.whole.answer) <= tolerance


def reduced_coordinates(
    model: Model, local: LocalRegulators, theta: Floats, most: int, worthwhile: float
) -> Coordinates | None:
    """Coordinates that are accurate at `theta`. Raises UnsolvableError if there are none.

    None if the span has more than `most` dimensions, or if more than `worthwhile` states and inputs are left.
    """

    def worth(cut: Coordinates) -> Coordinates | None:
        return cut if len(cut.V) + len(cut.L) <= worthwhile else None

    given = _Span(model, local, theta, most, balanced=False)
    cut = worth(given.shortest()) if given.whole else None
    if (given.whole and not cut) or given.is_beyond_doubt() or (given.too_large and worthwhile < np.inf):
        return cut
    try:
        balanced = _Span(model, local, theta, most, balanced=True)
        if given.agrees_with(balanced):
            return cut
        if balanced.too_large:
            return None
        if balanced.is_beyond_doubt() or (balanced.whole and balanced.agrees_with(_twin(model, theta))):
            return worth(balanced.shortest())
    except UnsolvableError:  # rounding has left a known system without a solution in the other units
        pass
    raise too_delicate()


def _twin(model: Model, theta: Floats) -> _Span:
    units = odd_units(model)
    other = units.model(model)
    return _Span(other, local_regulators(other, str), units.theta(theta), 2 * MAX_RANK, balanced=True, units=units)
