"""Time and memory against the number of known systems. Usage: python -m benchmarks.scaling [SECTION...]"""

from benchmarks.measuring import compare, duration, in_turns, main, overhead, timed  # isort: skip

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import coseed
from coseed.lq.build_plant.systems import build_system
from coseed.plant.lq.optimal.planning import regulator
from coseed.plant.lq.optimal.solution import Problem
from coseed.runtime import Observation, Settings
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.storage.files import write_bytes
from tests import paper

FIGURE = Path(__file__).parent.parent / "docs" / "scaling.png"


def fleet(count, changes=None):
    return coseed.load("scaling", {"known.count": count, "runtime.engine": "local"} | (changes or {}))


def first_job(study):
    spec = study.arms[0].spec
    return study.family.prepare(spec, study.context).job(range(spec.replicas))


def gain():
    study = fleet(1000)
    system = build_system(study.arms[0].spec, study.context)
    model, theta = system.problem.model, system.optimum.theta
    planning = system.problem.coordinates.planning
    episode, basis = in_turns(
        lambda: timed(lambda: regulator(planning, theta)),
        lambda: timed(lambda: Problem(model, theta)),
    )
    A, B, Q, R = (M.toarray() for M in (model.A, model.B, model.Q, model.R))
    A[:3, :3], B[:3, :3] = theta[:, :3], theta[:, 3:]
    dense = []
    theirs = timed(lambda: dense.extend(paper.regulator(A, B, Q, R)))
    compare("a gain for N = 1,000", episode, theirs, "SciPy's dense solve")
    compare("the same with the reduction, which is built once", episode + basis, theirs, "SciPy's dense solve")
    V, L = system.problem.coordinates.V, system.problem.coordinates.L
    ours = system.problem.local.K.toarray() + paper.block_diag(
        np.eye(3), L.T
    ) @ system.optimum.gain.T @ paper.block_diag(np.eye(3), V)
    print(f"the gains differ by {np.linalg.norm(ours - dense[1]):.2g}")


def measure_fleet(count, engine):
    """In a process of its own, so that the peak of memory is this run's."""
    coseed.run(fleet(30, {"horizon": 1}))
    arms = []
    whole = timed(lambda: arms.extend(coseed.run(fleet(count), engine=engine)))
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    peak = int(status.split("VmHWM:")[1].split()[0]) / 2**10
    return (
        whole,
        arms[0].summary["seconds"],
        peak,
        arms[0]["excess"][0, -1],
        arms[0]["regret"][0, -1],
        arms[0].summary["optimal_cost"],
    )


def fleets():
    """The preset `scaling`, arm by arm. Draws docs/scaling.png."""
    counts = [arm.sweep["known.count"] for arm in coseed.load("scaling").arms]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = np.array([pool.submit(measure_fleet, count, "local").result() for count in counts])
        on_ray = [pool.submit(measure_fleet, count, "ray").result()[1] for count in counts[-2:]]
    for count, (whole, steps, peak, excess, regret, cost) in zip(counts, table, strict=True):
        print(f"N = {count}: {whole:.3g} s, {steps:.3g} s of it stepping, {peak:.0f} MiB,", end=" ")
        print(f"excess cost {excess:.3g}, regret {regret:.3g}, J {cost:.4g}")
    overhead("N = 10,000 on local, set-up included", table[-1, 0], table[-2, 0], "N = 1,000")
    overhead("N = 10,000 on ray, stepping", on_ray[1], on_ray[0], "N = 1,000")
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    titles = {0: "Seconds, set-up included", 2: "Peak memory (MiB)", 3: "Regret without its noise (excess cost)"}
    for axes, (column, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        axes.plot(counts, table[:, column], "o-")
        axes.set(xscale="log", xlabel="known systems", **({"ylim": 0} if column == 2 else {"yscale": "log"}))
        axes.set_title(title, fontsize=10)
        axes.grid(alpha=0.3)
    figure.savefig(FIGURE, dpi=100)


def agent_costs(count):
    """Two measures: the seconds of agent 2's step within an episode, and of a step that starts one."""
    job = first_job(fleet(count, {"faults": [{"kind": "skip", "agent": 2, "rate": 0}], "horizon": 1500}))
    plant, agents, heard = job.plant(), [factory() for factory in job.agents], []
    while (round := plant.observe()) is not None:
        seen = [Observation(round.step, round.shared, own) for own in round.own.values()]
        plant.step({index: agent.act(seen[index]) for index, agent in enumerate(agents)})
        heard.append(seen[1])

    def replay():
        agent, seconds = job.agents[1]().agent, {True: [], False: []}
        for observation in heard:
            took = timed(lambda: agent.act(observation))  # noqa: B023
            seconds[agent.posterior.shrinkage[0] == 1].append(took)
        return np.median(seconds[False]), np.median(seconds[True])

    return replay


def one_agent():
    small, large = agent_costs(1000), agent_costs(10_000)
    for part, name in enumerate(["step", "episode"]):
        seconds = in_turns(lambda: large()[part], lambda: small()[part], rounds=3)  # noqa: B023
        overhead(f"one agent's {name}, N = 10,000", *seconds, "N = 1,000")


def processes():
    def step(known, changes):
        copies = {"known.0.count": known // 2, "known.1.count": known // 2, "replicas": 1}
        (arm,) = coseed.run("ts-marl", arms=["common"], set=copies | changes)
        assert arm.summary["processes"] == known + 2
        return arm.summary["seconds"] / arm.spec["horizon"]

    with coseed.ray_session():
        seconds = {known: step(known, {"horizon": 3000}) for known in (2, 16, 32, 64)}
        calls = step(64, {"horizon": 300, "runtime.transport": "ray"})
    compare("a step with 64 known systems, one process each", seconds[64], calls, 'transport = "ray"')
    slope, base = np.polyfit(np.add(list(seconds), 1), list(seconds.values()), 1)
    print(
        {known: duration(value) for known, value in seconds.items()},
        f"fit: {base * 1e6:.0f} + {slope * 1e6:.1f} µs an actor",
    )


def teams():
    def whole(replicas, count):
        changes = {"replicas": replicas, "runtime.teams": count}
        return lambda: timed(lambda: coseed.run("ts-marl", arms=["common"], engine="local", set=changes))

    for replicas in (2000, 4000):
        seconds = in_turns(whole(replicas, 2), whole(replicas, 1), rounds=3)
        compare(f"{replicas} replicas in two teams, start-up included", *seconds, "one team")


def checkpoints():
    studies = {
        "the paper's study, 500 replicas": coseed.load("ts-marl", {"replicas": 500}),
        "N = 10,000": fleet(10_000),
    }
    with coseed.ray_session(), tempfile.TemporaryDirectory() as folder:
        for name, study in studies.items():
            team = LocalGroup()
            team.start(first_job(study), None)
            team.call(Lockstep.advance, 0.5)
            (seconds,) = in_turns(lambda: timed(lambda: write_bytes(Path(folder, "c"), team.call(Lockstep.save))))  # noqa: B023
            print(
                f"{name}: {duration(seconds)} a checkpoint, {seconds / Settings.checkpoint_every:.2%} of the interval"
            )

        def long_run(changes):
            settings = {"horizon": 600_000} | changes
            return timed(
                lambda: coseed.run("ts-marl", arms=["common"], set=settings, out=Path(folder, "out"), overwrite=True)
            )

        overhead("a long run on ray", long_run({}), long_run({"runtime.checkpoint_every": 1e9}), "without checkpoints")


if __name__ == "__main__":
    main(gain, fleets, one_agent, processes, teams, checkpoints)
