"""Users' plain and batched agents, run through whole studies."""

import pickle
import threading
from collections import deque
from typing import ClassVar, get_args

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import coseed
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.protocols import FaultKind
from coseed.runtime.wire.codec import decode
from tests.lq_studies import digest, papers_study, random_system, run_one, study_of

SIZES = {"delay": {"steps": 2}, "roundoff": {"ulps": 2**20}}
EVERY_FAULT = [{"kind": kind, "agent": [1, 3], "rate": 0.05} | SIZES.get(kind, {}) for kind in get_args(FaultKind)]


class Told(coseed.PlainAgent):
    """Lemma 1's strategy for a given parameter, from the briefing and SciPy alone."""

    def __init__(self, briefing, theta):
        self.briefing = briefing
        self.A, self.B, Q, R = briefing.whole_system(theta)
        P = solve_discrete_are(self.A, self.B, Q, R)
        self.gain = -np.linalg.solve(R + self.B.T @ P @ self.B, self.B.T @ P @ self.A)
        self.estimate = np.zeros(briefing.total_states)

    def act(self, step, x1, x):
        own = self.briefing.own
        self.estimate[: len(x1)] = x1
        plan = self.gain @ self.estimate
        action = plan[own.inputs] + own.local_gain @ (x - self.estimate[own.states])
        self.estimate = self.A @ self.estimate + self.B @ plan
        return action


class Wanderer(coseed.PlainAgent):
    """Its actions depend on all that it has been given and has drawn, through shared and viewed arrays."""

    recent: ClassVar = deque(maxlen=3)

    def __init__(self, briefing, pull=0.5):
        self.rng, self.pull, self.mean = briefing.rng, pull, briefing.prior_mean
        self.corner = self.mean.T[:1, ::-1]
        self.gain = self.rng.normal(size=2)

    def learn(self, step, x1, u1, next_x1):
        self.mean += 1e-3 * (x1.sum() + next_x1.sum() + (0 if u1 is None else u1.sum()))
        self.recent.append(next_x1)

    def act(self, step, x1, x):
        if step % 5 == 0:
            self.gain[:] = self.rng.normal(size=2)
        memory = self.corner.sum() + sum(x1[0] for x1 in self.recent) + self.gain[0]
        return -self.pull * x + 0.1 * np.tanh(memory)


class Herd(coseed.BatchedAgent):
    def __init__(self, briefing):
        self.briefing, self.gain = briefing, np.zeros((briefing.replicas, 1))

    def learn(self, step, x1, u1, next_x1, mask):
        high = mask & (next_x1[:, 0] > 0)
        self.gain += self.briefing.normals(1, high) + 0.1 * x1[:, :1]

    def act(self, step, x1, x):
        return -0.5 * x + 0.1 * np.tanh(self.gain) + 0.1 * self.briefing.normals(1)

    def restart(self, mask):
        self.gain[mask] = 0


class Damper(coseed.PlainAgent):
    def act(self, step, x1, x):
        return -0.5 * x


def study(kind, changes=None):
    return papers_study({"learner.name": kind} | (changes or {}), horizon=40)


def team_after(tables, steps):
    loaded = coseed.load(tables)
    job, team = loaded.family.prepare(loaded.arms[0].spec, loaded.context).job(range(tables["replicas"])), LocalGroup()
    team.start(job, None)
    for _ in range(steps):
        team.call(Lockstep.advance, 0)
    return job, team


@pytest.mark.parametrize("cross", ["none", "all"])
def test_the_briefing_suffices_to_play_the_optimal_team(cross):
    system = random_system(3, [(2, 1), (1, 1), (3, 2)], cross)
    theta = np.hstack([system.A[:2, :2], system.B[:2, :1]])
    arm = run_one(study_of(system), {"learner": {"name": Told, "options": {"theta": theta}}})
    optimal = run_one(study_of(system), {"learner.name": "optimal"})
    np.testing.assert_allclose(arm["regret"], optimal["regret"], atol=1e-7)
    assert arm["excess"].max() < 1e-12
    assert arm.summary["disagreed"] == 0


