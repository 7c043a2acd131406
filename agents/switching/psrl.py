"""Two-layer posterior sampling: draw an environment and the agents' policies, and plan as if they were true.

An agent's policy has a uniform Dirichlet prior. A law has a Dirichlet prior of total weight 1, spread evenly
over the states; that part of a draw is made by stick-breaking, so that the drawn law is sparse.
"""

import math

import numpy as np

from coseed.agents.switching.counts import Columns
from coseed.agents.switching.switcher import LearningSwitcher, Schedule, SwitcherConfig
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import fill_normals, fill_uniforms, log, normal_quantile, uniform
from coseed.numerics.jit import allocating_kernel, bind, kernel
from coseed.plant.switching.exact import backward_induction
from coseed.plant.switching.model import Choices, Transitions

_STICKS = 4  # the last takes what is left, an eighth of the prior's weight on average
_ATTEMPTS = 256  # addresses for one gamma draw, each attempt of which succeeds 19 times in 20
_COST_DRAWS = 2**62  # an address beyond those of the agents' policies


@kernel
def draw_gamma(shape: int, key: Words, a: int, b: int) -> float:
    """The b-th Gamma(shape) variable at address a, for shape >= 1 (Marsaglia and Tsang, 2000)."""
    b *= _ATTEMPTS
    if shape == 1:
        return -log(uniform(key, a, b))
    d = shape - 1 / 3
    while True:
        x, u = normal_quantile(uniform(key, a, b)), uniform(key, a, b + 1)
        root = 1 + x / math.sqrt(9 * d)
        v, square = root * root * root, x * x
        if v > 0 and (u < 1 - 0.0331 * square * square or log(u) < square / 2 + d * (1 - v + log(v))):
            return d * v
        b += 2


@allocating_kernel
def draw_laws(drawn: Transitions, columns: Columns, laws: int, key: Words, episode: int) -> None:
    """One replica's laws: an entry for each count in `columns`, then `_STICKS` for each law."""
    states, first = len(columns.starts) - 1, columns.starts[0]
    totals, uniforms = np.empty(laws), np.empty(2 * _STICKS)
    entry = columns.starts[states] - first
    for law in range(laws):
        fill_uniforms(uniforms, key, 3 * episode, law, 0)
        totals[law] = left = -log(uniforms[-1])
        for stick in range(_STICKS):
            piece = left if stick == _STICKS - 1 else left * uniforms[_STICKS + stick]
            drawn.laws[entry], drawn.successors[entry] = law, int(uniforms[stick] * states)
            drawn.probabilities[entry] = piece
            left, entry = left - piece, entry + 1
    for successor in range(states):
        for entry in range(columns.starts[successor] - first, columns.starts[successor + 1] - first):
            weight = draw_gamma(columns.counts[first + entry], key, 3 * episode + 1, entry)
            drawn.laws[entry], drawn.successors[entry] = columns.laws[first + entry], successor
            drawn.probabilities[entry] = weight
            totals[drawn.laws[entry]] += weight
    for entry in range(len(drawn.laws)):
        drawn.probabilities[entry] /= totals[drawn.laws[entry]]


@kernel
def draw_policies(drawn: Floats, choices: Ints, key: Words, episode: int) -> None:
    """One replica's action probabilities in each view."""
    views, actions = choices.shape
    for view in range(views):
        total = 0.0
        for action in range(actions):
            drawn[view, action] = draw_gamma(1 + choices[view, action], key, 3 * episode + 2, view * actions + action)
            total += drawn[view, action]
        for action in range(actions):
            drawn[view, action] /= total


def _blank(entries: int) -> Transitions:
    return Transitions(np.empty(entries, np.int32), np.empty(entries, np.int32), np.empty(entries))


class SamplingSwitcher(LearningSwitcher):
    """Plans for one draw from each replica's posterior. `keys` address the draws."""

    def __init__(self, config: SwitcherConfig, keys: Words, schedule: Schedule) -> None:
        super().__init__(config, len(keys), schedule)
        self._keys, self._laws = keys, self.transitions.visits.shape[1]
        self._values, self._views = np.empty(self.policy_shape[2:]), np.zeros(self.choices.shape[1:])
        self._normals = np.empty(config.costs.environment.shape)
        self._draw_laws = bind(draw_laws, _blank(0), self.transitions.columns, self._laws, keys[0], 0)
        self._draw_policies = bind(draw_policies, self._views, self.choices[0], keys[0], 0)
        model = (config.costs, self._views[self.view_of], self.law_of[0], _blank(0), self._laws)
        self._solve = bind(backward_induction, self._values, np.empty(self.policy_shape[1:], np.uint8), True, *model)

    def draw(self, replica: int, episode: int) -> tuple[Floats, Transitions]:
        """The agents' policies and the laws, from one replica's posterior."""
        starts, laws, counts = self.transitions.columns
        states, key = self.policy_shape[-1], self._keys[replica]
        starts = starts[replica * states : (replica + 1) * states + 1]
        transitions = _blank(starts[-1] - starts[0] + _STICKS * self._laws)
        self._draw_laws(transitions, Columns(starts, laws, counts), self._laws, key, episode)
        self._draw_policies(self._views, self.choices[replica], key, episode)
        for known, policy in self.known_views():
            self._views[known] = policy
        return self._views[self.view_of], transitions

    def plan(self, episode: int) -> Choices:
        policies = np.empty(self.policy_shape, np.uint8)
        estimates = self.step_costs and self.step_costs.estimates()
        for replica, policy in enumerate(policies):
            drivers, transitions = self.draw(replica, episode)
            costs = self.config.costs
            if estimates:
                means, variances, gains = (each[replica] for each in estimates)
                fill_normals(self._normals.reshape(-1), self._keys[replica], 3 * episode + 2, _COST_DRAWS, 0)
                costs = costs._replace(environment=means + self._normals * np.sqrt(variances + gains * gains))
            self._solve(self._values, policy, True, costs, drivers, self.law_of[0], transitions, self._laws)
        return policies
