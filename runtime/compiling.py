"""Compiling kernels on several cores at once, in processes that leave them in the cache on disk."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import IO, cast

from coseed.numerics.jit import Order, deferring
from coseed.runtime.system.cores import free_cores
from coseed.runtime.system.memory import available_memory
from coseed.runtime.system.signals import ShieldedProcess

_HELPER = "from coseed.runtime.compiling import serve; serve()"
_HELPER_BYTES = 2**30
_MOST_HELPERS = 6  # more would only wait for the largest kernel


def serve() -> None:
    """Compile what the parent asks for, until it is gone."""
    with suppress(EOFError):
        while True:
            name, signature = pickle.load(sys.stdin.buffer)
            resolve_name(name).compile(signature)
            print(flush=True)


def _feed(helper: ShieldedProcess, orders: SimpleQueue[Order | None]) -> None:
    requests, replies = cast(IO[bytes], helper.stdin), cast(IO[bytes], helper.stdout)
    with suppress(OSError):
        while order := orders.get():
            pickle.dump((order.name, order.signature), requests)
            if not replies.readline():
                return


@contextmanager
def compiled_side_by_side() -> Iterator[None]:
    """By its end, all kernels that were bound in this block are compiled. What helpers leave undone is done here."""
    with deferring() as orders:
        yield
    count = min(len(orders), _MOST_HELPERS, free_cores(), available_memory() // _HELPER_BYTES) if orders else 0
    if count > 1:
        waiting: SimpleQueue[Order | None] = SimpleQueue()
        for order in [*orders, *[None] * count]:
            waiting.put(order)
        with ThreadPoolExecutor(count) as pool, ExitStack() as stack:
            feeding = []
            for _ in range(count):
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
                helper = ShieldedProcess([sys.executable, "-P", "-c", _HELPER], bufsize=0, **pipes)
                stack.callback(stack.enter_context(helper).kill)
                feeding.append(pool.submit(_feed, helper, waiting))
            for fed in feeding:
                fed.result()
    for order in orders:
        order.fill()
