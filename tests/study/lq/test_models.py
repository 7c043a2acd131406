"""What a stored model says of itself, E and its sample time above all, is used or refused."""

import control
import numpy as np
import pytest
from scipy import linalg, signal, sparse
from scipy.io import savemat

import coseed

A, B = np.array([[-2.0, 1, 0], [1, -2, 1], [0, 1, -2]]), np.array([[1.0], [0], [0]])
E = np.array([[4.0, 1, 0], [1, 4, 1], [0, 1, 4]]) / 6
PLAIN = {"A": A / 4, "B": B}
SCALAR = {"A": 0.5, "B": 1}


def held(A, B, step):
    return signal.cont2discrete((A, B, np.eye(3), 0), step)[:2]


def optimum(A, B):
    return np.trace(linalg.solve_discrete_are(A, B, np.eye(3), 1))


def load(**tables):
    return coseed.load({"kind": "lq", "horizon": 1, "replicas": 1} | tables)


@pytest.fixture(params=["rig.mat", "rig.mat:plant", "rig.npz"])
def stored(request, tmp_path):
    def stored(variables):
        savemat(tmp_path / "rig.mat", {"plant": variables} if ":" in request.param else variables)
        np.savez(tmp_path / "rig.npz", **variables)
        return str(tmp_path / request.param)

    return stored


@pytest.mark.parametrize(
    ("variables", "sample_time", "right"),
    [
        ({"A": A, "B": B, "E": E}, 0.5, held(linalg.solve(E, A), linalg.solve(E, B), 0.5)),
        ({"a": A, "b": B, "e": E, "Ts": 0}, 0.5, held(linalg.solve(E, A), linalg.solve(E, B), 0.5)),
        (PLAIN | {"E": E, "Ts": 0.2}, None, (linalg.solve(E, A / 4), linalg.solve(E, B))),
        (PLAIN | {"E": [], "Ts": [], "InputDelay": 0, "C": B.T}, None, (A / 4, B)),
        (PLAIN | {"Ts": 0.2}, 0.2, (A / 4, B)),
        (PLAIN | {"Ts": np.float32(0.2)}, 0.2, (A / 4, B)),
        (PLAIN | {"Ts": -1}, 0.2, (A / 4, B)),
        (PLAIN | {"dt": 0.2}, None, (A / 4, B)),
        (PLAIN | {"dt": 0}, 0.2, held(A / 4, B, 0.2)),
    ],
)
def test_stored_variables_are_used(variables, sample_time, right, stored):
    study = load(unknown={"model": stored(variables), "sample_time": sample_time})
    assert coseed.solve(study)["optimal_cost"] == pytest.approx(optimum(*right), rel=1e-11)


@pytest.mark.parametrize(
    ("variables", "keys", "cause"),
    [
        ({"Ts": 0}, {}, "sample_time: the model is continuous"),
        ({"Ts": 0.2}, {"sample_time": 0.5}, "sample_time: .*discrete already, with dt = 0.2"),
        ({"Ts": 0.2, "dt": 0.01}, {}, "different sample times"),
        ({"Ts": -2}, {}, "Ts is not a sample time"),
        ({"Ts": [0.1, 0.2]}, {}, "Ts is not a sample time"),
        ({"Ts": 0.2, "Ad": A, "Bd": B}, {"sample_time": 0.2}, "Ad and Bd"),
        ({"E": np.diag([1, 1, 0])}, {}, "E is singular"),
        ({"E": np.arange(9).reshape(3, 3) / 10}, {}, "E is singular"),
        ({"E": B}, {}, "if E means something else"),
        ({"E": E}, {"A1": 1}, "A1: the model has an E"),
        ({"InputDelay": 0.3}, {}, "InputDelay is not 0"),
        ({"Q": 2 * E}, {}, "Q: .* holds one"),
    ],
)
def test_a_doubtful_stored_model_is_refused(variables, keys, cause, stored):
    with pytest.raises(coseed.InputError, match=f"^known.0.*{cause}"):
        load(unknown=SCALAR, known=[{"model": stored(PLAIN | variables)} | keys])


@pytest.mark.parametrize(("variables", "cause"), [({"E": E}, "an E"), ({"Ts": 0.2}, "a sample time")])
def test_naming_the_matrices_one_by_one_drops_nothing(variables, cause, stored):
    file = stored(PLAIN | variables)
    with pytest.raises(coseed.InputError, match=f"also holds {cause}.* Write model ="):
        load(unknown={"A": file, "B": file, "sample_time": 0.2})


