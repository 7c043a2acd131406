"""The study that the stress runs disturb, and its digests when nothing does."""

from functools import cache

import coseed

ARMS = ["common", "independent"]
SHORT = {"horizon": 10_000, "replicas": 4, "runtime.batch": 2, "runtime.checkpoint_every": 0.05}


def run_arguments(out, changes, arms=ARMS):
    options = [f"--set={key}={value}" for key, value in changes.items()] + [f"--arm={arm}" for arm in arms]
    return ["run", "ts-marl", "--json", "--out", out, *options]


def digests(summary):
    return [arm["digest"] for arm in summary["arms"]]


@cache
def undisturbed():
    return digests(coseed.run("ts-marl", engine="local", arms=ARMS, set=SHORT | {"runtime.batch": 4}).summary)
