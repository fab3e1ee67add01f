"""Polygons as pixels. OpenCV draws a town's twenty times as fast as GDAL."""

import cv2
import numpy as np
import shapely

from .grid import Window

_FRACTION_BITS = 4


def painted(shapes: np.ndarray, window: Window, parted: bool = False) -> np.ndarray:
    """1 where the polygons are, in pixels of the grid. If `parted`, their outlines are 0, so that neighbours differ."""
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shapes)), return_index=True)
    canvas = np.zeros(window.shape, np.uint8)
    if len(points):
        fixed = np.rint((points - 0.5 - (window.left, window.top)) * 2**_FRACTION_BITS).astype(np.int32)
        rings = np.split(fixed, np.flatnonzero(np.diff(ring)) + 1)
        cv2.fillPoly(canvas, rings, 1, shift=_FRACTION_BITS)
        if parted:
            cv2.polylines(canvas, rings, False, 0, shift=_FRACTION_BITS)
    return canvas


def moved(shapes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each shape by its own (x, y)."""
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), points + offsets[owner])


def middles(shapes: np.ndarray) -> np.ndarray:
    """Of their bounds, as (x, y) rows."""
    return shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)


def by_cell(shapes: np.ndarray, side: float) -> dict[tuple[int, int], np.ndarray]:
    """The indices of the shapes whose middles lie in each (column, row) of a lattice."""
    cells, owner = np.unique((middles(shapes) // side).astype(int), axis=0, return_inverse=True)
    groups = np.split(np.argsort(owner, stable=True), np.cumsum(np.bincount(owner))[:-1])
    return dict(zip(map(tuple, cells.tolist()), groups, strict=False))


def scaled(shapes: np.ndarray, factor: float) -> np.ndarray:
    return shapely.transform(shapes, lambda points: points * factor)
