"""Labelled matrices, from files and from pandas, are read by label or refused."""

from itertools import permutations

import control
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import coseed
from coseed.matrices.labels import Axis

X, U = ["pos", "vel", "acc"], ["force", "torque"]
AXES = {"A": (X, X), "B": (X, U), "Q": (X, X), "R": (U, U), "noise": (X, X)}
RIGHT = {key: np.arange(len(rows) * len(columns)).reshape(len(rows), -1) + 0.5 for key, (rows, columns) in AXES.items()}
FRAMES = {key: pd.DataFrame(RIGHT[key], *AXES[key]) for key in AXES}
PLAIN = {"A": RIGHT["A"], "B": RIGHT["B"]}
NAMED = {"A": FRAMES["A"], "B": FRAMES["B"]}


def spec(**tables):
    return coseed.load({"kind": "lq", "horizon": 1, "replicas": 1} | tables).arms[0].spec


@pytest.fixture(params=["pandas", "csv", "short header"])
def given(request, tmp_path_factory):
    """A frame itself, or a file of it."""

    def given(frame):
        if request.param == "pandas" or not hasattr(frame, "iloc"):
            return frame
        path = tmp_path_factory.mktemp("labels") / "M.csv"
        frame.to_csv(path, index_label=None if request.param == "csv" else False)
        return path

    return given


@pytest.mark.parametrize("seed", range(5))
def test_every_matrix_follows_the_labels_of_a_and_b(seed, given):
    rng = np.random.default_rng(seed)

    def shuffled(frame, rows=True, columns=True):
        frame = frame.iloc[rng.permutation(len(frame))] if rows else frame
        return given(frame.iloc[:, rng.permutation(frame.shape[1])] if columns else frame)

    unknown = {key: shuffled(frame, key != "A", key != "B") for key, frame in FRAMES.items()}
    unknown["x0"] = shuffled(pd.Series([4.0, 5, 6], X, name="start"), columns=False)
    mean = pd.concat([FRAMES["A"], FRAMES["B"]], axis=1)
    known = {"A": 0.5, "B": 1, "A1": shuffled(FRAMES["A"][:1]), "B1": shuffled(FRAMES["B"][:1])}
    read = spec(unknown=unknown, known=[known], learner={"prior_mean": shuffled(mean)})
    for key, M in RIGHT.items():
        np.testing.assert_array_equal(getattr(read.unknown, key), M)
    np.testing.assert_array_equal(read.unknown.x0, [4, 5, 6])
    np.testing.assert_array_equal(read.known[0].A1.ravel(), RIGHT["A"][0])
    np.testing.assert_array_equal(read.known[0].B1.ravel(), RIGHT["B"][0])
    np.testing.assert_array_equal(read.learner.prior_mean, mean)


@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2, 3], ["x1", "x2", "x10"], ["x[0]", "x[1]", "x[2]"]])
def test_numbered_labels_are_sorted(labels, given):
    A, B = pd.DataFrame(RIGHT["A"], labels, labels), pd.DataFrame(RIGHT["B"], labels, ["u1", "u2"])
    read = spec(unknown={"A": RIGHT["A"], "B": given(B[::-1])}).unknown
    np.testing.assert_array_equal(read.B, RIGHT["B"])
    with pytest.raises(coseed.InputError, match="Put them in order"):  # A sets the order for matrices without labels
        spec(unknown=PLAIN | {"A": given(A[::-1].add_prefix("x", axis=1))})


def test_labels_that_share_nothing_are_read_by_position(given):
    unknown = {"A": FRAMES["A"].rename(index="next {}".format), "B": FRAMES["B"].set_axis(["p", "v", "a"])}
    read = spec(unknown={key: given(frame) for key, frame in unknown.items()}).unknown
    np.testing.assert_array_equal(np.hstack([read.A, read.B]), np.hstack([*PLAIN.values()]))


