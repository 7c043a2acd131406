"""Real processes die, hang and raise at chosen steps."""

import os
import signal
import threading
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest

from coseed.errors import InputError
from coseed.runtime import AgentError, RunError, Settings, run
from coseed.runtime.checkpoint import Checkpoint, unseal
from coseed.runtime.scheduler import Task, run_tasks
from tests.processes import titled, wait_until
from tests.runtime.toys import BUILT, SAVING, die, expected_total, hang, once, toy_job

EVERY_STEP = Settings(checkpoint_every=1e-9, max_restarts=9)
WORKERS = replace(EVERY_STEP, engine="local", teams=2)


def no_actor_is_left():
    return not titled(psutil.Process().children(recursive=True), ("ray::AgentActor", "ray::PlantActor"))


def run_all(jobs, settings, outcomes):
    run_tasks([Task(lambda job=job: job) for job in jobs], settings, 1, outcomes.__setitem__)


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
    hang()


@pytest.mark.parametrize(
    ("transport", "plant_steps", "agent_ends"),
    [("socket", [BUILT, 7], {BUILT: die, SAVING: die, 11: terminate, 15: die}), ("ray", [7], {15: die})],
    ids=["socket", "ray"],
)
def test_a_team_goes_on_from_its_checkpoint_whoever_dies_and_whenever(
    ray, tmp_path, caplog, transport, plant_steps, agent_ends
):
    plant = {step: once(tmp_path / f"plant {step}", die) for step in plant_steps}
    agent = {step: once(tmp_path / f"agent {step}", end) for step, end in agent_ends.items()}
    outcome = run(toy_job(plant, agent), replace(EVERY_STEP, transport=transport))
    assert (outcome.result["total"], outcome.result["began"]) == (expected_total(), 15)
    assert len(list(tmp_path.iterdir())) == len(plant) + len(agent)
    assert len(plant) + len(agent) - 1 <= outcome.restarts == len(caplog.records)  # two may die at one start
    wait_until(no_actor_is_left)


def test_restarts_are_bounded_and_the_error_names_the_agent(ray):
    with pytest.raises(RunError, match=r"agent 1 was lost.*all 1 of runtime\.max_restarts"):
        run(toy_job(agent={5: die}), Settings(max_restarts=1))


def fail(log):
    with open(log, "a") as file:
        file.write(".")
    raise ZeroDivisionError("staged")


@pytest.mark.parametrize(
    ("member", "step", "blame"),
    [("agent", 5, "agent 1 failed at step 5"), ("agent", BUILT, "agent 1 failed while"), ("plant", 5, "plant failed")],
)
def test_an_exception_arrives_with_its_traceback_and_is_not_retried(ray, tmp_path, member, step, blame):
    with pytest.raises(RunError, match=rf"(?s){blame}.*test_recovery.py.*in fail.*ZeroDivisionError: staged"):
        run(toy_job(**{member: {step: partial(fail, tmp_path / "log")}}))
    assert (tmp_path / "log").read_text() == "."
    wait_until(no_actor_is_left)  # in the second case the plant was still waiting for the agent


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["socket", "ray"])
def test_a_stuck_agent_is_named_with_its_step_but_a_slow_first_step_passes(ray, transport):
    job = toy_job(agent={1: partial(time.sleep, 1.2), 2: hang}, agents=2)
    with pytest.raises(AgentError, match="agent 2 gave no answer at step 2 within 1 s"):
        run(job, Settings(transport=transport, deadline=1))
    wait_until(no_actor_is_left)


def test_a_worker_of_the_local_engine_is_restarted(tmp_path):
    outcomes = {}
    run_all([toy_job(), toy_job(agent={9: once(tmp_path / "flag", die)})], WORKERS, outcomes)
    facts = [(outcomes[i].result["total"], outcomes[i].result["began"], outcomes[i].restarts) for i in (0, 1)]
    assert facts == [(expected_total(), 1, 0), (expected_total(), 9, 1)]


def test_states_too_large_for_a_frame_cost_the_checkpoints_but_not_the_run(monkeypatch):
    def checkpoints():
        written, outcomes = [], {}
        task = Task(toy_job, on_checkpoint=written.append)
        run_tasks([task], replace(EVERY_STEP, engine="local"), 1, outcomes.__setitem__)
        assert outcomes[0].result["total"] == expected_total()
        return len(written)

    assert checkpoints() == 20
    monkeypatch.setattr("coseed.runtime.wire.messages.MAX_FRAME_BYTES", 8)
    assert checkpoints() == 0


def test_a_failure_ends_a_stuck_team_and_starts_no_further_job(tmp_path):
    def announce_and_hang():
        (tmp_path / "stuck").touch()
        hang()

    def fail_later():
        while not (tmp_path / "stuck").exists():
            time.sleep(0.01)
        raise ValueError("staged")

    before, threads, outcomes = set(psutil.Process().children()), set(threading.enumerate()), {}
    jobs = [toy_job(agent={3: announce_and_hang}), toy_job(), toy_job(agent={3: fail_later})]
    with pytest.raises(AgentError, match="staged"):
        run_all([*jobs, toy_job(agent={1: (tmp_path / "late").touch})], WORKERS, outcomes)
    assert list(outcomes) == [1]
    assert not (tmp_path / "late").exists()
    assert set(psutil.Process().children()) <= before
    assert set(threading.enumerate()) <= threads


def test_every_truncation_and_every_flipped_byte_of_a_checkpoint_is_noticed():
    checkpoint = Checkpoint(b"abc", {0: 1}, 0.5, 3)
    whole = checkpoint.sealed()
    assert unseal(whole) == checkpoint
    for place in range(len(whole)):
        assert unseal(whole[:place]) is None
        assert unseal(whole[:place] + bytes([whole[place] ^ 0x80]) + whole[place + 1 :]) is None
    with pytest.raises(InputError, match="newer coseed"):
        unseal(whole.replace(b"checkpoint 1", b"checkpoint 2"))
