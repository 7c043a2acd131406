import gc
import weakref
from copy import deepcopy
from typing import NamedTuple

import numba
import numpy as np
import pytest

from coseed.numerics.jit import bind, pinned


class Inner(NamedTuple):
    picks: object
    mask: object


class Outer(NamedTuple):
    totals: object
    inner: object
    table: object


@numba.njit
def add_picked(arrays):
    for row in range(arrays.table.shape[0]):
        for pick in arrays.inner.picks:
            arrays.totals[row] += arrays.table[row, pick] * arrays.inner.mask[row]


def test_a_kernel_works_in_place_on_pinned_arrays_of_any_layout_and_keeps_them_alive():
    totals, table = np.zeros(3), np.arange(60.0).reshape(10, 6).T[::2, ::-1]
    picks, mask = np.array([7, 0], np.uint32), np.array([True, False, True])
    expected, alive = table[:, picks].sum(axis=1) * mask, weakref.ref(table)
    arrays = pinned(Outer(totals, Inner(picks, mask), table))
    del table, picks, mask
    gc.collect()
    call = bind(add_picked, arrays)
    call(arrays)
    call(arrays)
    assert alive() is not None
    np.testing.assert_array_equal(totals, 2 * expected)


def test_pinned_arrays_refuse_to_be_copied():
    with pytest.raises(TypeError, match="original's memory"):
        deepcopy(pinned(Inner(np.zeros(2), np.zeros(2))))
