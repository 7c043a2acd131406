"""The tables of docs/measurements.md on desynchronization, as Markdown.

Usage: python -m benchmarks.desync [SECTION...]
"""

from benchmarks.measuring import main, table, timed  # isort: skip

import subprocess
import sys
import tempfile

import numpy as np

import coseed
from coseed.analysis import statistics
from coseed.analysis.results import tables_of
from coseed.formatting import number


def print_table(rows):
    table(rows[0], [row.values() for row in rows])


def papers_study(**changes):
    return coseed.load("ts-marl").arms[0].spec.model_dump() | {"horizon": 3_000, "replicas": 50} | changes


def causes():
    """On the paper's plant: what each cause costs under each mix of remedies, and how long agents disagree."""
    arms = {
        "none": {},
        "independent": {"seeds": {"mode": "independent"}},
        "groups": {"seeds": {"groups": [[1, 2], [3]]}},
    }
    arms |= {
        kind: {"faults": [{"kind": kind, "agent": 2, "at": 100}]} for kind in ("skip", "reseed", "restart", "roundoff")
    }
    arms["drop"] = {"faults": [{"kind": "drop", "agent": 2, "rate": 0.01}]}
    arms["delay"] = {"faults": [{"kind": "delay", "agent": 2, "rate": 0.01, "steps": 3}]}
    arms["prior"] = {"agents": [{"agent": 2, "prior_cov": 2}]}
    remedies = {
        "learner.beacon": [0, 5],
        "learner.input": ["inferred", "observed"],
        "seeds.sampler": ["stream", "keyed"],
    }
    results = coseed.run(papers_study(arms=arms, sweep=remedies), engine="local")
    grid = tables_of(results).changes()
    print_table([{key: " ".join(cell).strip() for key, cell in row.items()} for row in grid])
    shares = {}
    for arm in results:
        shares.setdefault(arm.variant, []).append(f"{100 * arm.summary['disagreement']['share_of_steps']:.3g}")
    print_table([dict(zip(grid[0], [variant, *row], strict=True)) for variant, row in shares.items()])
    print_table(
        [{key: " ".join(cell).strip() for key, cell in row.items()} for row in tables_of(results).running()[:8]]
    )
    print("Diverged replicas:", sum(arm.summary["diverged"] for arm in results))
    print("Most ruined replicas of an arm:", max(arm.summary["ruined"]["replicas"] for arm in results))
    print("Replicas with linear growth:", sum(arm.summary["growth"]["linear"] for arm in results))


def roundoff():
    """How far round-off alone moves an agent's gain from agent 1's, over a long run."""
    fault = {"kind": "roundoff", "agent": 2}
    arms = {
        "none": {},
        "once, at step 2": {"faults": [fault | {"at": 2}]},
        "once, at step 100": {"faults": [fault | {"at": 100}]},
        "at every step": {"faults": [fault | {"rate": 1}]},
    }
    study = papers_study(horizon=100_000, sweep={"learner.input": ["inferred", "observed"]}, arms=arms)
    study["seeds"]["sampler"] = "keyed"
    results, rows = coseed.run(study, engine="local"), []
    for arm in results.arms[2:]:
        distances, row = arm["gain_distance"][:, 1], {"Round-off": arm.variant, "Input": arm.sweep["learner.input"]}
        for step in (200, 1_000, 10_000, 100_000):
            median, (low, high) = statistics.median_with_interval(distances[:, np.searchsorted(arm["steps"], step)])
            row[f"Step {step:,}"] = f"{median:.1e} [{low:.1e}, {high:.1e}]"
        clean = next(other for other in results if other.sweep == arm.sweep)
        row["Largest"] = f"{distances.max():.0e}"
        row["Largest change in excess"] = f"{np.abs(arm['excess'][:, -1] / clean['excess'][:, -1] - 1).max():.0e}"
        row["Episodes split"] = str(arm.summary["disagreement"]["episodes_split"])
        rows.append(row)
    print_table(rows)


def sweep():
    """What a sweep of 100 short arms on `ray` costs beyond one start-up, over its stepping time."""

    def wall(*arguments):
        return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL))

    one_step = "import coseed; coseed.run('ts-marl', arms='common', set={'horizon': 1, 'replicas': 1})"
    start_up, rows = min(wall("-c", one_step) for _ in range(2)), []
    axes = {"learner.prior_cov": np.geomspace(0.01, 10, 10), "unknown.R": np.geomspace(0.5, 5, 10)}
    for horizon in (200, 1_000):
        changes = [f"horizon={horizon}", "replicas=20", *(f"sweep.{key}={axes[key].tolist()}" for key in axes)]
        with tempfile.TemporaryDirectory() as out:
            options = [f"--set={change}" for change in changes]
            total = wall("-m", "coseed", "run", "ts-marl", "--arm", "common", "--out", out, *options)
            stepping = sum(arm.summary["seconds"] for arm in coseed.open_results(out))
        times = {"Steps": horizon, "In all, s": total, "Start-up, s": start_up, "Stepping, s": stepping}
        rows.append({key: number(value) for key, value in (times | {"Ratio": (total - start_up) / stepping}).items()})
    print_table(rows)


if __name__ == "__main__":
    main(causes, roundoff, sweep)