def test_the_briefing_has_each_systems_blocks():
    system, seen = random_system(5, [(2, 1), (1, 1), (3, 2)]), {}

    class Reader(coseed.PlainAgent):
        def __init__(self, briefing):
            seen[briefing.agent] = self.own = briefing.own

        def act(self, step, x1, x):
            return np.zeros(len(self.own.R))

    run_one(study_of(system, horizon=1), {"learner.name": Reader})
    own, x, u = seen[3], slice(3, 6), slice(2, 4)
    assert (own.states, own.inputs, seen[1].A, seen[1].B) == (x, u, None, None)
    blocks = system.A[x, x], system.B[x, u], system.A[x, :2], system.B[x, :1], system.Q[x, x], system.R[u, u]
    for given, block in zip((own.A, own.B, own.A1, own.B1, own.Q, own.R), blocks, strict=True):
        np.testing.assert_allclose(given, block, rtol=1e-15)


def test_an_agent_is_sent_neither_the_truth_nor_the_noise_keys():
    tables = study(Damper, {"unknown.A": 0.987654321 * np.eye(3), "learner.support": "oracle"})
    job, _ = team_after(tables, 0)
    secrets = np.float64(0.987654321).tobytes(), coseed.runtime.derive_keys(0, [0], "noise").tobytes()
    for secret in secrets:
        assert secret in pickle.dumps(job.plant)
        assert secret not in pickle.dumps([vars(factory.args[0]) | {"kind": None} for factory in job.agents])


@pytest.mark.parametrize("kind", [Wanderer, Herd])
@pytest.mark.parametrize("sampler", ["keyed", "stream"])
def test_results_depend_on_neither_batch_nor_packing_nor_engine(kind, sampler, reused_actors):
    tables = study(kind, {"faults": EVERY_FAULT, "seeds.sampler": sampler})
    ways = [{}, {"runtime.batch": 1}, {"runtime.batch": 3, "runtime.agents_per_actor": 3}]
    ways += [{"runtime.engine": "ray", "runtime.agents_per_actor": 2}] * (sampler == "keyed")
    arms = [run_one(tables, way) for way in ways]
    assert len({(arm.summary["digest"], arm["disagreeing_steps"].tobytes()) for arm in arms}) == 1
    assert len(set(arms[0]["hash"])) == 4


class Spawner(coseed.PlainAgent):
    """Children come from a generator's seed sequence, which is no part of its `state`."""

    def act(self, step, x1, x):
        if step == 1:
            self.own = np.random.default_rng(self.briefing.rng.integers(2**63))
        return -0.5 * x + (self.briefing.rng if step == 12 else self.own).spawn(1)[0].standard_normal(len(x))


def test_generators_spawn_the_same_children_after_a_checkpoint():
    tables = study(Spawner, {"horizon": 12, "faults": [{"kind": "reseed", "agent": 2, "at": 3}]})
    job, team = team_after(tables, 8)
    team.start(job, unseal(team.call(Lockstep.save)))
    assert team.call(Lockstep.advance, 60)[1]
    np.testing.assert_array_equal(decode(team.call(Lockstep.finish))[0]["hash"], run_one(tables)["hash"])


@pytest.mark.parametrize("kind", [Wanderer, Herd])
@pytest.mark.parametrize("sampler", ["keyed", "stream"])
@pytest.mark.parametrize("faults", [[], EVERY_FAULT])
def test_a_checkpoint_at_any_step_gives_the_same_run(kind, sampler, faults):
    tables = study(kind, {"faults": faults, "seeds.sampler": sampler})
    whole = run_one(tables)
    job, team = team_after(tables, 0)
    while not team.call(Lockstep.advance, 0)[1]:
        team.start(job, unseal(team.call(Lockstep.save)))
    result = decode(team.call(Lockstep.finish))[0]
    for name in ("hash", "disagreeing_steps", "episodes"):
        np.testing.assert_array_equal(result[name], whole[name])


