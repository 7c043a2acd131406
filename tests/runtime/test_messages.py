"""The bytes on the wire, written out from msgpack's specification, and the time that an actor has for them."""

import numpy as np
import pytest

from coseed.errors import InputError
from coseed.runtime import Round, Settings
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.messages import failure_reply, framed
from coseed.runtime.wire.transport import DirectChannel, EncodedTransport

NAMES = [{0: "agent 1"}, {1: "agent 2"}]


class Echo:
    def act(self, observation):
        return observation.own

    def state(self):
        return 5


class Tapped(DirectChannel):
    def __init__(self):
        super().__init__([Host(dict.fromkeys(names, Echo), names, None) for names in NAMES])
        self.allowed = []

    def exchange(self, requests, seconds):
        replies = super().exchange(requests, seconds)
        self.requests, self.replies = list(requests.values()), replies
        self.allowed.append(seconds)
        return replies


def test_the_bytes_of_each_request_and_reply():
    transport = EncodedTransport(wire := Tapped(), NAMES)
    assert transport.exchange(Round(7, "x", {0: None, 1: 3}, {1: np.array([True, False])})) == {0: None, 1: 3}
    mask = b"\xc7\x12\x01" + b"\x10|b1\0\0\0\0" + b"\x02\0\0\0\0\0\0\0" + b"\x01\x00"
    head = b"\x94\x00\x07\xa1x\x92"
    assert wire.requests == [head + b"\x81\x00\xc0\x80", head + b"\x81\x01\x03\x81\x01" + mask]
    assert wire.replies == [b"\x92\x00\x81\x00\xc0", b"\x92\x00\x81\x01\x03"]
    assert transport.save() == {0: 5, 1: 5}
    assert (wire.requests[1], wire.replies[1]) == (b"\x94\x01\x07\xc0\x92\x80\xc0", b"\x92\x00\x81\x01\x05")
    (process,) = transport.processes()
    assert wire.requests[0] == b"\x94\x02\x07\xc0\x92\x80\xc0"
    assert wire.replies[0].startswith(b"\x92\x00\x81") and wire.replies[0].endswith(process.encode() + b"\xc0")
    assert framed(failure_reply("no")) == b"\x05\0\0\0\x92\x01\xa2no"


def test_an_actor_has_ten_deadlines_until_it_has_answered_its_first_round_however_late_that_is():
    transport = EncodedTransport(wire := Tapped(), NAMES, deadline=2)
    transport.processes()
    for step, agent in enumerate([0, 0, 1, 1], 1):
        transport.exchange(Round(step, None, {agent: None}))
    transport.save()
    assert wire.allowed == [20, 20, 2, 20, 2, 2]


@pytest.mark.parametrize("key", ["engine", "transport"])
def test_an_unknown_engine_or_transport_is_refused(key):
    with pytest.raises(InputError, match=rf"runtime\.{key}: 'mpi' is not known\. Use .*'ray'"):
        Settings(**{key: "mpi"})
