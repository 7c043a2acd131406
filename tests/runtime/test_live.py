"""Live runs in real processes. Nothing here depends on who is in time: the plant ends when the mishaps are over."""

import os
import signal
import socket
from functools import partial
from pathlib import Path

import pytest

from coseed.runtime import Job, Round, RunError, Settings
from coseed.runtime.engines.ray import live_group
from coseed.runtime.job import Live
from coseed.runtime.live.guard import UNCONFIRMED, Guard, failure_of
from coseed.runtime.scheduler import Task, run_tasks
from coseed.runtime.user_code.shipping import ship
from coseed.runtime.wire.polling import SocketLink
from coseed.runtime.wire.stream import Stream
from tests.runtime.toys import MODULUS, Mixer, die, once

pytestmark = pytest.mark.usefixtures("reused_actors")
MOST_STEPS = 20_000


class Machine:
    def __init__(self, log):
        self._log, self.is_running = log, False

    def note(self, word):
        with open(self._log, "a") as file:
            file.write(f"{word}\n")

    def stop(self):
        if self.is_running:
            self.is_running = False
            self.note("stop")

    def recover(self):
        self.note("recover")


class Belt:
    """It shows its step, and runs until an answer comes in time after the step `until`."""

    def __init__(self, machine, until, mishaps):
        self._machine, self._until, self._mishaps = machine, until, mishaps
        self._step, self._is_over, self._reviewed = 1, False, []
        if machine:
            machine.is_running = True

    def observe(self):
        return None if self._is_over else Round(self._step, self._step, {0: None})

    def apply(self, answers):
        pass

    def step(self, answers):
        if self._machine:
            self._machine.note(self._step)
        self._mishaps.get(self._step, lambda: None)()
        self._is_over, self._step = bool(answers) and self._step > self._until, self._step + 1

    def review(self, step, answers):
        self._reviewed.append(answers[0][0])

    def result(self):
        return {"memories": self._reviewed}


def run(log, settings, until=MOST_STEPS, plant=None, agent=None, on_step=lambda step: None):
    machine, outcomes = Machine(log), {}
    live = Live(partial(Belt, machine, until, plant or {}), MOST_STEPS, 0.02, 0.02, frozenset([0]), machine)
    job = Job(partial(Belt, None, 0, {}), [partial(Mixer, 3, agent or {})], live=live)
    run_tasks([Task(lambda: job, on_step)], settings, 1, outcomes.__setitem__)
    return outcomes[0]


def steps_before(log, *last_words):
    """How many steps the machine took. It took each once, and was then told this."""
    words = Path(log).read_text().split()
    steps = len(words) - len(last_words)
    assert words == [*map(str, range(1, steps + 1)), *last_words]
    return steps


@pytest.mark.parametrize("transport", ["socket", "ray"])
def test_a_killed_agent_comes_back_with_its_memory_while_the_plant_runs_on(tmp_path, caplog, transport):
    settings = Settings(transport=transport, checkpoint_every=0.05)
    outcome = run(tmp_path / "log", settings, until=8, agent={8: once(tmp_path / "flag", die)})
    steps, memories = steps_before(tmp_path / "log", "stop"), [0]
    for step in range(1, steps + 1):
        memories.append((3 * memories[-1] + step) % MODULUS)
    assert outcome.result["memories"] == tuple(memories[1:])
    assert outcome.result["late"][0, 7 : steps - 1].all()
    assert (outcome.restarts, len(outcome.processes), steps > 9) == (1, 3, True)
    assert "agent 1 was lost" in caplog.text


def test_the_machine_is_stopped_when_the_driver_is_interrupted_or_gives_up(tmp_path):
    def interrupt(step):
        if step:
            once(tmp_path / "flag", partial(os.kill, os.getpid(), signal.SIGINT))()

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "interrupted", Settings(), on_step=interrupt)
    assert steps_before(tmp_path / "interrupted", "stop")
    with pytest.raises(RunError, match=r"agent 1 was lost.*all 0 of runtime\.max_restarts"):
        run(tmp_path / "given up", Settings(max_restarts=0), agent={5: die})
    assert steps_before(tmp_path / "given up", "stop") >= 4


@pytest.mark.parametrize("is_near", [True, False])
def test_a_lost_plant_is_not_started_again_and_a_new_process_stops_its_machine(tmp_path, monkeypatch, is_near):
    if is_near:  # the guard's word needs no Ray, which may have been lost too
        monkeypatch.delattr(live_group.LiveRayGroup, "_failure_on_node")
    else:
        monkeypatch.setattr(live_group, "is_on_this_machine", lambda file: False)
    with pytest.raises(RunError, match=r"the plant was lost\. A live plant is never started again"):
        run(tmp_path / "log", Settings(), plant={3: die})
    assert steps_before(tmp_path / "log", "recover") == 3


def test_a_guard_needs_no_driver_and_says_if_it_could_not_stop_the_machine(tmp_path):
    dismissed, deserted = (Guard(ship(Machine(tmp_path / "no folder/log"))) for _ in range(2))
    assert failure_of(deserted.file, 0) == UNCONFIRMED
    dismissed.dismiss()
    deserted._pipe.close()  # as the death of this process would
    assert failure_of(dismissed.file, 60) is None
    assert "FileNotFoundError" in failure_of(deserted.file, 60)
    assert not any(os.path.exists(guard.file) for guard in (dismissed, deserted))


def test_the_plant_waits_neither_for_room_in_a_socket_nor_for_the_rest_of_a_frame():
    link, body, received = SocketLink(), os.urandom(1 << 24), bytearray()
    with socket.create_server(("127.0.0.1", 0)) as server:
        theirs = socket.create_connection(server.getsockname())
        link.attach(7, Stream(server.accept()[0]))
    link.send(7, body)
    while len(received) < 4 + len(body):
        received += theirs.recv(1 << 16)
        assert not list(link.poll(0))
    assert received[4:] == body
    for part, replies in (b"\3\0", []), (b"\0\0ab", []), (b"c", [(7, b"abc")]):
        theirs.sendall(part)
        assert list(link.poll(5)) == replies
    theirs.close()
    assert list(link.poll(5)) == [(7, None)]
    link.close()
