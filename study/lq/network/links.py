"""A network's links: those that the study gives or the default ones, checked against the couplings."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from coseed.errors import InputError
from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Ints
from coseed.plant.lq.network.graph import Graph


def _from_system_1(targets: Ints) -> Ints:
    return np.column_stack([0 * targets, targets, 0 * targets])


def _default_links(systems: int, couplings: Ints) -> Ints:
    """Everybody sees system 1 at once, if need be through a link of their own."""
    pairs = np.vstack([couplings, _from_system_1(np.arange(1, systems))[:, :2]])
    _, parts = connected_components(
        sparse.csr_array((np.ones(len(pairs)), pairs.T), (systems, systems)), True, "strong"
    )
    sources, targets = couplings.T
    delays = (parts[sources] == parts[targets]) & (sources > 0)
    unreached = np.setdiff1d(np.arange(1, systems), targets[~delays])
    return np.vstack([np.column_stack([couplings, delays]), _from_system_1(unreached)])


def graph_of(spec: LinearSpec, plant_spec: PlantSpec) -> Graph:
    systems, couplings = plant_spec.sizes.systems, plant_spec.couplings()
    if spec.is_centralized:
        outwards = _from_system_1(np.arange(1, systems))
        return Graph(systems, np.vstack([outwards, outwards[:, [1, 0, 2]]]))
    if spec.system is None or spec.system.links is None:
        return Graph(systems, _default_links(systems, couplings))
    graph = Graph(systems, np.array(spec.system.links, np.int64).reshape(-1, 3) - np.array([1, 1, 0], np.int64))
    for target in np.unique(couplings[:, 1]).tolist():
        seen, delays = graph.seen_by([target])
        if len(fast := np.setdiff1d(couplings[couplings[:, 1] == target, 0], seen[delays <= 1])):
            source = int(fast[0])
            late = f"sees it {delays[seen == source][0]} steps late" if source in seen else "never sees it"
            sampled = " Sampling carries an effect past the neighbours, which discrete A and B need not do."
            raise InputError(
                f"system.links: system {source + 1} acts on system {target + 1} within one step, but agent "
                f"{target + 1} {late}. Add the link [{source + 1}, {target + 1}, 1], or one of delay 0."
                + sampled
                * bool(spec.system.sample_time)
            )
    return graph
