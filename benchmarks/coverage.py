"""How often each printed interval holds, and how often a verdict is false. docs/measurements.md has the tables.

A large real run is the population, and its own value the truth. Small studies are drawn from it with replacement.

Usage: python -m benchmarks.coverage [SECTION...]
"""

from benchmarks.measuring import main, table  # isort: skip

from functools import cache

from tests.intervals import LOCK_IN, PACKED, coverage, false_verdicts, population

SIZES = (2, 5, 10, 50, 500)
_LEARNERS = {"arms": {"ts-marl": {"learner.name": "ts-marl"}, "recommended": {"learner.name": "recommended"}}}
STUDIES = {  # the second arm is measured, against the first
    "paper": ("ts-marl", PACKED | {"replicas": 4_000, "horizon": 3_000}, ["common", "independent"]),
    "paper, long": ("ts-marl", PACKED | {"replicas": 1_000, "horizon": 100_000}, ["common", "independent"]),
    "boeing747": ("boeing747", PACKED | _LEARNERS | {"replicas": 2_000, "horizon": 10_000}, []),
    "two drivers": (LOCK_IN, {"replicas": 1_000}, []),
    "lane": ("switching", {"replicas": 200, "episodes": 1_000}, ["ucrl2-mc", "psrl-mc"]),
}


@cache
def _named(name):
    return population(*STUDIES[name])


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
