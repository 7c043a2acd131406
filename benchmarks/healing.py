"""The tables of docs/measurements.md on healing, as Markdown.

Usage: python -m benchmarks.healing [SECTION...]
"""

from benchmarks.measuring import in_turns, main, table  # isort: skip

import itertools
import tomllib
from functools import partial
from time import process_time

import numpy as np

import coseed
from coseed.analysis.statistics import median_with_interval
from coseed.config.overrides import merged
from coseed.presets import preset_text

PLANTS = {"paper's": "ts-marl", "`laplacian_q1`": "laplacian_q1", "`boeing747`": "boeing747"}
TEAMS = list(itertools.product(PLANTS, ("ts-marl", "recommended")))
CARRIERS = ("off", "input", "message")
ONCE = 100  # the step of a fault that strikes once
NETWORK = {
    "A": [[0.9, 0, 0], [0.5, 0.9, 0], [0, 0.5, 0.9]],
    "B": np.eye(3),
    "states": [1, 1, 1],
    "inputs": [1, 1, 1],
    "unknown": [2],
    "links": [[1, 2, 1], [2, 3, 1]],
}


def fault(kind, agent=2, **keys):
    return {"faults": [{"kind": kind, "agent": agent} | (keys or {"at": ONCE})]}


def study_of(preset, learner, heal="off", changes=None):
    tables = tomllib.loads(preset_text(preset))
    tables.pop("arms", None)
    tables |= {"horizon": 3_000, "replicas": 100, "runtime": {"engine": "local"}, "seeds": {"mode": "state"}}
    return merged(merged(tables, {"learner.name": learner, "learner.heal": heal}), changes or {})


def run(*settings):
    (arm,) = coseed.run(study_of(*settings))
    return arm


def change(arm, clean):
    """The median paired change in percent, and its 95% interval."""
    return median_with_interval(100 * (arm["excess"][:, -1] / clean["excess"][:, -1] - 1))


def percent(value):
    return f"{value:+.0f}%" if abs(value) >= 9.95 else f"{value:+.1f}%" if abs(value) >= 0.05 else "0%"


def share(arm):
    return f"{100 * arm.summary.disagreement.share_of_steps:.1f}%"


def frame(arm):
    return int(np.nanmax(arm["frame_steps"])) if "frame_steps" in arm else 8


def seed():
    """A seed from the state against a common one, with no fault."""
    rows, many = [], {"replicas": 1_000}
    for plant, learner in TEAMS:
        state, common = (
            run(PLANTS[plant], learner, "off", many | {"seeds.mode": mode}) for mode in ("state", "common")
        )
        median, (low, high) = change(state, common)
        counts = (str(state.summary[key]) for key in ("disagreed", "detected"))
        ruined = f"{state.summary.ruined.replicas} and {common.summary.ruined.replicas}"
        rows.append([plant, learner, f"{median:+.1f}% [{low:.1f}, {high:.1f}]", ruined, *counts])
    table(["Plant", "Learner", "Change in excess cost", "Ruined", "Disagreed", "False alarms"], rows)
    again = {"replicas": 3_000, "seed": 1}
    arms = (run("laplacian_q1", "ts-marl", "off", again | {"seeds.mode": mode}) for mode in ("state", "common"))
    print("`laplacian_q1` and ts-marl, in fresh replicas:", change(*arms))


def causes():
    """Faults that strike once, drops and delays, under each carrier."""
    once = {"restart": fault("restart"), "reseed": fault("reseed"), "prior": {"agents": [{"agent": 2, "prior_cov": 2}]}}
    steady = {"drop": fault("drop", rate=0.01), "delay": fault("delay", rate=0.01, steps=3)}
    rows, lags = [], []
    for plant, learner in TEAMS:
        told = [run(PLANTS[plant], "optimal", "message", keys)["excess"][:, -1] for keys in ({}, steady["delay"])]
        cleans = {heal: run(PLANTS[plant], learner, heal) for heal in CARRIERS}
        for heal, clean in cleans.items():
            arms = {cause: run(PLANTS[plant], learner, heal, keys) for cause, keys in (once | steady).items()}
            last = max(arms[cause]["last_disagreed_at"].max() - ONCE * (cause != "prior") for cause in once)
            added = np.median(arms["delay"]["excess"][:, -1] - clean["excess"][:, -1]) / np.median(told[1] - told[0])
            costs = [percent(change(arms[cause], clean)[0]) for cause in once]
            healed = "never" if last > 2_800 else f"{last} ({last / frame(clean):.1f})"
            apart = [share(arms[cause]) for cause in steady]
            rows.append(
                [plant, learner, heal, percent(change(clean, cleans["off"])[0]), *costs, healed, *apart, f"{added:.2f}"]
            )
            if heal == "off":  # a healed agent may have nothing to notice
                found = {cause: arm.summary.disagreement.steps_to_detect for cause, arm in arms.items()}
                lags.append([plant, learner, *(f"{each.median:g}" if each else "none part" for each in found.values())])
            assert not any(arm.summary.diverged for arm in arms.values()) and not clean.summary.detected
    heads = "No fault", "Restart", "Reseed", "Prior", "Steps (frames) to agree", "Apart: drop", "Apart: delay", "Delay"
    table(["Plant", "Learner", "`heal`", *heads], rows)
    table(["Steps to notice", "Learner", *once, *steady], lags)


