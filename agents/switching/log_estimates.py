"""What a log says of the cost of a policy, and where it says too little.

A policy looks too good on the log that it was fitted to. So the episodes are dealt into folds, and each fold judges
the model and the policy of the others: the model's cost is corrected by the fold's surprises, each weighted by how
often the policy would meet it. This is the doubly robust estimate of Kallus and Uehara (2020), for two layers. The
spread of the corrections over the episodes gives the interval.

The correction is linear, so it overshoots where a thin log leaves the two models far apart. Hence the weights are the
mean of those of the fold's model and the whole log's, as in the trapezoid rule.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtrit

from coseed.agents.switching.cautious import LoggedSteps, LogModel, share
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.switching.model import Choices

FOLDS = 10
_LEVEL = 0.95
_THIN = 0.05  # where an agent is missing by chance alone, this share of the worst case covers the bias; empirical
_ESCAPES = 0.5  # steps, as in Jeffreys' prior


class Interval(NamedTuple):
    """The cost of an episode. The bounds are infinite if the log is too short to give any."""

    estimate: float
    low: float
    high: float


def _without_traps(model: LogModel) -> LogModel:
    """The model with some chance of getting on, to an unseen state, wherever an action was seen to stay in its state.

    Otherwise one failed try, after which another agent took over, would hold the first there until the horizon.
    """
    pairs, model = np.arange(len(model.pairs)), copy(model)
    escapes = model.laws[pairs, model.state_of] * _ESCAPES / (model.tries + _ESCAPES)
    places = np.tile(pairs, 2), np.append(model.state_of, np.full_like(pairs, model.unseen.argmax()))
    model.laws = model.laws + csr_array((np.append(-escapes, escapes), places), shape=model.laws.shape)
    return model


def _judged(model: LogModel, policy: Choices, held: LoggedSteps, whole: LogModel) -> tuple[Floats, Floats]:
    """The model's cost from each first state, and the correction that each held step makes."""
    values, key = model.values(policy), held.state * model.task.actions + held.action
    pair = np.minimum(np.searchsorted(model.pairs, key), len(model.pairs) - 1)
    is_new, tries = model.pairs[pair] != key, whole.tries[np.searchsorted(whole.pairs, key)]
    own = held.agent, np.arange(len(key))
    of_world, of_agent = np.zeros(len(key)), np.zeros(len(key))
    both = zip(model.occupancies(policy), whole.occupancies(policy), strict=True)
    for onward, ((_, driving), (_, in_whole)) in zip(values[1:], both, strict=True):
        action_values = model.costs + model.onward(onward)
        expected = model.filled(model.by_state(model.policies * action_values))[:, held.state]
        outcome = held.cost + onward[:, held.successor]
        foreseen = np.where(is_new, outcome, action_values[:, pair])  # a new action is all the agent's surprise
        here = (driving + in_whole)[:, held.state] / 2
        of_world += (here * model.policies[:, pair] * (outcome - foreseen)).sum(axis=0)
        of_agent += (here * (foreseen - expected))[own]
    return values[0, 0], of_world / tries + of_agent / whole.seen[held.agent, held.state]


def _blind(model: LogModel, policy: Choices) -> float:
    """How far the cost may be off because the policy lets an agent drive where the log does not show it."""
    margin, values = 0.0, model.values(policy)
    for onward, (_, driving) in zip(values[1:], model.occupancies(policy), strict=True):
        spans = np.ptp(model.costs + model.onward(onward), axis=1)[:, None]
        missing = (model.seen == 0) * np.where(model.supported, _THIN, 1.0)
        margin += (driving * missing * spans).sum()
    return margin


def costs(log: LoggedSteps, whole: LogModel, policy: Choices) -> tuple[Interval, list[Interval]]:
    """The cost of the `policy` that the `whole` log supports, and of each agent alone."""
    episodes = int(log.episode[-1]) + 1
    policies = [policy, *map(whole.alone, range(whole.shape[1]))]
    if episodes < FOLDS:
        fitted = [Interval((whole.start * whole.values(each)[0, 0]).sum(), -np.inf, np.inf) for each in policies]
        return fitted[0], fitted[1:]
    scores = np.zeros((len(policies), episodes))
    for fold in range(FOLDS):
        is_held = log.episode % FOLDS == fold
        model, held = LogModel(log.where(~is_held), whole.task), log.where(is_held)
        alike = np.column_stack([held.state, held.agent, held.action, held.cost, held.successor])
        _, kinds, kind = np.unique(alike, axis=0, return_index=True, return_inverse=True)  # each is judged once
        judge, distinct = _without_traps(model), held.where(kinds)
        for score, each in zip(scores, [model.policy(), *policies[1:]], strict=True):
            values, corrections = _judged(judge, each, distinct, whole)
            score[fold::FOLDS] = episodes * np.bincount(held.episode // FOLDS, corrections[kind])
            score[fold::FOLDS] += values[held.state[held.step == 0]]
    errors = stdtrit(episodes - 1, (1 + _LEVEL) / 2) * scores.std(axis=1, ddof=1) / np.sqrt(episodes)
    errors += np.ptp(np.bincount(log.episode, log.cost)) / episodes  # for an episode of a kind that has not come up
    errors += [_blind(whole, each) for each in policies]
    least = 0.0 if min(log.cost.min(), whole.fees.min()) >= 0 else -np.inf  # where nothing pays, no episode does
    found = [Interval(*row) for row in np.maximum(least, scores.mean(axis=1)[:, None] + np.outer(errors, [0, -1, 1]))]
    return found[0], found[1:]


def doubts(model: LogModel, policy: Choices) -> tuple[Floats, Ints]:
    """For each state, what an episode is expected to gain if the log left no doubt there, and whom to watch there.

    With a lead of g for the chosen agent over a rival, and a normal error of deviation e in it, a visit gains
    E max(0, e Z - g).
    """
    gains, errors = np.zeros(model.shape[2]), np.zeros(model.shape[1:])
    decisions = list(model.decisions())[::-1]
    for (driven, error, choices), (arriving, _) in zip(decisions, model.occupancies(policy), strict=True):
        totals, chosen = model.fees[..., None] + driven, choices[:, None]
        lead = totals - np.take_along_axis(totals, chosen, axis=1)
        both = error + np.take_along_axis(error, choices, axis=0)[:, None]  # advantages err in opposite ways
        spread = both * (np.arange(len(driven))[:, None] != chosen)
        z = share(lead, spread)
        gain = spread * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
        gains += (arriving * gain.max(axis=1)).sum(axis=0)
        errors += (arriving[:, None] * gain).sum(axis=0)
    rival, usual = errors.argmax(axis=0), policy[0, 0]
    states = np.arange(len(gains))
    return gains, np.where(model.seen[usual, states] < model.seen[rival, states], usual, rival)
