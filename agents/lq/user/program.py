"""A program in any language as a batched agent. docs/reference/protocol.md defines what the two say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coseed.agents.lq.return_checks import as_floats
from coseed.agents.lq.user.base import BatchedAgent
from coseed.agents.lq.user.briefing import Briefing, config_of
from coseed.agents.lq.user.known_system import KnownSystem
from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Mask
from coseed.numerics.sparse import Rows
from coseed.runtime.programs import Command, Program

VERSION = 1
_MOST_NORMALS = 10_000
_OFFERED = ("gain", "model")
_ANSWERS = {  # the keys that the answer to each request must have, and those that it may have
    "start": (("version",), ("normals", "gain", "seen")),
    "step": (("step", "u"), _OFFERED),
    "restart": ((), ()),
    "save": (("state",), ()),
    "restore": ((), ()),
}
_BRIEFED = ("agent", "agents", "horizon", "replicas", "d", "m", "input_limits")
_BELIEVED = ("prior_mean", "prior_cov", "prior_std", "initial_gain", "initial_input")


def _system(system: KnownSystem) -> dict[str, Any]:
    sizes = {name: (at := getattr(system, name)).stop - at.start for name in ("states", "inputs")}
    return vars(system) | sizes | {"columns": None if system.columns is None else system.columns.tolist()}


def _entries(M: Rows) -> Floats:
    rows = np.repeat(np.arange(len(M.starts) - 1), np.diff(M.starts).astype(np.int64))
    return np.column_stack([rows, M.columns, M.values]).astype(float)


def _briefed(briefing: Briefing) -> dict[str, Any]:
    """What a program is told once."""
    whole = vars(config_of(briefing).model)
    return {name: getattr(briefing, name) for name in (*_BRIEFED, *_BELIEVED)} | {
        "data": [log._asdict() for log in briefing.data],
        "own": _system(briefing.own),
        "whole": {name: _entries(M) for name, M in whole.items() if isinstance(M, Rows)}
        | {name: np.diff(whole[name]).tolist() for name in ("states", "inputs")},
        "signals": list(briefing.signals),
        "links": briefing.links.tolist(),
        "sees": list(briefing.sees.items()),
        "unknown": [{"system": number} | _system(briefing.system(number)) for number in briefing.unknown],
    }


def _signals(briefing: Briefing) -> dict[str, Any]:
    return {"setpoint": briefing.setpoint(), "drive": briefing.drive(), "signals": briefing.signals}


def _seen(briefing: Briefing) -> list[dict[str, Any]]:
    return [
        {"system": n, "steps": np.asarray(briefing.seen_at(n)).tolist(), "x": briefing.state(n), "u": briefing.input(n)}
        for n in briefing.sees
    ]


class ProgramAgent(BatchedAgent):
    """One process serves all replicas of the batch, with one request in each step."""

    def __init__(self, briefing: Briefing, command: Command, options: Mapping[str, Any]) -> None:
        self.briefing, self._program = briefing, Program(command)
        self._moves: list[dict[str, Any]] = []
        self._shape = briefing.replicas or 0, len(briefing.own.R)
        self._constant = None if config_of(briefing).model.signal_names else _signals(briefing)
        answer = self._ask("start", version=VERSION, options=options, **_briefed(briefing))
        count = answer.get("normals", 0)
        if type(count) not in (int, float) or count not in range(_MOST_NORMALS + 1):
            raise self._program.failure(f"asked for {count!r} normals. Ask for 0 to {_MOST_NORMALS:,}.")
        self._normals, self._wants_seen = int(count), bool(answer.get("seen"))
        self._keep(answer)

    def _ask(self, kind: str, **request: Any) -> dict[str, Any]:
        answer, failure = self._program.ask({"type": kind, **request}), self._program.failure
        if answer is None:
            if kind == "save":
                return {"state": None}
            raise failure(f"answered the request {kind!r} with nil. Handle it as docs/reference/protocol.md says.")
        if "error" in answer:
            raise failure(f"reported an error: {str(answer['error']).rstrip('.')}.")
        required, optional = _ANSWERS[kind]
        for key in required:  # the first may explain why others differ
            if key not in answer:
                raise failure(f"answered the request {kind!r} without the key {key!r}. Add it.")
            if key in request and not (np.isscalar(answer[key]) and answer[key] == request[key]):
                raise failure(f"answered with the {key} {answer[key]!r}, but was sent the {key} {request[key]}.")
        for key in answer.keys() - {*required, *optional}:
            allowed = ", ".join((*required, *optional)) or "none"
            raise failure(f"answered the request {kind!r} with the unknown key {key!r}. Its keys are: {allowed}.")
        return answer

    def _floats(self, key: str, value: Any, shape: tuple[int, ...], what: str) -> Floats:
        try:
            return as_floats(value, shape, f"answered with {key} = {{}}", what)
        except AgentError as error:
            raise self._program.failure(str(error)) from None

    def _keep(self, answer: Mapping[str, Any]) -> None:
        """The adapter and the results look for these as attributes."""
        rows, like = self._shape[0], config_of(self.briefing).model_shape
        for key in answer.keys() & _OFFERED:
            if (value := answer[key]) is not None:
                shape = (rows, *like) if key == "model" else (rows, *np.array(value, object).shape[1:])
                value = self._floats(key, value, shape, "a row of numbers for each replica")
            setattr(self, key, value)

    def learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, mask: Mask) -> None:
        self._moves.append({"step": step, "x1": x1, "u1": u1, "next_x1": next_x1, "rows": mask.nonzero()[0].tolist()})

    def act(self, step: int, x1: Floats, x: Floats) -> Floats:
        moves, self._moves = self._moves, []
        signals, normals = self._constant or _signals(self.briefing), self.briefing.normals(self._normals)
        live = {} if self.briefing.applied is None else {"applied": self.briefing.applied}
        seen = {"seen": _seen(self.briefing)} if self._wants_seen else {}
        answer = self._ask("step", step=step, x1=x1, x=x, **signals, normals=normals, moves=moves, **live, **seen)
        self._keep(answer)
        return self._floats("u", answer["u"], self._shape, "a row for each replica, with a number for each input")

    def restart(self, mask: Mask) -> None:
        self._ask("restart", rows=mask.nonzero()[0].tolist())

    def state(self) -> dict[str, Any] | None:
        if (state := self._ask("save")["state"]) is None:
            return None
        return {"program": state} | {key: getattr(self, key) for key in _OFFERED if hasattr(self, key)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._ask("restore", state=state["program"])
        self._keep(state)
