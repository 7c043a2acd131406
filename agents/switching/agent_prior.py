"""What an agent's other states say of it in a state where it has hardly been seen: a Dirichlet prior, fitted to them.

The prior's mean has the shares with which the agent takes the cheapest action, the second cheapest, and so on. Its
weight is large if the agent keeps to those shares wherever it was seen. Both start from a weak uniform prior, which
counts as `_DOUBT` views, so a small task has little else.
"""

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import kernel

_WEAKEST, _STRONGEST = 1.5, 30.0  # weights, in draws
_DOUBT = 10.0


@kernel
def _fit_mean(means: Floats, choices: Ints, tries: Ints, ranked: Ints, shares: Floats) -> None:
    actions, total = len(shares), _DOUBT
    shares.fill(_DOUBT / actions)
    for view in range(len(tries)):
        total += tries[view] / (tries[view] + 1)
        for rank in range(actions):
            shares[rank] += choices[view, ranked[view, rank]] / (tries[view] + 1)
    for view in range(len(tries)):
        for rank in range(actions):
            means[view, ranked[view, rank]] = shares[rank] / total


@kernel
def _fit_weight(means: Floats, choices: Ints, tries: Ints) -> float:
    """By moments. Two draws in one view have the correlation 1 / (1 + weight)."""
    correlation, total = _DOUBT / (1 + _WEAKEST), _DOUBT
    for view in range(len(tries)):
        draws, scatter, chance = float(tries[view]), 0.0, 1.0
        for action in range(means.shape[1]):
            scatter += (choices[view, action] - draws * means[view, action]) ** 2
            chance -= means[view, action] ** 2
        if draws > 1 and chance > 0:
            say = (draws - 1) / (draws + 1)
            correlation, total = correlation + say * (scatter / (draws * chance) - 1) / (draws - 1), total + say
    return max(_WEAKEST, total / max(correlation, total / (1 + _STRONGEST)) - 1)


@kernel
def fit_priors(
    means: Floats, weights: Floats, choices: Ints, tries: Ints, ranked: Ints, ends: Ints, room: Floats
) -> None:
    """Fill `means` and `weights` of each (replica, view), whose actions are `ranked` from the cheapest.

    Agent d has the views from `ends[d]` to `ends[d + 1]`. `room` has an entry for each action.
    """
    for replica in range(len(choices)):
        for agent in range(len(ends) - 1):
            first, end = ends[agent], ends[agent + 1]
            mean, own, seen = means[replica, first:end], choices[replica, first:end], tries[replica, first:end]
            _fit_mean(mean, own, seen, ranked[replica, first:end], room)
            weights[replica, first:end].fill(_fit_weight(mean, own, seen))
