import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_are, solve_discrete_lyapunov
from scipy.optimize import approx_fprime

import coseed
from coseed.agents.lq.learners import catalog
from coseed.agents.lq.learners.baselines import Optimism
from coseed.agents.lq.learners.recommended import Recommended, _design_probes
from coseed.numerics.matrices import state_covariance
from coseed.presets import preset_text
from tests.lq_studies import definite, digest, job_of, papers_study, random_system, run_one, study_of

LEARNERS = [name for name in catalog.LEARNERS if name not in ("ts-marl", "centralized", "optimal")]
NO_INPUTS = np.zeros((0, 0))
LOCAL = {"runtime.engine": "local", "runtime.agents_per_actor": 3}

# tr(PW) of each plant alone, by SciPy from the matrices in its source.
OPTIMAL_COSTS = {
    "laplacian": 32.804256994922355,
    "laplacian_q1": 4.898278514100676,
    "laplacian_q1e-3": 0.13728716597811141,
    "boeing747": 33.19349804785589,
    "not_controllable": 11.439771877534739,
    "chained_integrator": 3.245078502429319,
    "uav": 16.170230939400476,
    "uav_irlqr": 0.6468092375760192,
    "large_transient": 6.885972763045967,
    "large_transient_dean": 71.96110402357694,
    "aircraft_pitch": 2.9928963552172125,
}


@pytest.mark.parametrize("plant", OPTIMAL_COSTS)
def test_a_plants_preset_has_its_sources_optimal_cost(plant):
    assert coseed.solve(plant, set={"known": []})["optimal_cost"] == pytest.approx(OPTIMAL_COSTS[plant], rel=1e-9)


def test_the_printed_leaderboard_is_every_learner_on_every_plant(tmp_path):
    (tmp_path / "copy.toml").write_text(preset_text("leaderboard"))
    results = coseed.run(tmp_path / "copy.toml", set=LOCAL | {"horizon": 20, "replicas": 2})
    names = {"ts-marl", "centralized", "optimal", *LEARNERS}
    digests = {(arm.variant, arm.sweep["learner.name"]): arm.summary["digest"] for arm in results}
    assert set(digests) == {(plant, name) for plant in OPTIMAL_COSTS for name in names}
    for plant in OPTIMAL_COSTS:  # which also shows which learner is the default
        assert digests[plant, "recommended"] == digest(plant, LOCAL | {"horizon": 20, "replicas": 2})


@pytest.mark.parametrize("name", LEARNERS)
def test_results_depend_on_neither_batch_nor_packing_nor_what_is_sent(name):
    study = papers_study({"learner.name": name}, horizon=100)
    changes = [{}, {"runtime.batch": 1}, {"runtime.agents_per_actor": 3}, {"learner.input": "inferred"}]
    assert len({digest(study, change) for change in changes}) == 1


def test_the_engines_agree_on_the_recommended_learner(ray):
    study = papers_study({"learner.name": "recommended"}, horizon=100)
    assert digest(study, {"runtime.engine": "ray"}) == digest(study)


@pytest.mark.parametrize("name", LEARNERS)
def test_the_excess_cost_grows_like_a_square_root(name):
    later = 8 if name == "recommended" else 1  # its first probes teach enough for some hundred steps
    arm = run_one("chained_integrator", LOCAL | {"learner.name": name, "horizon": 8_000 * later, "replicas": 20})
    steps, excess = arm["steps"], arm["excess"]
    early, middle = np.searchsorted(steps, [100 * later, 1_000 * later])
    rates = [np.median(excess[:, b] - excess[:, a]) / (steps[b] - steps[a]) for a, b in ((early, middle), (middle, -1))]
    assert rates[1] < rates[0] / 2
    assert rates[1] < 0.05 * arm.summary["optimal_cost"]


@pytest.mark.parametrize("plant", ["laplacian", "boeing747", "not_controllable"])
def test_the_recommended_learner_beats_ts_marl_on_plants_that_it_was_not_tuned_on(plant):
    changes = LOCAL | {"horizon": 500, "replicas": 100}
    ours, papers = (run_one(plant, changes | {"learner.name": name}).summary for name in ("recommended", "ts-marl"))
    assert ours["diverged"] == 0
    assert 2 * ours["excess"]["median"] < papers["excess"]["median"]


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["the paper's", *OPTIMAL_COSTS])
def test_the_recommended_learners_tail_is_no_worse_than_ts_marls(plant):
    """A tail arises in the first steps. benchmarks/learners.py has the full length."""
    study = papers_study() if plant == "the paper's" else plant
    changes = LOCAL | {"horizon": 40, "replicas": 1_000, "record.disagreement": False}
    ours, papers = (
        run_one(study, changes | {"learner.name": name})["excess"][:, -1] for name in ("recommended", "ts-marl")
    )
    papers = np.where(np.isfinite(papers), papers, np.inf)
    assert ours.mean() < papers.mean()
    assert np.sort(ours)[-2] < np.sort(papers)[-2]


