"""What the summary takes from an arm's arrays."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coseed
from coseed.analysis.summary import Summarizer
from coseed.cli.terminal import print_results
from coseed.formatting import interval
from tests.intervals import LOCK_IN
from tests.lq_studies import papers_study


def test_warnings_that_arose_while_an_arm_ran_are_kept_once():
    study = coseed.load(papers_study(horizon=5))
    results, experiment = coseed.run(study), study.family.prepare(study.arms[0].spec, study.context)
    summary = Summarizer(study, [experiment], lambda arm: 0)
    summary.add(0, results.arms[0].arrays | {"warnings": np.array(["second", "first", "second"])})
    assert summary.summary().arms[0].warnings == ["second", "first"]


@pytest.mark.parametrize("kind", ["lq", "switching"])
def test_an_old_folder_is_opened_and_reported_without_its_old_intervals(kind, tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "format1" / f"{kind}-finished", tmp_path / "run")
    stored = (folder / "results.json").read_bytes()
    results = coseed.open_results(folder)
    print_results(results)
    then = json.loads(stored)["arms"]
    old, now = then[0]["regret"]["ci95"], results.arms[0].summary
    assert (now.regret.ci95, now.growth.exponent, now.growth.ci95) == (None, None, None)
    assert [arm.regret.median for arm in results.summary.arms] == [arm["regret"]["median"] for arm in then]
    assert all(each.regret.ratio.ci95 is None for each in results.summary.comparisons)
    for text in (capsys.readouterr().out, coseed.report(folder).read_text()):
        assert interval(old) not in text and "≥" in text and then[-1]["name"] in text
    sheet = pd.read_csv(folder / "summary.csv")
    assert sheet.filter(like="ci95").isna().all(axis=None), "two replicas have no interval"
    assert list(sheet["regret.worst"]) == pytest.approx([arm["regret"][:, -1].max() for arm in results])
    assert (folder / "results.json").read_bytes() == stored


def test_a_ruined_minority_shows_in_a_narrow_terminal(monkeypatch, capsys):
    results = coseed.run(LOCK_IN | {"replicas": 100}, engine="local", arms=["narrow"])
    regret = results["narrow"]["regret"]
    locked = np.isclose(regret[:, -1] - regret[:, -51], 0.2 * 2_500)  # the autopilot drove all through the second half
    ruined = regret[:, -1] > 0.01 * 0.3 * 5_000
    assert np.median(regret[:, -1]) == pytest.approx(0.2), "most lose only the first episode"
    assert 0 < locked.sum() < ruined.sum()
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "dumb", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    print_results(results)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    values, details = next(pair for pair in pairwise(lines) if pair[0][:1] == ["narrow"])
    assert (values[-4], values[-2:]) == ("0.2", [f"{regret.max():,.0f}", "stopped"])
    assert details[-4:] == [str(ruined.sum()), "ruined", str(locked.sum()), "linear"]
