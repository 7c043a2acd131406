"""What the benchmarks share. Import this first: it gives BLAS one thread, which is its fastest on small matrices."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from time import perf_counter

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np


def timed(work):
    started = perf_counter()
    work()
    return perf_counter() - started


def command(*arguments, status=0, **environment):
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "coseed", *arguments]
        started = perf_counter()
        finished = subprocess.run(line, cwd=folder, env=os.environ | environment, capture_output=True)
        seconds = perf_counter() - started
    assert finished.returncode == status, finished.stderr
    return seconds


def in_turns(*measures, rounds=5):
    """The median of each measure. They take turns, so that a change in the machine's load hits them alike."""
    turns = [[measure() for measure in measures] for _ in range(rounds)]
    return [np.median(values, axis=0) for values in zip(*turns, strict=True)]


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def table(header, rows):
    for line in [header, ["---"] * len(header), *rows]:
        row(*line)
    print()


def compare(work, ours, theirs, against):
    print(f"{work}: {duration(ours)}; {against}: {duration(theirs)}; {theirs / ours:.3g}x faster", flush=True)


def overhead(work, ours, base, against):
    print(f"{work}: {duration(ours)}; {against}: {duration(base)}; {ours / base:.3g}x the time", flush=True)


def main(*sections):
    """Run the sections named on the command line, or all."""
    names = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(names))
    for name in parser.parse_args().sections or names:
        print(f"== {name}", flush=True)
        names[name]()
