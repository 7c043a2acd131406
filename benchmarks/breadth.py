"""Studies that nothing was tuned to, on both engines, against the plain script in tests/paper.py.

Usage: python -m benchmarks.breadth [SECTION...]
"""

from benchmarks.measuring import duration, in_turns, main, timed  # isort: skip

import numpy as np

import coseed
from benchmarks.paper_study import plain_script
from tests import paper
from tests.lq_studies import papers_study, random_system, run_one, study_of

HORIZON = 2000
SYSTEMS = {
    "system 1 of size 1": [(1, 1), (1, 1), (1, 1)],
    "system 1 of size 10": [(10, 10), (1, 1), (1, 1)],
    "system 1 of size 40": [(40, 40), (1, 1), (1, 1)],
    "6 known systems of mixed sizes": [(3, 2), (1, 1), (2, 1), (6, 3), (1, 2), (4, 4), (10, 2)],
}


def stepping(study, engine):
    return lambda: run_one(study, {"runtime.engine": engine}).summary["seconds"]


def against_the_script(name, study, system, *prior):
    """The script is timed on one replica a round, and that is multiplied by their number."""
    replicas = iter(range(100))
    script, *ours = in_turns(
        lambda: study["replicas"] * timed(lambda: plain_script(system, HORIZON, next(replicas), *prior)),
        stepping(study, "local"),
        stepping(study, "ray"),
        rounds=3,
    )
    local, ray = (f"{duration(seconds)} ({script / seconds:.3g}x)" for seconds in ours)
    print(f"{name}: script {duration(script)}, local {local}, ray {ray}", flush=True)


def sizes():
    with coseed.ray_session():
        for name, blocks in SYSTEMS.items():
            system = random_system(0, blocks)
            x, u = system.xs[0], system.us[0]
            mean = np.hstack([system.A[x, x], system.B[x, u]])
            study = study_of(system, HORIZON, 10 if x.stop == 40 else 50)
            cov = 0.1 / x.stop  # under a wider prior the script's covariance loses definiteness
            study["learner"] |= {"prior_mean": mean, "prior_cov": cov}
            against_the_script(name, study, system, mean, cov, 1.0)


def replicas():
    with coseed.ray_session():
        for count in (1, 5000):
            study = papers_study(horizon=HORIZON, replicas=count)
            against_the_script(f"{count} replicas", study, paper.papers_system(), np.ones((3, 6)), 1, 0.99)


def faults():
    """Each strikes agent 2 at a rate of 1%. The lower bound is the same study without it."""
    causes = {
        kind: {"faults": [{"kind": kind, "agent": 2, "rate": 0.01, "steps": 3}]}
        for kind in ("skip", "reseed", "restart", "roundoff", "drop", "delay")
    }
    causes |= {"beacon every episode": {"learner.beacon": 1}, "plants from the prior": {"unknown.draw": "prior"}}
    with coseed.ray_session():
        for name, changes in causes.items():
            studies = papers_study(changes, HORIZON, 50), papers_study({}, HORIZON, 50)
            seconds = in_turns(*(stepping(study, engine) for engine in ("local", "ray") for study in studies), rounds=3)
            print(
                f"{name}: {seconds[0] / seconds[1]:.2f}x the time on local, {seconds[2] / seconds[3]:.2f}x on ray",
                flush=True,
            )


if __name__ == "__main__":
    main(sizes, replicas, faults)
