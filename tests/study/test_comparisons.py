"""Which arms are compared, and what is said of them."""

import numpy as np
import pytest

import coseed
from coseed.analysis.comparisons import Finals, compare
from tests.lq_studies import papers_study

BASE = np.random.default_rng(0).lognormal(3, 1, 40)
FIRST = np.arange(40)
TAILED = np.where(FIRST < 8, BASE + 1_000, BASE * 0.9)


def verdict(values, reference=BASE, among=1):
    pair = (Finals("arm", ["regret"], np.array(each)[:, None]) for each in (values, reference))
    return compare(*pair, among=among)["verdict"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "words"),
    [
        (BASE, "identical"),
        (BASE * (1 + 1e-13), "the same up to round-off"),
        (BASE * 1.25, "typically higher by 25%"),
        (BASE * 0.8, "typically lower by 20%"),
        (BASE / 4, "typically lower by a factor of 4"),
        (BASE * 1e-30, f"typically lower by {np.median(BASE):.3g}"),
        (BASE + 0.1 * (-1.0) ** FIRST, "no clear difference"),
        (BASE + (FIRST < 10) * BASE.mean() * 2, "higher in 10 replicas and lower in 0"),
        (
            TAILED,
            "typically lower by 10%, and worse in the tail; "
            f"8 replicas cost over {10 * np.median(TAILED):.0f}, against 0",
        ),
        (np.where(FIRST < 2, np.inf, BASE * 0.9), "typically lower by 10%; 2 replicas diverged, against 0"),
        (np.where(FIRST < 7, np.inf, BASE), "diverges more often; 7 replicas diverged, against 0"),
        (np.where(FIRST < 5, np.inf, BASE), "no clear difference; 5 replicas diverged, against 0"),
    ],
)
def test_verdicts(values, words):
    assert verdict(values) == words


def test_a_verdict_names_its_threshold_and_leaves_ruin_to_the_table():
    cheap, dear = np.where(FIRST < 2, 50.0, 1), np.where(FIRST < 30, 100.0, 5_000)  # 2 and 10 are ruined
    assert verdict(dear, cheap).endswith("worse in the tail; 10 replicas cost over 1,000, against 0")
    assert verdict(cheap, dear).endswith("better in the tail; 0 replicas cost over 1,000, against 10")


def test_one_replica_decides_nothing():
    assert verdict([9.0], [1.0]) == "too few replicas to tell"


def test_arms_that_all_diverged_are_not_called_identical():
    assert verdict([np.inf] * 8, [np.inf] * 8) == "every replica diverged in both"


def test_a_verdict_takes_more_replicas_in_a_larger_study():
    for among, fewest in ((1, 6), (2, 7), (5, 9), (100, 13)):
        enough, short = (verdict(2 * BASE[:count], BASE[:count], among) for count in (fewest, fewest - 1))
        assert (enough, short) == ("typically higher by a factor of 2", "too few replicas to tell")


def test_a_study_corrects_its_verdicts_for_their_number():
    def verdicts(arms):
        study = papers_study(horizon=30, replicas=6) | {"arms": {"best": {"learner.name": "optimal"}} | arms}
        return [found["verdict"].partition(" by")[0] for found in coseed.run(study).summary["comparisons"]]

    assert verdicts({"a": {}}) == ["typically higher"]
    assert verdicts({"a": {}, "b": {}}) == ["too few replicas to tell"] * 2


def pairs(results):
    return [(found["arm"], found["reference"]) for found in results.summary["comparisons"]]


def test_a_sweep_compares_along_the_variants_and_along_the_sweep():
    changes = {"arms": {"a": {}, "b": {"seeds.mode": "independent"}}}
    results = coseed.run(papers_study(changes, horizon=30) | {"sweep": {"unknown.R": [1, 2]}})
    a1, a2, b1, b2 = (arm.name for arm in results)
    assert pairs(results) == [(a2, a1), (b1, a1), (b2, a2), (b2, b1)]
    assert results.compare(b2, a2) == results.summary["comparisons"][2]
    difference = results[b2]["excess"][:, -1] - results[a1]["excess"][:, -1]
    assert results.compare(b2, a1)["excess"]["difference"]["mean"] == pytest.approx(difference.mean())


@pytest.mark.parametrize("other", [{"horizon": 20}, {"replicas": 3}, {"seed": 1}, {"learner.name": "centralized"}])
def test_arms_that_are_not_paired_are_not_compared(other):
    results = coseed.run(papers_study({"arms": {"odd": other, "a": {}, "b": {}}}, horizon=30))
    assert pairs(results) == [("b", "a")]
    with pytest.raises(coseed.InputError, match="not paired"):
        results.compare("a", "odd")


def test_verdicts_and_growth_do_not_depend_on_the_unit_of_cost():
    def findings(unit):
        arms = {"best": {"learner.name": "optimal"}, "nudged": {"learner.name": "optimal", "unknown.x0": 1e-9}}
        study = {"kind": "lq", "horizon": 100, "replicas": 8, "unknown": {"A": 1.01, "B": 1, "Q": unit, "R": unit}}
        results = coseed.run(study | {"arms": arms | {"learning": {}}}, engine="local")
        verdicts = [found["verdict"].partition(" by")[0] for found in results.summary["comparisons"]]
        return verdicts, [(arm.summary["growth"], arm.summary["ruined"]["replicas"]) for arm in results]

    verdicts, tails = findings(1)
    assert verdicts[1] == "typically higher"
    assert [growth["status"] == "stopped" for growth, _ in tails] == [True, True, False]
    for unit in (2.0**-60, 2.0**80):
        assert findings(unit) == (verdicts, tails)
