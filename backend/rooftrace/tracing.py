"""Outlines that follow the probabilities, between pixels."""

import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import shapes

MIN_COURTYARD_PX = 100
"""Smaller holes are skylights and shadows."""


def trace(labels: np.ndarray, wanted: np.ndarray, building: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polygons in pixels of the array, and their labels, for the labels that are `wanted`.

    Neighbours have the same points along the wall they share.
    There is a point on each side of a pixel at the border, where the probability passes one half.
    """
    labels, building = np.pad(labels, 1), np.pad(building, 1)
    found = list(shapes(labels, np.take(wanted, labels), transform=Affine.translation(-1, -1)))
    if not found:
        return np.empty(0, object), np.empty(0, int)
    owners = np.array([int(label) for _, label in found])
    rings = [ring for shape, _ in found for ring in shape["coordinates"]]
    polygon_of = np.repeat(np.arange(len(found)), [len(shape["coordinates"]) for shape, _ in found])
    ring_of = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    corners = np.array([corner for ring in rings for corner in ring]).astype(int) + 1

    # Cut each straight run into sides of single pixels.
    runs = np.diff(corners, axis=0)
    lengths = np.abs(runs).sum(axis=1) * (ring_of[1:] == ring_of[:-1])
    run = np.repeat(np.arange(len(runs)), lengths)
    heading = np.sign(runs)[run]
    start = corners[run] + heading * (np.arange(len(run)) - np.repeat(np.cumsum(lengths) - lengths, lengths))[:, None]
    ring_of = ring_of[run]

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
    around = np.sort([labels[y - 1, x - 1], labels[y - 1, x], labels[y, x - 1], labels[y, x]], axis=0)
    junction = np.count_nonzero(np.diff(around, axis=0), axis=0) >= 2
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