def agree(labels, others):
    try:
        Axis(others).check(tuple(labels), "Q")
    except ValueError:
        return False
    return True


FORMS = ["{}", "{} [m/s]", "{} (SI)", "{}_dot", "d{}", "w_{}", "{}_next", "{}(k+1)", "d{}/dt", "d({})/dt", "{}dot"]


@pytest.mark.parametrize(
    "names",
    [
        X,
        ["x", "v"],
        ["x", "xdot"],
        ["id", "iq", "w"],
        ["x", "x_dot", "theta", "theta_dot"],
        ["eta", "theta"],
        ["T", "t"],
    ],
)
def test_labels_with_any_affixes_agree_in_one_order_alone(names):
    for one, other in permutations(FORMS, 2):
        assert agree([*map(one.format, names)], names), one
        for order in list(permutations(names))[1:]:
            assert not agree([*map(one.format, order)], [*map(other.format, names)]), (one, other, order)


@pytest.mark.parametrize(
    ("labels", "others"),
    [
        ("pos [m], vel [m/s]", "pos, vel"),
        ("position, velocity", "pos, vel"),
        ("x_m, v_mps", "dx, dv"),
        ("xdot, vnext", "x, v"),
        ("xm, vmps", "xdot, vnext"),
        ("px, qv", "x, v"),
        ("px, qv", "xcm, vkph"),
        ("wid, delIq", "idref, iqmax"),
        ("dxdt, kvm", "x, v"),
        ("d_pos_dt, d_vel_dt", "pos, vel"),
        ("d_x_dt, estxdotref", "x, xdot"),
        ("idref, wiq, w", "id, iq, w"),
        ("cartpos, wheelvel", "pos_m, vel_mps"),
        ("x_m, x_dot_mps, theta_rad, theta_dot_radps", "x, x_dot, theta, theta_dot"),
        ("room 1 in k, room 2 in c, flow", "room 1, room 2, q"),
        ("pos1, vel1, pos2, vel2", "pos, vel, pos, vel"),
    ],
)
def test_each_label_may_have_an_affix_of_its_own(labels, others):
    labels, others = labels.split(", "), others.split(", ")
    swapped = [labels[1], labels[0], *labels[2:]]
    assert agree(labels, others) and agree(others, labels)
    assert not agree(swapped, others) and not agree(others, swapped)


@pytest.mark.parametrize(
    ("labels", "others"),
    [("angle, rate", "theta, omega"), ("i, w, t", "current, omega, angle"), ("a, b, c", "pos, vel, acc")],
)
def test_a_chance_likeness_is_no_other_order(labels, others):
    assert agree(labels.split(", "), others.split(", "))


@pytest.mark.parametrize("names", [["x", "v"], ["id", "iq"], ["x", "y", "z"], ["th", "w", "i"]])
def test_short_labels_in_another_order_are_refused_whatever_their_affixes(names):
    rng = np.random.default_rng(0)
    forms = ["{}dot", "{}next", "{}ref", "{}max", "{}mps", "w{}", "q{}", "d{}dt", "cart{}", "{}0", "{}Err", "del{}"]
    for _ in range(50):
        labels = [rng.choice(forms).format(name) for name in names]
        for order in list(permutations(labels))[1:]:
            assert not agree(order, names), order


@pytest.mark.parametrize("form", ["{} [m]", "{}_next", "d{}/dt"])
def test_labels_with_affixes_are_read_in_order_and_refused_out_of_it(form, given):
    Q, A = FRAMES["Q"].rename(index=form.format, columns=form.format), FRAMES["A"].rename(index=form.format)
    read = spec(unknown=NAMED | {"A": given(A), "Q": given(Q)}).unknown
    np.testing.assert_array_equal([read.A, read.Q], [RIGHT["A"], RIGHT["Q"]])
    for key, frame in {"Q": Q.iloc[::-1, ::-1], "A": A.iloc[:, ::-1]}.items():
        with pytest.raises(coseed.InputError, match=f"^unknown.{key}: .*it names d?acc.* but unknown.A names d?pos"):
            spec(unknown=NAMED | {key: given(frame)})


