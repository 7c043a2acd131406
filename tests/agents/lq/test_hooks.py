from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import coseed
from coseed.runtime.protocols import Observation
from coseed.runtime.wire.codec import decode, encode
from tests.lq_studies import digest, papers_study, run_one

SHORT = {"horizon": 60, "replicas": 3}
MANY_KNOWN = {"known.0.count": 30}


def study(learner, changes=None):
    return papers_study(SHORT | {"learner.name": learner} | (changes or {}))


class Sampling(coseed.Learner):
    def model(self, episode):
        return episode.sample()


class SolvedByScipy(Sampling):
    def gain(self, episode):
        A, B, Q, R, N = episode.team(episode.model)
        P = solve_discrete_are(A, B, (Q + Q.T) / 2, R, s=N)
        return -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + N.T)


class Counting(coseed.Learner):
    """Its model depends on its note and on its generator."""

    def __init__(self, knowledge):
        super().__init__(knowledge)
        self.keep("tries", 0)

    def model(self, episode):
        episode.notes["tries"] += 1
        return episode.mean + episode.rng.normal(size=episode.mean.shape) / episode.notes["tries"]


def test_thompson_sampling_in_two_lines_is_ts_marl():
    assert digest(study(Sampling)) == digest(study("ts-marl"))


@pytest.mark.parametrize("changes", [{}, MANY_KNOWN], ids=["dense", "reduced"])
def test_the_teams_problem_has_the_gain_that_the_planner_finds(changes):
    changes = changes | {"horizon": 20, "runtime.agents_per_actor": 40}
    ours, scipys = (run_one(study(name, changes))["excess"] for name in ("ts-marl", SolvedByScipy))
    np.testing.assert_allclose(scipys, ours, rtol=1e-6)


def test_the_gain_hook_sets_the_input():
    class Fixed(coseed.Learner):
        def gain(self, episode):
            return -0.5 * np.eye(*episode.gain.shape)

    arm = run_one(study(Fixed, {"record.trace": [0]}))
    np.testing.assert_allclose(arm["trace_u"][0, :, :3], -0.5 * arm["trace_x"][0, :, :3])


def test_the_posterior_is_the_ridge_regression():
    seen = {}

    class Watching(Sampling):
        def gain(self, episode):
            seen.update(step=episode.step, mean=episode.mean, cov=episode.cov)
            return episode.gain

    arm = run_one(study(Watching, {"replicas": 1, "record.trace": [0]}))
    x, u = arm["trace_x"][0, : seen["step"], :3], arm["trace_u"][0, : seen["step"], :3]
    z = np.hstack([x, u])[:-1]
    cov = np.linalg.inv(np.eye(6) + z.T @ z)
    np.testing.assert_allclose(seen["cov"], cov, atol=1e-9)
    np.testing.assert_allclose(seen["mean"], (np.ones((3, 6)) + x[1:].T @ z) @ cov, atol=1e-9)


def test_notes_and_draws_belong_to_the_replica():
    assert digest(study(Counting, {"runtime.batch": 1})) == digest(study(Counting, {"runtime.agents_per_actor": 3}))


def test_the_generator_follows_the_seeds():
    assert run_one(study(Counting)).summary["disagreed"] == 0
    assert run_one(study(Counting, {"seeds.mode": "independent"})).summary["disagreed"] == 3


@pytest.mark.parametrize("learner", [Counting, "recommended"])
def test_a_beacon_restores_the_notes_that_a_restart_lost(learner):
    restart = {"faults": [{"kind": "restart", "agent": 2, "at": 20}]}
    assert (run_one(study(learner, restart))["last_disagreed_at"] == 60).all()
    healed = run_one(study(learner, restart | {"learner.beacon": 1}))
    assert (healed["disagreed_at"] == 20).any()
    assert (healed["last_disagreed_at"] < 40).all()


