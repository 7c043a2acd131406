"""What the regression sees of a closed loop.

Matrices here are in the planning coordinates: the state is (x1, s) and the input (u1, c).
"""

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel
from coseed.numerics.linalg import copy_into
from coseed.numerics.matrices import identity


@allocating_kernel
def regressors(K: Floats, d: int, m: int) -> Floats:
    """Z with (x1, u1) = Z (x1, s) under the gain K."""
    Z = identity(d + m, K.shape[1])
    copy_into(Z[d:], K)
    return Z
