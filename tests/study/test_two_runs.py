"""Comparing the arms of two runs."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import coseed
from coseed import InputError
from coseed.analysis.comparisons import Finals, compare
from coseed.cli import app
from tests.lq_studies import papers_study
from tests.study.test_extend import NETWORK_NOTE, STUDIES, TWO_ARMS
from tests.study.test_format1 import FIXTURES

pytestmark = pytest.mark.filterwarnings(NETWORK_NOTE)
STUDY = papers_study(horizon=30, replicas=12)
OTHER = {"seeds.mode": "independent"}


def test_runs_with_one_seed_are_paired_on_what_both_have():
    (within,) = coseed.run(STUDY | TWO_ARMS).summary.comparisons
    (found,) = coseed.compare(coseed.run(STUDY, set=OTHER | {"replicas": 15, "horizon": 40}), coseed.run(STUDY))
    assert (found.paired, found.replicas, found.steps) == (True, [12, 12], 30)
    assert set(found.differences) == {"replicas", "horizon", "seeds.mode"}
    assert all(found[key] == within[key] for key in ("verdict", "higher", "lower", "excess", "regret"))


def test_runs_of_other_lengths_are_compared_at_the_last_step_that_both_recorded():
    (within,) = coseed.run(STUDY | TWO_ARMS, set={"horizon": 288}).summary.comparisons
    (found,) = coseed.compare(coseed.run(STUDY, set=OTHER | {"horizon": 300}), coseed.run(STUDY, set={"horizon": 800}))
    assert found.steps == 288  # they record every third step and every eighth
    assert all(found[key] == within[key] for key in ("verdict", "higher", "lower", "excess", "regret"))


@pytest.mark.parametrize("name", ["network", "switching"])
def test_runs_with_two_seeds_are_unpaired(name):
    ours, theirs = (coseed.run(STUDIES[name](), set={"seed": count, "replicas": count}) for count in (7, 9))
    (found,) = coseed.compare(ours, theirs)
    assert (found.paired, found.replicas) == (False, [7, 9])
    mine, other = (run.arms[0][found.by][:, -1] for run in (ours, theirs))
    assert found[found.by].difference.median == pytest.approx(np.median(mine) - np.median(other))
    assert found[found.by].difference.median_ci95 == pytest.approx([min(mine) - max(other), max(mine) - min(other)])
    assert found.higher == round(7 * np.greater.outer(mine, other).mean())


@pytest.mark.parametrize(("factor", "least", "most"), [(1, 0, 0.05), (8, 0.9, 1)])
def test_unpaired_verdicts_and_intervals_hold_for_heavy_tails(factor, least, most):
    def finals(costs):
        return Finals.of("arm", {"steps": np.array([1]), "cost": costs[:, None]}, ["cost"])

    rng = np.random.default_rng(0)
    samples = [(factor * rng.lognormal(size=30), rng.lognormal(size=45)) for _ in range(100)]
    found = [compare(*map(finals, pair), is_paired=False) for pair in samples]
    assert least <= np.mean([each.verdict.startswith(("typically", "worse", "better")) for each in found]) <= most
    assert not any(each.verdict.startswith("typically lower") for each in found if factor > 1)
    assert np.mean([low <= factor <= high for low, high in (each.cost.ratio.median_ci95 for each in found)]) >= 0.95


def test_what_cannot_be_compared_is_refused():
    one, two = coseed.run(STUDY), coseed.run(STUDY | TWO_ARMS)
    assert [each.verdict for each in coseed.compare(one, two, against="common")] == ["identical"]
    for ours, theirs, message in [
        (one, two, "--against: no arm has a counterpart"),
        (one, FIXTURES / "switching-finished", "Compare two of a kind"),
        (one, coseed.run(STUDY, set={"learner.name": "centralized"}), "not scored against the same optimum"),
        (*(coseed.run(STUDY, set={"horizon": steps}) for steps in (999, 1000)), "--set horizon=1000"),
    ]:
        with pytest.raises(InputError, match=message):
            coseed.compare(ours, theirs)


def test_the_commands_extend_a_folder_and_compare_it_with_one_of_format_1(tmp_path, blank_report):
    def command(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)))
        assert done.exit_code == 0, done.output
        return done.stdout

    coseed.run("ts-marl", out=tmp_path, engine="local", set={"horizon": 30, "replicas": 2})
    assert "3 arms, 4 replicas of 50 steps" in command("extend", tmp_path, "--set", "replicas=4", "--set", "horizon=50")
    shown = command("compare", tmp_path, FIXTURES / "lq-finished")
    assert "  common: identical" in shown and "Not compared: independent-observed." in shown
    assert "known" not in shown  # whose tables have gained keys since
    options = ["--arm", "independent", "--against", "common", "--json"]
    (found,) = json.loads(command("compare", FIXTURES / "lq-finished", tmp_path, *options))["comparisons"]
    assert (found["arm"], found["reference"], found["steps"]) == ("independent", "common", 40)
