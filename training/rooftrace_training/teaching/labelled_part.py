"""Where a user's labels can be trusted to be complete, and which of them are held out. All in pixels of the grid."""

import numpy as np
import shapely

from rooftrace.geo.vectors import distinct, polygons

MARGIN_PX = 20
"""A mapper who drew a building has also seen the ground this close to it ..."""
GAP_PX = 200
"""... and the ground between buildings that are no further apart than this."""
LABEL_SLACK_PX = 4
SAME_WITHIN_PX = 2
MIN_SUSPECT_PX = 40
HELD_SHARE, MAX_HELD_SHARE = 0.2, 0.35
HELD_CELL_PX, MIN_HELD_CELLS = 160, 10


def single_buildings(shapes: np.ndarray) -> np.ndarray:
    """One polygon for each building: without those drawn twice, and without outlines drawn around whole blocks."""
    parts = distinct(shapely.get_parts(polygons(shapes)), SAME_WITHIN_PX)
    i, j = shapely.STRtree(parts).query(parts, "intersects")
    i, j = i[i != j], j[i != j]
    area, shared = shapely.area(parts), shapely.area(shapely.intersection(parts[i], parts[j]))
    twice = (i > j) & (shared > 0.7 * np.maximum(area[i], area[j]))
    enclosed = (shared > 0.9 * area[j]) & (area[i] > 8 * area[j])
    blocks = np.flatnonzero(np.bincount(i[enclosed], minlength=len(parts)) >= 5)
    return np.delete(parts, np.union1d(i[twice], blocks))


def around(labels: np.ndarray) -> shapely.Geometry:
    grown = shapely.union_all(shapely.buffer(shapely.convex_hull(labels), GAP_PX / 2, quad_segs=4))
    return shapely.union_all([
        shapely.buffer(grown, MARGIN_PX - GAP_PX / 2, quad_segs=4),
        *shapely.buffer(labels, LABEL_SLACK_PX, quad_segs=2),
    ])  # fmt: skip


def suspects(found: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What the model takes for roofs and the labels do not: either its mistakes, or roofs that nobody drew."""
    drawn = shapely.union_all(shapely.buffer(labels, LABEL_SLACK_PX, quad_segs=1))
    left = shapely.get_parts(shapely.difference(shapely.union_all(found), drawn))
    return left[shapely.area(left) >= MIN_SUSPECT_PX]


def without(part: shapely.Geometry, roofs: np.ndarray, labels: np.ndarray) -> shapely.Geometry:
    """The part, less these roofs and a rim around them. Labelled buildings stay."""
    rimmed = shapely.union_all(shapely.buffer(roofs, LABEL_SLACK_PX, quad_segs=1))
    return shapely.difference(part, shapely.difference(rimmed, shapely.union_all(labels)))


def held_out(labels: np.ndarray, candidates: np.ndarray, rng: np.random.Generator) -> shapely.Geometry:
    """Squares of ground with about a fifth of the `candidates`, bent so that no building lies half inside."""
    centres = shapely.get_coordinates(shapely.point_on_surface(labels[candidates]))
    side = HELD_CELL_PX
    while len(np.unique(centres // side, axis=0)) < MIN_HELD_CELLS and side > 20:
        side //= 2
    cells, counts = np.unique(centres // side, axis=0, return_counts=True)
    chosen, held = [], 0
    for cell in rng.permutation(len(cells)):
        if held < HELD_SHARE * len(centres) and held + counts[cell] <= MAX_HELD_SHARE * len(centres):
            chosen.append(cell)
            held += counts[cell]
    squares = shapely.union_all(shapely.box(*(cells[chosen] * side).T, *((cells[chosen] + 1) * side).T))
    inside = candidates & shapely.intersects(squares, shapely.point_on_surface(labels))
    return shapely.difference(shapely.union_all([squares, *labels[inside]]), shapely.union_all(labels[~inside]))
