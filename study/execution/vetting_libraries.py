"""Finding state that users' code keeps in a library or in C, where a copy of the code is not rid of it.

A rehearsal finds the same state as the run if it shares the run's process, or follows the same arms. The two then
agree however wrong they are, so it is repeated in a new process, with the arms in another order. If the results
differ, the cause may also be something that the script has set in a library, which is its right. So a second new
process, which has no such settings, runs all that came before. Only if that differs from the first too does the
result depend on what the code has run before.
"""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from typing import NamedTuple

from coseed.errors import InputError, RunError
from coseed.runtime.engines.local import LocalGroup, WorkerGroup
from coseed.runtime.job import Job
from coseed.runtime.loop import Lockstep
from coseed.runtime.scheduler import Outcome
from coseed.runtime.user_code.shipping import ship, unship
from coseed.runtime.user_code.trials import TRIAL, Verdict
from coseed.runtime.wire.codec import decode

_REMEMBERED = 16  # of the first and of the latest rehearsals, which have filled a cache or replaced its contents
_earlier: list[bytes] = []  # of this process's earlier runs


class Rehearsal(NamedTuple):
    """A job, its `outcome`, and a job on other replicas that may have been run `before` it."""

    before: Job
    job: Job
    outcome: Outcome


class UncheckedError(Exception):
    """A rehearsal could not be run in a new process."""


def _run(path: Sequence[str], jobs: Sequence[bytes], group: LocalGroup) -> list[bytes | str]:
    """Each job's hashes, or its error. Nobody could answer a debugger here."""
    sys.path[:], sys.stdin, os.environ["PYTHONBREAKPOINT"] = path, open(os.devnull), "0"  # noqa: SIM115
    results: list[bytes | str] = []
    with closing(group):
        for job in jobs:
            try:
                group.start(unship(job), None)
                while not group.call(Lockstep.advance, 1.0)[1]:
                    pass
                result = decode(group.call(Lockstep.finish))[0]
                results.append(Verdict(*result[TRIAL]).error or result["hash"].tobytes())
            except Exception as error:
                results.append(f"{type(error).__name__}: {error}")
    return results


def _in_new_process(jobs: Sequence[bytes], seconds: float) -> list[bytes | str]:
    is_late = threading.Event()
    (timer := threading.Timer(seconds, is_late.set)).start()
    try:
        with closing(WorkerGroup(is_late)) as worker:
            return worker.in_child(partial(_run, sys.path, jobs))
    except (CancelledError, RunError) as error:
        raise UncheckedError(str(error) or "it did not end") from error
    finally:
        timer.cancel()


def first_unrepeatable(rehearsals: Sequence[Rehearsal], order: Sequence[int], deadline: float) -> int | None:
    """The place of a rehearsal whose result depends on what was run before it. `order` is for the new process."""
    try:
        shipped = [[ship(job, stand_ins=True) for job in (each.before, each.job)] for each in rehearsals]
    except InputError as error:
        raise UncheckedError(error.__cause__) from error
    history = [*_earlier, *(job for pair in shipped for job in pair)]
    for each, pair in zip(rehearsals, shipped, strict=True):
        if not any(is_written for _, is_written in Verdict(*each.outcome.result[TRIAL]).opened):
            _earlier.extend(pair)  # one that writes would later spoil the files of a finished run
    del _earlier[_REMEMBERED:-_REMEMBERED]
    seconds = deadline + 20 * sum(each.outcome.seconds for each in rehearsals)
    fresh = dict(zip(order, _in_new_process([shipped[place][1] for place in order], seconds), strict=True))
    hashes = {place: result for place, result in sorted(fresh.items()) if isinstance(result, bytes)}
    if strayed := [place for place in hashes if hashes[place] != rehearsals[place].outcome.result["hash"].tobytes()]:
        again = _in_new_process(history, seconds)[1 - 2 * len(rehearsals) :: 2]
        fresh |= {place: again[place] for place in strayed}
        for place in strayed:
            if isinstance(again[place], bytes) and again[place] != hashes[place]:
                return place
    if errors := [result for result in fresh.values() if isinstance(result, str)]:
        raise UncheckedError(errors[0])
    return None
