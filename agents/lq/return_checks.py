"""Checking the numbers that users' code returned, before they reach a kernel."""

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import AgentError
from coseed.numerics.arrays import Floats


def as_floats(value: ArrayLike, shape: tuple[int, ...], source: str, meaning: str, lenient: bool = False) -> Floats:
    """A new array of this shape, whose last axis the value may leave out if its length is 1.

    `lenient` also takes truth values, and a flat list for a matrix of one row. In the error, the value stands at
    the {} of `source`, and `meaning` says what the axes are.
    """
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        array = np.asarray(None)
    if array.dtype.kind not in ("biuf" if lenient else "iuf"):
        found = " ".join(repr(value)[:80].split())
    elif shape in (array.shape, (*array.shape, 1)) or (lenient and array.ndim < 2 and shape == (1, array.size)):
        return array.astype(float, order="C").reshape(shape)
    else:
        found = f"the shape {array.shape}"
    raise AgentError(f"{source.replace('{}', found)}. It must be real numbers of shape {shape}: {meaning}.")