def test_numbers_are_not_sorted_against_the_models_order(given):
    model = control.ss(np.eye(2), [0, 1], np.eye(2), 0, True, states=["x2", "x1"])
    for labels in (["w_x2", "w_x1"], ["w_x1", "w_x2"], ["q2", "q1"], ["q1", "q2"]):
        with pytest.raises(coseed.InputError, match=r"unknown.model names x2, x1"):
            spec(unknown={"model": model, "noise": given(pd.DataFrame(np.eye(2), labels, labels))})
    noise = pd.DataFrame(np.diag([1.0, 2]), ["x1", "x2"], ["x1", "x2"])
    assert spec(unknown={"model": model, "noise": given(noise)}).unknown.noise.tolist() == [[2, 0], [0, 1]]
    B = pd.DataFrame({"force": [2.0, 1]}, ["x2 [m/s]", "x1 [m]"])
    np.testing.assert_array_equal(spec(unknown={"A": np.eye(2), "B": given(B)}).unknown.B.ravel(), [1, 2])


@pytest.fixture(params=[",", " "])
def saved(request, tmp_path):
    """A file from np.savetxt, whose header is a comment."""

    def saved(key, M, names, below=""):
        np.savetxt(tmp_path / key, M, delimiter=request.param, header=request.param.join(names) + below)
        return {key: tmp_path / key}

    return saved


def test_a_comment_that_lists_the_labels_must_keep_their_order(saved):
    unknown = saved("A", RIGHT["A"], X) | saved("Q", RIGHT["Q"], X) | {"B": RIGHT["B"]}
    np.testing.assert_array_equal(spec(unknown=unknown).unknown.Q, RIGHT["Q"])
    read = spec(unknown=NAMED | saved("Q", RIGHT["Q"], X) | saved("x0", [4, 5, 6], X)).unknown
    np.testing.assert_array_equal(np.vstack([read.Q, read.x0]), [*RIGHT["Q"], [4, 5, 6]])
    for names, below in ((X[::-1], ""), (X[::-1], "\nin SI"), (["acc [m/s2]", "vel [m/s]", "pos [m]"], "")):
        for A in (NAMED, saved("A", RIGHT["A"], X)):
            with pytest.raises(coseed.InputError, match=r"^unknown.Q: .*it names acc"):
                spec(unknown=PLAIN | A | saved("Q", RIGHT["Q"], names, below))
    with pytest.raises(coseed.InputError, match=r"^unknown.x0: .*it names acc"):
        spec(unknown=NAMED | saved("x0", [6, 5, 4], X[::-1]))
    with pytest.raises(coseed.InputError, match=r"^unknown.Q: .* a comment in unknown.A"):
        spec(unknown=PLAIN | saved("A", RIGHT["A"], X) | {"Q": FRAMES["Q"].iloc[::-1, ::-1]})


def test_other_comments_make_no_difference(saved):
    unknown = saved("A", RIGHT["A"], ["rig", "matrix", "A"]) | saved("Q", RIGHT["Q"], ["rig", "cost", "matrix"])
    unknown |= saved("noise", RIGHT["noise"], ["mostly", "on", "pos"])
    read = spec(unknown=NAMED | unknown).unknown
    np.testing.assert_array_equal([read.A, read.Q, read.noise], [RIGHT["A"], RIGHT["Q"], RIGHT["noise"]])


def test_a_multiindex_is_refused_as_such():
    for levels in ([X, ["SI"] * 3], [[1, 1, 2], [1, 2, 1]]):
        with pytest.raises(coseed.InputError, match=r"^unknown.B: its rows have a MultiIndex"):
            spec(unknown=PLAIN | {"B": FRAMES["B"].set_axis(pd.MultiIndex.from_arrays(levels))})


