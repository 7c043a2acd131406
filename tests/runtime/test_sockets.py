"""The step sockets, on loopback, against connections that do not belong there."""

import random
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coseed.errors import AgentError, ProcessLostError, RunError
from coseed.runtime.protocols import Round
from coseed.runtime.wire.connection import SocketChannel
from coseed.runtime.wire.handshake import Listener, new_secret, serve
from coseed.runtime.wire.transport import EncodedTransport

NAMES = ["agent 1", "agent 2"]


def connect(listener, greeting):
    connection = socket.create_connection(listener.address[:2], timeout=30)
    connection.sendall(greeting)
    return connection


def all_that_arrives(connection):
    with connection:
        try:
            return connection.recv(100)
        except ConnectionResetError:
            return b""


def ask(channel, step, deadline=30):
    EncodedTransport(channel, [{0: "agent 1"}, {1: "agent 2"}], deadline).exchange(Round(step, None, {0: None}))


def joined_pair():
    listener, secret = Listener("127.0.0.1"), new_secret()
    peer = connect(listener, secret)
    return SocketChannel(listener.admit([secret], NAMES[:1], 30)), peer


def test_strangers_neither_disturb_the_team_nor_hear_anything():
    listener, secrets = Listener("127.0.0.1"), [new_secret(), new_secret()]
    greetings = [b"", secrets[0][:-1], new_secret(), b"GET / HTTP/1.1\r\n" * 50, b"\xff" * 10_000, *[b""] * 300]
    strangers = [connect(listener, greeting) for greeting in greetings]
    connect(listener, b"gone").close()
    with ThreadPoolExecutor() as pool:
        elsewhere = listener.address._replace(nearby="\0not on this machine")
        for place, (address, secret) in enumerate(zip([listener.address, elsewhere], secrets, strict=True)):
            pool.submit(serve, address, secret, lambda request, place=place: bytes([place, *request]))
        channel = SocketChannel(listener.admit(secrets, NAMES, 30))
        assert [bytes(reply) for reply in channel.exchange({0: b"a", 1: b"b"}, 30)] == [b"\0a", b"\1b"]
        channel.close()
    assert set(map(all_that_arrives, strangers)) == {b""}
    with pytest.raises(ConnectionRefusedError):
        connect(listener, secrets[0])


def test_an_agent_cannot_take_a_second_place():
    listener, secrets = Listener("127.0.0.1"), [new_secret(), new_secret()]
    twice = [connect(listener, secrets[0]) for _ in range(2)]
    with pytest.raises(RunError, match="agent 2 did not reach the plant"):
        listener.admit(secrets, NAMES, 0.3)
    assert set(map(all_that_arrives, twice)) == {b""}


def framed(body):
    return struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    "reply", [b"\x05", framed(b"abc")[:-1], framed(b"abc") + b"d", b"\xff" * 4, b"\xff\xff\xff\x7e"]
)
def test_a_truncated_or_oversized_frame_counts_as_a_lost_process(reply):
    channel, peer = joined_pair()
    with peer:
        peer.sendall(reply)
        peer.shutdown(socket.SHUT_WR)
        with pytest.raises(ProcessLostError, match="agent 1 was lost at step 7"):
            ask(channel, 7)
    channel.close()


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x01", b"\x92\x00\x01", b"\x92\x00\x80", b"\x92\x00\x81\x01\xc0"])
def test_a_malformed_reply_or_one_in_anothers_name_counts_as_a_lost_process(body):
    channel, peer = joined_pair()
    with peer:
        peer.sendall(framed(body))
        with pytest.raises(ProcessLostError, match=r"agent 1 sent a malformed reply at step 7"):
            ask(channel, 7)
    channel.close()


def test_a_silent_agent_is_named_with_the_step():
    channel, peer = joined_pair()
    with peer, pytest.raises(AgentError, match="agent 1 gave no answer at step 3"):
        ask(channel, 3, deadline=0.01)
    channel.close()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 200_000), st.lists(st.integers(1, 40), max_size=5), st.randoms())