def phases():
    """A restart's cost depends on where in a frame it falls."""
    rows = []
    for plant, learner in TEAMS:
        clean = run(PLANTS[plant], learner, "input")
        steps = [ONCE + frame(clean) * quarter // 4 for quarter in range(4)]
        costs = [change(run(PLANTS[plant], learner, "input", fault("restart", at=at)), clean)[0] for at in steps]
        rows.append([plant, learner, str(frame(clean)), f"{percent(min(costs))} to {percent(max(costs))}"])
    table(["Plant", "Learner", "Frame", "Restart"], rows)


def cpu_seconds(study):
    started = process_time()
    coseed.run(study)
    return process_time() - started


def price():
    """Time and bytes, without faults."""
    rows = []
    for plant, learner, replicas in [*((*team, 100) for team in TEAMS), (*TEAMS[0], 1)]:
        changes = {"replicas": replicas, "horizon": 3_000 if replicas > 1 else 30_000}
        studies = [study_of(PLANTS[plant], learner, heal, changes) for heal in CARRIERS]
        off, *others = in_turns(*(partial(cpu_seconds, study) for study in studies))
        (hidden,), (sent,) = coseed.run(studies[1]), coseed.run(studies[2])
        sizes = hidden.summary.traffic.hidden_bytes, sent.summary.traffic.beacon_bytes
        cells = [
            *(f"{seconds / off:.2f}" for seconds in others),
            *(f"{size / changes['horizon']:.0f}" for size in sizes),
        ]
        rows.append([plant, learner, str(replicas), *cells])
    table(["Plant", "Learner", "Replicas", "Time: input", "Time: message", "Bytes: input", "Bytes: message"], rows)


def chain(d, m):
    """A stable chain of d states, m of which have an input."""
    unknown = {"A": 0.6 * np.eye(d) + 0.3 * np.eye(d, k=-1), "B": np.eye(d, m)}
    return {"unknown": unknown, "known": [{"A": 0.9, "B": 1, "A1": np.eye(1, d), "count": 2}]}


class Coarse:
    """Stands between a plant and its agents, and keeps only single precision of each input."""

    def __init__(self, plant):
        self.plant = plant()
        self.observe, self.result = self.plant.observe, self.plant.result

    def step(self, answers):
        self.plant.step({n: (action.astype(np.float32), *rest) for n, (action, *rest) in answers.items()})


def limits():
    """Where healing stops working, as the share of steps in disagreement."""
    few, rows = {"replicas": 20}, []
    cases = {f"Drops at {rate:.0%}": fault("drop", rate=rate) for rate in (0.02, 0.05, 0.1, 0.2, 0.5)}
    cases["Drops at 1%, at agent 1"] = fault("drop", 1, rate=0.01)
    for name, changes in cases.items():
        rows.append([name, *(share(run("laplacian_q1", "ts-marl", heal, few | changes)) for heal in CARRIERS[1:])])
    for d, m in (3, 1), (10, 10), (10, 2), (20, 4):
        tables = study_of("laplacian_q1", "ts-marl", "off", few | fault("drop", rate=0.01)) | chain(d, m)
        arms = [coseed.run(tables, set={"learner.heal": heal}).arms[0] for heal in CARRIERS[1:]]
        rows.append([f"Drops at 1%, d = {d} and m = {m}: a frame of {frame(arms[0]):,} steps", *map(share, arms)])
    tables = study_of("laplacian_q1", "ts-marl", "off", few | fault("drop", 3, rate=0.01))
    tables = {key: tables[key] for key in tables.keys() - {"unknown", "known"}} | {"system": NETWORK}
    arms = [coseed.run(tables, set={"learner.heal": heal}).arms[0] for heal in CARRIERS[1:]]
    rows.append(["Drops at 1%, below an unknown system that has a parent", *map(share, arms)])
    rows.append(["A restart, with inputs in single precision"])
    for heal in CARRIERS[1:]:
        study = coseed.load(study_of("laplacian_q1", "ts-marl", heal, few | fault("restart")))
        job = study.family.prepare(study.arms[0].spec, study.context).job(range(20))
        coarse = coseed.runtime.Job(partial(Coarse, job.plant), job.agents)
        result = coseed.runtime.run(coarse, coseed.runtime.Settings("local")).result
        rows[-1].append(f"{result['disagreeing_steps'].mean() / 30:.1f}%")
    table(["Case", *CARRIERS[1:]], rows)


if __name__ == "__main__":
    main(seed, causes, phases, price, limits)