@pytest.mark.parametrize(("states", "replicas"), [(1, 100), (40, 2)])
def test_the_recommended_learner_beats_ts_marl_at_either_end_of_the_sizes(states, replicas):
    unknown = {"A": 1.01 * np.eye(states), "B": np.eye(states)}
    study = {"kind": "lq", "horizon": 200, "replicas": replicas, "unknown": unknown, "runtime": {"engine": "local"}}
    ours, papers = (run_one(study, {"learner.name": name})["excess"][:, -1] for name in ("recommended", "ts-marl"))
    assert np.isfinite(ours).all()
    assert np.median(ours) < np.median(papers)


@pytest.mark.parametrize("support", [{"learner.delta": 0.8}, {"learner.support": "oracle"}])
def test_the_recommended_learner_settles_inside_a_tight_support(support):
    arm = run_one("uav", LOCAL | support | {"known": [], "horizon": 2_000, "replicas": 10})
    half = np.searchsorted(arm["steps"], 1_000)
    assert np.median(arm["excess"][:, -1] - arm["excess"][:, half]) < 0.03 * 1_000 * arm.summary["optimal_cost"]


def test_the_recommended_learner_does_not_use_the_horizon():
    study = papers_study({"learner.name": "recommended", "record.trace": [0]})
    short, long = (run_one(study, {"horizon": horizon})["trace_u"] for horizon in (50, 500))
    np.testing.assert_array_equal(short, long[:, :50])


def test_the_recommended_learner_is_blind_to_the_units_of_state_and_cost():
    study = papers_study({"learner.name": "recommended"})
    scaled = {
        f"{table}.{key}": value
        for table in ("unknown", "known.0", "known.1")
        for key, value in {"noise": 4, "Q": 16e-3, "R": 16}.items()
    }
    np.testing.assert_allclose(run_one(study, scaled)["excess"], 64 * run_one(study)["excess"], rtol=1e-6)


@pytest.mark.parametrize("name", ["recommended", "optimistic"])
def test_the_reduced_path_plays_as_the_dense_one(name):
    study = papers_study({"learner.name": name, "known.0.count": 30, "runtime.agents_per_actor": 40}, horizon=60)
    Q = 1e-3 * np.eye(34)
    Q[3, 4] = Q[4, 3] = 1e-15  # a cross term between known systems rules the reduction out
    np.testing.assert_allclose(run_one(study)["excess"], run_one(study, {"cost.Q": Q})["excess"], rtol=1e-5)


def _solved(episode, model, imagined=NO_INPUTS):
    """P, S and B'PA + N' for the real inputs, where P may count on `imagined` ones too."""
    A, B, Q, R, N = episode.team(model)
    count = len(imagined)
    more = np.hstack([B, np.pad(imagined, ((0, len(A) - count), (0, 0)))])
    P = solve_discrete_are(A, more, (Q + Q.T) / 2, block_diag(R, np.eye(count)), s=np.pad(N, ((0, 0), (0, count))))
    return P, R + B.T @ P @ B, B.T @ P @ A + N.T


def test_the_cautious_gain_minimises_the_expected_cost_to_go():
    system = random_system(0, [(3, 2), (2, 1), (1, 1)], cross="first")
    row_cov = system.W[:3, :3] / (np.trace(system.W[:3, :3]) / 3)
    natural = np.diag(job_of(study_of(system)).agents[0]().config.prior.cov)  # the default prior's

    class Direct(Recommended):
        def gain(self, episode):
            (P, S, _), x1 = _solved(episode, episode.model), self._states[episode._replica, :3]
            hope = 1.5 / np.sqrt(1 + x1 @ P[:3, :3] @ x1 / (10 * episode.step * np.sum(P[:3, :3] * system.W[:3, :3])))
            of_A = np.mean(np.diag(episode.cov)[:3] / natural[:3]) / (1 + episode.step / 30)
            unknown = np.trace((episode.cov[3:, 3:] + of_A * np.diag(natural[3:])) @ np.linalg.inv(S)[:2, :2])
            P, S, pull = _solved(episode, episode.model, np.linalg.cholesky(hope * unknown * row_cov))
            surcharge = 0.1 * np.trace(P[:3, :3] @ row_cov) * episode.cov
            S[:2, :2] += surcharge[3:, 3:]
            pull[:2, :3] += surcharge[3:, :3]
            return -np.linalg.solve(S, pull)

    # The prior is sure enough of B to need no soft start.
    prior = {"prior_mean": np.hstack([system.A[:3, :3], system.B[:3, :2]]), "prior_cov": np.diag([1, 1, 1, 0.01, 0.01])}
    study, changes = study_of(system, horizon=40), {"learner": prior | {"options": {"curiosity": 0}}}
    ours, direct = (run_one(study, changes | {"learner.name": name})["excess"] for name in ("recommended", Direct))
    np.testing.assert_allclose(ours, direct, rtol=1e-6)