def test_a_frame_arrives_whole_however_it_is_cut(size, cuts, rng):
    body = rng.randbytes(min(size, 100)) * (size // 100 + 1)
    listener, secret = Listener("127.0.0.1"), new_secret()
    with connect(listener, secret) as peer, ThreadPoolExecutor() as pool:
        (frames,) = listener.admit([secret], NAMES[:1], 30)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        arriving, data = pool.submit(frames.receive), framed(body)
        for cut in [*cuts, len(data)]:
            peer.sendall(data[:cut])
            data = data[cut:]
        assert arriving.result(30) == body
        frames.close()


@pytest.mark.parametrize("nearby", [True, False], ids=["shared memory", "tcp"])
def test_frames_larger_than_the_systems_buffers_go_both_ways_and_leave_nothing_open(nearby):
    before, body = psutil.Process().num_fds(), bytes(range(256)) * 40_000
    listener, secret = Listener("127.0.0.1"), new_secret()
    address = listener.address if nearby else listener.address._replace(nearby=None)
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(serve, address, secret, lambda request: bytes(request)[::-1])
        channel = SocketChannel(listener.admit([secret], NAMES[:1], 30))
        for request in (body, b"", b"ab"):
            assert [bytes(reply) for reply in channel.exchange({0: request}, 30)] == [request[::-1]]
        channel.close()
        serving.result(30)
    assert psutil.Process().num_fds() <= before


def test_a_nearby_stranger_gets_no_memory_and_an_agent_that_dies_at_the_door_is_lost():
    listener, secret = Listener("127.0.0.1"), new_secret()
    stranger, agent = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    for connection, greeting in ((stranger, new_secret()), (agent, secret)):
        connection.connect(listener.address.nearby)
        connection.sendall(greeting)
    agent.close()
    channel = SocketChannel(listener.admit([secret], NAMES[:1], 30))
    with stranger:
        assert socket.recv_fds(stranger, 1, 2)[:2] == (b"", [])
    with pytest.raises(ProcessLostError, match="agent 1 was lost at step 1"):
        ask(channel, 1, deadline=1)
    channel.close()


CROWD = """
import resource, socket, sys
from coseed.runtime.wire.handshake import Listener, new_secret

listener, secrets = Listener("127.0.0.1"), [new_secret() for _ in range(80)]
for secret in secrets:
    with socket.create_connection(listener.address[:2]) as connection:
        connection.sendall(secret)
resource.setrlimit(resource.RLIMIT_NOFILE, (64, int(sys.argv[1])))
print(len(listener.admit(secrets, ["an agent"] * 80, 30)), "joined")
"""


@pytest.mark.parametrize(("hard", "said"), [(128, "80 joined"), (64, "64 files, which is too few for 80 actors")])
def test_only_the_hard_limit_on_open_files_keeps_agents_out(hard, said):
    ended = subprocess.run([sys.executable, "-c", CROWD, str(hard)], capture_output=True, text=True, timeout=60)
    assert said in ended.stdout + ended.stderr


FORKING = """
import os, sys
from coseed.runtime.wire.handshake import Address, serve

def fork_and_die(request):
    if not os.fork():
        os.read(0, 1)  # until the test ends
    os._exit(1)

serve(Address("127.0.0.1", int(sys.argv[1]), "\\0" + sys.argv[3]), bytes.fromhex(sys.argv[2]), fork_and_die)
"""


@pytest.mark.parametrize("nearby", [True, False], ids=["shared memory", "tcp"])
def test_an_agents_forked_child_does_not_hide_its_death(nearby):
    listener, secret = Listener("127.0.0.1"), new_secret()
    command = [sys.executable, "-c", FORKING, str(listener.address.port), secret.hex()]
    command.append(listener.address.nearby[1:] if nearby else "not on this machine")
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        channel = SocketChannel(listener.admit([secret], NAMES[:1], 30))
        with pytest.raises(ProcessLostError, match="agent 1 was lost at step 1"):
            ask(channel, 1, deadline=1)
    channel.close()


ECHO = """
import sys
from coseed.runtime.wire.handshake import Address, serve

serve(Address("", 0, "\\0" + sys.argv[1]), bytes.fromhex(sys.argv[2]), lambda request: request[::-1])
"""


def mailboxes(process):
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:coseed" in line}


def test_each_process_maps_only_its_own_mailbox_sleeps_when_idle_and_leaves_nothing():
    listener, secrets, before = Listener("127.0.0.1"), [new_secret(), new_secret()], mailboxes("self")
    command = [sys.executable, "-c", ECHO, listener.address.nearby[1:]]
    agents = [psutil.Popen([*command, secret.hex()]) for secret in secrets]
    channel, rng = SocketChannel(listener.admit(secrets, NAMES, 30)), random.Random(0)
    for size in [*(rng.randrange(200) for _ in range(500)), 70_000, 5, 3_000_000, 0]:
        requests = {0: rng.randbytes(size), 1: rng.randbytes(size // 2)}
        assert list(channel.exchange(requests, 30)) == [request[::-1] for request in requests.values()]
    (first,), (second,) = (mailboxes(agent.pid) for agent in agents)
    assert first != second and mailboxes("self") - before == {first, second}
    for _ in range(1000):
        if all(agent.status() == psutil.STATUS_SLEEPING for agent in agents):
            break
        time.sleep(0.01)
    else:
        pytest.fail("they never slept")
    assert list(channel.exchange({1: b"ab"}, 30)) == [b"ba"]
    agents[0].kill()
    with pytest.raises(ProcessLostError, match="agent 1 was lost at step 4"):
        ask(channel, 4)
    channel.close()
    assert [agent.wait(30) for agent in agents] == [-9, 0] and mailboxes("self") == before
