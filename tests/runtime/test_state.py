from typing import ClassVar

import numpy as np
import pytest

from coseed.errors import InputError
from coseed.runtime.state import Saved


class Before(Saved):
    saved: ClassVar = {"total": "_sum"}

    def __init__(self):
        self._sum = np.arange(3.0)


class Renamed(Saved):
    saved: ClassVar = {"total": "running"}

    def __init__(self):
        self.running = np.zeros(3)


def test_a_state_outlives_the_name_of_its_attribute():
    member = Renamed()
    member.restore(Before().state())
    assert member.running.tolist() == [0, 1, 2]


def test_a_state_of_a_later_version_is_refused():
    with pytest.raises(InputError, match="newer coseed"):
        Renamed().restore(Before().state() | {"version": 3})
