"""How often each printed interval holds, and how often a verdict is false, in small studies drawn from a large one."""

from collections import defaultdict

import numpy as np

import coseed
from coseed.analysis.comparisons import Finals, compare
from coseed.analysis.statistics import is_ruined, mean_at_least, median_with_interval
from coseed.analysis.summary import estimates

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
    "arms": {"default": {}, "narrow": {"learner.multiplier": 0.02}},
}
_MEASURES, _DISTANCES = ("regret", "cost", "excess"), ("estimation_error", "gain_distance")


def population(study, changes, arms):
    """Of each arm, the arrays from which intervals are made. Of an agent's curves, the figures show the worst."""

    def kept(arm):
        curves = {name: arm[name] for name in (*arm.measures, *_DISTANCES) if name in arm}
        curves = {name: np.fmax.reduce(each, axis=1) if each.ndim == 3 else each for name, each in curves.items()}
        return curves | {name: arm[name] for name in ("steps", "optimal_cost", "yardstick_cost") if name in arm}

    return [kept(arm) for arm in coseed.run(study, engine="local", set=changes, arms=arms)]


def _finals(arrays):
    return Finals.of("arm", arrays, _MEASURES)


def _drawn(arrays, picks):
    return {name: values if name == "steps" else values[picks] for name, values in arrays.items()}


def _statements(reference, arrays):
    """By kind and then by measure, each estimate with its interval or None. A band has an entry for each step."""
    finals = _finals(arrays)
    entry, pair = estimates(finals, arrays), compare(finals, _finals(reference))
    costs, found = arrays[finals.measures[-1]], {}
    for measure in finals.measures:
        centres = {"Median": entry[measure], "Median difference": pair[measure]["difference"]}
        for kind, each in (centres | {"Median ratio": pair[measure]["ratio"]}).items():
            found[kind, measure] = each["median"], each["median_ci95"]
            found["Any mean's interval", kind, measure] = each["mean"], each["ci95"]
    for name in filter(arrays.__contains__, _MEASURES + _DISTANCES):
        median, band = median_with_interval(arrays[name])
        found["A figure's band", name] = median, None if np.isnan(band).all() else band
    found["Lower bound on the mean",] = costs.mean(axis=0), (mean_at_least(costs), np.inf)
    share = is_ruined(finals.costs, entry["ruined"]["above"]).mean()
    found["Share ruined",] = share, entry["ruined"]["share_ci95"]
    if entry["growth"]:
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
    finals, false = _finals(arrays), 0
    for picks in np.random.default_rng(0).integers(len(finals.values), size=(trials, arms, replicas)):
        first, *others = (Finals("arm", finals.measures, finals.values[each], finals.optimal_total) for each in picks)
        false += any(not compare(other, first, among=arms - 1)["verdict"].startswith(NO_CLAIM) for other in others)
    return false / trials
