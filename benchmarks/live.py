"""Three built-in agents on Ray at 1 kHz, and the plant's jitter beside that of a bare timed loop.

Run it on an idle machine. The target is under 0.1% of answers late. Each turn is a live run of the paper's plant and
then the bare loop, which only sleeps until each step is due, for as many steps.
"""

import argparse
import tomllib
from time import perf_counter, sleep

from benchmarks.measuring import duration, table  # isort: skip

import numpy as np

import coseed
from coseed.presets import preset_text


def bare_loop(period, steps):
    lags, began = np.empty(steps), perf_counter()
    for step in range(steps):
        due = began + (step + 1) * period
        if (rest := due - perf_counter()) > 0:
            sleep(rest)
        lags[step] = perf_counter() - due
    return lags


def live_run(period, steps):
    study = tomllib.loads(preset_text("ts-marl"))
    del study["arms"]
    changes = {"learner.name": "recommended", "live.period": period, "horizon": steps, "replicas": 1}
    (arm,) = coseed.run(study, engine="ray", set=changes)
    return arm


def spread(name, seconds, period):
    quantiles = np.nanquantile(seconds, [0.5, 0.99, 0.999, 1])
    return [name, *map(duration, quantiles), f"{np.mean(seconds > period):.3%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period", type=float, default=1e-3)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--turns", type=int, default=3)
    given = parser.parse_args()
    arms, bare = [], []
    with coseed.ray_session(keep_actors=True):
        for _ in range(given.turns):
            arms.append(live_run(given.period, given.steps))
            bare.append(bare_loop(given.period, given.steps))
    late, latency, lag = (np.concatenate([arm[name] for arm in arms]) for name in ("late", "latency", "lag"))
    turns = ", ".join(f"{arm['late'].mean():.3%}" for arm in arms)
    print(f"late answers: {late.sum():,} of {late.size:,}, or {late.mean():.3%}; by turn: {turns}\n")
    rows = [spread("plant's lag", lag, given.period), spread("bare loop's lag", np.array(bare), given.period)]
    rows += [spread(f"agent {k + 1}'s latency", latency[..., k], given.period) for k in range(latency.shape[2])]
    table(["", "median", "99%", "99.9%", "largest", "over a period"], rows)


if __name__ == "__main__":
    main()