def test_names_may_be_a_char_matrix(tmp_path):
    savemat(tmp_path / "rig.mat", PLAIN | {"StateName": X, "InputName": U})  # which pads "force" with a space
    read = spec(unknown={"model": tmp_path / "rig.mat"} | {key: FRAMES[key].iloc[::-1, ::-1] for key in "QR"}).unknown
    np.testing.assert_array_equal(read.Q, RIGHT["Q"])
    np.testing.assert_array_equal(read.R, RIGHT["R"])


def test_a_model_names_its_states(given, tmp_path):
    savemat(tmp_path / "rig.mat", PLAIN | {"StateName": np.array(X, object)})
    for model in (control.ss(*PLAIN.values(), np.eye(3), 0, True, states=X), tmp_path / "rig.mat"):
        read = spec(unknown={"model": model, "Q": given(FRAMES["Q"].iloc[::-1, ::-1])})
        np.testing.assert_array_equal(read.unknown.Q, RIGHT["Q"])


def test_a_random_fleets_coupling_follows_the_leaders_labels(given):
    read = spec(unknown=NAMED, known=[{"random": {}, "A1": given(FRAMES["A"].iloc[:1, ::-1])}])
    np.testing.assert_array_equal(read.known[0].A1.ravel(), RIGHT["A"][0])


def test_the_whole_cost_follows_each_systems_labels(given):
    follower = {"A": given(pd.DataFrame(np.eye(2), ["p", "v"], ["p", "v"])), "B": [0, 1]}
    Q = pd.DataFrame(np.diag([1.0, 2, 3, 4, 5]), [*X, "p", "v"], [*X, "p", "v"])
    read = spec(unknown=NAMED, known=[follower], cost={"Q": given(Q.iloc[::-1, ::-1])})
    np.testing.assert_array_equal(read.cost.Q, Q)


@pytest.mark.parametrize(
    ("unknown", "cause"),
    [
        (PLAIN | {"B": FRAMES["B"], "Q": FRAMES["Q"].iloc[::-1, ::-1]}, "Q: .*names acc, vel, pos, but unknown.B"),
        (NAMED | {"B": FRAMES["B"].set_axis(["vel", "acc", "jerk"])}, "B: .*names vel, acc, jerk, but unknown.A"),
        (NAMED | {"Q": pd.DataFrame(np.eye(3), columns=X[::-1])}, "Q: .*its rows may or may not follow"),
        (PLAIN | {"Q": pd.DataFrame(np.eye(3), [2, 1, 0], X)}, "Q: .*its columns may or may not follow"),
        (PLAIN | {"A": pd.DataFrame(np.eye(2), ["x2", "x1"], ["x2", "x1"])}, "A: .*its labels run x2, x1"),
        (PLAIN | {"B": FRAMES["B"].set_axis(["u2", "u1"], axis=1)}, "B: .*its labels run u2, u1"),
        (PLAIN | {"B": FRAMES["B"].set_axis(["x1", "x2", "x2"])}, "B: .*'x2' .* comes twice"),
    ],
)
def test_labels_that_leave_the_order_open_are_refused(unknown, cause, given):
    with pytest.raises(coseed.InputError, match=f"^unknown.{cause}"):
        spec(unknown={key: given(value) for key, value in unknown.items()})


