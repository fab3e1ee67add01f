"""Arrays of shapes: moving and scaling them, and saying where they are."""

import numpy as np
import shapely


def moved(shapes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each shape by its own (x, y)."""
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), points + offsets[owner])


def middles(shapes: np.ndarray) -> np.ndarray:
    """Of their bounds, as (x, y) rows."""
    return shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)


def hull_of(shapes: np.ndarray) -> shapely.Geometry:
    """Roughly, by two corners of each. It is empty if there are none."""
    return shapely.multipoints(shapely.bounds(shapes).reshape(-1, 2)).convex_hull if len(shapes) else shapely.Polygon()


def by_cell(shapes: np.ndarray, side: float) -> dict[tuple[int, int], np.ndarray]:
    """The indices of the shapes whose middles lie in each (column, row) of a lattice."""
    cells, owner = np.unique((middles(shapes) // side).astype(int), axis=0, return_inverse=True)
    groups = np.split(np.argsort(owner, stable=True), np.cumsum(np.bincount(owner))[:-1])
    return dict(zip(map(tuple, cells.tolist()), groups, strict=False))


def scaled(shapes: np.ndarray, factor: float) -> np.ndarray:
    return shapely.transform(shapes, lambda points: points * factor)
