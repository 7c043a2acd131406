import numpy as np
import pytest

from coseed.agents.switching.counts import TransitionCounts


@pytest.mark.parametrize("seed", range(10))
def test_sparse_counts_equal_dense_ones(seed):
    rng = np.random.default_rng(seed)
    replicas, states, laws = rng.integers(1, 9, 3).tolist()
    counts, dense = TransitionCounts(replicas, states, laws), np.zeros((replicas, states, laws), int)
    for size in rng.integers(0, 25, 20):
        replica, law, successor, times = rng.integers((0, 0, 0, 1), (replicas, laws, states, 4), (size, 4), np.int32).T
        counts.add(replica, law, successor, times)
        np.add.at(dense, (replica, successor, law), times)
        starts, entry_laws, entry_counts = counts.state()["columns"]
        assert np.array_equal(np.diff(starts), np.count_nonzero(dense, axis=2).ravel())
        assert np.array_equal(entry_laws, np.nonzero(dense)[2])
        assert np.array_equal(entry_counts, dense[dense > 0])
        assert np.array_equal(counts.visits, dense.sum(axis=1))