@pytest.mark.parametrize(
    "text",
    [
        '"V1"\n"1" 0.2\n"2" 0.5\n"3" 0.25\n',
        "force\n0,0.2\n1,0.5\n2,0.25\n",
        "      0\n0  0.20\n1  0.50\n2  0.25\n",
        "     0\npos  0.20\nvel  0.50\nacc  0.25\n",
        "   force\n2   0.25\n0   0.20\n1   0.50\n",
        "state,force\n2,0.25\n0,0.2\n1,0.5\n",
        "force,State\n0.2,1\n0.5,2\n0.25,3\n",
        "x3,x1,x2\n0.25,0.2,0.5\n",
    ],
)
def test_row_numbers_are_no_input(text, tmp_path):
    (tmp_path / "B.txt").write_text(text)
    np.testing.assert_array_equal(spec(unknown=PLAIN | {"B": tmp_path / "B.txt"}).unknown.B, [0.2, 0.5, 0.25])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("i,force\n1,0.2\n2,0.5\n3,0.25\n", "may be data, or the numbers of its rows"),
        ("Gain\n0,0.2\n2,0.5\n1,0.25\n", "may be data, or the numbers of its rows"),
        ("0,1,0\n1,0,0\n2,0,1\n", "may be data, or the numbers of its rows"),
        ("0,1,0.5\n1,0,0.0\n2,0,1.0\n", "may be data, or the numbers of its rows"),
        ("0,0\n1,0.5\n2,1\n", "may be data, or the numbers of its rows"),
        ("0,1,0.25\n1,0.5,2\n2,0,0\n", "may be data, or the numbers of its rows"),
        ("1,5,0\n2,0,0\n3,0,1\n", "may be data, or the numbers of its rows"),
        ("0,0.0\n1,0.5\n2,0.25\n", "may be data, or the numbers of its rows"),
        ("0,0.0,1.0\n1,0.5,0.0\n2,0.25,0.0\n", "may be data, or the numbers of its rows"),
        ("state,force\n0.5,0.2\n1,0.5\n0,0.25\n", "'state' should label the rows"),
        ("force,torque\n3,0.2,1\n0.5,0.5,1\n7,0.25,1\n", "names force, torque, but there are 3 columns"),
        ("row,col,value\n1,1,0.2\n2,1,0.5\n3,1,0.25\n", "lists entries"),
    ],
)
def test_a_column_that_may_be_no_input_is_refused(text, cause, tmp_path):
    (tmp_path / "B.txt").write_text(text)
    with pytest.raises(coseed.InputError, match=cause):
        spec(unknown=PLAIN | {"B": tmp_path / "B.txt"})


@pytest.mark.parametrize("text", ["0.0,0\n1.0,0.1", "1,0\n0,1.0", "1,0,0\n0,1,0\n0,0,1", "0.0,0.5\n1.0,0.5\n2.0,0.5"])
def test_an_input_may_count_up(text, tmp_path):
    (tmp_path / "B.csv").write_text(text)
    B = np.loadtxt(tmp_path / "B.csv", delimiter=",")
    np.testing.assert_array_equal(spec(unknown={"A": np.eye(len(B)), "B": tmp_path / "B.csv"}).unknown.B, B)


@pytest.mark.parametrize(
    ("text", "cause", "column"),
    [
        ("0,5\n1,5\n", "'0,5' may be two numbers, or one with a decimal comma", None),  # or an index beside 5, 5
        ("gain\n0,5\n1,5\n", "line 2: '0,5' may be two numbers", None),
        ("gain\n0,5\n2,5\n", "line 2: '0,5' may be two numbers", [0.5, 2.5]),
        ("0,0\n0,1\n", "decimal comma", [0, 0.1]),
        ("1,0\n0,1\n", "decimal comma", [1, 0.1]),
        ("1,0;\n0,1;\n", "decimal comma", [1, 0.1]),
        ("0,0.0\n1,0.1\n", "the numbers of its rows", None),
        ("0,0\n1,0.1\n", "the numbers of its rows", None),
        ("0\t-3\n1\t4\n", "the numbers of its rows", None),
    ],
)
def test_one_column_is_not_taken_for_two(text, cause, column, tmp_path):
    (file := tmp_path / "M.csv").write_text(text)
    system = {"A": np.eye(2), "B": [0, 1]}
    with pytest.raises(coseed.InputError, match=f"^unknown.B: .*{cause}"):
        spec(unknown=system | {"B": file})
    with pytest.raises(coseed.InputError, match=f"^known.0.x0: .*{cause}"):  # or a row for each of two systems
        spec(unknown=system, known=[system | {"x0": file}])
    if column:
        np.testing.assert_array_equal(spec(unknown=system | {"x0": file}).unknown.x0, column)
        whole = {"A": np.eye(2), "B": file, "states": [2], "inputs": [1]}
        np.testing.assert_array_equal(spec(system=whole).system.B.ravel(), column)
    else:
        with pytest.raises(coseed.InputError, match=f"^unknown.x0: .*{cause}"):
            spec(unknown=system | {"x0": file})