@pytest.mark.parametrize("struct", ["plant", "rig.plant"])
def test_a_sample_time_beside_the_struct_is_used_or_refused(struct, tmp_path):
    file = f"{tmp_path}/rig.mat:{struct}"

    def cost(inside, outside, known=(), **keys):
        savemat(tmp_path / "rig.mat", {"plant": PLAIN | inside, "rig": {"plant": PLAIN | inside}} | outside)
        return coseed.solve(load(unknown=keys if "A" in keys else {"model": file} | keys, known=known))["optimal_cost"]

    assert cost({}, {"Ts": 0.1}) == pytest.approx(optimum(A / 4, B))
    for inside, outside in (({}, {"Ts": 0}), ({"Ts": 0}, {"Ts": 0.1})):
        assert cost(inside, outside, sample_time=0.1) == pytest.approx(optimum(*held(A / 4, B, 0.1)))
    for outside, keys, cause in [
        ({"Ts": 0.1}, {"sample_time": 0.1}, "has a Ts outside it"),
        ({"Ts": 0.1}, {"sample_time": 0.1, "A": f"{file}.A", "B": f"{file}.B"}, "has a Ts outside it"),
        ({"Ts": 0.1}, {"known": [SCALAR | {"sample_time": 1}]}, "that of unknown is 0.1"),
        ({"Ts": 0}, {}, "the model is continuous"),
        ({"InputDelay": 2}, {}, "InputDelay is not 0"),
    ]:
        with pytest.raises(coseed.InputError, match=cause):
            cost({}, outside, **keys)


def test_a_sparse_descriptor_model_in_any_units(tmp_path):
    rows, columns = np.array([[1e6], [1], [1e-6]]), np.array([1e-6, 1e6, 1])
    matrices = {"E": rows * E * columns, "A": rows * A * columns, "B": rows * B}
    savemat(tmp_path / "rod.mat", {name: sparse.csc_array(M) for name, M in matrices.items()})
    unknown = load(unknown={"model": tmp_path / "rod.mat"}).arms[0].spec.unknown
    np.testing.assert_allclose(unknown.A * columns[:, None] / columns, linalg.solve(E, A), rtol=1e-13)
    np.testing.assert_allclose(unknown.B * columns[:, None], linalg.solve(E, B)[:, 0, None], rtol=1e-13)


def test_all_systems_have_one_sample_time(stored):
    def at(step):
        return [
            SCALAR | {"sample_time": step},
            {"model": control.ss(0.5, 1, 1, 0, step)},
            {"model": signal.StateSpace(0.5, 1, 1, 0, dt=step)},
            {"model": control.ss(0.5, 1, 1, 0, True), "sample_time": step},
        ]

    file = stored(SCALAR | {"Ts": 0.1})
    for leader in (*at(0.1), {"model": file}, {"A": file, "B": file}):
        assert len(load(unknown=leader, known=[*at(0.1), SCALAR]).arms[0].spec.known) == 5
        for follower in at(1.0):
            with pytest.raises(coseed.InputError, match=r"known.1: its sample time is 1, but that of unknown is 0.1"):
                load(unknown=leader, known=[SCALAR, follower])
    with pytest.raises(coseed.InputError, match=r"known.1: .* that of known.0"):
        load(unknown=SCALAR, known=[at(0.1)[0], at(1.0)[1]])


def test_an_unsolvable_model_without_a_sample_time_is_told_that_it_is_discrete():
    with pytest.raises(coseed.InputError, match="discrete, unless sample_time is given"):
        coseed.solve(load(unknown={"A": np.diag([-5, -3]), "B": [1, 0]}))
    with pytest.raises(coseed.InputError, match="not stabilizable") as refusal:
        coseed.solve(load(unknown={"A": np.diag([5, 3]), "B": [1, 0], "sample_time": 0.1}))
    assert "sample_time" not in str(refusal.value)


def test_a_loaded_study_remembers_its_models_sample_time(stored):
    for model in (stored(PLAIN | {"Ts": 0.2}), control.ss(A / 4, B, np.eye(3), 0, 0.2)):
        study = load(unknown={"model": model}, known=[{"A": -1, "B": 1, "count": 0}])
        with pytest.raises(coseed.InputError, match=r"known.0: its sample time is 1, but that of unknown is 0.2"):
            coseed.load(study, {"known.sample_time": 1, "known.count": 1})
        solution = coseed.solve(study, set={"unknown.sample_time": 0.2})
        assert solution["optimal_cost"] == pytest.approx(optimum(A / 4, B), rel=1e-11)
