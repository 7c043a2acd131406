"""Starting from a log: how it is read, what is refused, and what the agents make of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import coseed
from coseed.agents.lq.learners.recommended import Recommended
from tests.agents.lq.test_units import alone
from tests.lq_studies import digest, job_of, run_one

A, B = np.array([[0.9, 0.2], [-0.1, 0.8]]), np.array([[0.0], [0.5]])
STUDY = alone(40, 2, A=A, B=B, noise=0.01)
NAMES = {"unknown.state_names": ["room, °C", "wall"], "unknown.input_names": ["heater (W)"]}


def logged(steps, seed=0):
    rng = np.random.default_rng(seed)
    x, u = np.ones((steps + 1, 2)), rng.normal(size=(steps, 1))
    for t in range(steps):
        x[t + 1] = A @ x[t] + B @ u[t] + 0.1 * rng.normal(size=2)
    return x, u


X, U = (part[:12].round(4) for part in logged(12))
TABLE = np.hstack([X, U])
FRAME = pd.DataFrame(TABLE, columns=["a", "b", "c"])
DAYS = pd.date_range("2024-01-31 23:35", periods=12, freq="5min")
TIMED = FRAME.set_index(pd.Index(np.arange(12) / 10, name="time"))


def bare(frame, **options):
    return frame.to_csv(index=False, **options)


def stamped(form, **options):
    return FRAME.set_index(pd.Index(DAYS.strftime(form), name="Zeit")).to_csv(**options)


def read(data, tmp_path, changes=None):
    if isinstance(data, str) and "\n" in data:
        (tmp_path / "log.csv").write_text(data)
        data = tmp_path / "log.csv"
    return coseed.load(STUDY, {"learner.data": data, **(changes or {})}).arms[0].spec.learner.data


FORMS = {
    "bare": bare(FRAME, header=False),
    "header": bare(FRAME),
    "index": FRAME.to_csv(),
    "column numbers": bare(pd.DataFrame(TABLE)),
    "index and column numbers": pd.DataFrame(TABLE).to_csv(),
    "time": TIMED.to_csv(),
    "time without a header": TIMED.to_csv(header=False),
    "time at the end": bare(FRAME.assign(t=np.arange(12) / 3), float_format="%.4f"),
    "jitter": bare(FRAME.assign(time=np.arange(12) + 0.1 * np.sin(np.arange(12)))),
    "German": TIMED.to_csv(sep=";", decimal=","),
    "out of order": bare(FRAME[["c", "b", "a"]], header=["u", "x2", "x1"]),
    "savetxt": "# u x[0] x[1]\n" + bare(FRAME[["c", "a", "b"]], header=False, sep=" "),
    "double spaced": bare(FRAME).replace("\n", "\n\n"),
    "ISO dates": stamped("%Y-%m-%dT%H:%M:%SZ"),
    "MATLAB dates": stamped("%d-%b-%Y %H:%M:%S"),
    "day first": stamped("%d.%m.%Y %H:%M", sep=";"),
    "month first": stamped("%m/%d/%Y %I:%M %p"),
    "date and clock apart": stamped("%Y-%m-%d %H:%M", sep=" ", header=False).replace('"', ""),
    "a blank column": TIMED.to_csv().replace(",", ",,"),
    "times with units": bare(FRAME.assign(time=[f"{20 * t} ms" for t in range(12)])),
    "past midnight": stamped("%H:%M:%S"),
    "hours of the day": bare(FRAME.assign(hour=np.arange(18, 30) % 24)),
    "past 24 hours": bare(FRAME.assign(time=[f"{hour}:00:00" for hour in range(18, 30)])),
    "units": TIMED.to_csv().replace("\n", "\ns,°C,m/s^2,kW\n", 1),
    "units under names": "Rig 2\nu,x 1,x 2\n1,-,[bbl]\n" + bare(FRAME[["c", "a", "b"]], header=False),
    "sorted by time": TIMED[::-1].reset_index().sort_values("time"),
    "MATLAB durations": FRAME.set_index(pd.Index([f"{t / 10} sec" for t in range(12)], name="Time")).to_csv(),
    "pandas durations": FRAME.set_index(DAYS - DAYS[0]).to_csv(),
    "frame": FRAME,
    "dated frame": FRAME.set_index(DAYS),
    "frame with dates": FRAME.assign(when=DAYS.astype(str)),
    "array": TABLE,
    "lists": TABLE.tolist(),
    "parts": {"x": X, "u": U},
    "one more x": {"x": FRAME[["a", "b"]], "u": U[:-1, 0].tolist(), "time": np.arange(12)},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_log(form, tmp_path):
    (log,) = read(FORMS[form], tmp_path)
    assert np.array_equal(log.x, X) and np.array_equal(log.u, U[:-1])


def test_matlabs_files_and_numpys(tmp_path):
    savemat(tmp_path / "parts.mat", {"x": X, "u": U, "t": np.arange(12) / 10})
    savemat(tmp_path / "whole.mat", {"run": TABLE})
    np.savez(tmp_path / "parts.npz", x=X, u=U[:-1])
    np.save(tmp_path / "whole.npy", TABLE)
    for log in read(sorted(tmp_path.iterdir()), tmp_path):
        assert np.array_equal(log.x, X) and np.array_equal(log.u, U[:-1])


def test_the_studys_names_are_followed_in_any_order(tmp_path):
    frame = TIMED[["c", "b", "a"]].set_axis(["Heater", "wall [K]", "room, °C"], axis=1)
    only_states = {"unknown.state_names": NAMES["unknown.state_names"]}
    for data, names in ((frame, NAMES), (frame.to_csv(), NAMES), (frame, only_states)):
        (log,) = read(data, tmp_path, names)
        assert np.array_equal(log.x, X) and np.array_equal(log.u, U[:-1])


HOLE = FRAME.mask(X[4, 1] == FRAME)
REFUSALS = {
    "gap": (TIMED.drop(0.5).to_csv(), "line 7: the time goes from 0.4 to 0.6, but a step is 0.1, .* as a list"),
    "gap without a header": (TIMED.drop(0.5).to_csv(header=False), "line 6: the time goes from 0.4 to 0.6"),
    "gap in dates": (
        FRAME.set_index(DAYS).drop(DAYS[5]).to_csv(),
        "line 7: .* 2024-01-31 23:55:00 to 2024-02-01 00:05",
    ),
    "dropna": (HOLE.dropna(), "row 5: the count goes from 3 to 5"),
    "dropna, saved": (HOLE.dropna().to_csv(), "line 6: the count goes from 3 to 5"),
    "every other row": (FRAME[::2], "row 2: the count goes from 0 to 2"),
    "two runs in one": (pd.concat([TIMED, TIMED]).to_csv(), "line 14: the time goes from 1.1 to 0,"),
    "newest first": (TIMED[::-1].to_csv(), "line 3: the time goes from 1.1 to 1, so the newest row comes first"),
    "newest first, by the clock": (FRAME.set_index(DAYS.time)[::-1].to_csv(), "the newest row comes first"),
    "an error first": (bare(FRAME).replace("1.0,1.0", "1.0,ERR"), "line 2, column 2: 'ERR' .* Mend it, or cut"),
    "#N/A first": (bare(FRAME).replace("1.0,1.0", "#N/A,1.0"), "line 2, column 1: '#N/A' .* Mend it, or cut"),
    "errors only": ("23:30,ERR,ERR,ERR\n" + stamped("%H:%M", header=False), "line 1: 'ERR' is not a finite"),
    "NaN last": (stamped("%Y-%m-%d %H:%M") + "2024-02-01 00:35,NaN,NaN,NaN\n", "line 14, column 2: 'NaN'"),
    "no time": (stamped("%H:%M").replace("23:35", "ERR"), "line 2: 'ERR' is not a time"),
    "an index in place of one": (FRAME[["a", "b"]].to_csv(), r"2 columns \(a, b\) beside the index, but needs"),
    "a foreign time in place of one": (TIMED[["a", "b"]].rename_axis("Zeit").reset_index(), "looks like the time"),
    "a repeated row": (TIMED.iloc[[0, 1, 1, 2]].to_csv(), "line 4: the time goes from 0.1 to 0.1"),
    "empty line": (bare(FRAME[:4], header=False) + "\n" + bare(FRAME[4:], header=False), "line 5 holds no data"),
    "empty row": (bare(FRAME.reindex([0, 1, 99, 2])), "line 4 holds no data"),
    "empty cell": (bare(HOLE), "line 6, column 2: the cell is empty. Mend it, or cut"),
    "notes": (bare(FRAME.assign(note="ok")), "line 2, column 4: 'ok' .* Remove a column"),
    "NaN": (bare(HOLE, na_rep="NaN"), "line 6, column 2: 'NaN' is not a finite number"),
    "NaN in a frame": (HOLE, "row 5, column 'b': nan is no measurement"),
    "NaN in a part": ({"x": HOLE.to_numpy()[:, :2], "u": U}, r"data\.x: row 5, column 2: nan"),
    "column numbers over integers": (bare(pd.DataFrame(100 * TABLE).astype(int)), "may be pandas' column numbers"),
    "too few": (bare(FRAME[["a", "b"]]), r"line 2: it has 2 columns \(a, b\), but needs 2 states, then 1 input"),
    "too many": (bare(FRAME.assign(d=-X[:, 0])), "line 2: it has 4 columns"),
    "a time in place of one": (TIMED[["a", "b"]].to_csv(header=False), "the first looks like the time"),
    "other kinds": (bare(FRAME, header=["x", "u1", "u2"]), "its columns are x, u1, u2, but it needs 2 states"),
    "transposed": ({"x": X.T, "u": U}, "Transpose it"),
    "unequal": ({"x": X, "u": U[:5]}, r"data\.u: it has 5 rows, but x has 12"),
    "shifted": ({"x": FRAME[["a", "b"]], "u": FRAME["c"][1:]}, r"data\.u: it begins at 1"),
    "no input": ({"x": X}, r"data\.u: this key is required"),
    "typo": ({"x": X, "u": U, "tme": 1}, r"data\.tme: unknown key. Did you mean 'time'"),
    "one row": (TABLE[:1], "it has one row"),
    "the second": ([FRAME, HOLE], r"learner\.data\.1: row 5"),
    "words": ([["a", "b", "c"], [1, 2, 3]], "not a table of real numbers"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(case, tmp_path):
    with pytest.raises(coseed.InputError, match=REFUSALS[case][1]):
        read(REFUSALS[case][0], tmp_path)


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (FRAME.set_axis(["wall", "rom", "heater"], axis=1), NAMES, "lacks 'room, °C'"),
        (TIMED, {"step_seconds": 0.5}, "rows are 0.1 apart, but a step of the study takes 0.5"),
        (FRAME, {"unknown.draw": "prior"}, "learner.data: a log is of one plant"),
    ],
)
def test_a_log_must_fit_its_study(data, changes, message, tmp_path):
    with pytest.raises(coseed.InputError, match=message):
        read(data, tmp_path, changes)


@pytest.mark.parametrize(
    ("heading", "unit"),
    {"time [s]": 1, "t_ms": 1e-3, "hour": 3600, "Zeit (min)": 60, "TimeMs": 1e-3, "t [µs]": 1e-6, "time": 1}.items(),
)
def test_the_rate_is_checked_in_the_headings_unit(heading, unit, tmp_path):
    text = FRAME.set_index(pd.Index(np.arange(12), name=heading)).to_csv()
    assert read(text, tmp_path, {"step_seconds": unit})
    for changes in ({"step_seconds": 60 * unit}, {"unknown.sample_time": unit / 1000}):
        with pytest.raises(coseed.InputError, match=f"rows are {unit:g}( s)? apart"):
            read(text, tmp_path, changes)


def test_the_model_may_have_another_unit_of_time(tmp_path):
    minutes = {"unknown.sample_time": 5, "step_seconds": 300}
    assert all(read(data, tmp_path, minutes) for data in (FRAME.set_index(DAYS), TIMED.set_index(TIMED.index * 50)))
    with pytest.raises(coseed.InputError, match=r"300 s apart, .* takes 5 s.* give step_seconds"):
        read(FRAME.set_index(DAYS), tmp_path, {"unknown.sample_time": 5})


def test_later_logs_follow_the_headings_of_the_first(tmp_path):
    assert np.array_equal(read([FRAME, FRAME[["b", "a", "c"]]], tmp_path)[1].x, X)
    with pytest.raises(coseed.InputError, match=r"data\.1: .*another of the study's files"):
        read([FRAME, FRAME[["c", "a", "b"]]], tmp_path)


@pytest.mark.parametrize("value", [-9999, 85, 32767])
@pytest.mark.parametrize("rows", [[0], [100], [100, 101, 102, 150], [198]], ids=str)
def test_a_wild_value_is_refused_with_its_row(value, rows, tmp_path):
    x, u = logged(200)
    for columns in ([0], [2], [0, 1, 2]):
        table = np.hstack([x[:-1], u])
        table[np.ix_(rows, columns)] = value
        with pytest.raises(coseed.InputError, match=f"row {rows[0] + 1}, column .: {value} "):
            read(table, tmp_path)


@pytest.mark.parametrize("case", ["pulse", "pulse alone", "far start", "switch", "limit", "no noise", "nonlinear"])
def test_a_spike_that_the_plant_answers_is_data(case, tmp_path):
    rng = np.random.default_rng(0)
    x, u = np.full((200, 2), 1e4 * (case == "far start")), rng.normal(size=(200, 1)) * (case != "pulse alone")
    u[100] = 1e4 if case != "far start" else 0
    u = {"switch": 9999.0 * (u > 0), "limit": np.clip(800 * u, -999, 2000)}.get(case, u)
    applied = np.minimum(u, 4e3) if case == "nonlinear" else u
    for t in range(199):
        x[t + 1] = 0.1 * A @ x[t] + B @ applied[t] + 0.1 * rng.normal(size=2) * (case != "no noise")
    assert np.array_equal(read(np.hstack([x, u]), tmp_path)[0].x, x)


@pytest.mark.parametrize("name", ["recommended", "ts-marl"])
@pytest.mark.parametrize("prior", [{"prior_cov": 0.02}, {"prior_std": 0.02**0.5}])
def test_the_first_posterior_is_the_regression_on_all_logs_and_not_across_them(name, prior):
    logs = [logged(3, 1), logged(40, 2)]
    learner = {"name": name, "data": [{"x": x, "u": u} for x, u in logs], **prior}
    means, spreads = job_of(STUDY | {"learner": learner}).agents[0]().posterior.describe(np.arange(2))
    Z, Y = np.vstack([np.hstack([x[:-1], u]) for x, u in logs]), np.vstack([x[1:] for x, _ in logs])
    cov = np.linalg.inv(np.eye(3) / 0.02 + Z.T @ Z / 0.01)
    np.testing.assert_allclose(means, [Y.T @ Z / 0.01 @ cov] * 2, rtol=1e-9)
    np.testing.assert_allclose(spreads.mT @ spreads, [cov] * 2, rtol=1e-9)


@pytest.mark.parametrize("run", ["both vary", "one is constant", "both are the same"])
def test_the_offset_and_the_disturbances_are_learned_from_the_log(run):
    """Against least squares, as the prior is all but flat. The log's disturbances vary, whatever the run's do."""
    rng, gain = np.random.default_rng(0), np.array([[0.3, 0], [0.1, -0.2]])
    x, u, v = np.full((301, 2), 20.0), rng.normal(size=(300, 1)), rng.normal(5, 1, (300, 2))
    for t in range(300):
        x[t + 1] = A @ x[t] + B @ u[t] + gain @ v[t] + [1, 2] + 0.1 * rng.normal(size=2)
    signal = rng.normal(size=(40, 2))
    signal[:, 1] = {"both vary": signal[:, 1], "one is constant": 3.0, "both are the same": signal[:, 0]}[run]
    plant = STUDY["unknown"] | {"offset": [1, 2], "disturbance": {"gain": gain, "signal": signal}}
    study = STUDY | {"unknown": plant, "learner": {"prior_cov": 1e8, "data": np.hstack([x[:-1], u, v])}}
    agent = job_of(study).agents[0]()
    fit = np.linalg.lstsq(np.hstack([x[:-1], u, np.ones((300, 1)), v])[:-1], x[1:-1])[0].T
    theta, (c, first, second) = fit[:, :3], fit[:, 3:].T
    effects = {"both vary": [c, first, second], "one is constant": [c + 3 * second, first]}.get(
        run, [c, first + second]
    )
    found = np.zeros((2, 2, 3 + len(effects)))
    found[:, :, :3] = agent.posterior.describe(np.arange(2))[0]
    agent.targets.offsets.complete(found, np.arange(2))
    np.testing.assert_allclose(found[1], np.column_stack([theta, *effects]), atol=1e-6)
    with pytest.raises(coseed.InputError, match="needs 2 states, then 1 input, then 2 disturbances"):
        coseed.load(study, {"learner.data": np.hstack([x[:-1], u])})


WARM = {"learner.data": dict(zip("xu", logged(2000), strict=True))}


@pytest.mark.parametrize("name", ["recommended", "ts-marl", "certainty-equivalence", "optimistic"])
def test_a_warm_start_costs_a_tenth_of_a_cold_one_also_after_a_restart(name):
    study = STUDY | {"horizon": 500, "replicas": 20, "learner": {"name": name}}
    restarted = WARM | {"faults": [{"kind": "restart", "agent": 1, "at": 100}]}
    cold, *warm = (run_one(study, changes).summary["excess"]["median"] for changes in ({}, WARM, restarted))
    assert max(warm) < cold / 10


def test_a_log_that_shows_nothing_of_the_input_does_no_harm():
    x = np.array([np.zeros(2), *np.random.default_rng(0).normal(0, 0.1, (2000, 2))])
    for t in range(2000):
        x[t + 1] += A @ x[t]
    study = STUDY | {"horizon": 2000, "replicas": 20}
    cold, idle = (run_one(study, change) for change in ({}, {"learner.data": {"x": x, "u": np.zeros(2000)}}))
    assert idle.summary["excess"]["median"] < 2 * cold.summary["excess"]["median"]


def test_a_log_that_the_plant_no_longer_fits_is_dropped_within_a_few_steps():
    x, u = logged(2000)
    study = STUDY | {"horizon": 100, "replicas": 40}
    fitting, reversed_ = (
        run_one(study, {"learner.data": {"x": x, "u": sign * u}, "unknown.R": 0.01}) for sign in (1, -1)
    )
    assert not fitting["alarms"].any() and reversed_["alarms"].all()
    assert np.median(reversed_["last_alarm_at"]) < 10


def test_the_default_learner_counts_the_log_towards_its_age():
    seen = []

    class Watching(Recommended):
        def gain(self, episode):
            seen.append((episode.step, episode.step - episode.notes["born"]))
            return episode.gain

    run_one(STUDY, WARM | {"learner.name": Watching, "replicas": 1, "horizon": 260})
    assert seen == [(1, 2000), (252, 2251)]


def test_a_users_agent_finds_the_log_in_its_briefing():
    class Fitting(coseed.PlainAgent):
        def act(self, step, x1, x):
            (log,) = self.briefing.data
            return np.linalg.lstsq(np.hstack([log.x[:-1], log.u]), log.x[1:])[0][2, 1:]

    arm = run_one(STUDY, WARM | {"learner.name": Fitting, "horizon": 1, "record.trace": [0]})
    assert arm["trace_u"].item() == pytest.approx(B[1, 0], abs=0.01)


def test_the_log_is_stored_with_the_run_and_gives_the_same_bits_everywhere(tmp_path, ray, blank_report):
    x, u = logged(300)
    np.savetxt(file := tmp_path / "log.csv", np.hstack([x[:-1], u]), delimiter=",")
    learner = {
        "data": [file, {"x": X[:2], "u": U[:1]}],
        "prior_mean": [[0, 0, 0], [0, 0, 0]],
        "prior_std": [[1, 1, 0], [1, 1, 1]],
    }
    study = STUDY | {"known": [{"A": 0.9, "B": 1, "A1": [1, 0]}], "learner": learner}
    changes = [{"runtime.batch": 1}, {"runtime.agents_per_actor": 2}, {"runtime.engine": "ray"}]
    digests = {digest(study, change) for change in changes}
    digests.add(digest(coseed.load(study), {"seed": 0}))
    coseed.run(study, out=tmp_path / "out")
    for path in (file, tmp_path / "out/results.json", tmp_path / "out/arms/000.npz"):
        path.unlink()
    assert digests == {coseed.resume(tmp_path / "out")["default"].summary["digest"]}
