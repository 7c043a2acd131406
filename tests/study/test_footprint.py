"""Studies that cannot fit in memory are refused before they start."""

from types import SimpleNamespace

import psutil
import pytest

import coseed

GIB = 2**30
PLANT = {"kind": "lq", "horizon": 1_000, "replicas": 2, "unknown": {"A": 1, "B": 1}}
FLEET = PLANT | {"known": [{"A": 0.5, "B": 1, "count": 1_000}]}
DELAY = {"kind": "delay", "share": 1, "at": 1, "steps": 10_000}


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=GIB))


def run(study, changes):
    return coseed.run(study, set=changes, engine="local", progress=lambda share: pytest.fail("it started"))


@pytest.mark.parametrize(
    ("study", "changes", "message"),
    [
        (PLANT, {"known": [{"count": 2_000, "random": {"states": 200}}]}, r"^known\.0\.count: 2,000 systems"),
        (PLANT, {"known": [{"count": 1_000, "random": {"states": 60}}] * 3}, r"^known: 3,000 systems in 3 tables"),
        (PLANT, {"known": [{"count": 500_000, "A": 0.5, "B": 1}] * 2, "unknown.B": [1] * 9}, r"^known: 1,000,000 s"),
        (FLEET, {"horizon": 20_000, "faults": [DELAY]}, r"^faults: 10,010,000 delayed"),
        (PLANT, {"replicas": 10_000, "sweep.seed": range(20)}, r"^out: the results of 20 arms"),
        ("switching", {"replicas": 2_000, "sweep.seed": range(5)}, r"^out: the results of 30 arms"),
    ],
)
def test_a_study_too_large_for_memory_is_refused_before_it_is_solved(monkeypatch, study, changes, message):
    monkeypatch.setattr("coseed.lq.build_plant.systems._solve", lambda *_: pytest.fail("it was solved"))
    with pytest.raises(coseed.InputError, match=f"{message}.* GiB"):
        run(study, changes)


def test_too_many_separate_agents_are_refused_before_the_fleet_is_built(monkeypatch):
    monkeypatch.setattr("coseed.lq.build_plant.systems._solve", lambda *_: pytest.fail("it was built"))
    with pytest.raises(coseed.InputError, match=r"^runtime\.agents_per_actor: 1,000,001 separate agents"):
        run(FLEET, {"known.count": 1_000_000, "runtime.agents_per_actor": 1})


def test_a_sweep_is_refused_once_its_models_fill_memory(monkeypatch):
    sizes = iter(range(0, 100 * GIB, GIB // 16))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(rss=next(sizes)))
    with pytest.raises(coseed.InputError, match=r"^sweep: the models of 50 arms"):
        run(PLANT, {"sweep.seed": range(50)})
    assert next(sizes) < GIB / 2


def test_a_folder_in_use_is_refused_before_the_plant_is_solved(monkeypatch, tmp_path):
    monkeypatch.setattr("coseed.lq.build_plant.systems._solve", lambda *_: pytest.fail("it was solved"))
    (tmp_path / "notes.txt").touch()
    with pytest.raises(coseed.InputError, match="holds other files"):
        coseed.run(PLANT, out=tmp_path)


def test_a_batch_whose_result_would_not_fit_in_a_message_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000 * GIB))
    with pytest.raises(coseed.InputError, match=r"^runtime\.batch: the result of 500,000 replicas is over 4 GiB"):
        run(PLANT, {"replicas": 500_000, "runtime.batch": 500_000})
