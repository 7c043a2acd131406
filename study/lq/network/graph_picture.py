"""A network's graph, laid out and drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from coseed.numerics.arrays import Floats, Ints

MOST_DRAWN = 150  # systems
DELAYS = {"delay 0": "#555555", "delay 1": "#0072b2", "a longer delay": "#cc79a7"}
_RADIUS, _ROUNDS = 0.24, 150  # a link is about 1 long
_SMALLEST_TEXT = 4.5  # points


def _spread_out(hops: Floats) -> Floats:
    """Points whose distances are near these: classical scaling, refined by stress majorization."""
    count = len(hops)
    centring, turns = np.eye(count) - 1 / count, 2.4 * np.arange(count)
    sizes, axes = np.linalg.eigh(centring @ hops**2 @ centring)
    first = np.pad(axes * np.sqrt(np.maximum(-sizes / 2, 0)), ((0, 0), (0, 1)))[:, :2]
    points = first + 0.01 * np.column_stack([np.cos(turns), np.sin(turns)])  # which parts twins
    weights = np.divide(1, hops**2, np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_ROUNDS):
        apart = np.linalg.norm(points[:, None] - points, axis=2)
        pulls = weights * hops / np.maximum(apart, 1e-9)
        points = inverse @ (pulls.sum(axis=1)[:, None] * points - pulls @ points)
    points = points @ np.linalg.svd(points)[2].T  # wide rather than high
    return np.asarray(points * np.where(points[0] > 0, -1, 1) * [1, -1])


class Picture:
    """The `systems` that are fewest links away from the `centre`. All count from 0, but for the `links` as given."""

    def __init__(self, count: int, links: Ints, centre: int = 0) -> None:
        ends = links[:, :2] - 1
        linked = sparse.csr_array((np.ones(len(ends)), ends.T.astype(np.int32)), (count, count))
        self.systems = np.sort(np.argsort(dijkstra(linked, False, centre), kind="stable")[:MOST_DRAWN])
        hops = dijkstra(linked[self.systems][:, self.systems], False)
        self._points = _spread_out(np.minimum(hops, hops[np.isfinite(hops)].max() + 1))
        is_drawn = np.isin(ends, self.systems).all(axis=1) & (ends[:, 0] != ends[:, 1])
        self._ends, self._delays = np.searchsorted(self.systems, ends[is_drawn]), links[is_drawn, 2]
        self.size = np.ptp(self._points, axis=0) + 3 * _RADIUS

    def draw(self, axes: Axes, fills: Any, inches: Floats) -> None:
        """`fills` has a colour for each of the `systems`, and the axes are about so many `inches` wide and high."""
        points, unit = self._points, min(*(inches / self.size), 0.9)
        tails, heads = points[self._ends.T]
        along = (heads - tails) / np.linalg.norm(heads - tails, axis=1, keepdims=True)
        aside = 0.06 * along[:, ::-1] * [1, -1]  # so that the two ways of a link lie apart
        colors = np.array([*DELAYS.values()])[np.minimum(self._delays, len(DELAYS) - 1)]
        arrows: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.025, "headwidth": 5}
        if len(colors):
            starts, spans = tails + _RADIUS * along + aside, heads - tails - 2 * _RADIUS * along
            axes.quiver(*starts.T, *spans.T, color=colors.tolist(), **arrows)
        look: Any = {"facecolors": fills, "edgecolors": "#555555", "linewidths": min(0.8, 2 * unit), "zorder": 2}
        place: Any = {"units": "xy", "offsets": points, "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(2 * _RADIUS, 2 * _RADIUS, 0, **place, **look))
        size = min(9, 72 * unit * _RADIUS * min(1.3, 2.6 / len(str(self.systems[-1] + 1))))
        for system, (x, y) in zip(self.systems, points, strict=True) if size >= _SMALLEST_TEXT else ():
            axes.text(x, y, str(system + 1), size=size, ha="center", va="center_baseline")
        middle, half = (points.min(axis=0) + points.max(axis=0)) / 2, np.divide(inches, 2 * unit)
        axes.set(xlim=middle[0] + half[0] * np.array([-1, 1]), ylim=middle[1] + half[1] * np.array([-1, 1]), aspect=1)
        axes.set_axis_off()
