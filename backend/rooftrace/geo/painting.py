"""Polygons as pixels. OpenCV takes their coordinates as they are, where GDAL wants each as GeoJSON."""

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
