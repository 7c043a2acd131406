"""Keys of random streams. The hash is one-way, so a key tells nothing of the seed or of another key."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from coseed.numerics.arrays import Words


def derive_keys(seed: int, replicas: Iterable[int], purpose: str, owner: int | str = 0) -> Words:
    """The 128-bit keys of one random stream, one for each replica.

    Parameters
    ----------
    seed : int
        The seed of the whole run.
    replicas : iterable of int
        The numbers of the replicas. A replica's key does not depend on which others are asked for with it.
    purpose : str
        What the stream is for, such as "noise". Streams of different purposes are independent.
    owner : int or str
        Whose stream it is, such as an agent's number. Streams of different owners are independent.

    Returns
    -------
    ndarray of uint64, shape (replicas, 2)
        The two words of each key.
    """
    digests = b"".join(
        blake2b(f"{seed}/{replica}/{purpose}/{owner}".encode(), digest_size=16).digest() for replica in replicas
    )
    return np.frombuffer(digests, "<u8").reshape(-1, 2).copy()
