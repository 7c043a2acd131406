"""A refusal comes before the costly work, and points at the place of the mistake."""

import numpy as np
import pytest

import coseed
from coseed.config.overrides import merged
from coseed.execution.prepare import prepare
from coseed.lq.build_agents.plan import AgentPlan
from coseed.lq.build_plant.shapes import Weight
from coseed.plant.lq.optimal.assumptions import violation

PLANT = {"kind": "lq", "horizon": 5, "replicas": 2, "unknown": {"A": 1, "B": 1}, "runtime": {"engine": "local"}}
FLEET = merged(PLANT, {"known": [{"random": {}, "count": 2_000}], "runtime.agents_per_actor": 10_000})
SKIP = {"kind": "skip", "at": 1}


@pytest.fixture
def nothing_costly(monkeypatch):
    for name in (
        "coseed.lq.build_plant.fleets._draw",
        "coseed.lq.build_plant.systems._solve",
        "coseed.lq.build_plant.shapes._has_factor",
        "coseed.lq.build_agents.roster.derive_keys",
        "coseed.plant.switching.lane.noisy_driver",
    ):
        monkeypatch.setattr(name, lambda *_, name=name: pytest.fail(f"{name} was called"))


@pytest.mark.usefixtures("nothing_costly")
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"unknown.Q": np.eye(2)}, "unknown.Q: it is 2 x 2"),
        ({"known.R": -1}, "known.0.R: it is not positive"),
        ({"known.A1": [1, 2]}, "known.0.A1: it is a list of 2"),
        ({"known.x0": [1, 2]}, "known.0.x0: it has entries for 2 systems"),
        ({"known.random.states": 200, "known.count": 3_000}, "known.0.count: .* entries"),
        ({"cost.R": np.eye(3)}, "cost.R: it is 3 x 3"),
        ({"cost.Q": np.eye(2_001) + 1e-4}, "cost: known systems have cross terms"),
        ({"faults": [SKIP | {"share": 0.5}, SKIP | {"agent": 2_002}]}, "faults.1.agent: there is no agent 2002"),
        ({"agents": [{"agent": [1, 2_002]}]}, "agents.0.agent: there is no agent"),
        ({"agents": [{"share": 0.5, "name": "nobody"}]}, "agents.0.name: there is no learner"),
        ({"agents": [{"share": 0.5, "prior_cov": 0}]}, "agents.0.prior_cov: it is not positive"),
        ({"agents": [{"agent": 2, "name": "ts-marl"}], "learner.beacon": 1}, "learner.beacon: "),
        ({"seeds.groups": [[1], [1]]}, "seeds.groups: agent 1 comes twice"),
        ({"record.agents": [2_002]}, "record.agents: there is no agent"),
        ({"record.trace": [2]}, "record.trace: there is no replica 2"),
        ({"record.trace": [0], "horizon": 10**9}, "record.trace: the traces"),
        ({"learner.name": "nowhere:Agent"}, "learner.name: cannot import"),
        ({"learner.options.x": 1}, "learner.options.x: "),
        ({"learner.prior_mean": [1, 2, 3]}, "learner.prior_mean: "),
        ({"unknown.noise": 0}, "unknown.noise: no state of system 1 has any"),
    ],
)
def test_a_quick_check_of_the_last_arm_comes_before_the_first_is_solved(bad, message):
    with pytest.raises(coseed.InputError, match=f"^{message}.*In arm 'bad'"):
        coseed.run(FLEET | {"arms": {"good": {}, "bad": bad}})


@pytest.mark.usefixtures("nothing_costly")
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"episodes": 10**8, "environment.horizon": 100}, "episodes: a replica would take"),
        ({"teams.agents.0.policy": "nowhere:Driver"}, "teams.0.agents.0.policy: cannot import"),
        ({"teams.agents.0.policy": [[1, 0]]}, "teams.0.agents.0.policy"),
    ],
)
def test_so_it_does_in_a_switching_study(bad, message):
    with pytest.raises(coseed.InputError, match=f"^{message}.*In arm 'bad'"):
        coseed.run("switching", set={"arms.bad": bad}, engine="local")


