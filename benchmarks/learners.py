"""The tables of docs/measurements.md on learners, as Markdown.

python -m benchmarks.learners [leaderboard] [random] [paper] [tails] [sizes] [speed]
"""

from benchmarks.measuring import in_turns, main, one_core, table  # isort: skip

import numpy as np

import coseed
from benchmarks.random_plants import random_study

RIVALS = ["ts-min-episode", "certainty-equivalence", "optimistic", "recommended"]
TUNED_ON = ["uav", "uav_irlqr", "large_transient", "large_transient_dean", "aircraft_pitch"]
HELD_OUT = ["laplacian", "laplacian_q1", "laplacian_q1e-3", "boeing747", "not_controllable", "chained_integrator"]
HORIZONS = (2_000, 10_000)
LEAN = {"runtime.engine": "local", "runtime.agents_per_actor": 10_000, "record.disagreement": False}


def figure(value):
    rounded = float(f"{value:.3g}")
    return f"{rounded:.2g}".replace("e+0", "e").replace("e+", "e") if value >= 1e5 else f"{rounded:,g}"


def excess(arm):
    """The final excess cost's median and mean of finite replicas, and the number of replicas that diverged."""
    final = arm["excess"][:, -1]
    finite = np.isfinite(final)
    return np.median(final), final[finite].mean() if finite.any() else np.inf, np.count_nonzero(~finite)


def play(study, name, **changes):
    (arm,) = coseed.run(
        coseed.load(study).select(["common"]) if study == "ts-marl" else study,
        set=LEAN | {"learner.name": name} | changes,
    )
    return arm


def against_ts_marl(label, horizon, scores):
    """Rows of ratios, from the `excess` of each learner on each plant."""
    base = np.array([plant["ts-marl"] for plant in scores])
    for name in RIVALS:
        own = np.array([plant[name] for plant in scores])
        ratios = base[:, :2] / own[:, :2]
        gains = [f"{gain:.3g}" for gain in (*np.exp(np.log(ratios).mean(axis=0)), ratios[:, 0].min())]
        yield [label, f"{horizon:,}", f"`{name}`", *gains, f"{own[:, 2].sum():.0f} ({base[:, 2].sum():.0f})"]


RATIOS = ["Plants", "T", "Learner", "Median", "Mean", "Worst plant's median", "Diverged (TS-MARL)"]


def leaderboard():
    """The preset, and how many times lower each learner's excess cost is than TS-MARL's."""
    rows = []
    for horizon in HORIZONS:
        scores = {}
        for arm in coseed.run("leaderboard", set=LEAN | {"horizon": horizon}):
            scores.setdefault(arm.variant, {})[arm.sweep["learner.name"]] = excess(arm)
        rows += against_ts_marl("held out", horizon, [scores[plant] for plant in HELD_OUT])
        rows += against_ts_marl("tuned on", horizon, [scores[plant] for plant in TUNED_ON])
    names = ["ts-marl", *RIVALS, "centralized"]

    def cell(median, mean, diverged):
        return f"{figure(median)} ({figure(mean)})" + f", {diverged} diverged" * bool(diverged)

    table(["Plant", *names], [[plant, *(cell(*s[name]) for name in names)] for plant, s in scores.items()])
    table(RATIOS, rows)


def _compared(label, studies):
    rows = []
    for horizon in HORIZONS:
        scores = [
            {name: excess(play(study, name, horizon=horizon, replicas=200)) for name in ["ts-marl", *RIVALS]}
            for study in studies
        ]
        rows += against_ts_marl(label, horizon, scores)
    table(RATIOS, rows)


def random():
    """Twelve random plants. Tuning used the seeds below 12, and those from 1,000 to 1,008."""
    _compared("random", [random_study(seed) for seed in range(12, 24)])


def paper():
    """The preset ts-marl, with its prior and its delta."""
    _compared("the paper's", ["ts-marl"])


def tails():
    """TS-MARL's excess cost and the default's, over 4,000 replicas. One that diverged counts as infinite."""
    rows, gains = [], {}
    for plant in ["ts-marl", *HELD_OUT, *TUNED_ON]:
        arms = [play(plant, name, horizon=10_000, replicas=4_000) for name in ("ts-marl", "recommended")]
        finals = np.nan_to_num([arm["excess"][:, -1] for arm in arms], nan=np.inf, posinf=np.inf)
        medians, worst = np.quantile(finals, [0.5, 0.999], axis=1, method="higher")
        gains[plant] = medians[0] / medians[1]
        rows.append([plant, *(" / ".join(map(figure, pair)) for pair in (medians, finals.mean(axis=1), worst))])
    table(["Plant", "Median", "Mean", "99.9th percentile"], rows)
    print(f"Held out, TS-MARL's median is {np.exp(np.mean(np.log([gains[p] for p in HELD_OUT]))):.3g} times ours.")


def _chain(states, known=2, **tables):
    """The Laplacian chain at any length, with different known systems."""
    A = 1.01 * np.eye(states) + 0.01 * (np.eye(states, k=1) + np.eye(states, k=-1))
    fleet = {"count": known, "random": {"A": [0.48, 0.52], "B": [1, 1], "coupling": states**-0.5}, "Q": 2 / known}
    return {"kind": "lq", "horizon": 2_000, "unknown": {"A": A, "B": np.eye(states)}, "known": [fleet]} | tables


SIZES = {
    "1 state": _chain(1, replicas=200),
    "3 states": _chain(3, replicas=50),
    "40 states": _chain(40, replicas=4, learner={"prior_cov": 0.025}),
    "200 known systems": _chain(3, known=200, replicas=30),
}


def sizes():
    """The median excess cost at T = 2,000, on small and large problems."""
    names = ["ts-marl", *RIVALS]
    rows = [[label, *(figure(excess(play(study, name))[0]) for name in names)] for label, study in SIZES.items()]
    table(["Problem", *names], rows)


def speed():
    """The time per step, over TS-MARL's."""
    rows = []
    for label, study in {"the paper's": "ts-marl", **SIZES}.items():
        measures = [
            lambda name=name, study=study: play(study, name).summary["seconds"] for name in ["ts-marl", *RIVALS]
        ]
        with one_core():
            base, *others = in_turns(*measures, rounds=3)
        steps = coseed.load(study).arms[0].spec.horizon
        rows.append([label, f"{base / steps * 1e6:,.0f} µs", *(f"{seconds / base:.2f}" for seconds in others)])
    table(["Problem", "ts-marl", *RIVALS], rows)


if __name__ == "__main__":
    main(leaderboard, random, paper, tails, sizes, speed)
