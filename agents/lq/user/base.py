"""The classes that a user's own agent derives from. docs/own-agent.md is the guide."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from coseed.numerics.arrays import Floats, Mask

if TYPE_CHECKING:  # it loads Numba
    from coseed.agents.lq.user.briefing import Briefing


class PlainAgent:
    """The base class of an agent that is written for one replica.

    An object is built as ``MyAgent(briefing, **options)`` for each agent in each replica. Keep its state in
    attributes. The arrays that it is handed are its own, to keep or to write into.

    Checkpoints save attributes that are numbers, text, arrays, NumPy generators, or lists, tuples, dicts and deques of
    those. For anything else, write ``state()``, which returns such data, and ``restore(state)``.

    Parameters
    ----------
    briefing
        What this agent knows at the start, and its seeded randomness.

    Attributes
    ----------
    briefing
        The briefing, as the default constructor keeps it.
    gain
        Optional: an array that all agents should agree on, which is compared bit for bit. Set it in the constructor,
        to None if there is none yet. A run of steps with one gain counts as an episode. The results keep agent 1's
        last one. On a network, gains are not compared.
    model
        Optional: an estimate of system 1's [A B], of shape (d, d + m). The results keep agent 1's last one. On a
        network, the agent of an unknown system gives one like ``briefing.own.prior_mean``, for `unknown_model`.
    """

    def __init__(self, briefing: "Briefing") -> None:
        self.briefing = briefing

    def learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats) -> None:
        """Take in one move of system 1, before the next `act`. The default ignores it.

        A move is left out if either of its states was dropped, and comes late if one was delayed.

        Parameters
        ----------
        step
            The step at which the move began, from 1.
        x1
            System 1's state at that step, of shape (d,).
        u1
            Its input at that step, of shape (m,). It is None under ``learner.input = "inferred"``.
        next_x1
            Its state at the next step.
        """

    def act(self, step: int, x1: Floats, x: Floats) -> ArrayLike:
        """Choose this agent's input. It is no longer called once its replica has diverged.

        Parameters
        ----------
        step
            The current step, from 1.
        x1
            The newest state of system 1 that has arrived, of shape (d,), or zeros. ``briefing.state`` has those of all
            systems that the agent sees.
        x
            The state of this agent's own system that came with it. For agent 1 it equals `x1`.

        Returns
        -------
        array_like
            A finite number for each of this agent's inputs. A single input may be a plain number.
        """
        raise NotImplementedError


class BatchedAgent:
    """The base class of an agent that serves a whole batch of replicas at once.

    It is built and saved like a `PlainAgent`, but every array has a row for each of ``briefing.replicas``, and no row
    may depend on another. To undergo the fault ``restart`` it needs a method ``restart(mask)``, which makes the rows
    in the mask forget everything.

    Parameters
    ----------
    briefing
        What this agent knows at the start. Draw random numbers from ``briefing.normals``.

    Attributes
    ----------
    briefing
        The briefing, as the default constructor keeps it.
    gain, model
        Optional, as in `PlainAgent`, with a row for each replica.
    """

    def __init__(self, briefing: "Briefing") -> None:
        self.briefing = briefing

    def learn(self, step: int, x1: Floats, u1: Floats | None, next_x1: Floats, mask: Mask) -> None:
        """Take in one move of system 1, before the next `act`. The default ignores it.

        Parameters
        ----------
        step
            The step at which the move began, from 1.
        x1
            System 1's states at that step, of shape (replicas, d).
        u1
            Its inputs at that step, of shape (replicas, m). It is None under ``learner.input = "inferred"``.
        next_x1
            Its states at the next step.
        mask
            True for the rows that hold a move. The others are zero.
        """

    def act(self, step: int, x1: Floats, x: Floats) -> ArrayLike:
        """Choose this agent's inputs. A diverged replica's row repeats its last state, and its input is ignored.

        Parameters
        ----------
        step
            The current step, from 1.
        x1
            The newest states of system 1 that have arrived, of shape (replicas, d).
        x
            The states of this agent's own system that came with them. For agent 1 they equal `x1`.

        Returns
        -------
        array_like
            Finite numbers, with a row for each replica and a column for each of this agent's inputs.
        """
        raise NotImplementedError
