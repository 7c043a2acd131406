"""The product against the plain transcription, on the same draws, and against the paper's lemmas."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov

import coseed
from tests import paper
from tests.lq_studies import definite, job_of, papers_study, random_system, run_one, study_of


def noise_of(system, replica):
    normals = paper.addressed_normals(0, replica, "noise", 0)
    return lambda t: normals(t, 0, len(system.A))


def in_order(normals):
    numbers = iter(normals(0, 0, 100_000))
    return lambda t, attempt, shape: np.fromiter(numbers, float, np.prod(shape)).reshape(shape)


def assert_same_trajectories(study, system, mean, cov):
    study = study | {"record": {"trace": list(range(study["replicas"]))}}
    arm = run_one(study)
    learner, seeds = arm.spec["learner"], arm.spec["seeds"]
    for replica in range(study["replicas"]):
        owners = range(1, len(system.xs) + 1) if seeds["mode"] == "independent" else [1] * len(system.xs)
        samplers = [paper.addressed_normals(0, replica, "sampler", owner) for owner in owners]
        expected = paper.simulate(
            system,
            study["horizon"],
            noise_of(system, replica),
            list(map(in_order, samplers)) if seeds["sampler"] == "stream" else samplers,
            mean,
            cov,
            learner["delta"],
            inferred=learner["input"] == "inferred",
            oracle=learner["support"] == "oracle",
            attempts=learner["attempts"],
        )
        for name, wanted in zip(("trace_x", "trace_u", "trace_regret"), expected, strict=True):
            np.testing.assert_allclose(arm[name][replica], wanted, rtol=1e-6, atol=1e-6)
    return arm


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"learner.input": "inferred"},
        {"seeds.sampler": "stream"},
        {"seeds.mode": "independent"},
        {"seeds.mode": "independent", "learner.input": "inferred"},
        {"learner.support": "oracle"},
    ],
    ids=str,
)
def test_the_papers_plant_step_by_step(changes):
    assert_same_trajectories(papers_study(changes, replicas=2), paper.papers_system(), np.ones((3, 6)), np.eye(6))


def test_exhausted_rejection_keeps_the_previous_gain():
    study = papers_study({"learner.support": "oracle", "learner.attempts": 2}, horizon=100, replicas=2)
    arm = assert_same_trajectories(study, paper.papers_system(), np.ones((3, 6)), np.eye(6))
    assert arm["exhausted"][:, 0, 0].any(), "the first episode's fallback is covered"
    assert (arm["exhausted_total"] > 3).all()


@pytest.mark.parametrize("mode", ["common", "independent"])
@pytest.mark.parametrize(
    ("sizes", "cross"),
    [
        ([(2, 1)], "none"),
        ([(1, 2), (3, 1)], "first"),
        ([(3, 2), (2, 2), (1, 1), (4, 3)], "all"),
        ([(9, 9), (1, 1)], "all"),
    ],
    ids=str,
)
def test_any_sizes_costs_and_noises_step_by_step(sizes, cross, mode):
    system = random_system(1, sizes, cross)
    x, u = system.xs[0], system.us[0]
    rng = np.random.default_rng(2)
    mean = np.hstack([system.A[x, x], system.B[x, u]]) + 0.1 * rng.normal(size=(x.stop, x.stop + u.stop))
    cov = 0.02 * definite(rng, x.stop + u.stop)
    study = study_of(system, horizon=120, replicas=1) | {"seeds": {"mode": mode}}
    study["learner"] |= {"prior_mean": mean, "prior_cov": cov}
    assert_same_trajectories(study, system, mean, cov)


@pytest.mark.parametrize("mode", ["observed", "inferred"])
def test_lemma_3_beliefs_are_equal_to_the_bit(mode):
    job = job_of(papers_study({"learner.input": mode}))
    plant, agents = job.plant(), [factory() for factory in job.agents]
    while (round := plant.observe()) is not None:
        observations = [coseed.runtime.Observation(round.step, round.shared, own) for own in round.own.values()]
        plant.step(dict(enumerate(agent.act(seen) for agent, seen in zip(agents, observations, strict=True))))
        first, *others = ([part.tobytes() for part in agent.belief.arrays] for agent in agents)
        assert others == [first, first]
    assert agents[0].inbox.state[:, 3:].all(), "the estimates have moved"


def known_systems_terms(system, horizon):
    """Lemma 4's covariances for t = 1, 2, ..., their limit, and Lemma 5's D, for all known systems at once."""
    z, local = slice(system.xs[0].stop, None), paper.lemma_1(system)[2]
    C, D, W = (system.A + system.B @ local)[z, z], np.zeros_like(system.Q), system.W[z, z]
    for x, u in zip(system.xs[1:], system.us[1:], strict=True):
        D[x, x] = system.Q[x, x] + local[u, x].T @ system.R[u, u] @ local[u, x]
    covariances = [0 * W]
    for _ in range(horizon - 1):
        covariances.append(C @ covariances[-1] @ C.T + W)
    return np.array(covariances), solve_discrete_lyapunov(C, W), D[z, z]


def test_lemma_5_splits_the_optimal_cost():
    system = random_system(3, [(2, 2), (3, 1), (2, 2)], "all")
    _, limit, D = known_systems_terms(system, 1)
    solution = coseed.solve(study_of(system))
    x = system.xs[0]
    assert solution["auxiliary_cost"] == pytest.approx(np.trace(paper.lemma_1(system)[0][x, x] @ system.W[x, x]))
    assert solution["optimal_cost"] == pytest.approx(solution["auxiliary_cost"] + np.trace(D @ limit), rel=1e-11)


def test_lemmas_4_and_6_relate_the_team_to_the_auxiliary_agent():
    """Without the known systems' noise, the team is the auxiliary single agent of (22), on the same draws."""
    system, horizon, replicas = random_system(4, [(1, 1), (2, 1), (1, 1)], "all"), 12, 4000
    study = study_of(system, horizon, replicas) | {"record": {"trace": list(range(replicas))}}
    study["learner"] |= {"prior_mean": [[system.A[0, 0], system.B[0, 0]]], "prior_cov": 0.02}
    team, auxiliary = run_one(study), run_one(study, {"known.0.noise": 0, "known.1.noise": 0})
    covariances, limit, D = known_systems_terms(system, horizon)

    S = (team["trace_x"] - auxiliary["trace_x"])[:, :, 1:]
    products = S[:, :, :, None] * S[:, :, None, :]
    assert (abs(products.mean(0) - covariances) <= 4.5 * products.std(0) / replicas**0.5 + 1e-12).all()
    assert np.linalg.eigvalsh(np.diff([*covariances, limit], axis=0)).min() > -1e-12

    def costs(arm):
        x, u = arm["trace_x"], arm["trace_u"]
        return np.einsum("rti,ij,rtj->rt", x, system.Q, x) + np.einsum("rti,ij,rtj->rt", u, system.R, u)

    extra, expected = costs(team) - costs(auxiliary), np.einsum("ij,tji->t", D, covariances)
    margin = 4 * extra.std(0) / replicas**0.5 + 1e-12
    assert (abs(extra.mean(0) - expected) <= margin).all()
    assert margin[-1] < 0.15 * expected[-1], "the test can tell the two apart"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "medians", "late_excess", "its_margin"),
    [
        ({"runtime.agents_per_actor": 3}, (112, 197, 346), 50.6, 1.2),
        ({"seeds.mode": "independent", "learner.input": "inferred"}, (140, 325, 574), 97.9, 8.6),
        ({"seeds.mode": "independent"}, (116, 208, 370), 53.6, 1.2),
    ],
    ids=["common", "independent", "independent-observed"],
)
def test_regret_agrees_with_two_independent_prototypes(changes, medians, late_excess, its_margin):
    """The reference values come from 1,000 replicas, so both sides carry sampling error."""
    replicas = 400
    arm = run_one(papers_study(changes, horizon=10_000, replicas=replicas))
    steps = arm["steps"].tolist()
    spread = 3 * 0.5 * np.sqrt(1 / replicas + 1 / 1000)  # of the share of replicas below a median
    for step, median in zip((100, 1000, 10_000), medians, strict=True):
        assert abs(np.mean(arm["regret"][:, steps.index(step)] < median) - 0.5) < spread
    late = arm["excess"][:, -1] - arm["excess"][:, steps.index(5000)]
    assert abs(late.mean() - late_excess) < 3 * np.hypot(late.std() / replicas**0.5, its_margin / 1.96)
