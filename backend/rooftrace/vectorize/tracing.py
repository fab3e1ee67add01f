"""Outlines that follow the probabilities, between pixels."""

import numpy as np
import shapely

from .borders import borders

MIN_COURTYARD_PX = 100
"""Smaller holes are skylights and shadows."""


def trace(labels: np.ndarray, wanted: np.ndarray, building: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polygons in pixels of the array, and their labels, for the labels that are `wanted`.

    Neighbours have the same points along the wall they share.
    There is a point on each side of a pixel at the border, where the probability passes one half.
    """
    labels, building = np.pad(labels, 1), np.pad(building, 1)
    start, heading, ring_of, label_of = borders(labels, wanted)
    if not len(start):
        return np.empty(0, object), np.empty(0, int)
    owners, polygon_of = np.unique(label_of[np.diff(ring_of, prepend=-1) > 0], return_inverse=True)

    # The two pixels that a side parts: `first` is left of it or above it.
    across = np.abs(heading[:, ::-1])
    second = np.minimum(start, start + heading)
    first = second - across
    label_a, label_b = labels[first[:, 1], first[:, 0]], labels[second[:, 1], second[:, 0]]
    a, b = (building[pixel[:, 1], pixel[:, 0]] - 127.5 for pixel in (first, second))
    crossing = (a * b < 0) & ((label_a == 0) | (label_b == 0))
    share = np.divide(a, a - b, out=np.full(len(a), 0.5), where=crossing).clip(0.05, 0.95)
    # Beyond the imagery the probability is 0, which is no reason to move a wall.
    share[np.minimum(a, b) == -127.5] = 0.5
    points = first + 0.5 + across * share[:, None]

    # Where three areas meet, the pixel corner itself stays, or a tiny triangle would belong to none of them.
    x, y = start.T
    nw, ne, sw, se = labels[y - 1, x - 1], labels[y - 1, x], labels[y, x - 1], labels[y, x]
    junction = np.sum([ne != nw, (sw != nw) & (sw != ne), (se != nw) & (se != ne) & (se != sw)], axis=0) >= 2
    used = np.column_stack([junction, np.ones(len(points), bool)]).ravel()
    ordered = np.stack([start, points], axis=1).reshape(-1, 2)[used] - 1
    outlines = shapely.linearrings(ordered, indices=np.repeat(ring_of, 2)[used])

    outer = np.diff(polygon_of, prepend=-1) > 0
    holes = np.flatnonzero(~outer)
    # A hole that borders another building must stay, however small.
    borders_roof = np.bincount(ring_of, wanted[label_a] & wanted[label_b]) > 0
    kept = outer.copy()
    kept[holes] = borders_roof[holes] | (shapely.area(shapely.polygons(outlines[holes])) >= MIN_COURTYARD_PX)
    return shapely.polygons(outlines[kept], indices=polygon_of[kept]), owners
