"""What a run has done so far, read from its folder without a lock. The run may go on writing meanwhile."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from coseed.analysis.standing import Standing, standing
from coseed.errors import InputError
from coseed.runtime.checkpoint import unseal
from coseed.storage.files import Arrays, read_arrays
from coseed.storage.folder import size_in
from coseed.storage.layout import arm_file, batch_files
from coseed.storage.stored_study import StoredArm

_ATTEMPTS = 3
_TOTALS = ("seconds", "restarts")


class ArmSoFar(NamedTuple):
    """`arrays` are those of an arm's first replicas, or of its earlier size, and None if it has no result yet."""

    arrays: Arrays | None
    missing: Standing | None = None  # unless it has finished
    under_way: Arrays | None = None  # the curves of its first unfinished batch, at the last checkpoint


def _joined(parts: list[Arrays]) -> Arrays:
    """The first part also has the arrays that are the whole arm's."""
    arrays = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        first, *others = having = [part[name] for part in parts if name in part]
        if name in _TOTALS:
            arrays[name] = np.asarray(sum(each.sum() for each in having))
        elif all(each.shape[1:] == first.shape[1:] for each in others):
            arrays[name] = np.concatenate(having) if others else first
    return arrays | {"processes": np.unique(arrays["processes"])}


def _under_way(file: Path) -> Arrays | None:
    with suppress(FileNotFoundError):
        saved = unseal(file.read_bytes())
        if (curves := cast(Arrays | None, saved and saved.so_far)) and len(curves["steps"]):
            return curves
    return None


def _read(folder: Path, index: int, arm: StoredArm) -> ArmSoFar:
    whole = read_arrays(folder / arm_file(index)) if (folder / arm_file(index)).is_file() else None
    if whole and size_in(whole) == (arm.spec.replicas, arm.length):
        return ArmSoFar(whole)
    kept = arm.get("kept", 0) if whole else 0
    files = {batch: batch_files(index, batch.start) for batch in arm.batches if batch.start >= kept}
    done = {batch for batch in files if (folder / files[batch][0]).is_file()}
    # Only the leading batches, so that row r is replica r. Before format 2, a batch could not stand for its arm.
    leading = takewhile(done.__contains__, files if arm.has_facts and (kept or not whole) else ())
    parts = [*filter(None, [whole]), *(read_arrays(folder / files[batch][0]) for batch in leading)]
    arrays = _joined(parts) if parts else None
    under_way = next(filter(None, (_under_way(folder / files[batch][1]) for batch in files if batch not in done)), None)
    return ArmSoFar(arrays, standing(arm, kept + sum(map(len, done)), under_way or arrays), under_way)


def arm_so_far(folder: Path, index: int, arm: StoredArm) -> ArmSoFar:
    """A batch's file is removed once its arm's is written, so a file that has just gone is a reason to look again."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(InputError):
            return _read(folder, index, arm)
    return _read(folder, index, arm)
