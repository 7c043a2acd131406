"""The NumPy generators that users' code is handed, whose numbers are addressed rather than consumed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Address(NamedTuple):
    """A place in a bit generator's sequence. To go there, set ``bits.state = start``, which is quicker than seeding."""

    bits: np.random.BitGenerator
    start: Mapping[str, object]


def address(bits: np.random.BitGenerator, **words: ArrayLike) -> Address:
    """The place that has these words of state. They are not copied, so writing into them moves it."""
    return Address(bits, {**bits.state, "state": words})
