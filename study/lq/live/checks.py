"""What has no meaning in a live run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from coseed.errors import InputError
from coseed.lq.spec import LinearSpec
from coseed.runtime.system.memory import require_memory
from coseed.storage.stored_study import storable

if TYPE_CHECKING:
    from coseed.lq.build_plant.shapes import Sizes

_MOST_RECORD_BYTES = 6 * 2**30  # with its copies


def record_bytes(spec: LinearSpec, sizes: Sizes) -> int:
    """The size of what a live arm records at every step."""
    step = 4 + 7 * spec.actor_count(sizes.systems) + 8 * (sizes.states + sizes.inputs) * bool(spec.simulator)
    return spec.replicas * spec.horizon * step if spec.live else 0


def check_live(spec: LinearSpec, sizes: Sizes) -> None:
    if not spec.live:
        return
    for key in ("batch", "teams"):
        if getattr(spec.runtime, key) != 1:
            raise InputError(f"runtime.{key}: a live plant runs one replica at a time. Remove this key.")
    if spec.learner.input == "inferred":
        raise InputError('learner.input: nobody can infer an input that a live plant has held. Use "observed".')
    remedy = "Use fewer steps or replicas."
    require_memory(4 * record_bytes(spec, sizes), "live: the record of every step", remedy, limit=_MOST_RECORD_BYTES)
    if spec.runtime.engine == "local":
        raise InputError(
            'runtime.engine: on "local" a slow agent would hold up a live plant, as they share a process. Use "ray".'
        )


def check_shared_simulators(specs: Sequence[LinearSpec]) -> None:
    """An arm without [live] tries its simulator out, and runs many copies of it."""
    if any(spec.live for spec in specs):
        # They are compared as stored, since `extend` sees an old arm's class only by its name.
        simulators = [(spec.simulator, spec.live) for spec in specs if spec.simulator]
        live, others = (
            {json.dumps(storable(table), sort_keys=True) for table, live in simulators if bool(live) == is_live}
            for is_live in (True, False)
        )
        if live & others:
            raise InputError(
                "live: one arm runs a simulator live, and another would run it without a clock, and rehearse on it. "
                "Give [live] to both, or give the other arm a simulator or options of its own."
            )
