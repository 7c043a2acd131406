"""Set-points, offsets and disturbances in files as people save them."""

import numpy as np
import pandas as pd
import pytest

import coseed

V = np.array([0, 1.5, 4, 2.5, 7, 3])
PLANT = {"A": np.eye(2) / 2, "B": [0, 1]}
NAMES = {"state_names": ["pos", "vel"]}
ROWS = "".join(f"{t},{v}\n" for t, v in enumerate(V))
WEATHER = pd.DataFrame({"sun": V, "wind": V[::-1]})


def spec(unknown, **tables):
    study = {"kind": "lq", "horizon": 6, "replicas": 1, "unknown": PLANT | unknown}
    return coseed.load(study | tables).arms[0].spec


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "signal.csv").write_text(text)
        return tmp_path / "signal.csv"

    return saved


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Zeit,v\n" + ROWS, "the first looks like the time.* head it `pos`"),
        ("Zeit,vel\n" + ROWS, "the first looks like the time"),
        (ROWS, "the first looks like the time"),
        (pd.DataFrame({"Zeit": np.arange(6) / 3, "v": V}).round(2).to_csv(), "the first looks like the time"),
        (",v\n" + ROWS, r"1 column \(v\) beside the index, but needs 2 states"),
        ("time,v\n0,21\n", r"1 column \(v\) beside the time.* one of the state_names"),
        ("vel (a),pos (b)\nMeter je Sek,Meter\n" + ROWS, "lines 1 and 2 may both be the header"),
        ("time,pos,vel\n0,21,0\n", "it has times, but only 1 row"),
        (
            "time,vel\n" + ROWS.replace("3,2.5\n", ""),
            "line 5: .* from 2 to 4, .* rows are missing. Mend it, or fill in",
        ),
        ("time,vel\n" + ROWS.replace("2.5", ""), "line 5, column 2: the cell is empty. Mend it, or fill in"),
        ("time,vel\n" + ROWS.replace("2.5", "-9999"), "line 5, column 'vel': -9999 looks like a logger's code"),
        ("vel\nERR\n" + "1.5\n" * 6, "line 2: 'ERR' is not a finite number"),
    ],
)
def test_a_doubtful_set_point_is_refused(text, cause, saved):
    with pytest.raises(coseed.InputError, match=f"^unknown.setpoint: .*{cause}"):
        spec(NAMES | {"setpoint": saved(text)})


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("pos,vel\n" + ROWS, NAMES, np.column_stack([range(6), V])),
        ("x1,v\n" + ROWS, {}, np.column_stack([range(6), V])),
        ("time,vel\n" + ROWS, NAMES, np.column_stack([0 * V, V])),
        ("Pos [m]\n3\n", NAMES, [3, 0]),
        (",vel,pos\n0,1,2\n", NAMES, [2, 1]),
        ("vel,1\npos,2\n", NAMES | {"A": pd.DataFrame(np.eye(2), *[["pos", "vel"]] * 2)}, [2, 1]),
    ],
)
def test_a_header_says_which_states_a_set_point_has(text, names, expected, saved):
    np.testing.assert_array_equal(spec(names | {"setpoint": saved(text)}).unknown.setpoint.squeeze(), expected)


@pytest.mark.parametrize("first", [-2, 12, 13])
def test_a_first_value_is_no_unit(first, saved):
    signal = saved(f"outdoors\n{first}\n" + "5\n" * 6)
    read = spec({"disturbance": {"gain": [1, 0], "signal": signal}}).unknown.disturbance.signal
    np.testing.assert_array_equal(read.ravel()[:2], [first, 5])


def test_decimal_commas_are_one_column_unless_they_may_follow_a_time(saved):
    plant = {"A": 0.9, "B": 1, "setpoint": saved("20,5\n20,7\n19,5\n" * 2)}
    np.testing.assert_array_equal(spec(plant).unknown.setpoint.ravel(), [20.5, 20.7, 19.5] * 2)
    for step in (1, 10):
        with pytest.raises(coseed.InputError, match="line 1: '0,5' may be two numbers"):
            spec(plant | {"setpoint": saved("".join(f"{step * t},5\n" for t in range(6)))})


def test_a_disturbance_with_one_time_is_no_constant(saved):
    with pytest.raises(coseed.InputError, match="it has times, but only 1 row"):
        spec({"disturbance": {"gain": [1, 0], "signal": saved("date,sun\n2024-01-31 12:00,5\n")}})


@pytest.mark.parametrize("marks", ["\t\t", " \t", ",,"], ids=repr)
def test_a_drive_cycle(marks, saved):
    file = saved(f"CYCLE.TXT\tA town\nTest Time, secs{marks[0]}Target Speed, mph\n" + ROWS.replace(",", marks[1]))
    car = {"A": 0.9, "B": 1, "setpoint": file}
    np.testing.assert_array_equal(spec(car, step_seconds=1).unknown.setpoint.ravel(), V)
    with pytest.raises(coseed.InputError, match="rows are 1 s apart"):
        spec(car, step_seconds=0.1)
    with pytest.raises(coseed.InputError, match="the first looks like the time"):
        spec({"setpoint": file})


def test_the_log_and_the_gain_follow_the_signals_headings():
    gain = pd.DataFrame({"wind": [2.0, 4], "sun": [1.0, 3]})
    plant, log = {"disturbance": {"gain": gain, "signal": WEATHER}}, WEATHER.assign(a=-V, b=V**2, c=V % 2)
    read = spec(plant, learner={"data": log[["a", "b", "c", "wind", "sun"]]})
    np.testing.assert_array_equal(read.unknown.disturbance.gain, [[1, 2], [3, 4]])
    np.testing.assert_array_equal(read.learner.data[0].disturbance, WEATHER[:-1])
    for data in (log[["a", "b", "c", "wind", "sun"]].add_suffix("_out"), log[["sun", "wind", "a", "b", "c"]]):
        with pytest.raises(coseed.InputError, match="another of the study's files"):
            spec(plant, learner={"data": data})
