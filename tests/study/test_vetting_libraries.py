"""State in a library or in C is found, even where the rehearsals have the same as the run."""

import ctypes
import importlib
import os
import socket
import sys
import threading

import numpy as np
import pytest

import coseed
from coseed.runtime.user_code.sources import _installed
from coseed.runtime.user_code.variables import Variables
from tests.lq_studies import digest, papers_study

SHELF = """
import functools

GAIN, _seen = 0.5, {}
box = functools.cache(lambda key: {})

def first(key, value):
    return _seen.setdefault(key, value)
"""
STOPPED = "run again in a new process.*which a library keeps"
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def no_new_process_for_libraries(monkeypatch):
    monkeypatch.setattr("coseed.execution.vetting_libraries._earlier", [])


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    """An installed library."""
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "shelf.py").write_text(SHELF)
    installed = (*_installed(), str(folder))
    monkeypatch.setattr("coseed.runtime.user_code.sources._installed", lambda: installed)
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("shelf")
    del sys.modules["shelf"]


def agent(act):
    class Mine(coseed.PlainAgent):
        def __init__(self, briefing, r=1):
            self.r = r

    Mine.act = lambda self, step, x1, x: act(self.r, step, x)
    return Mine


def study(act, changes=None):
    return papers_study({"learner.name": agent(act)} | (changes or {}), horizon=110, replicas=4)


def test_a_cache_that_replicas_share_is_stopped_at_every_try(shelf):
    for _ in range(2):
        with pytest.raises(coseed.AgentError, match=STOPPED):
            digest(study(lambda r, step, x: 0.01 * shelf.box(step).setdefault("x", x[0]) - 0.5 * x))


@pytest.mark.parametrize("teams", [1, 2])
def test_a_cache_that_arms_share_is_stopped(shelf, teams, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(shelf.__file__), prepend=os.pathsep)
    arms = {name: {"learner.options.r": r} for name, r in {"a": 1, "b": 2, "c": 3, "d": 1}.items()}
    with pytest.raises(coseed.AgentError, match=STOPPED):
        coseed.run(study(lambda r, step, x: -shelf.first(0, 0.5 / r) * x, {"runtime.teams": teams}) | {"arms": arms})


def test_a_cache_that_an_earlier_run_has_filled_is_stopped(shelf):
    stale = study(lambda r, step, x: -shelf.first(0, 0.5 / r) * x)
    digest(stale)
    with pytest.raises(coseed.AgentError, match=STOPPED):
        digest(stale, {"learner.options.r": 2})


def test_state_in_c_is_found_beside_a_lock_and_a_log(tmp_path):
    libc, lock = ctypes.CDLL(None), threading.Lock()
    libc.getenv.restype = ctypes.c_char_p

    def first_seen(r, step, x):
        with lock:
            log.write(".")
            libc.setenv(b"FIRST_SEEN", str(x[0]).encode(), 0) if step == 105 else None
        return (step == 105 and float(libc.getenv(b"FIRST_SEEN"))) - 0.5 * x

    with (tmp_path / "log").open("w") as log, pytest.raises(coseed.AgentError, match=STOPPED):
        digest(study(first_seen))
    os.unsetenv("FIRST_SEEN")


def test_a_script_may_set_a_librarys_variable_and_the_library_may_cache(shelf):
    shelf.GAIN = 0.4
    honest = study(lambda r, step, x: -shelf.first(shelf.GAIN, shelf.GAIN) * x)
    assert digest(honest) == digest(study(lambda r, step, x: -0.4 * x))


def test_code_that_cannot_go_to_a_new_process_runs_with_a_warning(shelf):
    with socket.socket(socket.AF_UNIX) as held, pytest.warns(UserWarning, match="is not known.*new process.*socket"):
        digest(study(lambda r, step, x: -shelf.GAIN * x * (held.fileno() > 0)))


def test_only_code_that_may_reach_a_library_pays_for_a_process(shelf):
    def late(r, step, x):
        import not_yet_loaded.part  # noqa: F401

    def libraries(act):
        return Variables([agent(act)]).libraries

    first, rand, lock = shelf.first, ctypes.CDLL(None).rand, threading.Lock()
    assert libraries(lambda r, step, x: lock and np.sin(x) * os.getpid()) == set()
    assert libraries(lambda r, step, x: first(0, x)) == {"shelf"}
    assert libraries(lambda r, step, x: rand()) == {"ctypes"}
    assert libraries(late) == {"not_yet_loaded"}


@pytest.mark.parametrize(
    "act",
    [
        lambda r, step, x: -x * (0.5 + hash("gain") / 2**66),
        lambda r, step, x: -x * (0.5 + float(next(iter({f"{each}e-7" for each in range(100_000)})))),
    ],
    ids=["hash", "set"],
)
def test_code_that_depends_on_pythons_salt_for_texts_is_stopped(act, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    with pytest.raises(coseed.AgentError, match="the hash of a text, the order of a set"):
        coseed.run(study(act, {"horizon": 2}))
