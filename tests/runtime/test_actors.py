"""What users' code finds around it in an actor."""

import multiprocessing
import os
import signal
import time

import pytest

from coseed.runtime import Job, Round, run

pytestmark = pytest.mark.usefixtures("reused_actors")


class Asking:
    answers = None

    def observe(self):
        return None if self.answers else Round(1, None, {0: None})

    def step(self, answers):
        self.answers = answers

    def result(self):
        return self.answers[0], os.getcwd(), os.environ.get("GAIN")


def answer_of(act):
    return run(Job(Asking, [type("Agent", (), {"act": lambda self, observation: act()})])).result


def test_actors_follow_the_folder_and_the_variables_of_a_session_that_is_open(tmp_path, monkeypatch):
    def look():
        return os.getcwd(), os.environ.get("GAIN"), os.environ.get("PATH")

    before = look()
    with monkeypatch.context() as changed:
        changed.chdir(tmp_path)
        changed.setenv("GAIN", "0.4")
        changed.delenv("PATH")
        assert answer_of(look) == ((str(tmp_path), "0.4", None), str(tmp_path), "0.4")
    assert answer_of(look) == (before, *before[:2])


def test_an_agents_fork_ends_when_it_is_terminated():
    def fork_and_terminate():
        (child := multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))).start()
        child.terminate()
        child.join()
        return child.exitcode

    assert answer_of(fork_and_terminate)[0] == -signal.SIGTERM
