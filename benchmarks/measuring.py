"""What the benchmarks share. Import this first: it gives BLAS one thread, which is its fastest on small matrices."""

import argparse
import os
from contextlib import contextmanager
from statistics import median
from time import perf_counter

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def timed(work):
    started = perf_counter()
    work()
    return perf_counter() - started


def in_turns(*measures, rounds=5):
    """The median of each measure. They take turns, so that a change in the machine's load hits them alike."""
    return [
        median(values) for values in zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)
    ]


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
