"""Noticing that the plant has changed: a score test over several spans of time, from common information alone.

While the plant stays, an error of prediction is unrelated to the regressors. So each state's error is multiplied by
each regressor and summed, and the sum is held against the size that chance would give it.

Errors are counted in their observed standard deviation and clipped at four, so the stated noise does not matter. The
bar rises with the logarithm of the number of tests, with the span's usual result, and with each recent alarm, so that
alarms die out on a plant that no linear model fits.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coseed.agents.lq.inbox import Regression
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log
from coseed.numerics.jit import allocating_kernel, kernel, short_loops
from coseed.numerics.linalg import assign
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros

_BLOCK = 8  # steps that are summed before anything else is done
_SPANS = 5  # span k remembers 4^(k+1) blocks, and is tested after every 4^k
_CLIP = 4.0  # standard deviations; an error beyond that counts no more, and is tested at once
_SETTLING, _MEMORY = 16, 128  # steps: before errors are judged, and over which their size is averaged
_QUIETEST = 1e-4  # of a stated variance; below that, errors may be those of rounding
_LEAP = 16.0  # the most by which a block's regressors outweigh those before it
_RARITY = 12.0  # a span raises a false alarm in about one run of a thousand, however long that is
_RECENT = 32  # rows of data that are at hand after an alarm
_HABIT = 64  # tests over which a span's usual result is averaged


class Watch(NamedTuple):
    """The detector's arrays. A table of sums has a row for each state, then one for the regressors' squares."""

    block: Floats  # a table for each replica
    spans: Floats  # and one for each span
    sizes: Floats  # the regressors' usual sums of squares in a block
    errors: Floats  # each state's variance, one over its root, its clipped squares in this block, its usual variance
    counts: Ints  # steps and blocks since the last alarm, and steps in this block
    usual: Floats  # each span's usual result, over that on a linear plant with white noise
    alarms: Ints  # their number, the sum of their steps, and the steps so far
    recent: Floats  # the newest rows of data, in a ring
    scales: Floats  # of a change in each column, as of the last alarm
    quietest: Floats  # for all replicas: the least variances,
    alarmed: Ints  # and room for those that raise an alarm


def make_watch(
    keep: Callable[[str, ArrayLike], NDArray[Any]] | None, noise: Floats, p: int, signals: int, logged: Floats | None
) -> Watch:
    """`keep` makes each array part of the belief. Without it, no replica is watched.

    Given the variances of a log's errors, the watch begins at once: the plant may have changed since that log.
    With learned `signals`, no rows are kept, since each has had the old offset taken out.
    """
    regressors, recent = p + signals, np.zeros((0 if signals else _RECENT, len(noise) + p))
    stated, table = np.diag(noise), whole_lanes(len(noise) + 1, regressors)
    counts, spans = np.zeros(3, np.int64), np.array([table] * _SPANS)
    variances = stated if logged is None else np.maximum(stated, logged * (stated > 0))
    errors = np.array([variances, 1 / np.sqrt(np.where(stated > 0, variances, np.inf)), 0 * stated, variances])
    first = counts if logged is None else np.array([_MEMORY, 0, 0])
    initial: list[ArrayLike] = [table, spans, np.zeros(regressors), errors, first, np.ones(_SPANS), counts]
    named = zip(Watch._fields, [*initial, recent, np.zeros(p)], strict=False)
    kept = [keep(f"drift {name}", value) if keep else np.array([value])[:0] for name, value in named]
    return Watch._make([*kept, _QUIETEST * stated, np.empty(len(kept[0]), np.int64)])


@allocating_kernel
def observed_whitener(watch: Watch, r: int, whiten: Floats) -> Floats:
    """`whiten`, for noise of the size that has been seen in place of the stated one."""
    out = np.empty(whiten.shape)
    for i in range(len(out)):
        usual = watch.errors[r, 3, i]
        assign(out[i], math.sqrt(watch.quietest[i] / (_QUIETEST * usual)) if usual > 0 else 1.0, whiten[i])
    return out


@kernel
def remember(count: int, data: Regression, watch: Watch) -> None:
    short_loops()
    for index in range(count if watch.recent.size else 0):
        r = data.replicas[index]
        assign(watch.recent[r, watch.alarms[r, 2] % _RECENT], 1.0, data.rows[index])


@kernel
def _is_alarming(watch: Watch, r: int, span: int) -> bool:
    short_loops()
    sums, most = watch.spans[r, span], 0.0
    d, columns = len(sums) - 1, watch.sizes.shape[1]
    for j in range(columns):
        largest = 0.0
        for i in range(d):
            largest = max(largest, sums[i, j] * sums[i, j])
        if largest > most * sums[d, j]:
            most = largest / sums[d, j]
    chance, usual = 2 * log(1.0 + d * columns), watch.usual[r, span]
    watch.usual[r, span] += (most / chance - usual) / _HABIT
    if most < _RARITY:
        return False
    # Where no model fits for good, as on a nonlinear plant, each alarm makes the next ones rarer.
    wariness = max(1.0, usual) * (1 + watch.alarms[r, 1] / (2 * watch.alarms[r, 2]))
    return bool(most > wariness * (chance + 3 * log(8.0 + (watch.counts[r, 1] >> 2 * span)) + _RARITY))


@kernel
def _resize_errors(watch: Watch, r: int) -> None:
    short_loops()
    errors, steps = watch.errors[r], watch.counts[r, 2]
    rate = steps / min(watch.counts[r, 0] + 1, _MEMORY)
    for i in range(len(watch.quietest)):
        if errors[0, i] > 0:  # a state without noise is not watched
            errors[0, i] = max(errors[0, i] * (1 + rate * (errors[2, i] / steps - 1)), watch.quietest[i])
            errors[1, i], errors[2, i] = 1 / math.sqrt(errors[0, i]), 0.0
            errors[3, i] += (min(errors[0, i], _CLIP * errors[3, i]) - errors[3, i]) * steps / watch.alarms[r, 2]
    watch.counts[r, 2] = 0


@kernel
def _close_block(watch: Watch, r: int) -> bool:
    """Add the block to each span, in units of the regressors' size so far, and test the spans that are due."""
    short_loops()
    block, sizes = watch.block[r], watch.sizes[r]
    d, memory = len(block) - 1, 4.0
    for j in range(len(sizes)):
        size = max(sizes[j], block[d, j] / _LEAP)
        sizes[j] += (block[d, j] - sizes[j]) / 8
        scale = 1 / math.sqrt(size) if size > 0 else 0.0
        block[d, j] *= scale
        for i in range(d + 1):
            block[i, j] *= scale
    for span in range(_SPANS):
        sums, kept = watch.spans[r, span], 1 - 1 / memory
        for i in range(d + 1):
            for j in range(0, len(sizes), WIDTH):
                store(sums[i], j, multiply_add(load(block[i], j), kept if i < d else kept * kept, load(sums[i], j)))
        memory *= 4
    for i in range(d + 1):
        for j in range(0, len(sizes), WIDTH):
            store(block[i], j, zeros())
    watch.counts[r, 1] += 1
    for span in range(_SPANS):
        if watch.counts[r, 1] & ((1 << 2 * span) - 1):
            break
        if _is_alarming(watch, r, span):
            return True
    return False


