"""Following a network's team: its input replaces the agent's own, but for what the learner adds to the gain."""

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import kernel, short_loops


@kernel
def follow(planned: Floats, states: Floats, gains: Floats, lead: Floats) -> None:
    """A row of `lead` has whether to follow, the transposed gain that the team's input holds already, the steady
    state, and that input."""
    short_loops()
    d, m = gains.shape[1:]
    for r in range(len(lead)):
        if lead[r, 0]:
            counted, steady, inputs = lead[r][1:], lead[r][1 + d * m :], lead[r][1 + d * m + d :]
            for j in range(m):
                planned[r, j] = inputs[j]
                for i in range(d):
                    planned[r, j] += (gains[r, i, j] - counted[i * m + j]) * (states[r, i] - steady[i])
