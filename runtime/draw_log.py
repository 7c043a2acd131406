"""Telling an audit of each draw from an agent's seed. In an ordinary run nobody listens, and generators are plain."""

import pickle
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np

# It is told the agent's sampler, the name of the call, and something that identifies the random numbers.
Listener = Callable[[object, str, Hashable], None]
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
GENERATOR = "rng."  # how the names of a generator's calls begin


@contextmanager
def listening(hear: Listener | None) -> Iterator[None]:
    token = listener.set(hear)
    try:
        yield
    finally:
        listener.reset(token)


def _telling(name: str) -> Callable[..., object]:
    plain = getattr(np.random.Generator, name)

    def method(self: np.random.Generator, *args: object, **kwargs: object) -> object:
        hear, before = listener.get(), self.bit_generator.state
        with listening(None):  # some methods call others
            drawn = plain(self, *args, **kwargs)
        if hear:
            hear(vars(self)["sampler"], GENERATOR + name, hash(pickle.dumps((before, self.bit_generator.state))))
        return drawn

    return method


@cache
def _telling_generator() -> type[np.random.Generator]:
    names = [name for name, member in vars(np.random.Generator).items() if callable(member) and name[0] != "_"]
    return type("Generator", (np.random.Generator,), {name: _telling(name) for name in names})


def generator(bits: np.random.BitGenerator, sampler: object) -> np.random.Generator:
    """A generator for users' code, whose `bits` come from that `sampler`."""
    if listener.get() is None:
        return np.random.Generator(bits)
    made = _telling_generator()(bits)
    vars(made)["sampler"] = sampler
    return made
