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


def folds(labels: np.ndarray, candidates: np.ndarray, count: int, rng: np.random.Generator) -> list[shapely.Geometry]:
    """Squares of ground, dealt out so that each fold has about as many `candidates`, and cuts no building."""
    spots = shapely.point_on_surface(labels)
    centres = shapely.get_coordinates(spots[candidates])
    side = HELD_CELL_PX
    while len(np.unique(centres // side, axis=0)) < MIN_HELD_CELLS and side > 20:
        side //= 2
    cells, counts = np.unique(centres // side, axis=0, return_counts=True)
    fold_of, sizes = np.zeros(len(cells), int), np.zeros(count, int)
    for cell in rng.permutation(len(cells)):
        fold_of[cell] = sizes.argmin()
        sizes[fold_of[cell]] += counts[cell]
    grounds = []
    for chosen in (cells[fold_of == fold] for fold in range(count)):
        squares = shapely.union_all(shapely.box(*(chosen * side).T, *((chosen + 1) * side).T))
        inside = candidates & shapely.intersects(squares, spots)
        grounds.append(shapely.union_all([squares, *labels[inside]]).difference(shapely.union_all(labels[~inside])))
    return grounds