@pytest.mark.parametrize("kind", [Wanderer, Herd])
def test_randomness_follows_the_seeds(kind):
    def blamed(changes):
        return set(run_one(study(kind, changes))["at_fault"])

    skip = [{"kind": "skip", "agent": 2, "at": 7}]
    assert blamed({}) == blamed({"seeds.sampler": "stream"}) == blamed({"faults": skip}) == {0}
    assert blamed({"seeds.mode": "independent"}) == blamed({"faults": skip, "seeds.sampler": "stream"}) == {2}
    assert blamed({"seeds.groups": [[1, 2], [3]]}) == {3}
    assert blamed({"faults": [{"kind": "reseed", "agent": 1, "at": 7}]}) == {1}
    assert digest(study(kind, {"seed": 1})) != digest(study(kind))


@pytest.mark.parametrize("kind", [Wanderer, Herd])
@pytest.mark.parametrize("fault", EVERY_FAULT, ids=lambda fault: fault["kind"])
def test_every_fault_reaches_the_agent(kind, fault):
    tables = study(kind, {"seeds.sampler": "stream"})
    assert digest(tables, {"faults": [fault | {"rate": 0.3}]}) != digest(tables)


def test_keyed_draws_are_standard_normal_and_independent_between_steps():
    class Noise(coseed.PlainAgent):
        def act(self, step, x1, x):
            return self.briefing.rng.standard_normal(len(x))

    changes = {"horizon": 600, "replicas": 1, "record.trace": [0], "unknown.A": 0.5 * np.eye(3), "known.0.A": 0.5}
    inputs = run_one(study(Noise, changes))["trace_u"][0, :, :3]
    pairs = np.hstack([inputs[1:], inputs[:-1]])
    np.testing.assert_allclose(pairs.T @ pairs / len(pairs), np.eye(6), atol=0.2)


def test_learn_gets_the_moves_that_arrived_and_act_the_newest_state():
    moves, states = {}, {}

    class Diary(Damper):
        def learn(self, step, *move):
            if self.briefing.agent == 2:
                moves[step] = np.concatenate(move)

        def act(self, step, x1, x):
            if self.briefing.agent == 2:
                states[step] = np.concatenate([x1, x])
            return -0.5 * x

    faults = [{"kind": "drop", "agent": 2, "at": 3}, {"kind": "delay", "agent": 2, "at": 6, "steps": 2}]
    arm = run_one(study(Diary, {"horizon": 9, "replicas": 1, "faults": faults, "record.trace": [0]}))
    x, u = arm["trace_x"][0], arm["trace_u"][0]
    assert list(moves) == [1, 4, 5, 6, 7, 8]
    for step, move in moves.items():
        np.testing.assert_array_equal(move, [*x[step - 1, :3], *u[step - 1, :3], *x[step, :3]])
    np.testing.assert_array_equal(list(states.values()), x[np.array([1, 2, 2, 4, 5, 5, 5, 8, 9]) - 1, :4])


def test_writing_into_what_was_given_harms_nobody():
    class Tidy(coseed.PlainAgent):
        def __init__(self, briefing, scales):
            self.offset = briefing.prior_mean.sum() * briefing.own.Q.sum() * scales[0]

        def learn(self, step, x1, u1, next_x1):
            self.offset += 1e-2 * (x1.sum() + u1.sum() + next_x1.sum())

        def act(self, step, x1, x):
            return -0.5 * x + 0.1 * np.tanh(self.offset + x1[0])

    class Scribbler(Tidy):
        def __init__(self, briefing, scales):
            super().__init__(briefing, scales)
            briefing.prior_mean[:] = briefing.own.Q[:] = scales[0] = 7

        def learn(self, step, x1, u1, next_x1):
            super().learn(step, x1, u1, next_x1)
            x1[:] = u1[:] = next_x1[:] = np.nan

        def act(self, step, x1, x):
            action = super().act(step, x1, x)
            x1[:] = x[:] = np.nan
            return action

    changes = {"learner.options": {"scales": [2.0]}, "faults": [{"kind": "drop", "agent": 2, "rate": 0.2}]}
    assert digest(study(Scribbler, changes)) == digest(study(Tidy, changes))


