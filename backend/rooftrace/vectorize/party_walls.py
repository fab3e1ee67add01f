"""Makes neighbouring outlines meet exactly: no overlap, no sliver, and the same corners on both sides of a wall."""

from collections.abc import Iterator

import numpy as np
import shapely

NEIGHBOUR_PX = 0.6
SNAP_PX = 1.3
REACH_PX = NEIGHBOUR_PX + 2 * SNAP_PX
"""Snapping can bring a polygon up to one that was not yet its neighbour."""
EXACT_PX = 1e-6
HAIRLINE_PX = 1e-4


def share_walls(polygons: np.ndarray, firm: int = 0, smaller_first: bool = False) -> np.ndarray:
    """The smaller of two neighbours gives way, unless `smaller_first`. One with nothing left comes back empty.

    The first `firm` polygons fit each other already, and keep their shapes.
    """
    polygons = polygons.copy()
    sizes = shapely.area(polygons) * (1 if smaller_first else -1)
    rank = np.argsort(np.lexsort((sizes, np.arange(len(polygons)) >= firm)))
    pairs = shapely.STRtree(polygons).query(polygons[firm:], "dwithin", REACH_PX) + [[firm], [0]]
    pairs = pairs[:, rank[pairs[0]] > rank[pairs[1]]]
    pairs = pairs[:, np.argsort(rank[pairs[1]], kind="stable")]

    for yielding, other in _rounds(pairs):
        close = shapely.dwithin(polygons[yielding], polygons[other], NEIGHBOUR_PX)
        polygons[yielding[close]] = _snapped(polygons[yielding[close]], polygons[other[close]])
    for yielding, other in _rounds(pairs):
        close = shapely.intersects(polygons[yielding], polygons[other])
        polygons[yielding[close]] = _largest_part(shapely.difference(polygons[yielding[close]], polygons[other[close]]))
    changed = np.unique(pairs[0])
    polygons[changed] = _without_hairlines(polygons[changed])
    # A corner on a neighbour's wall must be a corner of the neighbour too, or reprojecting would part them again.
    for receiving, giving in _rounds(np.hstack([pairs, pairs[::-1]]), in_order=False):
        noded = shapely.snap(polygons[receiving], polygons[giving], EXACT_PX)
        polygons[receiving] = np.where(shapely.is_valid(noded), noded, polygons[receiving])
    return polygons


def _rounds(pairs: np.ndarray, in_order: bool = True) -> Iterator[np.ndarray]:
    """Batches of (changing, other) in which no polygon changes twice. In order, `other` has done all its changing."""
    while pairs.size:
        ready = np.flatnonzero(~np.isin(pairs[1], pairs[0])) if in_order else np.arange(pairs.shape[1])
        chosen = ready[np.unique(pairs[0, ready], return_index=True)[1]]
        yield pairs[:, chosen]
        pairs = np.delete(pairs, chosen, axis=1)


def _snapped(polygons: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Corners near the other polygon move onto its wall, and walls near its corners bend to them."""
    corners, owner = shapely.get_coordinates(polygons, return_index=True)
    nearest = shapely.get_coordinates(shapely.shortest_line(shapely.boundary(others)[owner], shapely.points(corners)))[
        ::2
    ]
    near = np.linalg.norm(nearest - corners, axis=1) < SNAP_PX
    moved = shapely.set_coordinates(polygons.copy(), np.where(near[:, None], nearest, corners))
    moved = shapely.snap(moved, others, SNAP_PX)
    return np.where(shapely.is_valid(moved), moved, polygons)


def _without_hairlines(polygons: np.ndarray) -> np.ndarray:
    """Spikes and cracks of no width are valid here, and cross themselves once they are reprojected."""
    fragile = shapely.minimum_clearance(polygons) < HAIRLINE_PX
    mended = polygons[fragile]
    for distance_px in (HAIRLINE_PX, -2 * HAIRLINE_PX, HAIRLINE_PX):
        mended = shapely.buffer(mended, distance_px, join_style="mitre", mitre_limit=100)
    polygons[fragile] = _largest_part(mended)
    return polygons


def _largest_part(shapes: np.ndarray) -> np.ndarray:
    parts, owner = shapely.get_parts(shapes, return_index=True)
    largest = np.full(len(shapes), shapely.Polygon())
    order = np.argsort(shapely.area(parts))
    largest[owner[order]] = parts[order]
    # Cutting along a wall that was snapped leaves spikes as thin as rounding errors.
    return shapely.simplify(largest, EXACT_PX / 10)
