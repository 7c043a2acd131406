"""What an LQ study adds to the results: the keys of an arm's summary, its arrays, and the keys of a solution.

To add a summary key, declare it on `LinearSummary` and compute it in `measurements`. results.json and summary.csv then
have it. `LinearFamily.cost_columns` would show it in the tables too.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from coseed.analysis.results import ArmResult
from coseed.analysis.statistics import Estimate
from coseed.analysis.summary import ArmSummary
from coseed.attrdict import AttrDict
from coseed.numerics.arrays import Floats, Ints
from coseed.storage.files import Arrays

if TYPE_CHECKING:
    from control import InputOutputSystem

_MOST_BLAMED = 12
_PEAKS = ("peak_input", "peak_state", "peak_u1", "peak_x1")
_SATURATION = {"saturation": "saturated", "saturation_u1": "saturated_u1"}


class Spread(AttrDict):
    """A number of steps, over the replicas that disagreed.

    Attributes
    ----------
    min, median, max
        The least, the median and the most. None is never.
    """

    min: float | None
    median: float | None
    max: float | None


class Blame(AttrDict):
    """An agent that was to blame for a first disagreement.

    Attributes
    ----------
    agent
        Its number, from 1.
    replicas
        In how many replicas it was.
    """

    agent: int
    replicas: int


class Disagreement(AttrDict):
    """When and for how long the agents' gains differed in any bit.

    Attributes
    ----------
    first_step
        The first step of disagreement. It is None if no replica disagreed.
    at_fault
        The 12 agents that were most often to blame.
    steps_to_detect
        How long it took until an agent itself noticed. It is None if no replica disagreed, or no agent could tell.
    agreed_again
        How many replicas agreed again after they had disagreed.
    steps_to_agree
        How long that took. It is None if no replica disagreed.
    at_end
        How many replicas disagreed at their last step.
    share_of_steps
        The share of all steps that had a disagreement.
    episodes_split
        In how many replicas the agents' episodes had different starts at some step.
    """

    first_step: Spread | None
    at_fault: list[Blame]
    steps_to_detect: Spread | None
    agreed_again: int
    steps_to_agree: Spread | None
    at_end: int
    share_of_steps: float
    episodes_split: int


class Exhaustion(AttrDict):
    """The episodes in which every sample was rejected.

    Attributes
    ----------
    replicas
        How many replicas had any.
    episodes
        How many there were, summed over the agents and the replicas.
    """

    replicas: int
    episodes: int


class Traffic(AttrDict):
    """The payload of one agent in one replica, as the mean over the agents and the replicas.

    A `centralized` team is one agent, which receives the whole state and sends the whole input.

    Attributes
    ----------
    messages, bytes_sent, bytes_received
        What passed between the agent and the plant, without framing, reports and beacons.
    beacons, beacon_bytes
        The keyframes that agent 1 sent as messages and each other agent was sent, and their size.
    hidden_bytes
        The bytes that the low bits of agent 1's input carried. They are part of `bytes_received`.
    model_messages, model_bytes
        The models that all of a network's owners sent, and their size.
    """

    messages: float
    bytes_sent: float
    bytes_received: float
    beacons: float
    beacon_bytes: float
    hidden_bytes: float
    model_messages: float
    model_bytes: float


class LinearSummary(ArmSummary):
    """What an arm of an LQ study came to.

    `disagreed`, `disagreement` and `exhausted` are None if `record.disagreement` is false, or no agent reports a gain.

    Attributes
    ----------
    cost
        The total cost at the last step.
    excess
        The total excess cost at the last step. It is the regret with the plant's noise taken out, and is None if there
        is no exact optimum.
    peak_input, peak_state
        The largest size of any entry of the applied input and of the state, at any step of any replica.
    peak_u1, peak_x1
        The same for each entry of system 1's input and state. All peaks are None if the run did not record them.
    saturation
        The share of the steps that ran in which some input was at a limit. It is None if the arm has no limits.
    saturation_u1
        The same for each of system 1's inputs.
    diverged
        How many replicas diverged, and were stopped.
    disagreed
        In how many replicas two agents' gains, or the shared random numbers that they drew, differed at some step.
    detected
        In how many replicas an agent itself found that it was out of step, since agent 1's input was not what it had
        worked out. It is None unless a built-in agent observes that input.
    disagreement
        When agents disagreed, for how long, and who was to blame.
    exhausted
        The episodes in which every sample was rejected.
    traffic
        What an agent sent and received.
    late
        How many answers missed their step in a live run, over all agents and replicas. It is None in other runs.
    """

    cost: Estimate
    excess: Estimate | None
    peak_input: float | None
    peak_state: float | None
    peak_u1: list[float | None] | None
    peak_x1: list[float | None] | None
    saturation: float | None
    saturation_u1: list[float] | None
    diverged: int
    disagreed: int | None
    detected: int | None
    disagreement: Disagreement | None
    exhausted: Exhaustion | None
    traffic: Traffic
    late: int | None


def completed(arrays: Arrays) -> Arrays:
    """The arrays with `cost`, which earlier versions did not store, and with only such `traced` as have run."""
    if "traced" in arrays:
        arrays = arrays | {"traced": arrays["traced"][arrays["traced"] < len(arrays["hash"])]}
    if "cost" in arrays or "optimal_cost" not in arrays:
        return arrays
    return arrays | {"cost": np.maximum(0, arrays["regret"] + np.outer(arrays["optimal_cost"], arrays["steps"]))}


def measurements(arrays: Arrays) -> dict[str, Any]:
    """The keys of `LinearSummary`, but for the estimates of the costs."""
    is_live = "late" in arrays
    is_watched, steps = "disagreed_at" in arrays, _steps_lived(arrays).sum()
    return {
        **{name: arrays[name].max(axis=0) if name in arrays else None for name in _PEAKS},
        **{key: arrays[name].sum(axis=0) / steps if name in arrays else None for key, name in _SATURATION.items()},
        "diverged": np.count_nonzero(arrays["diverged_at"]),
        "disagreed": np.count_nonzero(arrays["disagreed_at"]) if is_watched else None,
        "detected": np.count_nonzero(arrays["detected_at"]) if "detected_at" in arrays else None,
        "disagreement": _disagreement(arrays) if is_watched else None,
        "exhausted": _exhaustion(arrays["exhausted_total"]) if is_watched else None,
        "traffic": _traffic(arrays),
        "late": (arrays["late"].sum(axis=(0, 1)) @ (np.diff(arrays["process_agents"]) + 1))[0] if is_live else None,
    }


def _spread(values: Floats) -> Spread | None:
    return Spread(min=values.min(), median=float(np.median(values)), max=values.max()) if len(values) else None


def _steps_lived(arrays: Arrays) -> Ints:
    return np.where(arrays["diverged_at"] > 0, arrays["diverged_at"], arrays["steps"][-1])


def _disagreement(arrays: Arrays) -> Disagreement:
    first, again = arrays["disagreed_at"], arrays["agreed_again_at"]
    lived, split, noticed = _steps_lived(arrays), first > 0, arrays.get("detected_at")
    agents, counts = np.unique(arrays["at_fault"][split], return_counts=True)
    blamed = np.argsort(-counts, kind="stable")[:_MOST_BLAMED]
    return Disagreement(
        first_step=_spread(first[split]),
        at_fault=[Blame(agent=agents[k], replicas=counts[k]) for k in blamed],
        steps_to_detect=None
        if noticed is None
        else _spread(np.where(noticed > 0, np.maximum(noticed - first, 0), np.inf)[split]),
        agreed_again=int(np.count_nonzero(again)),
        steps_to_agree=_spread(np.where(again > 0, again - first, np.inf)[split]),
        at_end=int(np.count_nonzero(arrays["last_disagreed_at"] == lived)),
        share_of_steps=arrays["disagreeing_steps"].sum() / lived.sum(),
        episodes_split=int(np.count_nonzero(arrays["episodes_split_at"])),
    )


def _exhaustion(episodes: Ints) -> Exhaustion:
    return Exhaustion(replicas=int(np.count_nonzero(episodes)), episodes=int(episodes.sum()))


def _traffic(arrays: Arrays) -> Traffic:
    share = _steps_lived(arrays).mean() / arrays["steps"][-1]  # a replica that has diverged falls silent
    with_plant = {name: share * arrays[name].mean() for name in ("messages", "bytes_sent", "bytes_received")}
    relayed = ("beacons", "beacon_bytes", "model_messages", "model_bytes")
    with_plant["hidden_bytes"] = share * arrays.get("hidden_bytes", np.zeros(())).sum()
    return Traffic(**with_plant, **{name: arrays.get(name, np.zeros(())).mean() for name in relayed})


class LinearArmResult(ArmResult):
    """The results of an arm of an LQ study.

    R counts the replicas, P the recorded points, T the steps, N the agents, and W the watched agents: those in
    `record.agents` and agent 1, or else up to 12, with faulty ones first. Steps and agents count from 1, and 0 means
    never or nobody. The arrays on agents' agreement and beliefs are there only if the summary has `disagreement`, and
    the traces only if `record.trace` names replicas.

    Attributes
    ----------
    cost : ndarray of shape (R, P)
        The running total of the cost. It is infinite once the replica has diverged.
    excess : ndarray of shape (R, P)
        The same of the excess cost. It is missing if there is no exact optimum.
    theta : ndarray of shape (R, d, d + m)
        The true [A B] of system 1, at the last step.
    model, model_std : ndarray of shape (R, d, d + m)
        Agent 1's last posterior mean of [A B], and the standard deviation of each entry. Like the gains, they are NaN
        where the replica diverged. A plain or batched agent leaves only its attributes `model` and `gain`, if any.
        The learner `optimal` leaves the model that it is told, with no uncertainty.
    model_cov : ndarray of shape (R, d + m, d + m)
        The posterior's column covariance, which is the covariance of a row of [A B] on average over the rows.
    alarms, last_alarm_at : ndarray of shape (R,)
        How often agent 1 found that the plant had changed, and the last step at which it did, or 0. Only the learner
        `recommended` has them. A restart does not erase them. They are NaN where the replica diverged.
    gain : ndarray of shape (R, m, d + S)
        Agent 1's last gain, from (x1, s) to u1. The S entries of s are the common estimate of the known systems.
    correction_gain : ndarray of shape (R, C, d + S)
        The gain from (x1, s) to the C corrections c of the known systems' own regulators, as agent 1 has it.
    estimate_dynamics : ndarray of shape (S, d + S + m + C)
        The matrix from (x1, s, u1, c) to the next s.
    corrections : ndarray of shape (known inputs, C)
        The matrix from c to the known systems' inputs.
    local_gains : ndarray
        The gains of the known systems' own regulators, one after another and row by row.
    estimate_map : ndarray of shape (S, known states)
        The matrix by which a `centralized` learner turns the known states into s. Other arms lack it.
    signal_names, first_signals : ndarray of shape (Q,)
        The signals v that a controller takes, by their keys in the study, and their values at step 1. They are the
        constant 1, each disturbance, set-point and known offset that varies, and system 1's constant set-points. Those
        with the same course are one signal, and all other constants are part of the first. This array and the others
        on signals and the steady state are there only if the plant has a set-point, an offset or a disturbance.
    offset : ndarray of shape (R, d)
        The offset of one step that goes with `model`.
    disturbance_gain : ndarray of shape (R, d, disturbances)
        Likewise, the gain on those of system 1's disturbances that vary. They follow the 1 in `signal_names`.
    steady_x1, steady_u1 : ndarray of shape (R, d) or (R, m)
        The steady state at which agent 1 aimed in the last step, within its limits.
    steady_gain, steady_model : ndarray of shape (R, d + m, signals) or (R, d, d + m)
        The matrix from the signals, less the constant set-points, to the steady state without limits, and the [A B]
        that it is for. The latter is NaN until the trials against an `initial_gain` have ended.
    constant_setpoints : ndarray
        The states of system 1, counted from 0, whose constant set-points are the last signals.
    steady_plan, steady_known, steady_weight : ndarray
        The matrices from a steady (x1, u1, v) to its (x1, s, u1, c) and to what the known inputs need beside their own
        regulators, and its cost as a quadratic form. Here a constant set-point counts from its value.
    first_estimate : ndarray of shape (S,)
        The estimate s at step 1.
    input_limits : ndarray of shape (2, inputs)
        A row of lows and a row of highs for the whole input, if any is finite.
    limit_moves : ndarray of shape (R, m, m + C)
        How (u1, c) follows each entry of u1 that is held at a limit, if it has any.
    users_agents : ndarray
        The agents that are your own plain or batched ones.
    course_of : ndarray of shape (F, 3)
        The up to 12 states and inputs that are followed in replica 0. A row has the system, 0 for a state or 1 for an
        input, and its index from 0. System 1 comes first, and then watched systems while there are at most 8.
    course_steps : ndarray of shape (spans,)
        The last step of each span. The first 100 steps have a span each, and the others share up to 300.
    course_min, course_mean, course_max : ndarray of shape (F, spans)
        Their least, mean and largest value in each span, or NaN after divergence.
    course_setpoint : ndarray of shape (F, spans)
        Their set-points at each span's last step, or NaN where there is none.
    last_theta : ndarray of shape (d, d + m)
        The true [A B] of system 1 at the last step, if the study has `changes`.
    step_seconds : ndarray of shape ()
        The seconds that a step lasts, or NaN if the study does not say.
    system_states, system_inputs : ndarray of shape (N,)
        The number of each system's states and inputs.
    known_counts : ndarray
        The number of systems in each [[known]] table.
    yardstick_cost : ndarray of shape (R, P)
        The running total of the yardstick's cost, if the arm has one.
    peak_state, peak_input : ndarray of shape (R,)
        The largest size of any state and of any applied input.
    peak_x1, peak_u1 : ndarray of shape (R, d) and (R, m)
        The same for each state and input of system 1.
    saturated, saturated_u1 : ndarray of shape (R,) and (R, m)
        If there are limits, the steps in which any input was at one, and those in which each of agent 1's was.
    diverged_at : ndarray of shape (R,)
        The step at which the replica diverged.
    disagreed_at, at_fault : ndarray of shape (R,)
        The first step of disagreement, and the lowest-numbered agent that dissented in it. An agent dissents if its
        gain is not that of more than half of the agents or, without such a majority, agent 1's. The same goes for
        its probing noise, or a whole agent's draws from its briefing, among the agents that drew in that step.
    agreed_again_at, last_disagreed_at : ndarray of shape (R,)
        The first step of agreement after that, and the last step of disagreement.
    disagreeing_steps : ndarray of shape (R,)
        How many steps had a disagreement.
    episodes_split_at : ndarray of shape (R,)
        The first step at which the agents' episodes had different starts.
    exhausted_total : ndarray of shape (R,)
        The exhausted episodes, over all agents.
    beacons, beacon_bytes : ndarray of shape (R,)
        The keyframes that agent 1 sent as messages and each other agent was sent, and their size.
    hidden_bytes : ndarray of shape ()
        The bytes that the low bits of inputs carried in one replica.
    frame_steps : ndarray of shape (R,)
        The steps that a keyframe took, if inputs carried them. It is NaN where the replica diverged. A network
        has a column for each unknown system.
    detected_at : ndarray of shape (R,)
        The first step at which an agent itself found that it was out of step, if any agent could tell.
    links : ndarray of shape (links, 3)
        A network's links, as source, target and delay. Only a network has this array and the next seven. It has no
        gains, and of the curves of watched agents only `dissenting_steps`.
    unknown_systems : ndarray
        The systems whose rows are hidden.
    unknown_places : ndarray of shape (entries, 2)
        The row and the column, from 0, of each hidden entry of [A B]. Columns past those of B are the gains on the
        constant 1, which is the offset, and on the disturbances.
    unknown_truth, unknown_model : ndarray of shape (entries,) and (R, entries)
        Those entries' true values, and their last posterior means at their owners. A plain or batched owner leaves
        its attribute `model`, or NaN.
    system_excess : ndarray of shape (R, N)
        The part of the excess cost that falls on each system's states and inputs, if there is an exact optimum.
    system_dissent : ndarray of shape (R, N)
        The steps in which each agent dissented. On a network it does so while one of its models differs from the
        owner's, unless most agents differ alike.
    model_messages, model_bytes : ndarray of shape (R,)
        The models that all owners sent, and their size.
    watched : ndarray of shape (W,)
        The watched agents.
    dissenting_steps, episodes, exhausted : ndarray of shape (R, W, P)
        Running counts for each watched agent.
    sample_distance, gain_distance, posterior_distance, estimate_distance : ndarray of shape (R, W, P)
        Each watched agent's Frobenius distances from agent 1's sample, gain, posterior (the mean and the covariance's
        triangular factor together) and estimate of the known systems. They are NaN after divergence.
    estimation_error : ndarray of shape (R, W, P)
        The Frobenius distance from the posterior mean to the true [A B], in the study's units. For the learner
        `optimal` it is of a posterior that the agent never uses.
    messages, bytes_sent, bytes_received : ndarray of shape (N,)
        One replica's payload, without framing, reports and beacons.
    period, process_agents : ndarray of shape () and (A, 2)
        The seconds of a live run's step, and the first and the last agent in each of its A processes of agents. Only a
        live run has these arrays and the next seven.
    late, skipped, forgot : ndarray of shape (R, T, A)
        Whether the process's answer missed the step, whether your own agents in it were never sent that observation,
        and whether its agents began again from nothing there, because they were lost and could not be saved.
    latency, lag : ndarray of shape (R, T, A) and (R, T)
        The seconds from an observation to its answer, or NaN, and those by which the plant's step began after its time.
    measured_x, applied_u : ndarray of shape (R, T + 1, states) and (R, T, inputs)
        Every state that a live simulator gave, and every input that it was given.
    traced : ndarray of shape (traced,)
        The replicas whose every step is recorded, counted from 0.
    trace_x, trace_u : ndarray of shape (traced, T, states or inputs)
        The whole system's state and input.
    trace_cost, trace_regret, trace_excess : ndarray of shape (traced, T)
        The running totals.
    trace_episode_start : ndarray of shape (traced, T, W)
        The step at which each watched agent's current episode began.
    """

    def controller(self, agent: int = 1, replica: int = 0, *, limited: bool = False) -> "InputOutputSystem":
        """An agent's last control law, without its probing, as a discrete system of python-control.

        Its state is the estimate s, which starts at `first_estimate`, or else at zero. Its inputs are x1, the agent's
        own state, and any `signal_names`. Its output is the agent's input, so the feedback is positive. All agents get
        agent 1's gain, even if theirs differed. A `centralized` learner is one agent, which sees and sets everything. A
        dot in a name becomes an underscore. Signals with the same course share one input, and the known systems'
        constant set-points are part of the constant.

        Parameters
        ----------
        agent
            The agent, counted from 1.
        replica
            The replica, counted from 0.
        limited
            Return a nonlinear system, which keeps its input and its steady state within `input_limits` as the agent
            did, and whose s does not wind up.

        Raises
        ------
        InputError
            If the replica diverged, the agent is a plain or batched one of your own, or the plant is a network.
        """
        from coseed.lq.export.controller import controller_of
        from coseed.lq.export.formats import as_system

        return as_system(controller_of(self, agent, replica), limited)

    def save_controller(
        self, path: str | os.PathLike[str], agent: int = 1, replica: int = 0, *, overwrite: bool = False
    ) -> Path:
        """Save what `controller` returns for MATLAB or NumPy, and return the file's path.

        The file holds `A`, `B`, `C` and `D` of s' = As + By and u = Cs + Dy, and the first state `s0`. `Ts` is the
        seconds of a step, or -1 if they are not known, and `StateName`, `InputName` and `OutputName` name s, y and u.
        `v0` is the signals at step 1, and `limits` has a row of lows and a row of highs for u. `model`, `model_std`,
        `model_cov`, `offset` and `disturbance_gain` are the replica's entries of those arrays.

        If u1 has limits, the file also has those as `u1_limits`, and what every agent needs against wind-up. The law
        asks for u1 = `Cu1` s + `Du1` y. If the applied u1 is that plus e, add `Be` e to s' and `De` e to u.

        With signals too, the law rests at (x1, u1) = `Dss` y, which is the best steady state within the limits at `v0`,
        unless all of u1 is then at a limit. To rest at that plus h, add `Bh` h to s', `Dh` h to u, and `Dh1` h to the
        u1 that the law asks for.

        Parameters
        ----------
        path
            A name that ends in .mat or .npz.
        agent, replica
            As for `controller`.
        overwrite
            Replace the file if it exists.
        """
        from coseed.lq.export.controller import controller_of
        from coseed.lq.export.formats import save, variables

        return save(variables(controller_of(self, agent, replica), self, replica), path, overwrite)