@pytest.mark.usefixtures("nothing_costly")
def test_a_whole_systems_shapes_come_before_its_values():
    big = np.eye(600)
    system = {"A": big, "B": big, "Q": big, "states": [1] * 600, "inputs": [1] * 600, "x0": [1, 2]}
    with pytest.raises(coseed.InputError, match=r"^system\.x0: "):
        coseed.solve(PLANT | {"unknown": None, "system": system})


def test_cross_terms_with_system_1_or_within_a_system_are_not_limited():
    Q = np.eye(2_003)
    Q[0, 1:] = Q[1:, 0] = Q[1, 2] = Q[2, 1] = 1e-3
    study = coseed.load(FLEET, {"known.random.states": 2, "known.count": 1_001, "cost.Q": Q})
    assert study.family.check(study.arms[0].spec, study.context).actors == 1


@pytest.mark.parametrize("size", [3, 501])
def test_small_and_large_weights_are_judged_alike(size):
    singular = np.ones((size, size))
    np.testing.assert_array_equal(Weight("Q", singular, size, "", definite=False).matrix(), singular)
    for M, definite in ((singular, True), (singular - 1e-6 * np.eye(size), False)):
        with pytest.raises(coseed.InputError, match=r"^Q: it is not positive"):
            Weight("Q", M, size, "", definite).matrix()


def test_arms_share_a_matrix_but_not_with_the_caller():
    Q = np.eye(2)
    study = coseed.load(PLANT | {"sweep": {"seed": [0, 1]}}, {"cost.Q": Q})
    Q[0, 0] = 7
    first, second = (arm.spec.cost.Q for arm in study.arms)
    assert first is second and first[0, 0] == 1
    assert coseed.load(study, {"cost.Q": Q}).arms[1].spec.cost.Q[0, 0] == 7


@pytest.mark.parametrize(
    "mistake", [{"horizn": 1}, {"unknown.Q": -1}, {"faults": [SKIP | {"agent": 9}]}, {"unknown.B": 0}]
)
def test_the_first_arm_with_a_mistake_is_named_unless_it_is_the_only_one(mistake):
    def refusal(changes):
        study = PLANT | {"known": [{"A": 0.5, "B": 1}], "arms": {"a": {}, "b": {}}, "sweep": {"known.count": [1, 2]}}
        with pytest.raises(coseed.InputError) as caught:
            coseed.run(merged(study, changes))
        return str(caught.value)

    assert "In arm" not in refusal(mistake | {"arms": None, "sweep": {"known.count": [1]}})
    assert refusal(mistake).endswith("(In arm 'a known.count=1'.)")
    for arm in "ab":
        assert refusal({f"arms.{arm}": mistake}).endswith(f"(In arm '{arm} known.count=1'.)")


def test_each_arm_is_checked_and_planned_once(monkeypatch):
    plans, build = [], AgentPlan.__init__
    monkeypatch.setattr(AgentPlan, "__init__", lambda plan, spec, *rest: build(plan, spec, *rest) or plans.append(spec))
    study = coseed.load(PLANT | {"sweep": {"seed": [0, 1]}})
    prepare(study, in_memory=False, may_spread=False)
    coseed.solve(study)
    assert [spec.seed for spec in plans] == [0, 1, 0]


@pytest.mark.parametrize(
    ("states", "where"),
    [
        ([16], "which is state 17"),
        ([2, 16], "which combines states 3 and 17 as 1 : 1"),
        (range(10, 20), "which spreads over 10 states and is largest in 11, 12, 13 and 14"),
    ],
)
@pytest.mark.parametrize("key", ["B", "Q"])
def test_a_mode_out_of_reach_is_named_by_its_states(key, states, where):
    """Thirty modes are unstable, and the one that is out of reach has the eigenvalue 2."""
    direction = np.isin(range(30), states) / np.sqrt(len(states))
    rest = np.eye(30) - np.outer(direction, direction)
    A = 2 * np.outer(direction, direction) + rest @ np.diag(np.linspace(1.1, 1.5, 30)) @ rest
    message = str(violation("unknown", A, **{"B": np.eye(30), "Q": np.eye(30), key: rest}))
    assert message.startswith(f"unknown: (A, {key}) is not") and f"eigenvalue 2, {where}. " in message


def test_a_known_system_whose_norm_overflows_is_called_badly_scaled():
    with pytest.raises(coseed.InputError, match="badly scaled"):
        coseed.solve(merged(PLANT, {"known": [{"A": 1e300, "B": 1, "A1": 1}]}))
