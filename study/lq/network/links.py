"""A network's links: those that the study gives or the default ones, checked against the couplings."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from coseed.errors import InputError
from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Ints
from coseed.plant.lq.network.graph import Graph

_MOST_SYSTEMS = 100_000
_MOST_NAMED = 12  # links in an error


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


def _outrunning(graph: Graph, couplings: Ints) -> Ints:
    """The couplings that no path of delay 0 or 1 keeps up with, by target."""
    found = [couplings[:0]]
    for target in np.unique(couplings[:, 1]).tolist():
        (seen, delays), into = graph.seen_by([target]), couplings[couplings[:, 1] == target]
        found.append(into[~np.isin(into[:, 0], seen[delays <= 1])])
    return np.vstack(found)


def _remedy(graph: Graph, couplings: Ints, missing: Ints, is_sampled: bool) -> str:
    source, target = missing[0].tolist()
    seen, delays = graph.seen_by([target])
    late = f"sees it {delays[seen == source][0]} steps late" if source in seen else "never sees it"
    cause = f"system {source + 1} acts on system {target + 1} within one step, but agent {target + 1} {late}."
    if not len(_outrunning(Graph(graph.systems, graph.links[:, [1, 0, 2]]), couplings)):
        return f"{cause} Each link is [source, target, delay], and these would do if they were turned round."
    links = ", ".join(str([*pair, 1]) for pair in (missing[:_MOST_NAMED] + 1).tolist())
    if len(missing) > _MOST_NAMED:
        links += f" and {len(missing) - _MOST_NAMED:,} more"
    add = f"Add the link {links}, or one" if len(missing) == 1 else f"Add the links {links}, or ones"
    sampled = " Sampling carries an effect past the neighbours, which discrete A and B need not do."
    return f"{cause} {add} of delay 0.{sampled * is_sampled}"


def graph_of(spec: LinearSpec, plant_spec: PlantSpec) -> Graph:
    if (systems := plant_spec.sizes.systems) > _MOST_SYSTEMS:
        raise InputError(
            f"{'system' if spec.system else 'known'}: the network has {systems:,} systems, "
            f"and the limit is {_MOST_SYSTEMS:,}. Use fewer."
        )
    couplings = plant_spec.couplings()
    if spec.is_centralized:
        outwards = _from_system_1(np.arange(1, systems))
        return Graph(systems, np.vstack([outwards, outwards[:, [1, 0, 2]]]))
    if spec.system is None or spec.system.links is None:
        return Graph(systems, _default_links(systems, couplings))
    graph = Graph(systems, np.array(spec.system.links, np.int64).reshape(-1, 3) - np.array([1, 1, 0], np.int64))
    if len(missing := _outrunning(graph, couplings)):
        raise InputError(f"system.links: {_remedy(graph, couplings, missing, bool(spec.system.sample_time))}")
    return graph