def test_a_restart_resets_the_notes_of_its_replicas_only():
    firsts = []

    class Telling(Counting):
        def model(self, episode):
            if episode.notes["tries"] == 0:
                firsts.append(episode.step)
            return super().model(episode)

    fault = {"kind": "restart", "agent": 2, "at": 20, "until": 20, "rate": 0.5}
    struck = np.count_nonzero(run_one(study(Telling, {"replicas": 8, "faults": [fault]}))["disagreed_at"])
    assert 0 < struck < 8
    assert sorted(firsts) == [1] * 24 + [20] * struck


@pytest.mark.parametrize("learner", [Counting, "recommended"])
def test_notes_survive_a_checkpoint(learner):
    loaded = coseed.load(study(learner))
    factory = loaded.family.prepare(loaded.arms[0].spec, loaded.context).job(range(3)).agents[0]
    rng = np.random.default_rng(0)
    observations = [Observation(t, (*rng.normal(size=(2, 3, 3)), None), None) for t in range(1, 60)]
    first, second = factory(), factory()
    for observation in observations[:30]:
        first.act(observation)
    second.restore(decode(encode(first.state())))
    for observation in observations[30:]:
        np.testing.assert_array_equal(second.act(observation)[0], first.act(observation)[0])


def test_any_layout_of_real_numbers_is_the_same_model():
    model = np.hstack([np.eye(3), 2 * np.eye(3)])
    forms = [model, np.asfortranarray(model), model.astype(np.float32), model.astype(int).tolist()]
    hooks = [{"model": lambda self, episode, form=form: form} for form in forms]
    hooks.append({"model_batch": lambda self, _, __, replicas, *rest: np.broadcast_to(model, (len(replicas), 3, 6))})
    assert len({digest(study(type("Fixed", (coseed.Learner,), hook))) for hook in hooks}) == 1


def _sets_an_attribute(self, episode):
    self.last = episode.mean
    return episode.mean


def _sets_the_note(name, value):
    return lambda self, episode: episode.notes.update({name: value}) or episode.mean


@pytest.mark.parametrize(
    ("hooks", "cause"),
    [
        ({"model": lambda self, e: e.mean.T}, r"Wrong.model returned the shape \(6, 3\).* of shape \(3, 6\)"),
        ({"model": lambda self, e: e.mean * np.nan}, "Wrong.model returned NaN"),
        ({"model": lambda self, e: None}, "Wrong.model returned None. It must be real numbers"),
        ({"model": lambda self, e: e.mean * 1j}, r"returned array.*j.*must be real numbers"),
        ({"model": lambda self, e: (np.eye(3), np.ones((3, 2)))}, "side by side"),
        ({"gain": lambda self, e: np.eye(3)}, r"Wrong.gain returned the shape \(3, 3\).* of shape \(5, 5\)"),
        ({"model_batch": lambda self, *_: np.ones((3, 6))}, r"real numbers of shape \(3, 3, 6\)"),
        ({"gain_batch": lambda self, *_: np.full((3, 5, 5), np.inf)}, "Wrong.gain_batch returned NaN or infinity"),
        ({"probing": lambda self, step: np.nan}, "Wrong.probing returned nan"),
        ({"longest_episode": lambda self, step: 0}, "Wrong.longest_episode returned 0"),
        ({"min_episode": 2.5}, "Wrong.min_episode is 2.5"),
        ({"__init__": lambda self, knowledge: None}, r"must call super\(\).__init__"),
        ({"model": _sets_an_attribute}, "set self.last, which all replicas of a batch share"),
        ({"model": _sets_the_note("other", 1)}, "no note 'other'"),
        ({"model": _sets_the_note("tries", 0.5)}, "kept as int64"),
    ],
)
def test_a_wrong_hook_is_named_with_its_cause(hooks, cause):
    with pytest.raises(coseed.AgentError, match=f"(?s)agent 1 .*{cause}"):
        run_one(study(type("Wrong", (Counting,), hooks)))


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[3] / "docs" / "learners.md").read_text(encoding="utf-8")
    names = {"__name__": "manual"}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["results"].summary["arms"][0]["disagreed"] == 0