@kernel
def watch_errors(count: int, left: Regression, remaining: Floats, weight: float, watch: Watch) -> int:
    """Take in what `learn` has `left` of each row: the errors, and the regressors made orthogonal to each other.

    A row's `remaining` weight over its full `weight` is the noise's variance over that of its errors. Returns the
    number of replicas that raise an alarm.
    """
    short_loops()
    d, columns, alarms = len(watch.quietest), watch.sizes.shape[1], 0
    for index in range(count if len(watch.block) else 0):
        r, share = left.replicas[index], remaining[index] / weight
        watch.alarms[r, 2] += 1
        if not share > 0.1:  # an error in a direction that is new says next to nothing
            continue
        row, block, errors, counts = left.rows[index], watch.block[r], watch.errors[r], watch.counts[r]
        counts[0] += 1
        counts[2] += 1
        root, is_large = math.sqrt(share), False
        for i in range(d):
            error = row[i] * root * errors[1, i]
            if not abs(error) < _CLIP:  # the noise may have grown, so its size catches up quickly
                error, is_large = math.copysign(_CLIP, error), True
                errors[0, i] *= 2
            errors[2, i] += error * error
            row[i] = error
        if counts[0] <= _SETTLING:
            _resize_errors(watch, r)
            continue
        for j in range(0, columns, WIDTH):
            regressors = load(row, d + j)
            for i in range(d):
                store(block[i], j, multiply_add(load(block[i], j), row[i], regressors))
            store(block[d], j, multiply_add(load(block[d], j), regressors, regressors))
        if not is_large and counts[2] < _BLOCK:
            continue
        _resize_errors(watch, r)
        if _close_block(watch, r):
            watch.alarms[r, 0] += 1
            watch.alarms[r, 1] += watch.alarms[r, 2]
            watch.alarmed[alarms] = r
            alarms += 1
    return alarms
