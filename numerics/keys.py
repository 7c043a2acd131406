"""Keys of random streams. The hash is one-way, so a key tells nothing of the seed or of another key."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from coseed.numerics.arrays import Words


def derive_keys(seed: int, replicas: Iterable[int], purpose: str, owner: int | str = 0) -> Words:
    """One 128-bit key for each replica, as an array of shape (replicas, 2)."""
    digests = b"".join(
        blake2b(f"{seed}/{replica}/{purpose}/{owner}".encode(), digest_size=16).digest() for replica in replicas
    )
    return np.frombuffer(digests, "<u8").reshape(-1, 2).copy()
