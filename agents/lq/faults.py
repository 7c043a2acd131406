"""What each fault does to a built-in agent. Drops and delays act on the link, in `coseed.runtime.faults`."""

import numpy as np

from coseed.agents.lq.belief import Belief
from coseed.numerics.arrays import Mask
from coseed.plant.lq.messages import EPISODE_START
from coseed.runtime.faults import Fault, perturb


def apply_fault(belief: Belief, fault: Fault, mask: Mask, step: int) -> None:
    match fault.kind:
        case "skip":
            belief.sampler.skip(mask)
        case "reseed":
            belief.sampler.reseed(mask, fault.keys, step)
        case "roundoff":
            perturb(belief.posterior.factors, fault, mask, step)
        case "restart":
            belief.inbox.clear(mask)
            belief.adopt(np.flatnonzero(mask), belief.initial)
            belief.episodes.ledger[mask, EPISODE_START] = step - 1
        case kind:
            raise NotImplementedError(f"a built-in agent has no response to the fault {kind!r}")