@pytest.mark.parametrize("text", ["0,5\n1,5\n", "0,0.0\n1,0.1\n", "1,0\n0,1\n"])
def test_two_columns_are_read_where_the_shape_needs_them(text, tmp_path):
    (file := tmp_path / "M.csv").write_text(text)
    read = spec(unknown={"A": file, "B": file, "R": np.eye(2)}).unknown
    whole = spec(system={"A": file, "B": file, "states": [2], "inputs": [2]}).system
    np.testing.assert_array_equal([read.A, read.B, whole.B], [np.loadtxt(file, delimiter=",")] * 3)


def test_a_row_that_begins_with_0_may_be_written_as_a_column(tmp_path):
    (tmp_path / "A1.csv").write_text("0\n1\n")
    read = spec(unknown={"A": np.eye(2), "B": [0, 1]}, known=[{"A": 0.5, "B": 1, "A1": tmp_path / "A1.csv"}])
    np.testing.assert_array_equal(read.known[0].A1.ravel(), [0, 1])


def test_a_title_above_a_square_matrix_is_no_header(tmp_path):
    (tmp_path / "A.csv").write_text("Cart\n1,0.1\n0,1\n")
    np.testing.assert_array_equal(spec(unknown=PLAIN | {"A": tmp_path / "A.csv"}).unknown.A, [[1, 0.1], [0, 1]])


def test_a_fleets_first_states_keep_their_first_row(tmp_path):
    (tmp_path / "x0.csv").write_text("0,1\n0.5,0.2\n1.5,2.5\n")
    read = spec(unknown=PLAIN, known=[{"A": np.eye(2), "B": [0, 1], "x0": tmp_path / "x0.csv"}])
    assert read.known[0].x0.shape == (3, 2)


def test_a_fleet_of_frames_must_agree():
    with pytest.raises(coseed.InputError, match=r"known.0.A: its parts have different labels"):
        spec(unknown=PLAIN, known=[NAMED | {"A": [FRAMES["A"], FRAMES["A"][::-1]]}])


def test_a_whole_cost_must_agree_with_labels_that_set_no_order():
    with pytest.raises(coseed.InputError, match=r"cost.Q: it names acc, vel, pos, but the plant names pos"):
        spec(unknown=PLAIN | {"B": FRAMES["B"]}, cost={"Q": FRAMES["Q"].iloc[::-1, ::-1]})


def test_a_loaded_study_remembers_its_labels_as_they_were(given):
    A, model = FRAMES["A"].copy(), control.ss(*PLAIN.values(), np.eye(3), 0, True, states=X)
    for unknown in ({"model": model}, NAMED | {"A": given(A)}):
        study = coseed.load({"kind": "lq", "horizon": 1, "replicas": 1, "unknown": unknown})
        if "A" in unknown:
            A.iloc[0, 0] = 99
        study = coseed.load(coseed.load(study, {"horizon": 2}), {"unknown.Q": given(FRAMES["Q"].iloc[::-1, ::-1])})
        np.testing.assert_array_equal(study.arms[0].spec.unknown.Q, RIGHT["Q"])
        np.testing.assert_array_equal(study.arms[0].spec.unknown.A, RIGHT["A"])