def test_the_model_is_the_shrunk_mean_under_a_prior_whose_guesses_are_doubted():
    rng, seen = np.random.default_rng(0), {}
    M, W = np.hstack([np.eye(3), rng.normal(size=(3, 3))]), definite(rng, 3)
    cov, row_cov = np.diag([1e-3, 1e-3, 30, 1e3, 1e3, 1e3]), W / (np.trace(W) / 3)

    class Watching(Recommended):
        def gain(self, episode):
            seen.update(step=episode.step, model=episode.model)
            return episode.gain

    changes = {"learner": {"name": Watching, "prior_mean": M, "prior_cov": cov, "delta": 1}, "unknown.noise": W}
    arm = run_one(papers_study(changes | {"record.trace": [0]}, horizon=8, replicas=1))
    x, u = arm["trace_x"][0, : seen["step"], :3], arm["trace_u"][0, : seen["step"], :3]
    z, guesses, w = np.hstack([x, u])[:-1], M * [0, 0, 1, 1, 1, 1], np.trace(W) / 3
    prior = np.linalg.inv(cov + guesses.T @ np.linalg.solve(row_cov, guesses))
    posterior = np.linalg.inv(prior + z.T @ z / w)
    mean = (M @ prior + x[1:].T @ z / w) @ posterior
    spread_of_A = np.sqrt(np.mean(np.diag(posterior)[:3] * np.diag(row_cov)))
    np.testing.assert_allclose(seen["model"], mean * (1 - min(1 / (seen["step"] + 2), spread_of_A)), atol=1e-9)


def test_probing_makes_up_what_each_direction_lacks():
    """With S = diag(4, 1, 1), the information of the three inputs is worth 4, 8 and 50 in cost."""
    probes, moves = np.ones((3, 4)), np.array([[0.25, 0, 0, -0.1], [0, 1, 0, 0], [0, 0, 1, 0]])
    _design_probes(probes, moves, np.diag([1, 1 / 8, 1 / 50]), 20.0, 2)
    tripled, filled = np.sqrt(2 * 4 / 4 / 2), np.sqrt((20 - 8) / 2)
    np.testing.assert_allclose(probes, [[tripled, 0, 0, -0.4 * tripled], [0, filled, 0, 0], [0, 0, 0, 0]])


def test_the_state_covariance_solves_the_lyapunov_equation():
    rng = np.random.default_rng(0)
    closed, W = 0.3 * rng.normal(size=(4, 4)), definite(rng, 3)
    expected = solve_discrete_lyapunov(closed, np.pad(W, (0, 1)))
    np.testing.assert_allclose(state_covariance(closed, W, 1000), expected, atol=1e-7)


def test_the_optimist_goes_down_the_slope_of_the_optimal_cost():
    system = random_system(1, [(2, 1), (1, 1)])
    W = system.W[:2, :2]
    row_cov = W / (np.trace(W) / 2)

    class Differences(Optimism):
        def model(self, episode):
            def cost(entries):
                return np.trace(_solved(episode, entries.reshape(2, 3))[0][:2, :2] @ W)

            slope = approx_fprime(episode.sample().ravel(), cost).reshape(2, 3)
            step = row_cov @ slope @ episode.cov
            return episode.mean - step / np.sqrt(np.sum(slope * step))

    study, changes = study_of(system, horizon=10), {"learner.options": {"radius": 1}}
    ours, direct = (run_one(study, changes | {"learner.name": name})["excess"] for name in ("optimistic", Differences))
    np.testing.assert_allclose(ours, direct, rtol=1e-3)


def test_no_episode_is_shorter_than_the_minimum():
    changes = {"learner.name": "ts-min-episode", "learner.options": {"min_episode": 7}, "record.trace": [0]}
    starts = np.unique(run_one(papers_study(changes))["trace_episode_start"][0, :, 0])
    assert starts[0] == 1
    assert np.diff(starts).min() == 7


@pytest.mark.parametrize(
    ("name", "options"),
    [("recommended", {"caution": -1}), ("optimistic", {"radius": "wide"}), ("ts-min-episode", {"min_episode": 0})],
)
def test_a_bad_option_is_refused(name, options):
    with pytest.raises(coseed.InputError, match=f"learner.options: {next(iter(options))} is .* Make it a finite"):
        run_one(papers_study({"learner.name": name, "learner.options": options}))
