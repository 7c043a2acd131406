"""How often each printed interval holds, and how often a verdict is false. docs/results.md has the tables.

A large real run is the population, and its own value the truth. Small studies are drawn from it with replacement.

Usage: python -m benchmarks.coverage [SECTION...]
"""

from benchmarks.measuring import main, table  # isort: skip

from collections import defaultdict
from functools import cache

import numpy as np

import coseed
from coseed.analysis.comparisons import Finals, compare
from coseed.analysis.statistics import is_ruined, mean_at_least, median_with_interval
from coseed.analysis.summary import estimates

SIZES = (2, 5, 10, 50, 500)
NO_CLAIM = ("identical", "the same", "no clear difference", "too few replicas", "every replica diverged")
PACKED = {"runtime.agents_per_actor": 3}
# The human errs 30% of the time and the autopilot 50%. Narrow radii write the human off in a few replicas.
LOCK_IN = {
    "kind": "switching",
    "episodes": 5_000,
    "environment": {"transitions": [[[1.0], [1.0]]], "costs": [[0, 1]], "horizon": 1},
    "teams": [
        {"agents": [{"name": "auto", "policy": [[0.5, 0.5]], "known": True}, {"name": "human", "policy": [[0.7, 0.3]]}]}
    ],
    "arms": {"default": {}, "narrow": {"learner.multiplier": 0.1}},
}
_LEARNERS = {"arms": {"ts-marl": {"learner.name": "ts-marl"}, "recommended": {"learner.name": "recommended"}}}
STUDIES = {  # the second arm is measured, against the first
    "paper": ("ts-marl", PACKED | {"replicas": 4_000, "horizon": 3_000}, ["common", "independent"]),
    "paper, long": ("ts-marl", PACKED | {"replicas": 1_000, "horizon": 100_000}, ["common", "independent"]),
    "boeing747": ("boeing747", PACKED | _LEARNERS | {"replicas": 2_000, "horizon": 10_000}, []),
    "two drivers": (LOCK_IN, {"replicas": 1_000}, []),
    "lane": ("switching", {"replicas": 200, "episodes": 1_000}, ["ucrl2-mc", "psrl-mc"]),
}
_CURVES = ("regret", "excess", "estimation_error", "gain_distance")


def population(study, changes, arms):
    """Of each arm, the arrays from which intervals are made. Of an agent's curves, the figures show the worst."""

    def kept(arm):
        curves = {name: arm[name] for name in _CURVES if name in arm.arrays}
        curves = {name: np.fmax.reduce(each, axis=1) if each.ndim == 3 else each for name, each in curves.items()}
        return curves | {"steps": arm["steps"], "optimal_cost": arm["optimal_cost"]}

    return [kept(arm) for arm in coseed.run(study, engine="local", set=changes, arms=arms)]


@cache
def _named(name):
    return population(*STUDIES[name])


def _drawn(arrays, picks):
    return {name: values if name == "steps" else values[picks] for name, values in arrays.items()}


def _statements(reference, arrays):
    """By kind and then by measure, each estimate with its interval or None. A band has an entry for each step."""
    finals = Finals.of("arm", arrays)
    entry, pair = estimates(finals, arrays), compare(finals, Finals.of("reference", reference))
    costs, found = arrays[finals.measures[-1]], {}
    for measure in finals.measures:
        centres = {"Median": entry[measure], "Median difference": pair[measure]["difference"]}
        for kind, each in (centres | {"Median ratio": pair[measure]["ratio"]}).items():
            found[kind, measure] = each["median"], each["median_ci95"]
            found["Any mean's interval", kind, measure] = each["mean"], each["ci95"]
    for name in filter(arrays.__contains__, _CURVES):
        median, band = median_with_interval(arrays[name])
        found["A figure's band", name] = median, None if np.isnan(band).all() else band
    found["Lower bound on the mean",] = costs.mean(axis=0), (mean_at_least(costs), np.inf)
    share = is_ruined(finals.costs, entry["ruined"]["above"]).mean()
    found["Share ruined",] = share, entry["ruined"]["share_ci95"]
    found["Growth exponent",] = entry["growth"]["exponent"], entry["growth"]["ci95"]
    return found


def _late_exponent(arrays):
    """The population's own, whether or not its transient is over."""
    steps, curves = arrays["steps"], arrays.get("excess", arrays["regret"])
    gains = np.diff([np.interp(steps[-1] / np.array([9, 3, 1]), steps, curve) for curve in curves])
    with np.errstate(all="ignore"):
        return np.median(np.where(gains[:, 1] > 0, np.log(gains[:, 1] / gains[:, 0]) / np.log(3), -np.inf))


def coverage(reference, arrays, replicas, trials):
    """By kind of interval, how often it held where it was given. Of a kind's measures and steps, the worst counts."""
    truths = {key: value for key, (value, _) in _statements(reference, arrays).items()}
    truths["Growth exponent",] = _late_exponent(arrays)
    with np.errstate(all="ignore"):  # one negative regret in the population would leave it without a ratio
        truths["Median ratio", "regret"] = np.median(
            np.where((ours := arrays["regret"][:, -1]) == (theirs := reference["regret"][:, -1]), 1, ours / theirs)
        )
    held = defaultdict(list)
    for picks in np.random.default_rng(0).integers(len(arrays["regret"]), size=(trials, replicas)):
        for key, (_, ends) in _statements(_drawn(reference, picks), _drawn(arrays, picks)).items():
            if ends is not None:
                held[key].append((ends[0] <= truths[key]) & (truths[key] <= ends[1]))
    worst = {}
    for (kind, *_), hits in held.items():
        worst[kind] = min(worst.get(kind, 1), np.mean(hits, axis=0).min())
    return worst


def false_verdicts(arrays, replicas, arms, trials):
    """The share of studies of equal arms in which any verdict claims a difference."""
    finals, false = Finals.of("arm", arrays), 0
    for picks in np.random.default_rng(0).integers(len(finals.values), size=(trials, arms, replicas)):
        first, *others = (Finals("arm", finals.measures, finals.values[each], finals.optimal_total) for each in picks)
        false += any(not compare(other, first, among=arms - 1)["verdict"].startswith(NO_CLAIM) for other in others)
    return false / trials


def intervals(trials=1_000):
    """The lowest coverage in any population."""
    found = [[coverage(*_named(name), replicas, trials) for name in STUDIES] for replicas in SIZES]

    def lowest(kind, populations):
        held = [each[kind] for each in populations if kind in each]
        return f"{min(held):.1%}" if held else "not given"

    kinds = dict.fromkeys(kind for populations in reversed(found) for each in populations for kind in each)
    table(["Replicas", *map(str, SIZES)], [[kind, *(lowest(kind, each) for each in found)] for kind in kinds])


def verdicts(trials=1_000):
    """The highest share of studies with a false verdict in any population."""

    def highest(replicas, arms):
        return f"{max(false_verdicts(_named(name)[1], replicas, arms, trials) for name in STUDIES):.1%}"

    counts = (2, 5, 20)
    rows = [[str(replicas), *(highest(replicas, arms) for arms in counts)] for replicas in (10, 50)]
    table(["Replicas", *(f"{arms} arms" for arms in counts)], rows)


if __name__ == "__main__":
    main(intervals, verdicts)
