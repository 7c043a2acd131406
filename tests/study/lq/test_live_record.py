"""What a rig has measured outlasts a run that is cut short. These runs keep to the real clock."""

import os
import signal

import numpy as np
import pytest

import coseed

pytestmark = pytest.mark.usefixtures("reused_actors", "blank_report")


class Oven:
    """It notes each input, and the temperature that follows."""

    def __init__(self, file, breaks_at):
        self._file, self._breaks_at, self._x, self._steps = file, breaks_at, 20.0, 0

    def reset(self, rng):
        return [self._x]

    def step(self, u):
        self._steps += 1
        if self._steps == self._breaks_at:
            raise OSError("the thermocouple is broken")
        self._x = 0.9 * self._x + 0.1 * float(u[0]) + np.random.default_rng().normal()
        with open(self._file, "a") as notes:
            print(repr(float(u[0])), repr(self._x), file=notes)
        return [self._x]


@pytest.mark.parametrize(("breaks_at", "error"), [(70, coseed.AgentError), (0, KeyboardInterrupt)])
def test_every_state_and_input_is_kept_after_an_error_or_ctrl_c(tmp_path, breaks_at, error):
    simulator = {"python": Oven, "options": {"file": str(tmp_path / "notes"), "breaks_at": breaks_at}}
    study = {"kind": "lq", "horizon": 10_000, "replicas": 1, "unknown": {"A": 0.9, "B": 0.1}, "simulator": simulator}
    signals = [] if breaks_at else [signal.SIGINT]

    def interrupt(share):
        if share > 0.007 and signals:
            os.kill(os.getpid(), signals.pop())

    with pytest.raises(error):
        coseed.run(study | {"live": {"period": 0.01}}, out=tmp_path / "run", progress=interrupt)
    with pytest.warns(UserWarning, match="not finished"):
        (kept,) = coseed.open_results(tmp_path / "run").under_way.values()
    inputs, states = np.loadtxt(tmp_path / "notes").T
    assert len(inputs) >= 69
    assert kept["applied_u"].ravel().tolist() == inputs.tolist()
    assert kept["measured_x"].ravel().tolist() == [20, *states]