def test_a_diverged_replica_is_left_alone():
    class Gambler(coseed.PlainAgent):
        lost = False

        def learn(self, step, x1, u1, next_x1):
            assert not self.lost

        def act(self, step, x1, x):
            assert not self.lost
            self.lost = self.briefing.rng.random() < 0.05
            return np.full(len(x), 1e200) if self.lost else -0.5 * x

    assert 0 < run_one(study(Gambler, {"replicas": 20})).summary["diverged"] < 20
    assert run_one(study(Gambler, {"horizon": 400})).summary["diverged"] == 4


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (np.zeros(2), r"the shape \(2,\) in replica 0.*shape \(1,\)"),
        (np.zeros((1, 1)), r"the shape \(1, 1\)"),
        ([np.nan], r"\[nan\] in replica 0"),
        (np.inf, r"\[inf\]"),
        (None, "None in replica 0"),
        ([1j], r"\[1j\] in replica 0\. It must be real numbers"),
        ("1", r"'1' in replica 0\. It must be real numbers"),
    ],
)
def test_a_bad_action_names_the_agent_and_the_step(action, cause):
    class Clumsy(coseed.PlainAgent):
        def act(self, step, x1, x):
            return action if (step, self.briefing.agent) == (6, 3) else -0.5 * x

    with pytest.raises(coseed.AgentError, match=f"^agent 3 failed at step 6: act returned .*{cause}"):
        run_one(study(Clumsy))


def test_one_input_may_be_a_number_a_list_or_an_array():
    class Casual(coseed.PlainAgent):
        def act(self, step, x1, x):
            return list(-0.5 * x) if len(x) > 1 or x[0] > 0 else float(-0.5 * x[0])

    assert digest(study(Casual)) == digest(study(Damper))


@pytest.mark.parametrize(
    "changes",
    [
        {"learner.name": Damper, "record.trace": [0]},
        {"learner.name": Wanderer, "agents": [{"agent": 2, "name": Damper}], "record.trace": [0]},
        {"agents": [{"agent": 2, "name": Wanderer}]},
    ],
)
def test_disagreement_is_null_where_it_cannot_be_measured(changes):
    assert run_one(papers_study(changes, horizon=20)).summary["disagreed"] is None


def test_distances_that_were_not_measured_are_not_drawn():
    figures = coseed.run(study(Wanderer, {"seeds.mode": "independent"})).figures()
    assert "disagreement" in figures
    assert "distances" not in figures


def test_gains_agree_by_value_whatever_their_type():
    class Mixed(Damper):
        gain = None

        def act(self, step, x1, x):
            K = np.array([[0.0, 1], [2, step // 10]])
            self.gain = [K.astype(int), np.asfortranarray(np.where(K, K, -0.0)), K.tolist()][self.briefing.agent - 1]
            return -0.5 * x

    arm = run_one(study(Mixed))
    assert arm.summary["disagreed"] == 0
    assert (arm["episodes"][:, :, -1] == 5).all()


def test_an_exception_is_traced_from_the_users_code():
    class Broken(Damper):
        def learn(self, step, *move):
            return 1 / (3 - step)

    with pytest.raises(coseed.AgentError, match=r"^agent 1 failed at step 4:\nTraceback.*\n.*test_adapters.py.* learn"):
        run_one(study(Broken))


def test_what_is_not_plain_data_means_no_checkpoint_unless_the_agent_saves_itself():
    class Locked(Damper):
        def __init__(self, briefing):
            self.lock, self.steps = threading.Lock(), 0

        def act(self, step, x1, x):
            self.steps += 1
            return -0.5 * x + self.steps

    class Saver(Locked):
        def state(self):
            return {"steps": self.steps}

        def restore(self, state):
            self.steps = state["steps"]

    assert team_after(study(Locked), 5)[1].call(Lockstep.save) is None
    job, team = team_after(study(Saver), 5)
    team.start(job, unseal(team.call(Lockstep.save)))
    team.call(Lockstep.advance, 60)
    np.testing.assert_array_equal(decode(team.call(Lockstep.finish))[0]["hash"], run_one(study(Locked))["hash"])
